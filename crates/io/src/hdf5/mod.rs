//! HDF5: one dataset of numbers in a file that may hold more.

mod reader;
mod writer;

pub use reader::read;
pub use writer::write;
