//! Sorting the rows of a matrix by some of its columns.

use ferrodml_error::{Result, bail};
use rayon::prelude::*;

use super::radix::sort_items;
use super::{Pair, SortedKeys, SortedPairs, key_of, value_of};
use crate::index::{gather_rows, slice};
use crate::parallel::{self, TASK_CELLS};
use crate::{Dense, Matrix, Pool, Shape};

/// The rows sorted by the columns `by`, the first of which counts most. In both directions ties keep their
/// order, and NaN comes last.
pub fn order_rows(pool: &Pool, matrix: &Matrix, by: &[usize], descending: bool) -> Result<Matrix> {
    if matrix.cols() == 1 && by.iter().max() == Some(&0) {
        let column = matrix.to_dense(pool)?;
        let cells = column.cells();
        let keys = SortedKeys::new(pool, cells.len(), |row| [key_of(directed(cells[row], descending))])?;
        return column_of(pool, &keys, |[key]| directed(value_of(key), descending));
    }
    let pairs = sorted_rows(pool, matrix, by, descending)?;
    let pairs = &*pairs;
    gather_rows(pool, matrix, pairs.len(), |row| pairs[row][1] as usize)
}

/// For each row of [`order_rows`], the row that it comes from, counted from 1.
pub fn row_order(pool: &Pool, matrix: &Matrix, by: &[usize], descending: bool) -> Result<Matrix> {
    column_of(pool, &sorted_rows(pool, matrix, by, descending)?, |[_, row]| f64::from(row as u32) + 1.0)
}

/// Negating leaves NaN the last.
pub(super) fn directed(value: f64, descending: bool) -> f64 {
    if descending { 0.0 - value } else { value }
}

/// Pairs of a key and a row.
fn sorted_rows(pool: &Pool, matrix: &Matrix, by: &[usize], descending: bool) -> Result<SortedPairs> {
    if let Some(col) = by.iter().find(|&&col| col >= matrix.cols()) {
        bail!(Index, "cannot sort a {} matrix by column {}", matrix.shape(), col + 1);
    }
    let Some((&first, others)) = by.split_first() else { bail!(Value, "there is no column to sort by") };
    let key = |value| key_of(directed(value, descending));
    let column = slice(pool, matrix, 0..matrix.rows(), first..first + 1)?.into_dense(pool)?;
    let cells = column.cells();
    let mut pairs = SortedPairs::new(pool, cells.len(), |row| [key(cells[row]), row as u64])?;

    // A further column is read only for the rows that still tie.
    let mut runs = vec![&mut *pairs];
    for &col in others {
        let ties = runs.into_iter().flat_map(|run| run.chunk_by_mut(|a, b| a[0] == b[0]));
        runs = ties.filter(|tie| tie.len() > 1).collect();
        let sort_run = |scratch: &mut Vec<Pair>, run: &mut &mut [Pair]| {
            crate::interrupt::poll();
            run.iter_mut().for_each(|pair| pair[0] = key(matrix.get(pair[1] as usize, col)));
            sort_items(run, scratch);
        };
        if runs.iter().map(|run| run.len()).sum::<usize>() < TASK_CELLS {
            let mut scratch = Vec::new();
            runs.iter_mut().for_each(|run| sort_run(&mut scratch, run));
        } else {
            runs.par_iter_mut().for_each_init(Vec::new, sort_run);
        }
    }
    Ok(pairs)
}

fn column_of<T: Copy + Sync>(pool: &Pool, pairs: &[T], cell: impl Fn(T) -> f64 + Sync) -> Result<Matrix> {
    let column = Dense::written(pool, Shape::new(pairs.len(), 1), |out| {
        parallel::for_rows(out, 1, |rows, out| {
            out.iter_mut().zip(&pairs[rows]).for_each(|(out, &pair)| *out = cell(pair))
        });
    });
    Ok(column?.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{assert_cells, in_both_storages};

    #[test]
    fn later_columns_and_then_positions_break_ties() {
        let pool = Pool::for_tests();
        for matrix in [0, 300, 40_000].into_iter().flat_map(|rows| in_both_storages(rows, 3, 0.4)) {
            for (descending, sign) in [(false, 1), (true, -1)] {
                let mut rows: Vec<_> = (0..matrix.rows()).collect();
                rows.sort_by_cached_key(|&row| [2, 0].map(|col| sign * matrix.get(row, col) as i32));
                let sorted = order_rows(&pool, &matrix, &[2, 0], descending).unwrap();
                assert_cells(&sorted, rows.len(), 3, |row, col| matrix.get(rows[row], col));
                let order = row_order(&pool, &matrix, &[2, 0], descending).unwrap();
                assert_cells(&order, rows.len(), 1, |row, _| rows[row] as f64 + 1.0);
            }
        }
    }

    #[test]
    fn nan_is_last_in_descending_order_too() {
        let column = Dense::from_rows(&[[1.0], [f64::NAN], [f64::INFINITY], [-2.0]]).into();
        let sorted = order_rows(&Pool::for_tests(), &column, &[0], true).unwrap();
        assert_cells(&sorted, 4, 1, |row, _| [f64::INFINITY, 1.0, -2.0, f64::NAN][row]);
    }
}
