//! Frames, which are tables of typed columns, and the encoders that turn them into matrices. This crate knows no DML.
//!
//! Positions count from 0. A [`Column`] is a list of shared chunks, so selecting, joining and copying columns moves no
//! cells, and changing a cell copies one chunk at most.

pub mod bind;
mod builder;
mod cell;
mod chunk;
pub mod clean;
mod column;
mod column_type;
pub mod compare;
pub mod convert;
mod datum;
pub mod detect;
mod disk;
pub mod display;
mod frame;
mod gather;
pub mod java;
pub mod json;
pub mod map;
mod options;
pub mod schema;
pub mod select;
pub mod sort;
pub mod stack;
pub mod strings;
pub mod tables;
mod tasks;
#[cfg(test)]
mod testing;
pub mod times;
pub mod tokenize;
pub mod transform;

pub use builder::ColumnBuilder;
pub use cell::{Cell, parse_boolean};
pub use column::{Column, Metadata};
pub use column_type::ColumnType;
pub use disk::DiskFrame;
pub use frame::Frame;
