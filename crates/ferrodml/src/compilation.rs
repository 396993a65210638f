//! From statements to results: the steps that scripts and sessions share. All but `execute` need the engine's threads.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ferrodml_compiler::bytecode::Executable;
use ferrodml_compiler::plan::{Group, Plan};
use ferrodml_compiler::sources::Files;
use ferrodml_compiler::{Compiler, Interface, Lowered, Optimized, Options, ScriptArguments, explain};
use ferrodml_ir::Diagnostic;
use ferrodml_ops::Value;
use ferrodml_runtime::statistics::Statistics;
use ferrodml_runtime::{CalledByName, Origin, Output, Run};
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::Statement;

use crate::error::Texts;
use crate::run::Request;
use crate::{Engine, Error, Explain, Result, Warning, lock};

/// How much freed memory a run leaves for the next. The rest goes back to the program that embeds the engine.
const IDLE_SPARE_BYTES: usize = 256 << 20;

/// One text with the files that it reaches.
pub(crate) struct Compilation {
    pub engine: Engine,
    pub compiler: Mutex<Compiler>,
    called_by_name: Arc<CalledByName>,
    /// The nanoseconds of compiling that no statistics have been given yet.
    compile_time: AtomicU64,
}

/// Statements of a program, for inputs of certain types.
pub(crate) struct Compiled {
    pub optimized: Optimized,
    executable: Executable,
}

/// The circumstances of one execution.
pub(crate) struct Execution<'a, 'r> {
    pub request: &'a Request<'r>,
    pub cancelled: &'a AtomicBool,
    pub seed: Option<i64>,
    /// When `time()` was zero.
    pub epoch: Instant,
}

impl Compilation {
    pub fn new(engine: &Engine, files: Arc<dyn Files>, arguments: ScriptArguments) -> Self {
        Self::with_options(engine, files, Options { arguments, ..engine.0.options.clone() })
    }

    pub fn with_options(engine: &Engine, files: Arc<dyn Files>, options: Options) -> Self {
        let compiler = Compiler::new(files, options).into();
        Self { engine: engine.clone(), compiler, called_by_name: Arc::default(), compile_time: 0.into() }
    }

    /// Uses the compiler, and counts the time.
    pub fn compiling<T>(&self, work: impl FnOnce(&mut Compiler) -> T) -> T {
        let (mut compiler, start) = (lock(&self.compiler), Instant::now());
        let outcome = work(&mut compiler);
        self.compile_time.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        outcome
    }

    pub fn compile_time(&self) -> Duration {
        Duration::from_nanos(self.compile_time.load(Relaxed))
    }

    pub fn texts(&self) -> Texts {
        Texts(lock(&self.compiler).sources.texts().into())
    }

    pub fn error(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) -> Error {
        Error::located(diagnostics, &self.texts())
    }

    /// The warnings of the compiler so far.
    pub fn warnings(&self) -> Vec<Warning> {
        let texts = self.texts();
        lock(&self.compiler).sources.warnings.iter().map(|warning| Warning::located(warning.clone(), &texts)).collect()
    }

    pub fn lower(&self, statements: &[Statement], interface: &Interface) -> Result<Lowered> {
        let lowered = self.compiling(|compiler| compiler.lower_statements(statements, interface));
        lowered.map_err(|errors| self.error(errors))
    }

    pub fn compile(&self, lowered: Lowered) -> Compiled {
        self.compiling(|compiler| {
            let optimized = compiler.optimize(lowered.program);
            Compiled { executable: compiler.assemble(&optimized), optimized }
        })
    }

    pub fn explain(&self, Compiled { optimized, .. }: &Compiled, form: Explain) -> String {
        match form {
            Explain::Text => explain::text(optimized, &self.texts().0, &self.engine.0.options),
            Explain::Dot => explain::dot(optimized, &self.texts().0),
            Explain::Ir => optimized.program.to_string().trim_end().into(),
        }
    }

    /// Takes the inputs from `values`, and leaves the outputs there. Likewise for the `origins` that are known.
    pub fn execute(
        &self,
        compiled: &Compiled,
        execution: &Execution,
        values: &mut Vec<Value>,
        origins: &mut Vec<Option<Origin>>,
    ) -> Result<()> {
        let &Execution { request, cancelled, seed, epoch } = execution;
        request.explain(|form| Some(self.explain(compiled, form)));
        let (engine, listener) = (&*self.engine.0, Listener { program: self, request, placed: Mutex::default() });
        let recorded = request.statistics.as_ref().map(|totals| (Statistics::default(), totals, Instant::now()));
        let outcome = Run::new(&self.compiler, &engine.resources, engine.settings.clone(), &listener)
            .recording(recorded.as_ref().map(|(recorded, ..)| recorded))
            .until(cancelled)
            .continuing(epoch, self.called_by_name.clone())
            .execute_after(&compiled.executable, seed, values, origins);
        if let Some((recorded, totals, start)) = recorded {
            let mut totals = lock(totals);
            totals.add_compiling(Duration::from_nanos(self.compile_time.swap(0, Relaxed)));
            totals.add_run(&recorded, &self.texts(), start.elapsed(), &engine.resources);
        }
        let pool = engine.resources.store.pool();
        if pool.peak() > IDLE_SPARE_BYTES {
            pool.release_spares(IDLE_SPARE_BYTES);
        }
        outcome.map_err(|failure| self.error([*failure]))
    }
}

struct Listener<'a, 'r> {
    program: &'a Compilation,
    request: &'a Request<'r>,
    /// The placements that have been explained.
    placed: Mutex<HashSet<(Span, String)>>,
}

impl Output for Listener<'_, '_> {
    fn print(&self, text: &str) -> std::io::Result<()> {
        self.request.print(text)
    }

    fn warn(&self, message: &str) {
        self.request.warn(&Warning::new(message.into()));
    }

    fn placed(&self, span: Span, description: &dyn Fn() -> String) {
        self.request.explain(|form| {
            let text = (form == Explain::Text)
                .then(description)
                .filter(|text| lock(&self.placed).insert((span, text.clone())))?;
            Some(format!("Placed at run time, for {}: {text}", self.program.texts().place(span)))
        });
    }

    fn translated(&self, span: Span, obstacle: Option<&ferrodml_compiler::bytecode::Obstacle>) {
        self.request.explain(|form| {
            let place = |span| self.program.texts().place(span);
            let text = match obstacle {
                None => format!("Compiled at run time: the loop at {}", place(span)),
                Some(own) => format!(
                    "Not compiled: the loop at {}, since at {} {}",
                    place(span),
                    place(own.site.span),
                    own.reason
                ),
            };
            (form == Explain::Text && lock(&self.placed).insert((span, text.clone()))).then_some(text)
        });
    }

    fn planned(&self, group: &Group, plan: &Plan) {
        self.request.explain(|form| {
            let lines = (form == Explain::Text).then(|| group.describe(plan))??;
            let place = self.program.texts().place(group.span());
            Some(format!("Planned at run time, for {place}:\n  {}", lines.join("\n  ")))
        });
    }
}
