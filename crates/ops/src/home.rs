//! The places where the cells of a large value may be.

use std::any::Any;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::Result;
use ferrodml_formats::{Privacy, Shard};
use ferrodml_frames::{DiskFrame, Frame};
use ferrodml_kernels::Pool;
use ferrodml_kernels::compressed::Compressed;
use ferrodml_kernels::disk::{DiskMatrix, DiskWriter, Scratch};

use crate::Value;

#[derive(Clone, Debug)]
pub enum Home {
    Memory(Value),
    /// In memory too. It is decompressed for each operator that needs the plain cells.
    Compressed(Compressed),
    /// Any of its rows can be read alone.
    Disk(Arc<DiskMatrix>),
    DiskFrame(Arc<DiskFrame>),
    Remote(Arc<dyn Remote>),
}

/// A matrix on a device, or a matrix or frame in a cluster or at federated sites.
pub trait Remote: Any + Debug + Send + Sync {
    /// The matrix, in memory.
    fn fetch(&self, pool: &Pool) -> Result<Value>;

    /// Gives `take` its rows from the top down, in at least one part.
    fn fetch_parts(&self, pool: &Pool, take: &mut dyn FnMut(Value) -> Result<()>) -> Result<()> {
        take(self.fetch(pool)?)
    }

    /// What it takes there.
    fn bytes(&self) -> usize;

    /// About the seconds of [`Self::fetch`].
    fn fetch_time(&self) -> f64;

    /// Whether work on it leaves this process waiting, so that several such jobs gain from running at once.
    fn is_worked_on_elsewhere(&self) -> bool {
        false
    }

    /// The names and types of a frame's columns, with no rows.
    fn head(&self) -> Option<Arc<Frame>> {
        self.federation()?.head
    }

    /// Nothing unless it is at federated sites.
    fn federation(&self) -> Option<Federation> {
        None
    }
}

/// What a builtin may know of a federated matrix or frame.
pub struct Federation {
    /// The strictest of its shards.
    pub privacy: Privacy,
    /// The most rows that one of its sites wants in an aggregate.
    pub least_rows: usize,
    /// The rows of each shard, if all are of full width.
    pub rows: Option<Vec<Range<usize>>>,
    /// Nothing if it has been computed.
    pub files: Option<Vec<Shard>>,
    /// The names and types of a frame's columns, with no rows.
    pub head: Option<Arc<Frame>>,
}

/// About the seconds to read or write so much of the temporary file.
pub fn disk_time(bytes: usize) -> f64 {
    const BYTES_PER_SECOND: f64 = 1e9;
    bytes as f64 / BYTES_PER_SECOND
}

fn decompression_time(plain_bytes: usize) -> f64 {
    const BYTES_PER_SECOND: f64 = 5e9;
    plain_bytes as f64 / BYTES_PER_SECOND
}

impl Home {
    /// Writes a matrix or frame to disk. A matrix that `is_lasting` is compressed, if that pays.
    pub(crate) fn on_disk(value: &Value, scratch: &Scratch, is_lasting: bool) -> Result<Self> {
        /// Writing fewer takes hardly longer than planning to compress them.
        const LEAST_COMPRESSED_CELLS: usize = 1 << 18;
        Ok(match value {
            Value::Matrix(matrix) if is_lasting && matrix.stored_count() >= LEAST_COMPRESSED_CELLS => {
                let mut writer = DiskWriter::new(scratch, matrix.cols()).compressing();
                writer.append(matrix)?;
                Self::Disk(writer.finish()?.into())
            }
            Value::Matrix(matrix) => Self::Disk(DiskMatrix::write(scratch, matrix)?.into()),
            Value::Frame(frame) => Self::DiskFrame(DiskFrame::write(scratch, frame)?.into()),
            _ => unreachable!("only matrices and frames are held"),
        })
    }

    /// Writes a remote matrix or frame of `cols` columns to disk, without having it whole in memory.
    pub(crate) fn copied_from(remote: &dyn Remote, cols: usize, pool: &Pool, scratch: &Scratch) -> Result<Self> {
        let mut frame = remote.head().map(|head| DiskFrame::write(scratch, &head)).transpose()?;
        let mut matrix = DiskWriter::new(scratch, cols);
        remote.fetch_parts(pool, &mut |part| match (part, &mut frame) {
            (Value::Matrix(rows), None) => matrix.append(&rows),
            (Value::Frame(rows), Some(frame)) => frame.append(scratch, rows.rows(), rows.columns()),
            _ => unreachable!("a part is of the kind of its whole"),
        })?;
        Ok(match frame {
            Some(frame) => Self::DiskFrame(frame.into()),
            None => Self::Disk(matrix.finish()?.into()),
        })
    }

    /// What the value takes there.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Memory(Value::Frame(frame)) => frame.bytes(),
            Self::Memory(matrix) => matrix.bytes(),
            Self::Compressed(matrix) => matrix.bytes(),
            Self::Disk(matrix) => matrix.bytes(),
            Self::DiskFrame(frame) => frame.bytes(),
            Self::Remote(remote) => remote.bytes(),
        }
    }

    pub fn fetch_time(&self) -> f64 {
        match self {
            Self::Memory(_) => 0.0,
            Self::Compressed(matrix) => decompression_time(matrix.shape().bytes(matrix.sparse_nonzeros())),
            Self::Disk(matrix) if matrix.is_compressed() => {
                disk_time(matrix.bytes()) + decompression_time(matrix.shape().bytes(matrix.sparse_nonzeros()))
            }
            Self::Disk(_) | Self::DiskFrame(_) => disk_time(self.bytes()),
            Self::Remote(remote) => remote.fetch_time(),
        }
    }

    pub(crate) fn fetch(&self, pool: &Pool) -> Result<Value> {
        match self {
            Self::Memory(value) => Ok(value.clone()),
            Self::Compressed(matrix) => matrix.decompress(pool).map(Value::from),
            Self::Disk(matrix) => Ok(matrix.read(pool, 0..matrix.shape().rows)?.into()),
            Self::DiskFrame(frame) => frame.load(pool).map(Value::from),
            Self::Remote(remote) => remote.fetch(pool),
        }
    }
}
