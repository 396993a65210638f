use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{Result, bail};
use ferrodml_formats::{DataType, Shard};
use ferrodml_kernels::{Pool, index};

use crate::split::Kernel;
use crate::{Builtin, Call, List, Maker, Opener, Results, Store, Value};

/// What a builtin may ask of the run that calls it.
pub trait Host: Sync {
    fn pool(&self) -> &Pool;

    fn settings(&self) -> &Settings;

    /// Where matrices go that are too large for memory, and the size in bytes from which on they do.
    fn overflow(&self) -> Option<(&Store, usize)> {
        None
    }

    /// Tells `--explain` and `--stats` of a matrix that the builtin has compressed or decompressed.
    fn note_compression(&self, _description: &dyn Fn() -> String) {}

    /// The matrix, wherever it is best made.
    fn make(&self, maker: Maker) -> Result<Value> {
        Ok(maker.whole(self.pool())?.into())
    }

    /// Some rows and columns of a matrix or frame. They may stay where it is, behind a handle.
    fn part(&self, table: &Value, rows: Range<usize>, cols: Range<usize>) -> Result<Value> {
        Ok(index::slice(self.pool(), Kernel::matrix(table)?, rows, cols)?.into())
    }

    /// The first result of a builtin, wherever that is best run. Arguments and result may be handles.
    fn perform(&self, builtin: Builtin, _args: &mut [Value]) -> Result<Value> {
        bail!(Unsupported, "`{}` cannot run here", builtin.signature.name)
    }

    /// A matrix or frame that stays in these shards.
    fn federate(&self, _shards: &[Shard], _cells: Cells) -> Result<Value> {
        bail!(Unsupported, "no site can be reached from here")
    }

    /// Brings a value into memory. If it is at federated sites, the user is told.
    fn fetch(&self, mut value: Value) -> Result<Value> {
        Opener::new(self.pool()).open(&mut value).map(|()| value)
    }

    /// Runs a builtin that needs the file formats or faer.
    fn run_external(&self, call: &mut Call) -> Result<Results> {
        bail!(Unsupported, "`{}` cannot run here", call.name())
    }

    /// Writes `text` and a newline to the script's output.
    fn print(&self, text: &str) -> Result<()>;

    /// Tells the user of something doubtful. A message is shown once in a run, however often it is given.
    fn warn(&self, message: &str);

    /// The seed for a draw that the script gave none.
    fn fresh_seed(&self) -> i64;

    /// The trace that the `write` at hand is to store beside its value.
    fn lineage_to_store(&self) -> Option<Arc<str>> {
        None
    }

    /// Nanoseconds since the run began.
    fn clock(&self) -> i64;

    /// Fails if the run has been cancelled. Long work asks this between its steps.
    fn check_cancelled(&self) -> Result<()> {
        Ok(())
    }

    /// Calls a DML function, named as for `eval`, and gives all its results under their names.
    /// With `spread`, a lone list argument is taken as the arguments.
    fn call_function(&self, name: &str, arguments: Vec<(Option<Arc<str>>, Value)>, spread: bool) -> Result<List>;
}

/// Where the cells of a federated value come from.
#[derive(Clone, Copy)]
pub enum Cells<'a> {
    Files(DataType),
    /// The coordinator deals this out.
    Local(&'a Value),
}

/// The settings of a run that builtins read.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Rows and columns in a block of the binary format.
    pub block_size: usize,
    /// Whether binary files are written compressed.
    pub compress_binary: bool,
    /// Whether long reads may draw progress on standard error.
    pub show_progress: bool,
    /// Whether `write` stores the trace of its value.
    pub lineage: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { block_size: 1000, compress_binary: false, show_progress: false, lineage: false }
    }
}
