//! `read` and `write` by the executors. The driver touches only `.mtd` files and the names of parts.

mod reading;
mod system;
mod writing;

use ferrodml_io::Context;
use ferrodml_kernels::interrupt;
pub use reading::{Reading, read};
pub use system::Hadoop;
pub use writing::{Writing, write};

use crate::executor::Block;

/// Its readers and writers stop when Spark kills the task.
fn context_of<'a>(block: &Block<'a>) -> Context<'a> {
    Context { check_cancelled: &|| interrupt::cancellable(interrupt::poll), ..Context::new(block.pool) }
}
