//! Replacing values by the numbers of their bins.

use ferrodml_error::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::parallel::{for_rows, map_ranges, rows_per_task};
use crate::sort::{FewValues, few_values, key_of, sampled_rows, value_of};
use crate::{Dense, Pool, Shape, reshape};

pub const MOST_BINS: usize = u16::MAX as usize;

pub struct Binned {
    /// The number of each value's bin, from 1 in ascending order.
    pub codes: Dense,
    /// Rows `2b - 1` and `2b`, counted from 1, hold the least and the greatest value in bin `b` of each column.
    /// They are NaN where a column has no such bin.
    pub ranges: Dense,
}

/// Gives each distinct value of a column a bin. A column with more of them than its `bins` is cut into at most that
/// many bins of about equally many rows. Equal values share a bin.
pub fn quantile_bins(pool: &Pool, values: &Dense, bins: &[usize]) -> Result<Binned> {
    check_finite(values)?;
    if values.cells().is_empty() {
        return Ok(Binned { codes: values.clone(), ranges: values.view_rows(0..0) });
    }
    let (columns, step) = (reshape::transpose_dense(pool, values)?, sampling_step(values.rows(), bins));
    let _reserved = pool.reserve::<[f64; 2]>(bins.iter().map(|&count| 2 + count.min(values.rows())).sum())?;
    let of_column = |col: usize| match columns.row(col) {
        column if step == 1 => bin_ranges(column, bins[col]),
        column if let Some(few) = few_values(column.iter().copied(), bins[col]) => own_bins(few),
        column => {
            let sample: Vec<_> = sampled_rows(0..column.len(), step).map(|row| column[row]).collect();
            filled(&bin_ranges(&sample, bins[col]), column.iter().copied())
        }
    };
    let runs = map_ranges(values.cols(), rows_per_task(4 * values.rows()), |run| {
        let _reserved = pool.reserve::<[u64; 2]>(values.rows() / step)?;
        Ok(run.map(of_column).collect::<Vec<_>>())
    });
    let found = Bins(runs.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect());
    drop(columns);
    Ok(Binned { codes: found.codes(pool, values)?, ranges: found.ranges(pool)? })
}

fn check_finite(values: &Dense) -> Result<()> {
    if values.is_finite() { Ok(()) } else { bail!(Value, "cannot bin a matrix that holds NaN or infinity") }
}

/// One in so many rows decides where the bins of a column with many values part.
pub fn sampling_step(rows: usize, bins: &[usize]) -> usize {
    const ROWS_OF_A_BIN: usize = 512;
    (rows / (ROWS_OF_A_BIN * bins.iter().copied().fold(256, usize::max))).max(1)
}

fn own_bins(values: impl IntoIterator<Item = f64>) -> Vec<[f64; 2]> {
    values.into_iter().map(|value| [value; 2]).collect()
}

#[inline]
fn bin_of(ranges: &[[f64; 2]], value: f64) -> usize {
    ranges[..ranges.len() - 1].partition_point(|&[_, greatest]| greatest < value)
}

/// The least and the greatest of the values that fall into each of the bins.
fn filled(bins: &[[f64; 2]], values: impl Iterator<Item = f64>) -> Vec<[f64; 2]> {
    let mut ranges = vec![[f64::INFINITY, f64::NEG_INFINITY]; bins.len()];
    for value in values {
        let [least, greatest] = &mut ranges[bin_of(bins, value)];
        (*least, *greatest) = (least.min(value + 0.0), greatest.max(value + 0.0));
    }
    ranges
}

/// The ranges of the bins of each column. Its functions are the steps of [`quantile_bins`] for rows that are in parts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bins(Vec<Vec<[f64; 2]>>);

impl Bins {
    pub fn few_values(values: &Dense, bins: &[usize]) -> Result<FewValues> {
        check_finite(values)?;
        Ok(FewValues(
            bins.iter().enumerate().map(|(col, &most)| (most, few_values(column(values, col), most))).collect(),
        ))
    }

    /// From finished [`FewValues`]. A column with many has no bins yet.
    pub fn of_few(few: &Dense) -> Self {
        Self((0..few.cols()).map(|col| own_bins(column(few, col).take_while(|value| !value.is_nan()))).collect())
    }

    pub fn uncut_columns(&self) -> Vec<usize> {
        (0..self.0.len()).filter(|&col| self.0[col].is_empty()).collect()
    }

    /// `sample` has the sampled rows of `cols`.
    pub fn cut(&mut self, cols: &[usize], sample: &Dense, bins: &[usize]) {
        for (at, &col) in cols.iter().enumerate() {
            self.0[col] = bin_ranges(&column(sample, at).collect::<Vec<_>>(), bins[col]);
        }
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    /// For each bin, the least of these values in it, negated, and the greatest. Those of the parts merge by `max`.
    pub fn extremes(&self, values: &Dense) -> Vec<f64> {
        let ranges = self.0.iter().enumerate().flat_map(|(col, bins)| filled(bins, column(values, col)));
        ranges.flat_map(|[least, greatest]| [-least, greatest]).collect()
    }

    pub fn widen(&mut self, extremes: &[f64]) {
        for (range, &[negated, greatest]) in self.0.iter_mut().flatten().zip(extremes.as_chunks().0) {
            *range = [0.0 - negated, greatest];
        }
    }

    pub fn codes(&self, pool: &Pool, values: &Dense) -> Result<Dense> {
        let cols = values.cols();
        Dense::written(pool, values.shape(), |codes| {
            for_rows(codes, cols, |rows, codes| {
                let cells = values.row_run(rows);
                for (col, ranges) in self.0.iter().enumerate() {
                    for (code, &cell) in codes[col..].iter_mut().zip(&cells[col..]).step_by(cols) {
                        *code = (bin_of(ranges, cell) + 1) as f64;
                    }
                }
            });
        })
    }

    /// As in [`Binned`].
    pub fn ranges(&self, pool: &Pool) -> Result<Dense> {
        let (most, cols) = (self.0.iter().map(Vec::len).max().unwrap_or(0), self.0.len());
        Dense::written(pool, Shape::new(2 * most, cols), |cells| {
            for (at, cell) in cells.iter_mut().enumerate() {
                *cell = self.0[at % cols].as_flattened().get(at / cols).copied().unwrap_or(f64::NAN);
            }
        })
    }
}

fn column(values: &Dense, col: usize) -> impl Iterator<Item = f64> {
    values.cells().iter().copied().skip(col).step_by(values.cols())
}

/// The least and the greatest value of each of at most `bins` bins, which hold about equally many.
pub fn bin_ranges(column: &[f64], bins: usize) -> Vec<[f64; 2]> {
    let mut keys: Vec<_> = column.iter().map(|&value| key_of(value)).collect();
    keys.sort_unstable();
    let mut values_left = keys.chunk_by(u64::eq).count();
    let (mut ranges, mut rows_left, mut filled) = (Vec::new(), keys.len(), 0);
    for run in keys.chunk_by(u64::eq) {
        let bins_left = bins - ranges.len();
        filled += run.len();
        if values_left <= bins_left || filled * bins_left >= rows_left {
            ranges.push([keys[keys.len() - rows_left], run[0]].map(value_of));
            rows_left -= std::mem::take(&mut filled);
        }
        values_left -= 1;
    }
    ranges
}
