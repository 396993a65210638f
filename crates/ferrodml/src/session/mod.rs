//! Variables and functions that last from one piece of text to the next.

mod modules;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use ferrodml_compiler::sources::{Sources, bundled, native_names};
use ferrodml_compiler::{Interface, ScriptArguments, visit};
use ferrodml_error::error;
use ferrodml_ops::{Builtin, List, Value as Inner, suggest};
use ferrodml_runtime::Origin;
use ferrodml_syntax::ast::{Expr, ExprKind, Name, Statement, StatementKind, Target};
use modules::Modules;

use crate::compilation::{Compilation, Execution};
use crate::run::Request;
use crate::source::check_variable_name;
use crate::{Engine, Error, ErrorKind, Opaque, Result, RunOptions, Source, Value, lock};

/// What a shell or a notebook needs: each text sees the variables, functions and modules of those before it.
///
/// A text is checked as a whole, and changes nothing if that fails. Then its statements run one by one. After an error
/// or a cancellation, the variables are as they were before the top-level statement that failed.
pub struct Session {
    engine: Engine,
    variables: BTreeMap<Arc<str>, Inner>,
    /// Of the variables that traced statements have made.
    origins: BTreeMap<Arc<str>, Option<Origin>>,
    arguments: ScriptArguments,
    /// The texts whose definitions still count, oldest first.
    pieces: Vec<Piece>,
    modules: Modules,
    /// The session's own functions, and those of its modules as `alias::name`.
    functions: Vec<String>,
    epoch: Instant,
    /// How many statements have run, so that one seed gives each of them other draws.
    statements: u64,
}

struct Piece {
    name: String,
    text: String,
    /// Its functions, and its aliases as `alias::`, that no later text has replaced.
    defined: HashSet<String>,
}

/// The variables that stand for the value of a bare expression, each with the name of its result.
type Shown = Vec<(Arc<str>, Arc<str>)>;

impl Session {
    pub(crate) fn new(engine: &Engine) -> Self {
        let (variables, origins, arguments, pieces, modules, functions) = Default::default();
        let (engine, epoch) = (engine.clone(), Instant::now());
        Self { engine, variables, origins, arguments, pieces, modules, functions, epoch, statements: 0 }
    }

    /// Runs a text. If it ends in a bare expression, or a call that has results, gives the value: of several results,
    /// a named list.
    pub fn run(&mut self, text: &str) -> Result<Option<Value>> {
        self.run_with(Source::text(text), RunOptions::new())
    }

    /// As [`run`](Self::run), with options. The arguments of `source` stay set for later texts, and its inputs and
    /// outputs have no meaning here. The compiler's warnings go where those of the run do.
    pub fn run_with(&mut self, source: Source, options: RunOptions) -> Result<Option<Value>> {
        options.perform(&self.engine.clone(), |request, cancelled| self.perform(source, request, cancelled))
    }

    /// Whether `text` stops in the middle of a statement, so that a shell should ask for another line.
    pub fn needs_more(&self, text: &str) -> bool {
        let parse = || Ok(ferrodml_syntax::parse_interactive(Sources::MAIN, text).ends_early);
        self.engine.0.run(parse, None).unwrap_or(false)
    }

    /// The value of a variable. Fails if there is none, or if it is on disk and memory has no room for it.
    pub fn get(&self, name: &str) -> Result<Value> {
        let absent = || Error::plain(suggest(error!(Name, "there is no variable `{name}`"), name, self.variables()));
        let value = self.variables.get(name).ok_or_else(absent)?.clone();
        self.engine.0.run(|| self.engine.hand_out(value), None)
    }

    /// What a variable holds in a few words, such as `a 3 x 2 matrix`. Its cells stay where they are.
    pub fn describe(&self, name: &str) -> Option<String> {
        self.variables.get(name).map(Inner::describe)
    }

