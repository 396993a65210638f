//! The manual that `ferrodml doc` prints, made from the signatures of the builtins, the headers of the library and
//! the page on the language.

use std::collections::BTreeMap;
use std::fmt::Write;

use ferrodml_compiler::sources::bundled;
use ferrodml_ops::primitive::FUNCTIONS;
use ferrodml_ops::{Signature, builtins, closest};

use crate::function::is_module;
use crate::{Engine, Error, ErrorKind, Function, Result};

const WIDTH: usize = 100;
const LANGUAGE: &str = include_str!("../../../docs/language.md");

struct Entry {
    heading: String,
    /// The first is its own; the others are aliases.
    names: Vec<String>,
    signature: String,
    text: String,
}

/// The words of the language and the names of all functions, by topic.
pub fn index() -> String {
    let words: Vec<_> = sections().flat_map(words_of).collect();
    let mut page = format!("The language\n{}\n\n", indented(&wrapped(&words.join(" "))));
    for (heading, entries) in topics() {
        let names: Vec<_> =
            entries.iter().map(|entry| entry.names[0].rsplit("::").next().unwrap_or_default()).collect();
        let _ = writeln!(page, "{heading}\n{}\n", indented(&wrapped(&names.join(" "))));
    }
    page
}

/// The whole manual, as Markdown.
pub fn markdown() -> String {
    let mut page = String::from("# Function reference\n\n");
    page += "`ferrodml doc --all` prints this page, and `ferrodml doc NAME` one entry of it.\n";
    for (heading, entries) in topics() {
        let _ = writeln!(page, "\n## {heading}");
        for Entry { names, signature, text, .. } in entries {
            let _ = writeln!(page, "\n### {}\n\n```\n{signature}\n\n{}\n```", names[0], indented(&text));
        }
    }
    page
}

/// The signature and description of a function, or of each function of a module such as `nn/layers/relu.dml`.
/// For a word of the language, such as `for`, its section of the page on the language.
pub fn entry(name: &str) -> Result<String> {
    let topic = match name {
        "=" | "<-" | "+=" => "values",
        _ if name.starts_with(|first| "^%*/+-<=>!&|".contains(first)) => "operators",
        _ => name,
    };
    if let Some(section) = sections().find(|section| words_of(section).any(|word| word == topic)) {
        return Ok(section.into());
    }
    let entries = entries();
    let module = format!("{}.dml", name.trim_start_matches("scripts/").trim_end_matches(".dml"));
    let found = entries.iter().filter(|entry| entry.names.iter().any(|own| own == name) || entry.heading == module);
    let pages: Vec<_> = found.map(|entry| page(&entry.signature, &entry.text)).collect();
    let advice = match closest(name, entries.iter().flat_map(|entry| &entry.names).map(String::as_str)) {
        _ if !pages.is_empty() => return Ok(pages.join("\n\n")),
        _ if bundled::is_left_to_systemds(name) => {
            "it is a function of SystemDS's library, which `--library DIR` provides".into()
        }
        _ if name.ends_with(".dml") => "there is no such file either".into(),
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "`ferrodml doc` lists the functions".into(),
    };
    Err(Error::new(ErrorKind::Name, format!("the manual has no entry `{name}`: {advice}")))
}

/// The signature and description of each function of a file, or of the one that has this name.
pub fn entries_in(engine: &Engine, path: &str, name: Option<&str>) -> Result<String> {
    let functions = engine.functions_in(path)?;
    let wanted = functions.iter().filter(|function| name.is_none_or(|name| function.name == name));
    let pages: Vec<_> = wanted.map(|function| page(&function.signature, &function.doc)).collect();
    match name {
        _ if !pages.is_empty() => Ok(pages.join("\n\n")),
        None => Err(Error::new(ErrorKind::Name, format!("{path} defines no function"))),
        Some(name) => {
            let error = ferrodml_error::error!(Name, "{path} has no function `{name}`");
            Err(Error::plain(ferrodml_ops::suggest(error, name, functions.iter().map(|function| &*function.name))))
        }
    }
}

fn page(signature: &str, text: &str) -> String {
    format!("{signature}\n\n{}", indented(text)).trim_end().into()
}

fn sections() -> impl Iterator<Item = &'static str> {
    LANGUAGE.split("\n## ").skip(1)
}

/// The words that a section's heading quotes.
fn words_of(section: &str) -> impl Iterator<Item = &str> {
    section.lines().take(1).flat_map(|heading| heading.split('`').skip(1).step_by(2))
}

fn topics() -> BTreeMap<String, Vec<Entry>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    entries().into_iter().for_each(|entry| topics.entry(entry.heading.clone()).or_default().push(entry));
    topics
}

fn entries() -> Vec<Entry> {
    let primitives = FUNCTIONS.iter().map(|function| native(function.topic(), &function.signature));
    let others = builtins::TOPICS
        .iter()
        .flat_map(|(heading, all)| all.iter().map(|builtin| native(heading, &builtin.signature)));
    // A builtin that shares a primitive's name is one form of it, which that entry covers.
    let others =
        others.filter(|entry| !FUNCTIONS.iter().any(|function| function.signature.answers_to(&entry.names[0])));
    primitives.chain(others).chain(bundled::files().flat_map(library)).collect()
}

fn native(heading: &str, signature: &Signature) -> Entry {
    let mut text = wrapped(signature.doc);
    if !signature.aliases.is_empty() {
        let _ = write!(text, "\nAlso called {}.", signature.aliases.join(", "));
    }
    Entry {
        heading: heading.into(),
        names: signature.names().map(String::from).collect(),
        signature: signature.to_string(),
        text,
    }
}

/// The functions of a library file that have `##` lines above them.
fn library(file: bundled::File) -> impl Iterator<Item = Entry> {
    let is_module = is_module(&file);
    let family = file.path.trim_end_matches(".dml").split('/').next().unwrap_or_default().replace('_', " ");
    Function::documented_in(file).map(move |Function { name, signature, doc, .. }| Entry {
        heading: if is_module { file.path.into() } else { format!("Library: {family}") },
        names: vec![if is_module { format!("{}::{name}", file.path) } else { name }],
        signature,
        text: doc,
    })
}

fn wrapped(text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for paragraph in text.lines() {
        lines.push(String::new());
        for word in paragraph.split_whitespace() {
            match lines.last_mut() {
                Some(line) if line.is_empty() => line.push_str(word),
                Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
                _ => lines.push(word.into()),
            }
        }
    }
    lines.join("\n")
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}
