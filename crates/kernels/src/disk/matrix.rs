//! A matrix as a list of runs of rows on disk.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::Result;

use super::block::Block;
use super::segment::StoredSegment;
use super::{Runs, Scratch};
use crate::compressed::{Compressed, Segment};
use crate::{Dense, Matrix, Pool, Shape};

#[derive(Clone, Debug)]
pub struct DiskMatrix {
    cols: usize,
    runs: Runs<Block>,
    stored_cells: usize,
}

impl DiskMatrix {
    /// A matrix with no rows yet.
    pub fn empty(cols: usize) -> Self {
        Self { cols, runs: Runs::default(), stored_cells: 0 }
    }

    /// Writes it as it is. That takes no memory and starts no thread, so the pool may call it while it makes room.
    pub fn write(scratch: &Scratch, matrix: &Matrix) -> Result<Self> {
        let mut stored = Self::empty(matrix.cols());
        if matrix.rows() > 0 {
            stored.push(Arc::new(Block::write(scratch, matrix)?), 0..matrix.rows());
        }
        Ok(stored)
    }

    /// A compressed matrix for those who read rows in parts. Its segments stay in memory.
    pub fn resident(matrix: &Compressed) -> Self {
        let mut whole = Self::empty(matrix.shape().cols);
        matrix.segments().for_each(|segment| whole.push_segment(segment, StoredSegment::Resident(segment.clone())));
        whole
    }

    pub fn is_resident(&self) -> bool {
        self.has_only(|block| matches!(block.segment(), Some(StoredSegment::Resident(_))))
    }

    /// The same with no segment in memory. As [`Self::write`], the pool may call it.
    pub fn written(&self, scratch: &Scratch) -> Result<Self> {
        let mut whole = Self::empty(self.cols);
        for (block, rows) in self.runs.iter() {
            let written = match block.segment() {
                Some(StoredSegment::Resident(own)) => {
                    Block::of_segment(own, StoredSegment::write(scratch, own)?).into()
                }
                _ => block.clone(),
            };
            whole.push(written, rows);
        }
        Ok(whole)
    }

    /// Whether it has rows, and all are compressed.
    pub fn is_compressed(&self) -> bool {
        self.has_only(|block| block.segment().is_some())
    }

