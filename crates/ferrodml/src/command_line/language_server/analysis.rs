//! What the compiler makes of one version of a document.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferrodml_compiler::sources::{Definition, Origin, Sources, native_signature};
use ferrodml_compiler::{Compiler, Inspection, Options};
use ferrodml_ops::{Presence, Signature};
use ferrodml_syntax::{Problem, Span};

use super::files::{Overlay, identity, library_folder};
use super::words::Words;
use crate::Function;

pub(super) struct Analysis {
    pub words: Words,
    pub sources: Sources,
    pub inspection: Inspection,
    /// The syntax errors and warnings, which know their fixes.
    pub problems: Vec<Problem>,
    /// Where the first syntax error starts.
    pub first_error: Option<usize>,
    /// The `source` statements, by their aliases.
    pub imports: Vec<(Arc<str>, Span)>,
}

/// One form of a function, native or written in DML.
pub(super) struct Callee {
    pub signature: String,
    pub parameters: Vec<Parameter>,
    pub doc: String,
    /// Its name in its definition.
    pub place: Option<Span>,
}

pub(super) struct Parameter {
    pub name: String,
    /// As a signature shows it.
    pub label: String,
    pub takes_rest: bool,
}

impl Analysis {
    pub fn of(path: Option<&Path>, text: Arc<String>, files: Overlay, options: Options) -> Self {
        let is_bundled = path.zip(library_folder()).is_some_and(|(path, library)| path.starts_with(library));
        let origin = if is_bundled { Origin::Bundled } else { Origin::User };
        let name = path.map_or("<script>".into(), Path::to_string_lossy);
        let parsed = ferrodml_syntax::parse(Sources::MAIN, &text);
        let problems = [&parsed.errors[..], &parsed.warnings].concat();
        let first_error = parsed.errors.iter().map(|error| error.span.range().start).min();
        let imports = parsed.script.imports.iter().map(|import| (import.alias.text.clone(), import.span)).collect();
        let mut compiler = Compiler::new(Arc::new(files), options);
        let statements = compiler.sources.load_parsed(parsed, &name, String::clone(&text), origin);
        let inspection = compiler.inspect(&statements);
        Self { words: Words::of(text), sources: compiler.sources, inspection, problems, first_error, imports }
    }

    /// Whether a change to this file may change the analysis.
    pub fn depends_on(&self, file: &PathBuf) -> bool {
        let is_it = |source: &Arc<ferrodml_compiler::sources::SourceFile>| {
            source.origin != Origin::Bundled && identity(Path::new(&source.name)) == *file
        };
        // A module that was not found may be this one.
        self.sources.any_broken() || self.sources.texts().iter().any(is_it)
    }

    /// The forms of the function that a call in the document means by `name`, which may be `alias::name`.
    pub fn callees(&mut self, name: &str) -> Vec<Callee> {
        let (plain, definitions) = match name.split_once("::") {
            Some((alias, plain)) => {
                let file = self.sources.imported(Sources::MAIN, alias).ok();
                (plain, Vec::from_iter(file.and_then(|file| self.sources.defined_in(file, plain))))
            }
            None if let Some(own) = self.words.header(name) => {
                (name, vec![Definition { file: Sources::MAIN, function: own.into() }])
            }
            None if let Some(native) = native_signature(name) => return vec![Callee::native(native)],
            None => {
                let forms = self.sources.library_function(Sources::MAIN, name).into_iter().flat_map(|forms| forms.0);
                (name, forms.map(|(_, definition)| definition).collect())
            }
        };
        definitions.iter().map(|found| Callee::written(found, plain, &self.sources.file(found.file).text)).collect()
    }
}

impl Callee {
    fn native(signature: &Signature) -> Self {
        let parameter = |param: &ferrodml_ops::Param| Parameter {
            name: param.name.into(),
            label: match param.presence {
                Presence::Required => param.name.into(),
                Presence::Optional => format!("[{}]", param.name),
                Presence::Default(value) => format!("{}={value}", param.name),
                Presence::Rest => "...".into(),
            },
            takes_rest: param.presence == Presence::Rest,
        };
        let parameters = signature.params.iter().map(parameter).collect();
        Self { signature: signature.to_string(), parameters, doc: signature.doc.into(), place: None }
    }

    fn written(definition: &Definition, name: &str, text: &str) -> Self {
        let Function { signature, parameters, doc, .. } = Function::of(&definition.function, name, text);
        let parameter = |crate::Parameter { name, type_name, default }| {
            let default = default.map(|default| format!(" = {default}")).unwrap_or_default();
            Parameter { label: format!("{type_name} {name}{default}"), name, takes_rest: false }
        };
        let parameters = parameters.into_iter().map(parameter).collect();
        Self { signature, parameters, doc, place: Some(definition.function.name.span) }
    }

    /// The parameter that the last of these arguments is for, by the rule of a call: by name, or the next one free.
    pub fn parameter_for(&self, arguments: &[Option<&str>]) -> Option<usize> {
        let (mut is_taken, mut last) = (vec![false; self.parameters.len()], None);
        for argument in arguments {
            last = self.parameters.iter().zip(&is_taken).position(|(parameter, is_taken)| {
                parameter.takes_rest || argument.map_or(!is_taken, |name| name == parameter.name)
            });
            last.into_iter().for_each(|position| is_taken[position] = true);
        }
        last
    }
}
