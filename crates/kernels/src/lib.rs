//! Dense and sparse matrices and their arithmetic. This crate knows no DML.
//!
//! Kernels count from 0, take their memory from a [`Pool`] and their threads from the current rayon pool, and check
//! shapes themselves: a wrong one is an error, never a panic. Work is cut by shape alone, so the number of threads
//! does not change a result.

pub mod aggregate;
pub mod block;
pub mod cellwise;
pub mod compressed;
pub mod cumulative;
pub mod disk;
pub mod distributions;
pub mod fft;
pub mod group;
mod id;
pub mod index;
pub mod interrupt;
mod interval;
mod matrix;
pub mod neighbors;
pub mod neural;
pub mod number_text;
pub mod parallel;
mod piece;
mod pool;
pub mod product;
pub mod random;
pub mod reshape;
#[cfg(test)]
mod samples;
mod scalar;
pub mod select;
mod share;
mod simd;
pub mod small;
pub mod sort;
pub mod statistics;
pub mod trees;
pub mod triangle;
pub mod vector_math;

pub use interval::Interval;
pub use matrix::{Dense, MAX_EXTENT, Matrix, Shape, Sparse, SparseBuilder};
pub use piece::Piece;
pub use pool::{Buffer, Bytes, Claim, Pool, Reclaim, Reservation};
pub use scalar::{BinaryOp, Cellwise, INDEX_SLACK, UnaryOp, as_index, checked_truncate, snapped_to_whole};
pub use share::Share;
