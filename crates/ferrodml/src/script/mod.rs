//! A compiled script, and its runs.

mod outputs;
mod variant;

use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use crate::run::Request;
use ferrodml_runtime::FileSystem;

use ferrodml_compiler::sources::Sources;
use ferrodml_compiler::{Interface, matrix_inputs, visit};
use ferrodml_error::error;
use ferrodml_ir::Diagnostic;
use ferrodml_ops::{Type, suggest};
use ferrodml_syntax::ast::Statement;
pub use outputs::Outputs;
use variant::Variant;

use crate::compilation::{Compilation, Execution};
use crate::source::check_variable_name;
use crate::{Engine, Error, Explain, Function, Result, RunOptions, Source, Statistics, Value, Warning, lock};

/// For further combinations of types, a script is compiled anew in each run.
const MOST_VARIANTS: usize = 64;

/// A compiled script. Any number of threads can run it at once, and a clone is the same script.
///
/// It is optimized for the types of its inputs when it first meets them, and keeps the plans that its runs make.
#[derive(Clone)]
pub struct Script(Arc<Shared>);

struct Shared {
    /// Present until the script is dropped.
    code: Option<Code>,
    inputs: Vec<Arc<str>>,
    /// For each input, whether the script uses it as a matrix.
    is_matrix: Vec<bool>,
    outputs: Arc<[Arc<str>]>,
    warnings: Vec<Warning>,
    sure_failure: Option<Error>,
}

/// The parts that nest as deep as the text does.
struct Code {
    program: Compilation,
    statements: Vec<Statement>,
    variants: RwLock<Vec<Arc<Variant>>>,
    /// Keeps threads that start at once from compiling the same variant.
    compiling: Mutex<()>,
}

impl Script {
    pub(crate) fn compile(engine: &Engine, mut source: Source) -> Result<Self> {
        let program = Compilation::new(engine, Arc::new(FileSystem), source.script_arguments()?);
        let inputs = distinct_variables(std::mem::take(&mut source.inputs))?;
        let outputs = distinct_variables(std::mem::take(&mut source.outputs))?;
        let (name, text) = source.read()?;
        let statements = program.compiling(|compiler| compiler.sources.load_main(&name, text));
        let types = vec![Type::ANY; inputs.len()];
        let lowered = program.lower(&statements, &interface(&inputs, &types, &outputs));
        let mut lowered = lowered.map_err(|error| error.with_warnings(program.warnings()))?;
        check_assigned(&outputs, &inputs, &statements)?;
        let failures: Vec<Diagnostic> = std::mem::take(&mut lowered.sure_failures);
        let sure_failure = (!failures.is_empty()).then(|| program.error(failures));
        let warnings = program.warnings();
        let is_matrix = if inputs.is_empty() { Vec::new() } else { matrix_inputs(&lowered.program) };
        let only_variant = inputs.is_empty().then(|| Arc::new(Variant::new(types, program.compile(lowered))));
        let variants = RwLock::new(only_variant.into_iter().collect());
        let code = Some(Code { program, statements, variants, compiling: Mutex::default() });
        Ok(Self(Arc::new(Shared { code, inputs, is_matrix, outputs: outputs.into(), warnings, sure_failure })))
    }

