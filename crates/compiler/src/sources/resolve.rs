//! Finding the DML function that a name means.

use std::path::Path;
use std::sync::Arc;

use ferrodml_error::{Error, error};
use ferrodml_ops::primitive::FUNCTIONS;
use ferrodml_ops::{Signature, Type, builtins, suggest};
use ferrodml_syntax::{FileId, ast};

use super::{FORM_PREFIXES, Origin, Sources, bundled, plain_name};
use crate::lower::visit;

/// The bundled ones serve even under `--library`. SystemDS's scripts for the first three call its Java classes. The
/// others rely on wrong answers: a rewrite of comparisons with NaN, and the hash order of a named list.
const ALWAYS_BUNDLED: [&str; 5] = ["dedup", "dmv", "ema", "imputeByMode", "hyperband"];

/// The name of `grad` in a call that the compiler makes up. A script may have a `grad` of its own.
pub(crate) const OWN_GRAD: &str = "builtin grad";

#[derive(Clone, Debug)]
pub struct Definition {
    pub file: FileId,
    pub function: Arc<ast::Function>,
}

impl Definition {
    /// Whether `eval` takes a lone list for the arguments, and not for the one argument.
    pub fn spreads_a_list(&self) -> bool {
        !matches!(&self.function.params[..], [only] if only.declared == ast::DeclaredType::List)
    }

    /// A function with the same parameters, which gives this one's value and its gradient by the first.
    fn with_gradient(&self) -> Result<Self, Error> {
        let ast::Function { name, params, header: span, .. } = (*self.function).clone();
        let first = params.first().ok_or_else(|| error!(Type, "`{}` has no parameter to vary", name.text))?;
        let named = |text: &str| ast::Name { text: text.into(), span };
        let variable = |text: &str| ast::Target { name: named(text), elements: Vec::new(), index: None, span };
        let call = |function: &str, values: Vec<ast::ExprKind>| {
            let arguments =
                values.into_iter().map(|kind| ast::Argument { name: None, value: ast::Expr { kind, span } });
            ast::Call { namespace: None, function: named(function), arguments: arguments.collect(), span }
        };
        let read = |param: &ast::Param| ast::ExprKind::Read(variable(&param.name.text));
        let loss = ast::ExprKind::Call(call(&name.text, params.iter().map(read).collect()).into());
        // No script can use these names.
        let results = [("its value", ast::DeclaredType::Double), ("its gradient", first.declared)];
        let targets = results.map(|(name, _)| variable(name)).into();
        let kind = ast::StatementKind::AssignMany { targets, call: call(OWN_GRAD, vec![loss, read(first)]) };
        let function = ast::Function {
            name: named(&format!("{}{}", builtins::GRADIENT_PREFIX, name.text)),
            results: results.map(|(name, declared)| ast::Param { declared, name: named(name), default: None }).into(),
            params,
            body: vec![ast::Statement { kind, span }],
            header: span,
        };
        Ok(Self { file: self.file, function: function.into() })
    }
}

/// The place of a function's name, and the names of the arguments that it is given.
pub type CallForm = (ferrodml_syntax::Span, Vec<Option<Arc<str>>>);

/// The forms of one function, each with the types of first argument that choose it. The last also takes all others.
#[derive(Clone, Debug)]
pub struct Overloads(pub Vec<(Type, Definition)>);

impl Overloads {
    pub fn for_first_argument(&self, types: Type) -> &Definition {
        &self.0.iter().find(|(own, _)| types.is(*own)).unwrap_or(&self.0[self.0.len() - 1]).1
    }
}

impl From<Definition> for Overloads {
    fn from(definition: Definition) -> Self {
        Self(vec![(Type::ANY, definition)])
    }
}

impl Sources {
    pub fn defined_in(&self, file: FileId, name: &str) -> Option<Definition> {
        self.module(file).functions.get(name).map(|function| Definition { file, function: function.clone() })
    }

    /// Whether a file had errors, which explain why something in it is not found.
    pub fn is_broken(&self, file: FileId) -> bool {
        self.module(file).is_broken
    }

    pub fn any_broken(&self) -> bool {
        self.modules.iter().any(|module| module.is_broken)
    }

