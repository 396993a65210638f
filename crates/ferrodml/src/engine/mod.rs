//! The engine: what the scripts that it compiles share.

mod builder;
mod config;
mod replay;

use std::fmt;
use std::sync::{Arc, LazyLock};

pub use builder::{EngineBuilder, Execution, Gpu, Optimization, parse_size};
use ferrodml_compiler::Options;
use ferrodml_ops::{Opener, Settings};
use ferrodml_runtime::{Resources, Threads};

use crate::{Error, Result, Script, Session, Source, Value, Warning};

/// Settings, threads and a memory budget. A clone is the same engine.
///
/// Threads start when they are first needed and are kept, so make one engine and compile all scripts with it.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub options: Options,
    pub settings: Settings,
    pub threads: Threads,
    pub resources: Resources,
    warnings: Vec<Warning>,
}

impl Shared {
    /// Waits for the engine's threads to do `work`, and meanwhile asks `is_cancelled` at short intervals.
    pub fn run<T: Send>(
        &self,
        work: impl FnOnce() -> Result<T> + Send,
        is_cancelled: Option<&mut dyn FnMut() -> bool>,
    ) -> Result<T> {
        self.threads.run(work, is_cancelled).map_err(Error::plain)?
    }
}

/// Gives a panic of `work` as an error.
pub(crate) fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    ferrodml_runtime::contained(work).map_err(Error::plain)?
}

impl Engine {
    /// An engine with the default settings.
    pub fn new() -> Self {
        Self::builder().build().expect("the default settings are valid")
    }

    /// The default settings, to be changed.
    pub fn builder() -> EngineBuilder {
        EngineBuilder::default()
    }

    /// Checks and compiles a script.
    pub fn compile(&self, source: Source) -> Result<Script> {
        self.0.run(|| Script::compile(self, source), None)
    }

    /// A session with no variables or functions.
    pub fn session(&self) -> Session {
        Session::new(self)
    }

    /// What was doubtful in the settings.
    pub fn warnings(&self) -> &[Warning] {
        &self.0.warnings
    }

    /// A value of the caller's. What a script makes from a frame then counts against this engine's budget.
    pub(crate) fn take_in(&self, value: Value) -> ferrodml_ops::Value {
        let mut value = value.into_inner();
        if let ferrodml_ops::Value::Frame(frame) = &mut value {
            Arc::make_mut(frame).set_pool(self.0.resources.store.pool());
        }
        value
    }

    /// A value for the caller, with all of it brought into memory. That needs the engine's threads.
    pub(crate) fn hand_out(&self, mut value: ferrodml_ops::Value) -> Result<Value> {
        if matches!(value, ferrodml_ops::Value::Held(_) | ferrodml_ops::Value::List(_)) {
            let Resources { store, turns, .. } = &self.0.resources;
            let turn = turns.join();
            turn.persist(&|| Ok(()), || Opener::new(store.pool()).open(&mut value)).map_err(Error::plain)?;
            if let ferrodml_ops::Value::Matrix(ferrodml_kernels::Matrix::Dense(dense)) = &mut value {
                dense.uncount();
            }
        }
        Ok(Value::from_inner(value))
    }
}

impl Default for Engine {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").finish_non_exhaustive()
    }
}

/// Seven tenths of what this process may have.
pub(crate) fn default_memory() -> usize {
    static AVAILABLE: LazyLock<Option<u64>> = LazyLock::new(ferrodml_system::available_memory);
    AVAILABLE.and_then(|bytes| usize::try_from(bytes / 10 * 7).ok()).unwrap_or(usize::MAX)
}