    /// Runs the script with a value for each of its inputs.
    ///
    /// The script never changes a value of which the caller has kept a clone.
    pub fn run<'n>(&self, inputs: impl IntoIterator<Item = (&'n str, Value)>) -> Result<Outputs> {
        self.run_with(inputs, RunOptions::new())
    }

    /// As [`run`](Self::run), with options.
    pub fn run_with<'n>(
        &self,
        inputs: impl IntoIterator<Item = (&'n str, Value)>,
        options: RunOptions,
    ) -> Result<Outputs> {
        let values = self.arranged(&mut inputs.into_iter())?;
        let (program, size) = (&self.code().program, variant::size_of(&values));
        let known = self.known_variant(values.iter().map(ferrodml_ops::Value::type_of));
        let run = |variant: &Variant, mut values, request: &Request, cancelled: &AtomicBool| {
            let execution = Execution { request, cancelled, seed: request.seed, epoch: Instant::now() };
            program.execute(&variant.compiled, &execution, &mut values, &mut Vec::new())?;
            variant.note_run(size, execution.epoch.elapsed());
            Outputs::new(&program.engine, self.0.outputs.clone(), values)
        };
        if let Some(variant) = known.as_ref().filter(|variant| !options.explains() && variant.is_brief_for(size)) {
            match options.perform_briefly(|request, cancelled| run(variant, values.clone(), request, cancelled))? {
                Some(outputs) => return Ok(outputs),
                None => variant.note_run(size, Duration::MAX),
            }
        }
        options.perform(&program.engine, |request, cancelled| {
            let types = || values.iter().map(ferrodml_ops::Value::type_of).collect();
            run(&*known.map_or_else(|| self.variant(types()), Ok)?, values, request, cancelled)
        })
    }

    #[cfg(feature = "cli")]
    pub(crate) fn unread_arguments(&self) -> Vec<Warning> {
        lock(&self.code().program.compiler).unread_arguments().iter().map(Warning::unlocated).collect()
    }

    /// The names of the inputs.
    pub fn inputs(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.inputs.iter().map(|name| &**name)
    }

    /// The names of the inputs that the script calculates with, and never uses as only a frame can be used. A table of
    /// numbers is best given to these as a matrix.
    pub fn matrix_inputs(&self) -> impl Iterator<Item = &str> {
        self.inputs().zip(&self.0.is_matrix).filter_map(|(name, &is_matrix)| is_matrix.then_some(name))
    }

    /// The names of the outputs.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.outputs.iter().map(|name| &**name)
    }

    /// The functions that the script's own text defines.
    pub fn functions(&self) -> Vec<Function> {
        Function::all_in(&lock(&self.code().program.compiler).sources, Sources::MAIN)
    }

    /// What the compiler found doubtful.
    pub fn warnings(&self) -> &[Warning] {
        &self.0.warnings
    }

    /// Fails with the errors that a run is sure to meet unless something stops it before, such as shapes that do not
    /// fit.
    pub fn check(&self) -> Result<()> {
        self.0.sure_failure.clone().map_or(Ok(()), Err)
    }

    /// The plan for inputs of any type. [`RunOptions::explain`] gives that of a run.
    pub fn explain(&self, form: Explain) -> Result<String> {
        let program = &self.code().program;
        let types = vec![Type::ANY; self.0.inputs.len()];
        program.engine.0.run(|| Ok(program.explain(&self.variant(types)?.compiled, form)), None)
    }

    /// The statistics of the compiling that no run has recorded.
    pub fn statistics(&self) -> Statistics {
        let mut statistics = Statistics::new();
        statistics.add_compiling(self.code().program.compile_time());
        statistics
    }

    fn code(&self) -> &Code {
        self.0.code.as_ref().expect("a script has its code until it is dropped")
    }

    /// The values in the order of the inputs.
    fn arranged(&self, given: &mut dyn Iterator<Item = (&str, Value)>) -> Result<Vec<ferrodml_ops::Value>> {
        let (names, is_unset) = (&self.0.inputs, |value: &_| matches!(value, ferrodml_ops::Value::Unset));
        let mut values = vec![ferrodml_ops::Value::Unset; names.len()];
        for (usual, (name, value)) in given.enumerate() {
            let mut positions = (usual..names.len()).chain(0..usual.min(names.len()));
            let Some(position) = positions.find(|&position| *names[position] == *name) else {
                return Err(Error::plain(suggest(
                    error!(Name, "the script has no input `{name}`"),
                    name,
                    self.inputs(),
                )));
            };
            if !is_unset(&std::mem::replace(&mut values[position], self.code().program.engine.take_in(value))) {
                return Err(Error::plain(error!(Name, "the input `{name}` is given twice")));
            }
        }
        match values.iter().position(is_unset) {
            Some(missing) => Err(Error::plain(error!(Name, "the input `{}` is not given", names[missing]))),
            None => Ok(values),
        }
    }

    fn known_variant(&self, types: impl Iterator<Item = Type> + Clone) -> Option<Arc<Variant>> {
        let variants = self.code().variants.read().unwrap_or_else(PoisonError::into_inner);
        variants.iter().find(|variant| variant.types.iter().copied().eq(types.clone())).cloned()
    }

    fn variant(&self, types: Vec<Type>) -> Result<Arc<Variant>> {
        let Code { program, statements, variants, compiling } = self.code();
        let _alone = lock(compiling);
        if let Some(known) = self.known_variant(types.iter().copied()) {
            return Ok(known);
        }
        let lowered = program.lower(statements, &interface(&self.0.inputs, &types, &self.0.outputs))?;
        let variant = Arc::new(Variant::new(types, program.compile(lowered)));
        let mut variants = variants.write().unwrap_or_else(PoisonError::into_inner);
        if variants.len() < MOST_VARIANTS {
            variants.push(variant.clone());
        }
        Ok(variant)
    }
}

impl Drop for Shared {
    /// Taking a deeply nested script apart needs more stack than the caller's thread may have.
    fn drop(&mut self) {
        let Some(code) = self.code.take() else { return };
        let engine = code.program.engine.clone();
        let take_apart = || {
            drop(code);
            Ok(())
        };
        drop(engine.0.run(take_apart, None));
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shared { inputs, outputs, .. } = &*self.0;
        f.debug_struct("Script").field("inputs", inputs).field("outputs", outputs).finish_non_exhaustive()
    }
}

fn interface(inputs: &[Arc<str>], types: &[Type], outputs: &[Arc<str>]) -> Interface {
    let inputs = inputs.iter().cloned().zip(types.iter().copied()).collect();
    Interface { inputs, outputs: outputs.to_vec(), replaces_files: true, is_checked: false }
}

fn distinct_variables(mut names: Vec<Arc<str>>) -> Result<Vec<Arc<str>>> {
    names.iter().try_for_each(|name| check_variable_name(name))?;
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    Ok(names)
}

fn check_assigned(outputs: &[Arc<str>], inputs: &[Arc<str>], statements: &[Statement]) -> Result<()> {
    if outputs.is_empty() {
        return Ok(());
    }
    let known: HashSet<_> = visit::assigned(statements).into_iter().chain(inputs.iter().cloned()).collect();
    let Some(name) = outputs.iter().find(|&name| !known.contains(name)) else { return Ok(()) };
    let error = error!(Name, "the script never assigns the output `{name}`");
    Err(Error::plain(suggest(error, name, known.iter().map(|name| &**name))))
}
