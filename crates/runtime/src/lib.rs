//! The execution of compiled DML programs.

mod ahead;
mod by_name;
mod call_frame;
mod demands;
mod file_system;
mod group;
mod holding;
mod host;
mod interpreter;
mod operation;
mod parfor;
pub mod places;
mod replay;
mod resources;
mod reuse;
pub mod statistics;
mod threads;
mod tracer;
mod turns;
mod work;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub use by_name::Cache as CalledByName;
use ferrodml_compiler::Compiler;
use ferrodml_compiler::bytecode::Executable;
use ferrodml_compiler::plan::{Group, Plan};
use ferrodml_error::bail;
use ferrodml_ir::{Diagnostic, FunctionId};
use ferrodml_kernels::Pool;
use ferrodml_kernels::parallel::lock;
use ferrodml_lineage::Seeds;
use ferrodml_ops::{Settings, Value};
use interpreter::Context;
use statistics::Statistics;

pub use crate::file_system::{FileSystem, read_script};
pub use crate::parfor::remote;
pub use crate::places::{Place, Quote, Request, Sites, Tariff};
pub use crate::resources::{Force, Resources};
pub use crate::threads::{Threads, contained};
pub use crate::tracer::Origin;
pub use crate::work::Work;
pub use ferrodml_cache::CacheFolder;

/// The stack that each thread of a run needs, for the deepest nesting and recursion that are allowed.
pub const STACK_BYTES: usize = 256 << 20;

/// Where a run's words go.
pub trait Output: Sync {
    /// One `print` of the script, without its line end.
    fn print(&self, text: &str) -> std::io::Result<()>;

    fn warn(&self, message: &str);

    /// A group has been planned for inputs that it had not seen.
    fn planned(&self, _group: &Group, _plan: &Plan) {}

    /// A hot loop has become machine code, unless there is an obstacle.
    fn translated(&self, _place: ferrodml_syntax::Span, _obstacle: Option<&ferrodml_compiler::bytecode::Obstacle>) {}

    /// Work runs elsewhere than in memory. This is told each time that it does.
    fn placed(&self, _place: ferrodml_syntax::Span, _description: &dyn Fn() -> String) {}
}

/// One run of a script. It uses the current rayon pool, whose threads need [`STACK_BYTES`].
pub struct Run<'a> {
    resources: &'a Resources,
    pool: Pool,
    turn: turns::Turn<'a>,
    settings: Settings,
    output: &'a dyn Output,
    compiler: &'a Mutex<Compiler>,
    statistics: Option<&'a Statistics>,
    called_by_name: Arc<CalledByName>,
    cancelled: &'a AtomicBool,
    cache: reuse::Cache,
    warnings: Mutex<HashSet<String>>,
    /// The places in the script that have warned of fetching a federated value.
    fetching_places: Mutex<HashSet<ferrodml_syntax::Span>>,
    start: Instant,
}

impl<'a> Run<'a> {
    pub fn new(
        compiler: &'a Mutex<Compiler>,
        resources: &'a Resources,
        settings: Settings,
        output: &'a dyn Output,
    ) -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        let (called_by_name, warnings, fetching_places) = Default::default();
        let (pool, cache) = (resources.store.pool().clone(), reuse::Cache::new(resources.store.pool()));
        Self {
            resources,
            pool,
            turn: resources.turns.join(),
            settings,
            output,
            compiler,
            statistics: None,
            called_by_name,
            cancelled: &NEVER,
            cache,
            warnings,
            fetching_places,
            start: Instant::now(),
        }
    }

    /// Times every operator.
    #[must_use]
    pub fn recording(self, statistics: Option<&'a Statistics>) -> Self {
        Self { statistics, ..self }
    }

    /// Ends with an error soon after `cancelled` is set.
    #[must_use]
    pub fn until(self, cancelled: &'a AtomicBool) -> Self {
        Self { cancelled, ..self }
    }

    /// Goes on from earlier runs with the same compiler: `time()` counts from `start`, and what they called by name
    /// is not compiled again.
    #[must_use]
    pub fn continuing(self, start: Instant, called_by_name: Arc<CalledByName>) -> Self {
        Self { start, called_by_name, ..self }
    }

    /// Takes the inputs from `values`, and leaves the outputs there.
    ///
    /// With a `seed`, the draws that the script does not seed are the same in every run.
    pub fn execute(
        &self,
        executable: &Executable,
        seed: Option<i64>,
        values: &mut Vec<Value>,
    ) -> Result<(), Box<Diagnostic>> {
        self.execute_after(executable, seed, values, &mut Vec::new())
    }

    /// As [`Self::execute`], with the origins of the inputs that earlier runs made. A run that traces leaves those of its
    /// outputs in their place, and any other none.
    pub fn execute_after(
        &self,
        executable: &Executable,
        seed: Option<i64>,
        values: &mut Vec<Value>,
        origins: &mut Vec<Option<Origin>>,
    ) -> Result<(), Box<Diagnostic>> {
        demands::check(&executable.demands, self.resources)?;
        let (seeds, tracer) = (Seeds::new(seed), tracer::Tracer::for_run(executable, values, std::mem::take(origins)));
        Context { tracer: tracer.as_ref(), ..self.context(executable, &seeds) }.call(FunctionId::ENTRY, values)?;
        origins.extend(tracer.iter().flat_map(tracer::Tracer::origins_of_results).map(Some));
        Ok(())
    }

    fn context<'c>(&'c self, executable: &'c Executable, seeds: &'c Seeds) -> Context<'c> {
        Context { run: self, executable, seeds, depth: 0, workers: 1, round: None, tracer: None, leaning: 0.0 }
    }

    /// A message is shown once in a run.
    fn warn(&self, message: &str) {
        if lock(&self.warnings).insert(message.into()) {
            self.output.warn(message);
        }
    }

    #[inline]
    fn check_cancelled(&self) -> ferrodml_error::Result<()> {
        if self.cancelled.load(Relaxed) {
            bail!(Cancelled, "the run was interrupted");
        }
        Ok(())
    }
}
