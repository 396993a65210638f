//! What a site knows of a value that is made from private data.

use std::hash::BuildHasher;
use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_io::Privacy;
use ferrodml_kernels::{Dense, Matrix, Pool, Shape, index};
use ferrodml_ops::split::Kernel;
use ferrodml_ops::{Opener, Value};

use super::Guard;
use super::spread::Largest;
use crate::worker::tables::rows_of;

#[derive(Clone)]
pub struct Mark {
    pub privacy: Privacy,
    pub(super) origin: Origin,
    /// What the matrix would be if every private row were one made-up row. Where the two differ, a row's own data
    /// counts. It has one row, unless it is mixed with data of the coordinator that differs from row to row.
    /// A frame has none.
    pub stand_in: Value,
    /// Its cells are those of a file.
    pub(super) is_stored: bool,
    pub(super) largest: Largest,
}

/// Whose rows these are. The same row of two files is taken to be one person's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    /// 0 for the order of the files, or else the name of a selection or a shuffle of it.
    pub order: u64,
    pub top: usize,
}

impl Mark {
    pub fn of_file(pool: &Pool, privacy: Privacy, table: &Value) -> Result<Self> {
        let (origin, stand_in) = (Origin { order: 0, top: 0 }, made_up_row(pool, table)?);
        Ok(Self { privacy, origin, stand_in, is_stored: true, largest: Largest::default() })
    }

    /// The same mark, for other cells.
    pub fn derived(&self) -> Self {
        Self { largest: Largest::default(), ..self.clone() }
    }

    pub fn of_rows(&self, pool: &Pool, rows: Range<usize>, opener: &mut Opener) -> Result<Self> {
        let origin = Origin { top: self.origin.top + rows.start, ..self.origin };
        let stand_in = match self.stand_in.shape() {
            Some(shape) => rows_of(pool, &self.stand_in, if shape.rows == 1 { 0..1 } else { rows }, opener)?,
            None => Value::Unset,
        };
        Ok(Self { origin, stand_in, ..self.clone() })
    }

    pub(super) fn is_mixed(&self) -> bool {
        self.stand_in.shape().is_some_and(|shape| shape.rows > 1)
    }
}

impl Guard {
    /// The mark for these rows, none of which stands twice. The same choice from the same rows has the same origin.
    pub fn reordered(&self, pool: &Pool, mark: Mark, rows: &[usize]) -> Result<Mark> {
        let origin = Origin { order: self.hasher.hash_one((mark.origin, rows)), top: 0 };
        let stand_in = match mark.is_mixed() {
            true => index::gather_rows(pool, Kernel::matrix(&mark.stand_in)?, rows.len(), |row| rows[row])?.into(),
            false => mark.stand_in,
        };
        Ok(Mark { origin, stand_in, largest: Largest::default(), ..mark })
    }
}

/// A row that is typical of a matrix and equals none of its own. Only a column of mostly zeros, such as one that marks
/// a category, has its usual value.
pub(super) fn made_up_row(pool: &Pool, table: &Value) -> Result<Value> {
    const SAMPLE_ROWS: usize = 1024;
    let Some(shape) = table.matrix_shape().filter(|shape| shape.rows > 0) else { return Ok(Value::Unset) };
    let sample = rows_of(pool, table, 0..shape.rows.min(SAMPLE_ROWS), &mut Opener::new(pool))?;
    let sample = Kernel::matrix(&sample)?;
    let _room = pool.reserve::<[f64; 3]>(shape.cols)?;
    let mut columns = vec![[0.0, f64::INFINITY, f64::NEG_INFINITY]; shape.cols];
    for row in 0..sample.rows() {
        sample.for_nonzeros_of_row(row, |col, cell| {
            let [count, low, high] = columns[col];
            if cell.is_finite() {
                columns[col] = [count + 1.0, low.min(cell), high.max(cell)];
            }
        });
    }
    let typical = |&[count, low, high]: &[f64; 3]| {
        let share = std::f64::consts::FRAC_1_PI;
        let (low, high) = if low == high { (low.min(0.0), high.max(0.0)) } else { (low, high) };
        if 2.0 * count < sample.rows() as f64 { 0.0 } else { low * (1.0 - share) + high * share }
    };
    Ok(Matrix::from(Dense::from_vec(pool, Shape::new(1, shape.cols), columns.iter().map(typical).collect())?).into())
}
