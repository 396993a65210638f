//! The names that could stand at the cursor.

use std::collections::HashSet;

use ferrodml_compiler::sources::{Sources, bundled, native_names};
use lsp_types::{CompletionItem, CompletionItemKind as ItemKind, CompletionTextEdit, TextEdit};

use super::analysis::Analysis;
use super::positions::Lines;

const KEYWORDS: &str = "as boolean break double else for function if ifdef in int next parfor return setwd source string \
    unknown while";
const CONSTANTS: [&str; 5] = ["TRUE", "FALSE", "Inf", "NaN", "pi"];

impl Analysis {
    /// From the nearest names to the farthest. The client filters them.
    pub fn completions(&mut self, offset: usize) -> Vec<CompletionItem> {
        let text = self.words.text.clone();
        let start_of_name = |end: usize| {
            text[..end].trim_end_matches(|last: char| last.is_ascii_alphanumeric() || "_.".contains(last)).len()
        };
        let start = start_of_name(offset);
        let before = &text[..start];
        let is_number = text[start..offset].starts_with(|first: char| !first.is_ascii_alphabetic());
        // One colon asks for completions only as the first half of two.
        if is_number || before.ends_with('$') || (start == offset && before.ends_with(':') && !before.ends_with("::")) {
            return Vec::new();
        }
        let names = match before.strip_suffix("::") {
            _ if self.words.is_in_comment_or_string(offset) => Vec::new(),
            Some(rest) => self.names_in_module(&rest[start_of_name(rest.len())..]),
            None => self.names_in_scope(start),
        };
        let (range, mut seen) = (Lines::of(&text).range(start..offset), HashSet::new());
        let distinct = names.into_iter().filter(|name| seen.insert((name.0.clone(), name.1 == ItemKind::FUNCTION)));
        let item = |(rank, (name, kind)): (usize, (String, ItemKind))| {
            let label =
                name.rsplit_once("::").filter(|_| kind == ItemKind::FUNCTION).map_or(&*name, |(_, plain)| plain);
            CompletionItem {
                label: label.into(),
                kind: Some(kind),
                sort_text: Some(format!("{rank:05}")),
                text_edit: Some(CompletionTextEdit::Edit(TextEdit { range, new_text: label.into() })),
                // What a call would say, by which the manual entry is found later.
                data: (kind == ItemKind::FUNCTION).then(|| name.clone().into()),
                ..Default::default()
            }
        };
        distinct.enumerate().map(item).collect()
    }

    fn names_in_module(&self, alias: &str) -> Vec<(String, ItemKind)> {
        let definitions =
            self.sources.imported(Sources::MAIN, alias).into_iter().flat_map(|file| self.sources.definitions(file));
        definitions.map(|found| (format!("{alias}::{}", found.function.name.text), ItemKind::FUNCTION)).collect()
    }

    fn names_in_scope(&mut self, start: usize) -> Vec<(String, ItemKind)> {
        let count = self.words.count_before(start);
        let mut names = Vec::new();
        if let Some(call) = self.words.open_call(count).filter(|call| call.awaits_argument) {
            let given: Vec<_> = call.arguments.iter().rev().skip(1).flatten().map(|&name| name.to_owned()).collect();
            let parameters =
                self.callees(&String::from(call.function)).into_iter().flat_map(|callee| callee.parameters);
            let open = parameters.filter(|parameter| !parameter.takes_rest && !given.contains(&parameter.name));
            names.extend(open.map(|parameter| (parameter.name + "=", ItemKind::PROPERTY)));
        }
        let mut add = |found: &mut dyn Iterator<Item = &str>, kind| names.extend(found.map(|name| (name.into(), kind)));
        let words = &self.words;
        let bindings = words.bindings(count).into_iter().filter(|&at| words.bytes(at).start != start);
        add(&mut bindings.map(|at| words.word(at)), ItemKind::VARIABLE);
        add(&mut words.function_names(), ItemKind::FUNCTION);
        add(&mut self.imports.iter().map(|(alias, _)| &**alias), ItemKind::MODULE);
        add(&mut KEYWORDS.split(' '), ItemKind::KEYWORD);
        add(&mut CONSTANTS.into_iter(), ItemKind::CONSTANT);
        let mut provided: Vec<_> = native_names().chain(bundled::public_names()).collect();
        provided.sort_unstable();
        add(&mut provided.into_iter(), ItemKind::FUNCTION);
        names
    }
}
