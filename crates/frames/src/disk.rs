//! A frame in the temporary file. Any of its rows and columns can be read alone, and parts share their cells.

use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_kernels::disk::{Extent, Runs, Scratch};
use ferrodml_kernels::{Pool, Shape};

use crate::stack::recast;
use crate::{Column, ColumnType, Frame, convert, select};

#[derive(Clone, Debug)]
pub struct DiskFrame {
    /// The names, types and metadata, with no rows. A chunk of another type is converted when it is read.
    head: Frame,
    rows: usize,
    columns: Vec<Runs<StoredChunk>>,
}

#[derive(Debug)]
struct StoredChunk {
    kind: ColumnType,
    rows: usize,
    /// Of its raw parts, which lie one after another.
    lens: [usize; 4],
    extent: Extent,
}

impl StoredChunk {
    fn read(&self, pool: &Pool) -> Result<Column> {
        let _room = pool.reserve::<u8>(self.extent.bytes())?;
        let (mut raw, mut offset) = (self.lens.map(|len| vec![0; len]), 0);
        for part in &mut raw {
            self.extent.read(offset, part)?;
            offset += part.len();
        }
        let mut column = Column::empty(pool, self.kind);
        column.push_raw_run(raw).map(|()| column)
    }
}

impl DiskFrame {
    /// It takes no memory from a pool and starts no thread, so the pool may call it while it makes room.
    pub fn write(scratch: &Scratch, frame: &Frame) -> Result<Self> {
        let mut stored = Self { head: frame.head(), rows: 0, columns: vec![Runs::default(); frame.cols()] };
        stored.append(scratch, frame.rows(), frame.columns()).map(|()| stored)
    }

    /// Adds `rows` rows, given as a column for each of its own.
    pub fn append(&mut self, scratch: &Scratch, rows: usize, columns: &[Column]) -> Result<()> {
        self.rows = Shape::new(self.rows + rows, self.head.cols()).checked()?.rows;
        for (runs, column) in self.columns.iter_mut().zip(columns) {
            for (rows, raw) in column.run_lens().zip(column.raw_runs()) {
                let chunk =
                    StoredChunk { kind: column.kind(), rows, lens: raw.map(<[u8]>::len), extent: scratch.store(&raw)? };
                runs.push(chunk.into(), 0..rows);
            }
        }
        Ok(())
    }

    /// Adds the rows of a frame that has as many columns.
    pub fn extend(&mut self, below: &Self) -> Result<()> {
        self.rows = Shape::new(self.rows + below.rows, self.head.cols()).checked()?.rows;
        for (runs, below) in self.columns.iter_mut().zip(&below.columns) {
            runs.extend(below.iter());
        }
        Ok(())
    }

    pub fn head(&self) -> &Frame {
        &self.head
    }

    /// The types must hold the cells.
    #[must_use]
    pub fn with_head(self, head: Frame) -> Self {
        assert_eq!(head.shape(), self.head.shape());
        Self { head, ..self }
    }

    pub fn shape(&self) -> Shape {
        Shape::new(self.rows, self.head.cols())
    }

    /// About what it takes, there or in memory.
    pub fn bytes(&self) -> usize {
        self.bytes_in(0..self.rows)
    }

    pub fn bytes_in(&self, rows: Range<usize>) -> usize {
        let chunks = self.columns.iter().flat_map(|runs| runs.covering(rows.clone()));
        chunks.map(|(chunk, used)| chunk.extent.bytes() * used.len() / chunk.rows).sum()
    }

    /// Cuts the rows into bands of about `wanted` bytes. Up to `most` bytes, it keeps the chunks whole.
    pub fn bands(&self, wanted: usize, most: usize) -> Vec<Range<usize>> {
        let (mut bands, mut filled) = (Vec::<Range<usize>>::new(), wanted);
        for rows in self.columns.first().into_iter().flat_map(Runs::places) {
            let bytes = self.bytes_in(rows.clone());
            match bands.last_mut() {
                Some(last) if filled + bytes <= wanted => (last.end, filled) = (rows.end, filled + bytes),
                _ => {
                    let step = rows.len().div_ceil(bytes.div_ceil(most.max(1)).max(1));
                    bands.extend(rows.clone().step_by(step).map(|top| top..rows.end.min(top + step)));
                    filled = bytes;
                }
            }
        }
        bands
    }

    pub fn part(&self, rows: Range<usize>, cols: &[usize]) -> Result<Self> {
        let columns = cols.iter().map(|&col| self.columns[col].covering(rows.clone()).collect()).collect();
        Ok(Self { head: select::part(&self.head, 0..0, cols)?, rows: rows.len(), columns })
    }

    /// Brings a part into memory. It starts no thread.
    pub fn read(&self, pool: &Pool, rows: Range<usize>, cols: Range<usize>) -> Result<Frame> {
        let names = self.head.names()[cols.clone()].to_vec();
        let columns = cols.map(|col| {
            let head = self.head.column(col);
            let chunks = self.columns[col].covering(rows.clone());
            let parts = chunks.map(|(chunk, used)| recast(chunk.read(pool)?.slice(used)?, head));
            let mut column = Column::concatenate(pool, head.kind(), parts.collect::<Result<Vec<_>>>()?)?;
            column.metadata = head.metadata.clone();
            Ok(column)
        });
        Frame::named(rows.len(), names, columns.collect::<Result<_>>()?)
    }

    pub fn load(&self, pool: &Pool) -> Result<Frame> {
        drop(pool.reserve::<u8>(self.bytes())?);
        self.read(pool, 0..self.rows, 0..self.head.cols())
    }

    /// As [`convert::for_storing`].
    pub fn for_storing(&self, pool: &Pool) -> Result<Self> {
        let mut head = self.head.clone();
        for col in (0..head.cols()).filter(|&col| self.head.column(col).kind() == ColumnType::Fp32) {
            for rows in self.columns[col].places() {
                let stored = convert::for_storing(&self.read(pool, rows, col..col + 1)?)?;
                if stored.column(0).kind() != ColumnType::Fp32 {
                    head.replace_column(col, stored.head().column(0).clone());
                    break;
                }
            }
        }
        Ok(self.clone().with_head(head))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cell;

    #[test]
    fn any_part_comes_back() {
        let (pool, scratch) = (Pool::for_tests(), Scratch::new(std::env::temp_dir()));
        let texts: Vec<_> = (0..100).map(|row| "é".repeat(row % 7)).collect();
        let columns = [
            Column::from_cells(&pool, ColumnType::String, texts.iter().map(|text| Cell::Text(text))),
            Column::from_cells(
                &pool,
                ColumnType::Int64,
                (0..100).map(|row| if row % 9 == 0 { Cell::Null } else { Cell::Int(row) }),
            ),
        ];
        let whole = Frame::new(100, columns.into_iter().map(Result::unwrap).collect()).unwrap();
        let mut stored = DiskFrame::write(&scratch, &whole.head()).unwrap();
        for rows in [0..1, 1..40, 40..40, 40..100] {
            stored.append(&scratch, rows.len(), select::part(&whole, rows, &[0, 1]).unwrap().columns()).unwrap();
        }
        for rows in [0..100, 0..0, 39..41, 99..100] {
            let found = stored.part(rows.clone(), &[1, 0]).unwrap().load(&pool).unwrap();
            assert!((0..2).all(|col| found.column(col).cells().eq(whole.column(1 - col).cells_in(rows.clone()))));
        }
        assert!(stored.bands(50, 200).into_iter().flatten().eq(0..100));
    }
}
