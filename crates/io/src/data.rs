//! What a file can hold, and what reading and writing need from their caller.

use std::sync::Arc;

use ferrodml_frames::Frame;
use ferrodml_kernels::{Matrix, Pool, Shape};

use crate::DataType;

/// How deep stored lists may nest. Each level is a folder, and paths have a limited length.
pub const DEEPEST_LIST: usize = 64;

#[derive(Clone, Debug)]
pub enum Data {
    Int(i64),
    Double(f64),
    Bool(bool),
    String(Arc<str>),
    Matrix(Matrix),
    Frame(Arc<Frame>),
    /// A named list has one name for each item.
    List {
        items: Vec<Data>,
        names: Option<Vec<Arc<str>>>,
    },
}

impl Data {
    pub(crate) fn data_type(&self) -> DataType {
        match self {
            Self::Int(_) | Self::Double(_) | Self::Bool(_) | Self::String(_) => DataType::Scalar,
            Self::Matrix(_) => DataType::Matrix,
            Self::Frame(_) => DataType::Frame,
            Self::List { .. } => DataType::List,
        }
    }

    /// A list counts as a column.
    pub(crate) fn shape(&self) -> Option<Shape> {
        match self {
            Self::Int(_) | Self::Double(_) | Self::Bool(_) | Self::String(_) => None,
            Self::Matrix(matrix) => Some(matrix.shape()),
            Self::Frame(frame) => Some(frame.shape()),
            Self::List { items, .. } => Some(Shape::new(items.len(), 1)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub pool: &'a Pool,
    /// Tells the user of something doubtful.
    pub warn: &'a (dyn Fn(&str) + Sync),
    /// Whether a long read may draw its progress on standard error.
    pub show_progress: bool,
}
