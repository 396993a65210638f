//! SystemDS's binary format: blocks of a matrix or frame in a Hadoop SequenceFile. All numbers are big-endian.

mod container;
mod fields;
mod frame_reader;
mod frame_writer;
mod matrix_reader;
mod matrix_writer;

use container::Classes;
pub use container::header_and_mark;
use ferrodml_frames::ColumnType;
use ferrodml_kernels::Shape;
pub use frame_reader::read_frame;
pub use frame_writer::write_frame;
pub use matrix_reader::{read_blocks, read_matrix};
pub use matrix_writer::{write_matrix, write_strips};

const MATRIX: Classes = Classes {
    key: "org.apache.sysds.runtime.matrix.data.MatrixIndexes",
    value: "org.apache.sysds.runtime.matrix.data.MatrixBlock",
};

const FRAME: Classes =
    Classes { key: "org.apache.hadoop.io.LongWritable", value: "org.apache.sysds.runtime.frame.data.FrameBlock" };

/// How a matrix block lays out its cells.
mod kind {
    pub const EMPTY: u8 = 0;
    pub const ULTRA_SPARSE: u8 = 1;
    pub const SPARSE: u8 = 2;
    pub const DENSE: u8 = 3;
}

/// What an array in a frame block holds.
mod tag {
    pub const STRINGS: u8 = 0;
    pub const BOOLEANS: u8 = 1;
    pub const BITS: u8 = 2;
    pub const INT32: u8 = 3;
    pub const INT64: u8 = 4;
    pub const FP32: u8 = 5;
    pub const FP64: u8 = 6;
    pub const CHARACTERS: u8 = 7;
    pub const RAGGED: u8 = 8;
    pub const OPTIONAL: u8 = 9;
    pub const HASH64: u8 = 11;
    pub const HASH32: u8 = 12;
}

/// The codes of column types in a frame block. The last three are `UINT4`, `UINT8` and `UNKNOWN`, which are only read.
const TYPE_CODES: [(u8, ColumnType); 12] = [
    (3, ColumnType::Fp32),
    (4, ColumnType::Fp64),
    (5, ColumnType::Int32),
    (6, ColumnType::Int64),
    (7, ColumnType::Boolean),
    (8, ColumnType::String),
    (10, ColumnType::Hash64),
    (11, ColumnType::Hash32),
    (12, ColumnType::Character),
    (1, ColumnType::Int32),
    (2, ColumnType::Int32),
    (9, ColumnType::String),
];

/// Whether a sparse block counts its non-zeros in 64 bits.
fn has_long_count(block: Shape) -> bool {
    block.cells() > i32::MAX as usize
}
