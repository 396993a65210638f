//! A frame from runs of rows.

use std::sync::Arc;

use ferrodml_error::{Error, Result};
use ferrodml_frames::{Column, ColumnType, DiskFrame, Frame, Metadata};
use ferrodml_kernels::{Pool, Shape};

use super::Claim;
use crate::{Context, Data, Overflow, ReadOptions};

pub struct Table<'a> {
    pool: &'a Pool,
    pub kinds: Vec<ColumnType>,
    pub names: Vec<Arc<str>>,
    pub metadata: Vec<Metadata>,
    pub rows: usize,
    /// For each column, its runs.
    runs: Vec<Vec<Column>>,
    /// What the pool does not count itself, because each piece is small.
    uncounted: usize,
    claim: Claim,
    bytes: usize,
    overflow: Option<Overflow<'a>>,
    /// All rows, once they have outgrown the memory.
    on_disk: Option<DiskFrame>,
}

impl<'a> Table<'a> {
    /// What a column or a run of it takes besides its cells.
    const OVERHEAD: usize = 256;

    /// Fails unless the pool has room for a frame of `shape`, without its text.
    pub fn check_room(pool: &Pool, shape: Shape) -> Result<()> {
        let bytes = shape.cols.saturating_mul(Self::OVERHEAD + 8 * shape.rows);
        pool.reserve::<u8>(bytes).map(drop).map_err(|error| error.within(format_args!("a {shape} frame")))
    }

    /// A table with default names and no rows. Its types are those of `schema`, or `STRING` without one.
    pub fn of_width(pool: &'a Pool, cols: usize, options: &ReadOptions) -> Result<Self> {
        Self::check_room(pool, Shape::new(0, cols))?;
        let kinds = options.column_types(cols)?;
        Ok(Self {
            pool,
            kinds,
            names: (0..cols).map(Frame::default_name).collect(),
            metadata: vec![Metadata::default(); cols],
            rows: 0,
            runs: vec![Vec::new(); cols],
            uncounted: 0,
            claim: Claim::new(pool),
            bytes: 0,
            overflow: None,
            on_disk: None,
        })
    }

    /// It turns to the disk if it grows large. Its types must then stay as they are at the first rows.
    pub fn overflowing(self, context: Context<'a>) -> Self {
        Self { overflow: context.overflow, ..self }
    }

    /// Adds `rows` rows, given as one run for each column.
    pub fn push(&mut self, rows: usize, columns: Vec<Column>) -> Result<()> {
        self.rows = Shape::new(self.rows + rows, columns.len()).checked()?.rows;
        self.bytes += columns.iter().map(Column::bytes).sum::<usize>();
        if let Some(Overflow { scratch, .. }) = self.overflow.filter(|overflow| self.bytes > overflow.kept_bytes) {
            let on_disk = match self.on_disk.take() {
                Some(on_disk) => on_disk,
                None => DiskFrame::write(scratch, &self.take_frame(self.rows - rows)?)?,
            };
            let converted = |(col, column): (usize, Column)| column.converted(self.kinds[col]).map_err(in_column(col));
            let columns = columns.into_iter().enumerate().map(converted).collect::<Result<Vec<_>>>()?;
            (self.uncounted, self.claim) = (0, Claim::new(self.pool));
            return self.on_disk.insert(on_disk).append(scratch, rows, &columns);
        }
        for (runs, column) in self.runs.iter_mut().zip(columns) {
            self.uncounted += Self::OVERHEAD + Some(column.bytes()).filter(|&bytes| bytes < Claim::STEP).unwrap_or(0);
            runs.push(column);
        }
        self.claim.cover(self.uncounted)
    }

    pub fn finish(mut self) -> Result<Data> {
        Ok(match self.on_disk.take() {
            Some(on_disk) => Data::DiskFrame(on_disk.with_head(self.take_frame(0)?).into()),
            None => Data::Frame(self.take_frame(self.rows)?.into()),
        })
    }

    /// The runs in memory, which have `rows` rows, in the types of the table.
    fn take_frame(&mut self, rows: usize) -> Result<Frame> {
        let mut columns = Vec::with_capacity(self.kinds.len());
        for (col, runs) in self.runs.iter_mut().enumerate() {
            let mut column =
                Column::concatenate(self.pool, self.kinds[col], std::mem::take(runs)).map_err(in_column(col))?;
            column.metadata = self.metadata[col].clone();
            columns.push(column);
        }
        Frame::named(rows, self.names.clone(), columns)
    }
}

fn in_column(col: usize) -> impl Fn(Error) -> Error {
    move |error| error.within(format_args!("column {}", col + 1))
}
