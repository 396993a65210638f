//! Matrices that live in a temporary file, as blocks of rows.

mod block;
mod matrix;
mod runs;
mod scratch;
mod segment;
mod writer;

pub use matrix::DiskMatrix;
pub use runs::Runs;
pub use scratch::{Extent, Scratch};
pub use writer::DiskWriter;
