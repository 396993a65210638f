//! Sorting rows that are in parts: a sample cuts their order into buckets, and each bucket is then sorted alone.

use std::ops::Range;

use ferrodml_error::Result;
use serde::{Deserialize, Serialize};

use super::order::directed;
use super::{key_of, order_rows};
use crate::index::gather_rows;
use crate::{Dense, Matrix, Pool, Shape};

/// One row of every `step`, as far as they are among `rows`. A hash picks it, so a period in the data does no harm.
pub fn sampled_rows(rows: Range<usize>, step: usize) -> impl Iterator<Item = usize> + Clone {
    let pick = move |stratum: usize| stratum * step + mixed(stratum as u64) as usize % step;
    (rows.start / step..rows.end.div_ceil(step)).map(pick).filter(move |row| rows.contains(row))
}

/// About one row for every `step` bytes that sorting `matrix` takes, whose first row is row `top` of all. A large row
/// comes several times.
pub fn rows_sampled_by_size(matrix: &Matrix, top: usize, step: usize) -> impl Iterator<Item = usize> + Clone {
    (top..top + matrix.rows()).flat_map(move |row| {
        let stored = match matrix {
            Matrix::Sparse(sparse) => sparse.row(row - top).0.len(),
            Matrix::Dense(dense) => dense.row(row - top).iter().filter(|&&cell| cell != 0.0).count(),
        };
        let bytes = Shape::new(1, matrix.cols()).bytes(Some(stored)) + Buckets::KEY_BYTES;
        let times = (bytes as f64 / step as f64 + mixed(row as u64) as f64 / 2f64.powi(32)) as usize;
        std::iter::repeat_n(row, times.min(Buckets::SAMPLED_ROWS))
    })
}

/// 32 bits that look random.
pub fn mixed(number: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let spread = (number + 1).wrapping_mul(ODD);
    (spread ^ spread >> 32).wrapping_mul(ODD) >> 32
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Buckets {
    by: Vec<usize>,
    descending: bool,
    /// Where each bucket but the first starts: the keys of a row, then its number, which spreads ties over buckets.
    starts: Vec<Vec<u64>>,
}

impl Buckets {
    /// With so many, a bucket is hardly ever half as large again as the mean.
    pub const SAMPLED_ROWS: usize = 64;
    /// What sorting takes for each row.
    pub const KEY_BYTES: usize = 16;

    /// A row of `sample` has the cells of a row in the columns `by`, and then its number from 1.
    pub fn new(sample: &Dense, count: usize, by: Vec<usize>, descending: bool) -> Self {
        let keys = |row| {
            let (number, cells) = sample.row(row).split_last().expect("a row has its number");
            cells.iter().map(|&cell| key_of(directed(cell, descending))).chain([*number as u64 - 1]).collect()
        };
        let mut rows: Vec<Vec<_>> = (0..sample.rows()).map(keys).collect();
        rows.sort_unstable();
        let count = count.min(rows.len());
        let mut starts: Vec<_> = (0..count).map(|bucket| rows[bucket * rows.len() / count].clone()).collect();
        starts.dedup();
        Self { starts: starts.into_iter().skip(1).collect(), by, descending }
    }

    pub fn count(&self) -> usize {
        self.starts.len() + 1
    }

    /// The rows, of which the first is row `top` of all, bucket by bucket and otherwise in their order. With them
    /// comes where each bucket starts, and then their number.
    pub fn distribute(&self, pool: &Pool, top: usize, rows: &Matrix) -> Result<(Matrix, Vec<u32>)> {
        let _reserved = pool.reserve::<[u32; 2]>(rows.rows())?;
        let (mut keys, mut offsets) = (Vec::new(), vec![0; self.count() + 1]);
        let bucket_of = |row| {
            keys.clear();
            keys.extend(self.by.iter().map(|&col| key_of(directed(rows.get(row, col), self.descending))));
            keys.push((top + row) as u64);
            self.starts.partition_point(|start| *start <= keys) as u32
        };
        let buckets: Vec<_> = (0..rows.rows()).map(bucket_of).collect();
        buckets.iter().for_each(|&bucket| offsets[bucket as usize + 1] += 1);
        (1..offsets.len()).for_each(|bucket| offsets[bucket] += offsets[bucket - 1]);
        let (mut next, mut sources) = (offsets.clone(), vec![0u32; buckets.len()]);
        for (row, &bucket) in (0..).zip(&buckets) {
            sources[next[bucket as usize] as usize] = row;
            next[bucket as usize] += 1;
        }
        Ok((gather_rows(pool, rows, sources.len(), |row| sources[row] as usize)?, offsets))
    }

    /// Sorts the rows of one bucket, which come in their old order.
    pub fn sort(&self, pool: &Pool, rows: &Matrix) -> Result<Matrix> {
        order_rows(pool, rows, &self.by, self.descending)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_does_not_depend_on_the_parts() {
        let in_parts: Vec<_> = [0..13, 13..14, 14..1000].into_iter().flat_map(|rows| sampled_rows(rows, 10)).collect();
        assert_eq!(in_parts, sampled_rows(0..1000, 10).collect::<Vec<_>>());
        assert_eq!(in_parts.len(), 100);
    }

    #[test]
    fn equal_rows_fill_all_buckets_alike() {
        let pool = Pool::for_tests();
        let sample: Vec<_> = sampled_rows(0..10_000, 20).map(|row| [7.0, row as f64 + 1.0]).collect();
        let buckets = Buckets::new(&Dense::from_rows(&sample), 5, vec![0], true);
        let (_, offsets) =
            buckets.distribute(&pool, 0, &Matrix::filled(&pool, Shape::new(10_000, 1), 7.0).unwrap()).unwrap();
        assert!(offsets.len() == 6 && offsets.windows(2).all(|pair| (1900..2100).contains(&(pair[1] - pair[0]))));
    }
}
