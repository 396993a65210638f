//! A frame that has been moved to disk, chunk by chunk as it lies in memory.

use std::sync::Arc;

use ferrodml_kernels::disk::Scratch;
use ferrodml_kernels::{Pool, Result};

use crate::chunk::StoredChunk;
use crate::{Column, Frame};

#[derive(Debug)]
pub struct DiskFrame {
    rows: usize,
    names: Vec<Arc<str>>,
    /// Each column without its cells, and the cells.
    columns: Vec<(Column, Vec<StoredChunk>)>,
}

impl DiskFrame {
    /// Takes no memory from the pool and starts no thread, so the pool may call it while it makes room.
    pub fn write(scratch: &Scratch, frame: &Frame) -> Result<Self> {
        let store = |column: &Column| {
            let mut bare = Column::empty(column.pool(), column.kind());
            bare.metadata = column.metadata.clone();
            Ok((bare, column.chunks().map(|chunk| chunk.write(scratch)).collect::<Result<_>>()?))
        };
        let columns = frame.columns().iter().map(store).collect::<Result<_>>()?;
        Ok(Self { rows: frame.rows(), names: frame.names().to_vec(), columns })
    }

    pub fn read(&self, pool: &Pool) -> Result<Frame> {
        let load = |(bare, chunks): &(Column, Vec<StoredChunk>)| {
            let mut column = bare.clone();
            chunks.iter().try_for_each(|chunk| column.push_chunk(chunk.read(pool, bare.kind())?))?;
            Ok(column)
        };
        Frame::named(self.rows, self.names.clone(), self.columns.iter().map(load).collect::<Result<_>>()?)
    }
}
