//! A frame as the writers see it: in parts, whether it is in memory or on disk.

use std::borrow::Cow;
use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_frames::{DiskFrame, Frame};
use ferrodml_kernels::{Pool, Shape};

use crate::output::NUMBER_BYTES;

#[derive(Clone, Copy)]
pub enum FrameView<'a> {
    Memory(&'a Frame),
    Disk(&'a DiskFrame),
}

impl<'a> FrameView<'a> {
    /// A frame with its names, types and metadata.
    pub fn head(self) -> &'a Frame {
        match self {
            Self::Memory(frame) => frame,
            Self::Disk(frame) => frame.head(),
        }
    }

    pub fn shape(self) -> Shape {
        match self {
            Self::Memory(frame) => frame.shape(),
            Self::Disk(frame) => frame.shape(),
        }
    }

    /// About the most that an average row takes while it is written.
    pub fn row_bytes(self) -> usize {
        let bytes = match self {
            Self::Memory(frame) => frame.bytes(),
            Self::Disk(frame) => 2 * frame.bytes(),
        };
        self.shape().cols * NUMBER_BYTES + bytes / self.shape().rows.max(1)
    }

    /// A frame that holds this part, with the rows and the first column that it has there.
    pub fn part(
        self,
        pool: &Pool,
        rows: Range<usize>,
        cols: Range<usize>,
    ) -> Result<(Cow<'a, Frame>, Range<usize>, usize)> {
        Ok(match self {
            Self::Memory(frame) => (Cow::Borrowed(frame), rows, cols.start),
            Self::Disk(frame) => (Cow::Owned(frame.read(pool, rows.clone(), cols)?), 0..rows.len(), 0),
        })
    }

    /// As [`Self::part`], of all columns.
    pub fn rows(self, pool: &Pool, rows: Range<usize>) -> Result<(Cow<'a, Frame>, Range<usize>)> {
        self.part(pool, rows, 0..self.shape().cols).map(|(frame, rows, _)| (frame, rows))
    }
}
