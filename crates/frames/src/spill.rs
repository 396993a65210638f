//! A frame that has been moved to disk, chunk by chunk as it lies in memory.

use std::sync::Arc;

use ferrodml_kernels::Result;
use ferrodml_kernels::disk::{Extent, Scratch};

use crate::{Column, Frame};

#[derive(Debug)]
pub struct DiskFrame {
    rows: usize,
    names: Vec<Arc<str>>,
    /// Each column without its cells, and the cells.
    columns: Vec<(Column, Vec<Run>)>,
}

/// The parts of a run of cells, and their lengths.
type Run = (Extent, [usize; 3]);

impl DiskFrame {
    /// Takes no memory from the pool and starts no thread, so the pool may call it while it makes room.
    pub fn write(scratch: &Scratch, frame: &Frame) -> Result<Self> {
        let store = |column: &Column| {
            let mut bare = Column::empty(column.pool(), column.kind());
            bare.metadata = column.metadata.clone();
            let runs = column.raw_runs().map(|parts| Ok((scratch.store(&parts)?, parts.map(<[u8]>::len))));
            Ok((bare, runs.collect::<Result<_>>()?))
        };
        let columns = frame.columns().iter().map(store).collect::<Result<_>>()?;
        Ok(Self { rows: frame.rows(), names: frame.names().to_vec(), columns })
    }

    pub fn read(&self) -> Result<Frame> {
        let load = |(bare, runs): &(Column, Vec<Run>)| {
            let mut column = bare.clone();
            for (extent, lengths) in runs {
                let (mut parts, mut offset) = (lengths.map(|length| vec![0; length]), 0);
                for part in &mut parts {
                    extent.read(offset, part)?;
                    offset += part.len();
                }
                column.push_raw_run(parts)?;
            }
            Ok(column)
        };
        Frame::named(self.rows, self.names.clone(), self.columns.iter().map(load).collect::<Result<_>>()?)
    }
}