    /// The file that `alias` stands for in `from`.
    pub fn imported(&self, from: FileId, alias: &str) -> Result<FileId, Error> {
        let imports = &self.module(from).imports;
        imports.get(alias).copied().ok_or_else(|| {
            let error = error!(Name, "no module is sourced as `{alias}`")
                .with_help(format!("add `source(\"file.dml\") as {alias}`"));
            suggest(error, alias, imports.keys().map(|alias| &**alias))
        })
    }

    pub fn exported(&self, file: FileId, name: &str) -> Result<Definition, Error> {
        self.defined_in(file, name).ok_or_else(|| {
            let error = error!(Name, "{} has no function `{name}`", self.file(file).name);
            suggest(error, name, self.module(file).functions.keys().map(|name| &**name))
        })
    }

    /// A library function, for a call in `from` that neither that file nor the native builtins answer.
    pub fn library_function(&mut self, from: FileId, name: &str) -> Result<Overloads, Error> {
        let from_library = self.file(from).origin == Origin::Bundled;
        if !from_library
            && !ALWAYS_BUNDLED.contains(&name)
            && let Some(found) = self.in_systemds(name)?
        {
            return Ok(found);
        }
        if let Some(found) = self.bundled_function(name, from_library) {
            return Ok(found);
        }
        self.systemds_helper(name)?.map(Overloads::from).ok_or_else(|| self.unknown_function(from, name))
    }

    fn bundled_function(&mut self, name: &str, from_library: bool) -> Option<Overloads> {
        let mut spellings = std::iter::once("").chain(FORM_PREFIXES).map(|prefix| format!("{prefix}{name}"));
        let file = spellings.find_map(|spelling| bundled::file_defining(&spelling, from_library))?;
        let first_new = FileId(self.modules.len() as u32);
        let file = self.load_bundled(file);
        self.follow_imports(first_new);
        self.forms(file, name)
    }

    /// The names of the results of a call in the script; none if it has no such function.
    pub fn result_names(&mut self, call: &ast::Call) -> Vec<Arc<str>> {
        let name = &*call.function.text;
        let definition = match (&call.namespace, self.defined_in(Self::MAIN, name), native_signature(name)) {
            (Some(alias), ..) => self.imported(Self::MAIN, &alias.text).and_then(|file| self.exported(file, name)).ok(),
            (None, Some(own), _) => Some(own),
            (None, None, Some(native)) => return native.results.iter().map(|&result| result.into()).collect(),
            (None, None, None) => self.library_function(Self::MAIN, name).ok().map(|mut forms| forms.0.remove(0).1),
        };
        definition.iter().flat_map(|found| &found.function.results).map(|result| result.name.text.clone()).collect()
    }

    /// The function that `eval` and the like mean by a string.
    pub fn named_at_run_time(&mut self, name: &str) -> Result<Overloads, Error> {
        if let Some(loss) =
            name.strip_prefix(builtins::GRADIENT_PREFIX).filter(|rest| !rest.starts_with(builtins::GRADIENT_PREFIX))
        {
            return self.named_at_run_time(loss)?.for_first_argument(Type::MATRIX).with_gradient().map(Overloads::from);
        }
        let (file, plain) = match name.rsplit_once("::") {
            None => (None, name),
            Some((".defaultNS" | ".builtinNS", plain)) => (None, plain),
            // For the library, which must reach its own functions whatever a script or `--library` defines.
            Some((".bundled", plain)) => {
                return self.bundled_function(plain, false).ok_or_else(|| self.unknown_function(Self::MAIN, plain));
            }
            Some((module, plain)) => (Some(self.module_named(module)?), plain),
        };
        if let Some(file) = file {
            return self.exported(file, plain).map(Overloads::from);
        }
        if let Some(own) = self.defined_in(Self::MAIN, plain) {
            return Ok(own.into());
        }
        if is_native(plain) {
            let error =
                error!(Name, "`{plain}` is a native builtin, and only functions written in DML can be called by name");
            return Err(error.with_help("wrap it in a function of your own"));
        }
        self.library_function(Self::MAIN, plain)
            .or_else(|error| self.find_in(Origin::User, plain).map(Overloads::from).ok_or(error))
    }

