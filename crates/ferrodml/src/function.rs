//! The signatures and manual entries of functions that are written in DML.

use std::sync::Arc;

use ferrodml_compiler::sources::{Sources, bundled, plain_name};
use ferrodml_runtime::FileSystem;
use ferrodml_syntax::FileId;
use ferrodml_syntax::ast::{self, DeclaredType};

use crate::compilation::Compilation;
use crate::{Engine, Error, Result};

/// A function that is written in DML.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function {
    /// The name that a script calls it by.
    pub name: String,
    /// In the order of a call by position.
    pub parameters: Vec<Parameter>,
    /// In order. They have no defaults.
    pub results: Vec<Parameter>,
    /// The definition up to its body.
    pub signature: String,
    /// The `##` lines above the definition, without that mark.
    pub doc: String,
}

/// A parameter or a result of a [`Function`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name.
    pub name: String,
    /// `int`, `double`, `boolean`, `string`, `scalar` (any of those), `matrix`, `frame` or `list`.
    pub type_name: &'static str,
    /// The DML text of its default, if it has one.
    pub default: Option<String>,
}

impl Function {
    /// The functions of the bundled library that a script can call without `source`. One that has a form for matrices
    /// and another for frames is listed once for each.
    pub fn library() -> Vec<Self> {
        bundled::files().filter(|file| !is_module(file)).flat_map(Self::documented_in).collect()
    }

    pub(crate) fn documented_in(file: bundled::File) -> impl Iterator<Item = Self> {
        let functions = ferrodml_syntax::parse(FileId(0), file.text).script.functions.into_iter();
        let all = functions.map(move |function| Self::of(&function, plain_name(&function.name.text), file.text));
        all.filter(|function| !function.doc.is_empty())
    }

    pub(crate) fn all_in(sources: &Sources, file: FileId) -> Vec<Self> {
        let (definitions, text) = (sources.definitions(file), &sources.file(file).text);
        definitions.iter().map(|found| Self::of(&found.function, &found.function.name.text, text)).collect()
    }

    pub(crate) fn of(function: &ast::Function, name: &str, text: &str) -> Self {
        let above = text[..function.header.start as usize].trim_end_matches([' ', '\t']).lines().rev();
        let above = above.map_while(|line| line.trim_start().strip_prefix("##").filter(|rest| !rest.starts_with('#')));
        let mut lines: Vec<_> = above.map(|line| line.strip_prefix(' ').unwrap_or(line)).collect();
        lines.reverse();
        let described = |params: &[ast::Param]| params.iter().map(|param| Parameter::of(param, text)).collect();
        Self {
            name: name.into(),
            parameters: described(&function.params),
            results: described(&function.results),
            signature: text[function.header.range()].replacen(&*function.name.text, name, 1),
            doc: lines.join("\n"),
        }
    }
}

impl Parameter {
    fn of(param: &ast::Param, text: &str) -> Self {
        let type_name = match param.declared {
            DeclaredType::Int => "int",
            DeclaredType::Double => "double",
            DeclaredType::Boolean => "boolean",
            DeclaredType::String => "string",
            DeclaredType::AnyScalar => "scalar",
            DeclaredType::Matrix => "matrix",
            DeclaredType::Frame => "frame",
            DeclaredType::List => "list",
        };
        let default = param.default.as_ref().map(|default| text[default.span.range()].into());
        Self { name: param.name.text.to_string(), type_name, default }
    }
}

impl Engine {
    /// The functions of the file that `source(path)` would find, such as `nn/layers/affine.dml`, in its order.
    pub fn functions_in(&self, path: &str) -> Result<Vec<Function>> {
        let load = || {
            let program = Compilation::new(self, Arc::new(FileSystem), Default::default());
            let (found, errors) = program.compiling(|compiler| {
                compiler.sources.load_main("", String::new());
                let found = compiler.sources.module_named(path);
                (found.map(|file| Function::all_in(&compiler.sources, file)), compiler.take_errors())
            });
            errors.map_err(|errors| program.error(errors))?;
            found.map_err(Error::plain)
        };
        self.0.run(load, None)
    }
}

/// Whether a script has to source the file.
pub(crate) fn is_module(file: &bundled::File) -> bool {
    file.path.starts_with("nn/")
}
