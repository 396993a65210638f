//! Matrices that live in a temporary file, as blocks of rows.

mod block;
mod matrix;
mod scratch;

pub use matrix::{DiskMatrix, DiskWriter};
pub use scratch::{Extent, Scratch};