    /// The module that the script sources under this alias, or else the one at this path.
    pub fn module_named(&mut self, name: &str) -> Result<FileId, Error> {
        let first_new = FileId(self.modules.len() as u32);
        let file = self.imported(Self::MAIN, name).or_else(|_| self.locate(Path::new(name), None, Origin::User));
        self.follow_imports(first_new);
        file
    }

    fn find_in(&self, origin: Origin, name: &str) -> Option<Definition> {
        let mut files = (0..self.modules.len() as u32).map(FileId).filter(|&file| self.file(file).origin == origin);
        files.find_map(|file| self.defined_in(file, name))
    }

    fn forms(&self, file: FileId, name: &str) -> Option<Overloads> {
        let choosers = [Type::MATRIX, Type::FRAME, Type::SCALAR | Type::LIST].into_iter().zip(FORM_PREFIXES);
        let forms: Vec<_> = choosers
            .filter_map(|(types, prefix)| Some((types, self.defined_in(file, &format!("{prefix}{name}"))?)))
            .collect();
        if forms.is_empty() { self.defined_in(file, name).map(Overloads::from) } else { Some(Overloads(forms)) }
    }

    fn in_systemds(&mut self, name: &str) -> Result<Option<Overloads>, Error> {
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let Some(library) = self.library.as_ref().filter(|_| is_word) else { return Ok(None) };
        let first_new = FileId(self.modules.len() as u32);
        let file =
            self.load_file(&library.join("builtin").join(format!("{name}.dml")), Origin::SystemDs).transpose()?;
        self.follow_imports(first_new);
        Ok(file.and_then(|file| self.forms(file, name)))
    }

    /// The files of SystemDS's library share one namespace with all the files that they call, helpers included.
    fn systemds_helper(&mut self, name: &str) -> Result<Option<Definition>, Error> {
        if self.library.is_none() {
            return Ok(None);
        }
        self.in_systemds(plain_name(name))?;
        let mut next = 0;
        while self.find_in(Origin::SystemDs, name).is_none() && next < self.modules.len() {
            let mut called = Vec::new();
            for definition in self.definitions(FileId(next as u32)) {
                visit::calls(&definition.function.body, &mut |call| called.push(call.function.text.clone()));
            }
            called.sort();
            called.dedup();
            for callee in called.iter().filter(|callee| !is_native(callee)) {
                self.in_systemds(callee)?;
            }
            next += 1;
        }
        Ok(self.find_in(Origin::SystemDs, name))
    }

    fn unknown_function(&self, from: FileId, name: &str) -> Error {
        if bundled::is_left_to_systemds(name) {
            let error =
                error!(Unsupported, "`{name}` is a function of SystemDS's library that ferrodml does not bundle");
            return error.with_help("`--library DIR`, with the `scripts` folder of SystemDS, provides it");
        }
        let error = error!(Name, "there is no function `{name}`");
        let module = self.module(from);
        if let Some(alias) = module
            .imports
            .iter()
            .filter(|&(_, &file)| self.defined_in(file, name).is_some())
            .map(|(alias, _)| alias)
            .min()
        {
            return error.with_help(format!("did you mean `{alias}::{name}`?"));
        }
        if let Some(spelling) = super::foreign::spelling(name) {
            return error.with_help(format!("what R or NumPy means by it is `{spelling}`"));
        }
        let known = native_names().chain(bundled::public_names()).map(|name| name as &str);
        suggest(error, name, known.chain(module.functions.keys().map(|name| &**name)))
    }
}

fn native_signatures() -> impl Iterator<Item = &'static Signature> {
    FUNCTIONS.iter().map(|function| &function.signature).chain(builtins::all().map(|builtin| &builtin.signature))
}

pub fn native_signature(name: &str) -> Option<&'static Signature> {
    native_signatures().find(|signature| signature.answers_to(name))
}

pub fn native_names() -> impl Iterator<Item = &'static str> {
    native_signatures().flat_map(|signature| signature.names())
}

fn is_native(name: &str) -> bool {
    native_signature(name).is_some()
}
