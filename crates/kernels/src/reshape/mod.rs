//! Moving cells to other positions, and making matrices of a fixed pattern.

mod transpose;

pub use transpose::{transpose, transpose_dense, transpose_sparse};