    /// The segments of a matrix that [is compressed](Self::is_compressed), in memory.
    pub fn segments<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = Result<Arc<Segment>>> + 'a {
        self.runs.iter().map(|(block, rows)| {
            let stored = block.segment().expect("all blocks are compressed");
            stored.load(pool)?.slice(pool, rows, 0..self.cols)
        })
    }

    /// As [`Self::segments`], together.
    pub fn load_compressed(&self, pool: &Pool) -> Result<Compressed> {
        Compressed::new(self.cols, self.segments(pool).collect::<Result<Vec<_>>>()?)
    }

    /// Each run of rows that lies in one block.
    pub fn blocks(&self) -> impl Iterator<Item = Self> {
        self.runs.places().map(|rows| self.slice(rows))
    }

    /// About what it takes where it is.
    pub fn bytes(&self) -> usize {
        self.runs.iter().map(|(block, rows)| block.bytes(rows.len())).sum()
    }

    pub fn shape(&self) -> Shape {
        Shape::new(self.runs.rows(), self.cols)
    }

    /// About how many non-zeros it has, if it would be sparse in memory.
    pub fn sparse_nonzeros(&self) -> Option<usize> {
        let all_sparse = self.has_only(|block| block.nonzeros.is_some());
        (all_sparse || self.shape().suits_sparse(self.stored_cells)).then_some(self.stored_cells)
    }

    /// Adds the rows of a matrix that has as many columns.
    pub fn extend(&mut self, below: &Self) {
        assert_eq!(self.cols, below.cols);
        below.runs.iter().for_each(|(block, rows)| self.push(block.clone(), rows));
    }

    #[must_use]
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let mut slice = Self::empty(self.cols);
        self.runs.covering(rows).for_each(|(block, rows)| slice.push(block.clone(), rows));
        slice
    }

    /// Brings `rows` into memory. It starts no thread.
    pub fn read(&self, pool: &Pool, rows: Range<usize>) -> Result<Matrix> {
        let slice = self.slice(rows);
        let parts: Vec<_> = slice.runs.iter().map(|(block, rows)| (&**block, rows)).collect();
        if slice.sparse_nonzeros().is_some() {
            return Ok(Block::read_sparse(pool, self.cols, &parts)?.into());
        }
        let mut dense = Dense::written(pool, slice.shape(), |_| {})?;
        let mut rest = dense.cells_mut(pool)?;
        for (block, rows) in parts {
            let cells = rest.split_off_mut(..rows.len() * self.cols).expect("the runs make up the shape");
            block.read_cells(pool, rows, cells)?;
        }
        Ok(dense.into())
    }

    /// Brings a part into memory, without the rest of its rows. It has at least one column.
    pub fn read_part(&self, pool: &Pool, rows: Range<usize>, cols: Range<usize>) -> Result<Dense> {
        let mut dense = Dense::written(pool, Shape::new(rows.len(), cols.len()), |_| {})?;
        let mut rest = dense.cells_mut(pool)?;
        for (block, rows) in self.runs.covering(rows) {
            let cells = rest.split_off_mut(..rows.len() * cols.len()).expect("the runs make up the shape");
            block.read_part(pool, rows, cols.clone(), cells)?;
        }
        Ok(dense)
    }

    /// Exactly how many cells `rows` store.
    pub fn stored_in(&self, rows: Range<usize>) -> Result<usize> {
        self.runs.covering(rows).map(|(block, rows)| block.stored_in(&rows)).sum()
    }

    /// Asks the system to start fetching rows that will soon be read.
    pub fn read_ahead(&self, rows: Range<usize>) {
        self.runs.covering(rows).for_each(|(block, rows)| block.read_ahead(rows));
    }

    fn push_segment(&mut self, segment: &Segment, stored: StoredSegment) {
        self.push(Block::of_segment(segment, stored).into(), 0..segment.shape().rows);
    }

    fn push(&mut self, block: Arc<Block>, rows: Range<usize>) {
        self.stored_cells += block.stored_cells(rows.len());
        self.runs.push(block, rows);
    }

    /// Whether it has rows, and all are in such blocks.
    fn has_only(&self, is_such: impl Fn(&Block) -> bool) -> bool {
        self.runs.rows() > 0 && self.runs.iter().all(|(block, _)| is_such(block))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::DiskWriter;
    use crate::reshape;

    #[test]
    fn any_rows_of_mixed_blocks_come_back() {
        let (pool, scratch) = (Pool::for_tests(), Scratch::new(std::env::temp_dir()));
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..30 {
            let (mut writer, mut parts) = (DiskWriter::new(&scratch, 40), Vec::new());
            for _ in 0..6 {
                let is_sparse = random.u8(..4) > 0;
                let shape = Shape::new(random.usize(..if is_sparse { 40 } else { 4 }), 40);
                let cells = (0..shape.cells()).map(|cell| if random.u8(..20) == 0 { cell as f64 } else { 0.0 });
                let part = Matrix::from(Dense::from_vec(&pool, shape, cells.collect()).unwrap());
                parts.push(if is_sparse { part.to_sparse(&pool).unwrap().into() } else { part });
                writer.append(&parts[parts.len() - 1]).unwrap();
            }
            let (stored, wanted) = (writer.finish().unwrap(), reshape::bind_rows(&pool, parts).unwrap().to_rows());
            for _ in 0..10 {
                let start = random.usize(..=wanted.len());
                let end = random.usize(start..=wanted.len());
                assert_eq!(stored.read(&pool, start..end).unwrap().to_rows(), wanted[start..end]);
                assert_eq!(stored.slice(start..end).read(&pool, 0..end - start).unwrap().to_rows(), wanted[start..end]);
            }
        }
    }
}