    /// Sets a variable. Fails if no script could use the name.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        check_variable_name(name)?;
        self.origins.remove(name);
        self.variables.insert(name.into(), self.engine.take_in(value.into()));
        Ok(())
    }

    /// Removes a variable, and tells whether there was one.
    pub fn remove(&mut self, name: &str) -> bool {
        self.origins.remove(name);
        self.variables.remove(name).is_some()
    }

    /// The names of the variables, in order.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(|name| &**name)
    }

    /// The names of the functions that a text can call: the session's own, those of its modules as `alias::name`,
    /// the builtins and the bundled library.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        let provided = native_names().chain(bundled::public_names()).map(|name| name as &str);
        self.functions.iter().map(String::as_str).chain(provided)
    }

    fn perform(&mut self, source: Source, request: &Request, cancelled: &AtomicBool) -> Result<Option<Value>> {
        self.arguments.extend(source.script_arguments()?);
        let (name, text) = source.read()?;
        let piece = Piece { defined: definitions(&text), name, text };
        let modules = Arc::new(self.modules.for_text(piece.defined.iter().any(|name| name.ends_with("::"))));
        let program = Compilation::new(&self.engine, modules.clone(), self.arguments.clone());
        let (statements, shown) = self.load(&program, &piece);
        let checked = program.lower(&statements, &self.interface(Vec::new()));
        program.warnings().iter().for_each(|warning| request.warn(warning));
        checked?;
        self.modules = modules.for_text(false);
        self.keep(piece, &lock(&program.compiler).sources);

        for statement in statements.chunks(1) {
            let interface = Interface { is_checked: true, ..self.interface(visit::assigned(statement)) };
            let compiled = program.compile(program.lower(statement, &interface)?);
            self.statements += 1;
            let mixed = |seed| BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, self.statements)) as i64;
            let execution = Execution { request, cancelled, seed: request.seed.map(mixed), epoch: self.epoch };
            let mut values = self.variables.values().cloned().collect();
            let mut origins = self.variables.keys().map(|name| self.origins.get(name).cloned().flatten()).collect();
            program.execute(&compiled, &execution, &mut values, &mut origins)?;
            origins.resize(values.len(), None);
            self.origins.extend(interface.outputs.iter().cloned().zip(origins));
            let assigned = interface.outputs.into_iter().zip(values);
            self.variables.extend(assigned.filter(|(_, value)| !matches!(value, Inner::Unset)));
        }
        let Some(value) = self.take_shown(shown) else { return Ok(None) };
        if !ferrodml_runtime::places::at_sites(std::slice::from_ref(&value)).is_empty() {
            return Ok(Some(Value::Opaque(Opaque(value))));
        }
        match self.engine.hand_out(value.clone()) {
            Err(error) if error.kind() == ErrorKind::Memory => Ok(Some(Value::Opaque(Opaque(value)))),
            outcome => outcome.map(Some),
        }
    }

    /// The statements of a text, of which the last assigns what is to be shown.
    fn load(&self, program: &Compilation, piece: &Piece) -> (Vec<Statement>, Shown) {
        program.compiling(|compiler| {
            let earlier = self.pieces.iter().rev().map(|piece| (&*piece.name, &*piece.text));
            let (mut statements, value) = compiler.sources.load_interactive(&piece.name, piece.text.clone(), earlier);
            let Some(value) = value else { return (statements, Shown::new()) };
            let results = match &value.kind {
                // Only the run can tell whether it has a result, and asking for one that is not there is an error.
                ExprKind::Call(call) if Builtin::Eval.signature.answers_to(&call.function.text) => Vec::new(),
                ExprKind::Call(call) => compiler.sources.result_names(call),
                _ => vec!["value".into()],
            };
            let shown: Shown = results.into_iter().map(|result| (format!("<{result}>").into(), result)).collect();
            statements.push(assignment(value, &shown));
            (statements, shown)
        })
    }

    fn interface(&self, outputs: Vec<Arc<str>>) -> Interface {
        let inputs = self.variables.iter().map(|(name, value)| (name.clone(), value.type_of())).collect();
        Interface { inputs, outputs, ..Interface::default() }
    }

    /// Makes the definitions of a text that has passed its checks those of the session.
    fn keep(&mut self, piece: Piece, sources: &Sources) {
        self.pieces.iter_mut().for_each(|earlier| earlier.defined.retain(|name| !piece.defined.contains(name)));
        self.pieces.push(piece);
        self.pieces.retain(|piece| !piece.defined.is_empty());
        let modules = sources.imports(Sources::MAIN).map(|(alias, file)| (format!("{alias}::"), file));
        let names = std::iter::once((String::new(), Sources::MAIN)).chain(modules).flat_map(|(prefix, file)| {
            sources.definitions(file).into_iter().map(move |found| format!("{prefix}{}", found.function.name.text))
        });
        self.functions = names.collect();
    }

    fn take_shown(&mut self, shown: Shown) -> Option<Inner> {
        let (mut items, names): (Vec<_>, Vec<_>) =
            shown.into_iter().filter_map(|(variable, name)| Some((self.variables.remove(&variable)?, name))).unzip();
        if items.len() > 1 { Some(List::new(items, Some(names)).into()) } else { items.pop() }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("variables", &self.variables.keys()).finish_non_exhaustive()
    }
}

fn definitions(text: &str) -> HashSet<String> {
    let script = ferrodml_syntax::parse_interactive(Sources::MAIN, text).script;
    let functions = script.functions.iter().map(|function| function.name.text.to_string());
    functions.chain(script.imports.iter().map(|import| format!("{}::", import.alias.text))).collect()
}

fn assignment(value: Expr, shown: &Shown) -> Statement {
    let span = value.span;
    let target = |(text, _): &(Arc<str>, _)| Target {
        name: Name { text: text.clone(), span },
        elements: Vec::new(),
        index: None,
        span,
    };
    let kind = match value.kind {
        ExprKind::Call(call) => StatementKind::AssignMany { targets: shown.iter().map(target).collect(), call: *call },
        _ => StatementKind::Assign { target: target(&shown[0]), value },
    };
    Statement { kind, span }
}
