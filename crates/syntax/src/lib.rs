//! DML text to a syntax tree with source spans.

pub mod ast;
mod source;

pub use source::{FileId, Span};
