//! Dealing the rows of the training data out to the workers.

use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_kernels::random::{Sampling, sample};
use ferrodml_kernels::{Dense, Pool, index};

use crate::{Host, Value};

#[derive(Clone, Copy, Debug)]
pub enum Scheme {
    Contiguous,
    RoundRobin,
    Random,
    /// Each worker has all rows, in an order of its own.
    Reshuffle,
}

impl Scheme {
    pub const NAMES: &[(&str, Self)] = &[
        ("DISJOINT_CONTIGUOUS", Self::Contiguous),
        ("DISJOINT_ROUND_ROBIN", Self::RoundRobin),
        ("DISJOINT_RANDOM", Self::Random),
        ("OVERLAP_RESHUFFLE", Self::Reshuffle),
    ];

    /// The shares of at most `workers`, who are no more than the rows. None is empty, and the first is the longest.
    pub fn deal(self, pool: &Pool, data: &[Value; 2], workers: usize, seed: impl Fn() -> i64) -> Result<Vec<Share>> {
        let rows = data[0].shape().map_or(0, |shape| shape.rows);
        let share = |first, step, len, order| Share { first, step, order, ..Share::of_shard(data.clone(), len, 1) };
        if rows == 0 {
            return Ok(Vec::new());
        }
        drop(pool.reserve::<Share>(workers)?);
        let shuffled = |worker: usize| {
            sample(pool, rows as i64, rows, Sampling::WithoutReplacementQuickly, seed().wrapping_add(worker as i64))
                .map(Some)
        };
        let runs = |order: Option<Dense>| {
            let len = rows.div_ceil(workers);
            let run = |first: usize| share(first, 1, len.min(rows - first), order.clone());
            (0..rows).step_by(len).map(run).collect()
        };
        match self {
            Self::Contiguous => Ok(runs(None)),
            Self::Random => Ok(runs(shuffled(0)?)),
            Self::RoundRobin => {
                Ok((0..workers).map(|first| share(first, workers, (rows - first).div_ceil(workers), None)).collect())
            }
            Self::Reshuffle => (0..workers).map(|worker| Ok(share(0, 1, rows, shuffled(worker)?))).collect(),
        }
    }
}

/// The rows of one worker: every `step`th from `first` on, of the data itself or of a shuffle of it.
pub struct Share {
    /// The features and the labels.
    data: [Value; 2],
    first: usize,
    step: usize,
    pub len: usize,
    /// Row numbers from 1.
    order: Option<Dense>,
    /// A site refuses the gradient of fewer rows.
    least_batch: usize,
}

impl Share {
    /// `len` rows of `data`, which starts again from its top if it has fewer.
    pub fn of_shard(data: [Value; 2], len: usize, least_batch: usize) -> Self {
        Self { data, first: 0, step: 1, len, order: None, least_batch }
    }

    /// The rows of the data itself.
    pub fn stored_rows(&self) -> usize {
        self.data[0].shape().map_or(0, |shape| shape.rows)
    }

    /// The batches of one pass. A last one that is too small for its site joins the one before it.
    pub fn batches(&self, size: usize) -> Vec<Range<usize>> {
        let lap = self.len.min(self.stored_rows()).max(1);
        let mut batches: Vec<Range<usize>> = Vec::new();
        for rows in (0..self.len).step_by(lap).map(|start| lap.min(self.len - start)) {
            for batch in (0..rows).step_by(size).map(|top| top..rows.min(top.saturating_add(size))) {
                match batches.last_mut().filter(|_| batch.len() < self.least_batch.min(size)) {
                    Some(last) if last.end == batch.start => last.end = batch.end,
                    Some(_) => {}
                    None => batches.push(batch),
                }
            }
        }
        batches
    }

    /// The features and the labels of one batch.
    pub fn batch(&self, host: &dyn Host, part: Range<usize>) -> Result<[Value; 2]> {
        let rows_of = |table: &Value| {
            let (rows, cols) =
                (self.first + part.start..self.first + part.end, table.shape().map_or(0, |own| own.cols));
            let Value::Matrix(matrix) = table else { return host.part(table, rows, 0..cols) };
            if self.step == 1 && self.order.is_none() {
                return index::slice(host.pool(), matrix, rows, 0..cols).map(Value::from);
            }
            let row = |place| {
                let position = self.first + (part.start + place) * self.step;
                self.order.as_ref().map_or(position, |order| order.cells()[position] as usize - 1)
            };
            index::gather_rows(host.pool(), matrix, part.len(), row).map(Value::from)
        };
        Ok([rows_of(&self.data[0])?, rows_of(&self.data[1])?])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sandbox;
    use crate::split::Kernel;

    fn dealt(scheme: Scheme, workers: usize) -> Vec<Vec<f64>> {
        let (host, data) = (Sandbox::new(Pool::for_tests()), Dense::from_rows(&[[1.0], [2.0], [3.0], [4.0], [5.0]]));
        let shares = scheme.deal(host.pool(), &[data.clone().into(), data.into()], workers, || 7).unwrap();
        let cells = |share: &Share| Kernel::matrix(&share.batch(&host, 0..share.len).unwrap()[0]).unwrap().to_rows();
        shares.iter().map(|share| cells(share).concat()).collect()
    }

    #[test]
    fn no_batch_of_a_private_shard_is_too_small() {
        let data = Value::from(Dense::from_rows(&[[0.0]; 12]));
        let batches = |len| Share::of_shard([data.clone(), data.clone()], len, 3).batches(5);
        assert_eq!(batches(12), [0..5, 5..12]);
        assert_eq!(batches(14), [0..5, 5..12]);
        assert_eq!(batches(20), [0..5, 5..12, 0..5, 5..8]);
    }

    #[test]
    fn rows_are_dealt_in_runs_or_in_turn() {
        assert_eq!(dealt(Scheme::Contiguous, 4), [vec![1.0, 2.0], vec![3.0, 4.0], vec![5.0]]);
        assert_eq!(dealt(Scheme::RoundRobin, 2), [vec![1.0, 3.0, 5.0], vec![2.0, 4.0]]);
    }

    #[test]
    fn a_shuffle_loses_no_row() {
        for mut rows in dealt(Scheme::Reshuffle, 2).into_iter().chain([dealt(Scheme::Random, 2).concat()]) {
            rows.sort_by(f64::total_cmp);
            assert_eq!(rows, [1.0, 2.0, 3.0, 4.0, 5.0]);
        }
    }
}
