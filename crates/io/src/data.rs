//! What a file can hold.

use std::sync::Arc;

use ferrodml_frames::{DiskFrame, Frame};
use ferrodml_kernels::disk::DiskMatrix;
use ferrodml_kernels::{Matrix, Shape};

use crate::view::View;
use crate::{DataType, Shard};

/// How deep stored lists may nest. Each level is a folder, and paths have a limited length.
pub const DEEPEST_LIST: usize = 64;

#[derive(Clone, Debug)]
pub enum Data {
    Int(i64),
    Double(f64),
    Bool(bool),
    String(Arc<str>),
    Matrix(Matrix),
    DiskMatrix(Arc<DiskMatrix>),
    Frame(Arc<Frame>),
    DiskFrame(Arc<DiskFrame>),
    /// A matrix or frame whose cells are at sites.
    Federated(DataType, Vec<Shard>),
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
            Self::Matrix(_) | Self::DiskMatrix(_) => DataType::Matrix,
            Self::Frame(_) | Self::DiskFrame(_) => DataType::Frame,
            Self::Federated(data_type, _) => *data_type,
            Self::List { .. } => DataType::List,
        }
    }

    pub(crate) fn matrix(&self) -> Option<View<'_>> {
        match self {
            Self::Matrix(matrix) => Some(View::Memory(matrix)),
            Self::DiskMatrix(matrix) => Some(View::Disk(matrix)),
            _ => None,
        }
    }

    /// The memory of its matrices and frames.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Int(_) | Self::Double(_) | Self::Bool(_) | Self::String(_) => 0,
            Self::DiskMatrix(_) | Self::DiskFrame(_) | Self::Federated(..) => 0,
            Self::Matrix(matrix) => matrix.shape().bytes(matrix.sparse_nonzeros()),
            Self::Frame(frame) => frame.bytes(),
            Self::List { items, .. } => items.iter().map(Self::bytes).sum(),
        }
    }

    /// A list counts as a column.
    pub(crate) fn shape(&self) -> Option<Shape> {
        match self {
            Self::Int(_) | Self::Double(_) | Self::Bool(_) | Self::String(_) => None,
            Self::Matrix(matrix) => Some(matrix.shape()),
            Self::DiskMatrix(matrix) => Some(matrix.shape()),
            Self::Frame(frame) => Some(frame.shape()),
            Self::DiskFrame(frame) => Some(frame.shape()),
            Self::Federated(_, shards) => Some(crate::extent(shards)),
            Self::List { items, .. } => Some(Shape::new(items.len(), 1)),
        }
    }
}
