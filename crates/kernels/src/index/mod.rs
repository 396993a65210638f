//! Reading and writing parts of a matrix.

mod gather;
mod read;
mod scatter;
mod write;

use std::ops::Range;

pub use gather::{gather_cols, gather_rows};
pub use read::{slice, view};
pub use scatter::scatter;
pub(crate) use write::write_strided;
pub use write::{assign, assign_cell, assign_last_use};

use ferrodml_error::{Result, bail};

use crate::{Shape, Sparse};

/// The column and value of the non-zeros of one row that lie in `cols`.
#[inline]
pub(crate) fn entries_within<'a>(
    sparse: &'a Sparse,
    row: usize,
    cols: &Range<usize>,
) -> impl ExactSizeIterator<Item = (usize, f64)> + use<'a> {
    let (columns, values) = sparse.row(row);
    let before = |bound: usize| columns.partition_point(|&col| (col as usize) < bound);
    let first = if cols.start == 0 { 0 } else { before(cols.start) };
    let end = if cols.end >= sparse.cols() { columns.len() } else { before(cols.end) };
    columns[first..end].iter().zip(&values[first..end]).map(|(&col, &value)| (col as usize, value))
}

#[inline]
fn check_within(shape: Shape, rows: &Range<usize>, cols: &Range<usize>) -> Result<()> {
    if rows.start > rows.end || rows.end > shape.rows || cols.start > cols.end || cols.end > shape.cols {
        let (top, left) = (rows.start + 1, cols.start + 1);
        bail!(Index, "[{top}:{}, {left}:{}] is not within a {shape} matrix", rows.end, cols.end);
    }
    Ok(())
}
