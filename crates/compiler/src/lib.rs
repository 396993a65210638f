//! Lowering, analysis, rewriting and planning of DML programs.

mod analysis;
pub mod bytecode;
pub mod explain;
mod gradient;
mod inspect;
mod lower;
mod optimize;
mod options;
mod origin;
pub mod plan;
pub mod sources;

use ferrodml_error::error;
use ferrodml_ops::{Builtin, closest};
use std::collections::BTreeSet;
use std::sync::Arc;

pub use analysis::input_uses::matrix_inputs;
use bytecode::Executable;
use ferrodml_error::Error;
use ferrodml_ir::{Diagnostic, Program};
use ferrodml_ops::Type;
use ferrodml_syntax::FileId;
use ferrodml_syntax::ast::Statement;
pub use inspect::Inspection;
use lower::Lowering;
pub use lower::{Interface, ScriptArguments, declared_type, named_constant, visit};
pub use optimize::{Optimized, Rewrite};
pub use options::{Level, Options, Pass};
use origin::Noting;
pub use origin::Origin;
use sources::{Definition, Files, Sources};

/// Compiles one script, and later the functions that it calls by name as it runs.
pub struct Compiler {
    pub sources: Sources,
    options: Options,
    /// The errors of the files that calls by name have loaded. Such a file stays broken for later runs.
    loading_errors: Vec<Diagnostic>,
    noting: Arc<Noting>,
    /// That of the statements that were lowered last.
    interface: Option<Interface>,
}

/// A script as it was lowered.
pub struct Lowered {
    pub program: Program,
    /// Errors that a run is sure to meet, unless something stops it before.
    pub sure_failures: Vec<Diagnostic>,
}

impl Compiler {
    pub fn new(files: Arc<dyn Files>, options: Options) -> Self {
        let noting = Arc::new(Noting::new(files));
        let sources = Sources::new(noting.clone(), options.library.clone());
        Self { sources, options, loading_errors: Vec::new(), noting, interface: None }
    }

    pub fn lower(&mut self, name: &str, text: String) -> Result<Lowered, Vec<Diagnostic>> {
        let statements = self.sources.load_main(name, text);
        self.lower_statements(&statements, &Interface::default())
    }

    /// Lowers statements of the script that the sources have loaded, unless loading met errors.
    pub fn lower_statements(
        &mut self,
        statements: &[Statement],
        interface: &Interface,
    ) -> Result<Lowered, Vec<Diagnostic>> {
        self.take_errors()?;
        self.options.traces |= calls_lineage(statements) || self.some_function_calls_lineage();
        self.interface = Some(interface.clone());
        let mut lowering = Lowering::new(&mut self.sources, &self.options.arguments);
        let lowered =
            Lowered { program: lowering.script(statements, interface), sure_failures: lowering.sure_failures };
        self.take_errors().map(|()| lowered)
    }

    pub fn optimize(&mut self, program: Program) -> Optimized {
        optimize::optimize(program, &mut self.sources, &self.options)
    }

    pub fn assemble(&self, optimized: &Optimized) -> Executable {
        Executable { interface: self.interface.clone(), ..bytecode::assemble(optimized, &self.options) }
    }

    /// A doubt about each named argument that neither the script nor a file that it has loaded mentions.
    pub fn unread_arguments(&self) -> Vec<Error> {
        let is_named = |name: &&Arc<str>| !name.starts_with(|first: char| first.is_ascii_digit());
        let mut given: Vec<_> = self.options.arguments.keys().filter(is_named).collect();
        given.sort();
        let texts = self.sources.texts();
        let files = texts.iter().filter(|file| !given.is_empty() && file.origin != sources::Origin::Bundled);
        let read: BTreeSet<_> = files.flat_map(|file| ferrodml_syntax::argument_names(&file.text)).collect();
        let spare: Vec<_> = read.iter().copied().filter(|&name| !self.options.arguments.contains_key(name)).collect();
        let doubt = |name: &Arc<str>| {
            let error = error!(Name, "the script never reads `${name}`, so `{name}=` has no effect");
            match closest(name, spare.iter().copied()) {
                Some(meant) => error.with_help(format!("did you mean `{meant}`?")),
                None if spare.is_empty() => error,
                None => error.with_help(format!("it reads `${}`", spare[..spare.len().min(20)].join("`, `$"))),
            }
        };
        given.into_iter().filter(|name| !read.contains(&***name)).map(doubt).collect()
    }

    /// Any function may be called by name, so all of them count.
    fn some_function_calls_lineage(&self) -> bool {
        let texts = self.sources.texts();
        let mut definitions = (0..texts.len()).flat_map(|file| self.sources.definitions(FileId(file as u32)));
        definitions.any(|found| calls_lineage(&found.function.body))
    }

    /// The function that `eval` means by `name` when its first argument has the type `first`.
    pub fn find(&mut self, name: &str, first: Type) -> Result<Definition, Error> {
        Ok(self.sources.named_at_run_time(name)?.for_first_argument(first).clone())
    }

    /// A program whose entry passes arguments with these names, or none, to `callee`.
    pub fn compile_call(
        &mut self,
        callee: &Definition,
        names: &[Option<Arc<str>>],
    ) -> Result<Executable, Vec<Diagnostic>> {
        self.check_loaded()?;
        let program = Lowering::new(&mut self.sources, &self.options.arguments).call_by_name(callee, names);
        self.check_loaded()?;
        let optimized = self.optimize(program);
        Ok(self.assemble(&optimized))
    }

    fn check_loaded(&mut self) -> Result<(), Vec<Diagnostic>> {
        let outcome = self.take_errors();
        if !self.sources.any_broken() {
            return outcome;
        }
        self.loading_errors.extend(outcome.err().into_iter().flatten());
        if self.loading_errors.is_empty() { Ok(()) } else { Err(self.loading_errors.clone()) }
    }

    pub fn take_errors(&mut self) -> Result<(), Vec<Diagnostic>> {
        let mut errors = std::mem::take(&mut self.sources.errors);
        errors.sort_by_key(|error| error.span);
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }
}

/// A script that calls `lineage` is traced without being told to.
fn calls_lineage(statements: &[Statement]) -> bool {
    let mut is_called = false;
    visit::calls(statements, &mut |call| is_called |= Builtin::Lineage.signature.answers_to(&call.function.text));
    is_called
}
