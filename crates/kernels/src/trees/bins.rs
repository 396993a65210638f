//! Replacing values by the numbers of their bins.

use crate::parallel::{for_rows, map_ranges, rows_per_task};
use crate::sort::{key_of, value_of};
use crate::{Dense, Pool, Result, bail, reshape};

pub const MOST_BINS: usize = u16::MAX as usize;

/// Numbers the values of each column from 1, in ascending order. A column with more distinct values than `bins(col)`
/// is cut into that many bins of about equally many rows. Equal values share a bin.
pub fn quantile_bins(pool: &Pool, values: &Dense, bins: &(dyn Fn(usize) -> usize + Sync)) -> Result<Dense> {
    if !values.is_finite() {
        bail!(Value, "cannot bin a matrix that holds NaN or infinity");
    }
    if values.cells().is_empty() {
        return Ok(values.clone());
    }
    let columns = reshape::transpose_dense(pool, values)?;
    let runs = map_ranges(columns.rows(), rows_per_task(4 * columns.cols()), |run| {
        let _reserved = pool.reserve::<u64>(columns.cols())?;
        Ok(run.map(|col| upper_limits(columns.row(col), bins(col).clamp(1, MOST_BINS))).collect::<Vec<_>>())
    });
    drop(columns);
    let limits: Vec<_> = runs.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    Dense::written(pool, values.shape(), |codes| {
        for_rows(codes, values.cols(), |rows, codes| {
            let cells = values.row_run(rows);
            for (col, limits) in limits.iter().enumerate() {
                for (code, cell) in codes[col..].iter_mut().zip(&cells[col..]).step_by(values.cols()) {
                    *code = (limits.partition_point(|limit| limit < cell) + 1) as f64;
                }
            }
        });
    })
}

/// The largest value of each bin.
fn upper_limits(column: &[f64], bins: usize) -> Vec<f64> {
    let mut keys: Vec<_> = column.iter().map(|&value| key_of(value)).collect();
    keys.sort_unstable();
    let mut values_left = keys.chunk_by(u64::eq).count();
    let (mut limits, mut rows_left, mut filled) = (Vec::new(), keys.len(), 0);
    for run in keys.chunk_by(u64::eq) {
        let bins_left = bins - limits.len();
        filled += run.len();
        if values_left <= bins_left || filled * bins_left >= rows_left {
            limits.push(value_of(run[0]));
            rows_left -= std::mem::take(&mut filled);
        }
        values_left -= 1;
    }
    limits
}
