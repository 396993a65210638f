//! Gathering what a reader finds into a matrix or frame, in at most twice the memory of the result.
//! A matrix that is too large for that goes to disk.

mod cells;
mod courier;
mod patch;
mod pile;
mod rows;
mod stack;
mod table;

pub use cells::Cells;
use ferrodml_kernels::{Pool, Reservation, Result, Shape, bail};
pub use rows::{Rows, Run, SparseRun};
pub use table::Table;

/// Counts memory that grows bit by bit against the pool.
pub struct Claim {
    pool: Pool,
    reservations: Vec<Reservation>,
    covered: usize,
}

impl Claim {
    /// The pool does not count small amounts.
    pub const STEP: usize = 1 << 15;

    pub fn new(pool: &Pool) -> Self {
        Self { pool: pool.clone(), reservations: Vec::new(), covered: 0 }
    }

    /// Makes sure that `bytes` in all are counted.
    #[inline]
    pub fn cover(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.covered + Self::STEP {
            self.reservations.push(self.pool.reserve::<u8>(bytes - self.covered)?);
            self.covered = bytes;
        }
        Ok(())
    }
}

pub fn count_nonzeros(cells: &[f64]) -> usize {
    cells.iter().filter(|&&cell| cell != 0.0).count()
}

/// The matrix shape of an array with these extents. A vector is a column.
pub fn shape_of_array(extents: &[u64]) -> Result<Shape> {
    let size = |extent: u64| usize::try_from(extent).unwrap_or(usize::MAX);
    match *extents {
        [] => Ok(Shape::new(1, 1)),
        [rows] => Shape::new(size(rows), 1).checked(),
        [rows, cols] => Shape::new(size(rows), size(cols)).checked(),
        _ => bail!(Shape, "the array has the {} dimensions {extents:?}, but a matrix has two", extents.len()),
    }
}
