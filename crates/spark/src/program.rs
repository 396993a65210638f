//! What one stage does with one partition, as plain data.

use std::ops::Range;

use ferrodml_kernels::cumulative::Running;
use ferrodml_kernels::sort::Buckets;
use ferrodml_ops::split::Map;
use ferrodml_ops::{Builtin, Maker};
use serde::{Deserialize, Serialize};

use crate::files::{Reading, Writing};
use crate::layout::Layout;

/// Its outcome is what its steps emit, or else the results of the last one.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StageProgram {
    pub layouts: Vec<Layout>,
    pub steps: Vec<StageStep>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StageStep {
    pub op: Op,
    /// Which of the layouts gives the rows of its block. A side input has none.
    pub layout: Option<usize>,
    /// For each argument, an earlier step and one of its results.
    pub args: Vec<[usize; 2]>,
    /// The inputs of the stage from which it pulls parcels.
    pub streams: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Op {
    /// The items of the one parcel in its streams.
    Take,
    /// The items of an encoded parcel.
    Constant(Vec<u8>),
    Make(Maker),
    /// The block's rows of a whole matrix.
    Cut,
    Map(Map),
    /// Rows from the blocks in its streams. The first block of all leaves out `skipped` of them.
    Window {
        /// For each stream, which item of its parcels is the block.
        items: Vec<usize>,
        skipped: usize,
        cols: Range<usize>,
    },
    /// The same cells in this many columns.
    Reshape(usize),
    /// The rows of the one block in its stream, which is this item, last first.
    Reverse(usize),
    /// Emits the rows of its argument, each to its bucket.
    Distribute(Buckets),
    /// The rows that have come to a bucket, of this many columns, in order.
    Sort(Buckets, usize),
    /// Emits its argument in pieces, each to the block of `targets` that it belongs in.
    Scatter {
        targets: Layout,
        route: Route,
    },
    /// A block of this many columns from scattered pieces, with zeros between them.
    Assemble(usize),
    /// Its first argument, with the second at this row and column of the whole, and with the pieces in its stream.
    Patch([usize; 2]),
    /// Emits its arguments to the partition that stands for this many of its own.
    Deliver(usize),
    /// Merges the delivered parts of aggregates, in the order of their partitions.
    Merge,
    /// The matrix of a merged sum.
    Finish,
    /// Its argument times the matrix of this layout, whose blocks are this item of the parcels in its stream.
    Product(Layout, usize),
    /// The carry of the block's rows alone.
    Total(Running),
    /// The running aggregate, going on from the carry in a second argument.
    Scan(Running),
    /// The rows, columns and non-zeros of its argument, and whether it is stored sparse.
    Describe,
    Frame(FrameOp),
    Read(Box<Reading>),
    /// Writes a part file, and gives its non-zeros.
    Write(Writing),
    /// Some of the rounds of the encoded `parfor`, on the variables in its argument.
    Rounds(Vec<u8>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FrameOp {
    /// Its results are a frame or matrix, and the encoded warnings.
    Map(Builtin),
    /// The encoded findings for this spec.
    Survey(String),
    /// Of the results of a map or a read: the warnings, and what [`Op::Describe`] gives. For a frame, its bytes stand
    /// in place of the non-zeros, and its heading follows.
    Describe,
    /// These columns of the rows from `top` on, of the frame in this layout whose blocks are in its stream.
    Part { layout: Layout, top: usize, cols: Vec<usize> },
    /// The one block in its stream, with the names and types of its argument.
    Recast,
    /// In types that a file can keep.
    ForStoring,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Route {
    /// The matrix starts at this row and column of the target.
    At([usize; 2]),
    Transposed,
    /// The argument has the shape of the whole target, and is one of its terms.
    Term,
}

impl Op {
    /// Whether doing it again costs less than caching its result.
    pub fn is_cheap(&self) -> bool {
        matches!(
            self,
            Self::Constant(_)
                | Self::Cut
                | Self::Frame(FrameOp::Recast)
                | Self::Make(Maker::Filled(..) | Maker::Sequence(_))
        )
    }

    pub fn emits(&self) -> bool {
        matches!(self, Self::Scatter { .. } | Self::Distribute(_) | Self::Deliver(_))
            || matches!(self, Self::Read(reading) if reading.emits())
    }
}
