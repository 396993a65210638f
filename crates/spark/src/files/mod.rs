//! `read` and `write` by the executors. The driver touches only `.mtd` files and the names of parts.

mod reading;
mod system;
mod writing;

pub use reading::{Reading, read};
pub use system::Hadoop;
pub use writing::{Writing, write};
