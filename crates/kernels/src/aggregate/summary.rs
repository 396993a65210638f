//! An aggregate of some of the rows, in a form that takes in further rows without losing precision.

use ferrodml_error::Result;
use serde::{Deserialize, Serialize};

use super::{Aggregate, Fold, Over, fold_cells, of_all, of_columns, sparse_sums};
use crate::{Dense, Matrix, Pool, Shape};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// The cells that each result covers.
    count: usize,
    state: State,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum State {
    Fold(Aggregate, Fold),
    /// For each result of a variance, the mean and the sum of the squared distances from it.
    Spread(Vec<[f64; 2]>),
}

impl Summary {
    /// Of all cells or of each column. `x` is not empty, and the aggregate is no position.
    pub fn of(pool: &Pool, aggregate: Aggregate, over: Over, x: &Matrix) -> Result<Self> {
        let (count, width) = if over == Over::All { (x.shape().cells(), 1) } else { (x.rows(), x.cols()) };
        let finished = |aggregate| match over {
            Over::All => Ok(vec![of_all(aggregate, x)]),
            _ => of_columns(pool, aggregate, x).map(|row| row.cells().to_vec()),
        };
        let fold = match (aggregate, x) {
            (Aggregate::Variance, _) => {
                let moments = finished(Aggregate::Mean)?.into_iter().zip(finished(aggregate)?);
                // A single cell is at no distance from its mean, unless it is not finite.
                let squares = |mean: f64, variance| if count == 1 { 0.0 * mean } else { variance * (count - 1) as f64 };
                let spread = moments.map(|(mean, variance)| [mean, squares(mean, variance)]).collect();
                return Ok(Self { count, state: State::Spread(spread) });
            }
            (Aggregate::Sum | Aggregate::Mean, Matrix::Sparse(sparse)) if over == Over::Columns => sparse_sums(sparse),
            (Aggregate::Sum | Aggregate::Mean, _) => fold_cells(aggregate, x.stored(), width),
            (Aggregate::Product, Matrix::Dense(dense)) => fold_cells(aggregate, dense.cells(), width),
            _ => {
                let mut fold = Fold::new(aggregate, width);
                fold.add(&finished(aggregate)?);
                fold
            }
        };
        Ok(Self::of_fold(aggregate, fold, count))
    }

    pub(crate) fn of_fold(aggregate: Aggregate, fold: Fold, count: usize) -> Self {
        Self { count, state: State::Fold(aggregate, fold) }
    }

    /// Forgets which rows gave which part of a sum or an extreme.
    pub fn join_lanes(&mut self) {
        if let State::Fold(aggregate, fold) = &mut self.state
            && *aggregate != Aggregate::Product
        {
            fold.join_lanes(*aggregate);
        }
    }

    pub fn merge(&mut self, later: &Self) {
        let (before, share) = (self.count as f64, later.count as f64 / (self.count + later.count) as f64);
        match (&mut self.state, &later.state) {
            (State::Fold(_, fold), State::Fold(_, later)) => fold.merge(later),
            (State::Spread(spread), State::Spread(later)) => {
                for ([mean, squares], [later_mean, later_squares]) in spread.iter_mut().zip(later) {
                    let shift = later_mean - *mean;
                    *squares += later_squares + shift * shift * before * share;
                    *mean += shift * share;
                }
            }
            _ => unreachable!("the summaries of one aggregate are of one kind"),
        }
        self.count += later.count;
    }

    /// One row of results.
    pub fn finish(&self, pool: &Pool) -> Result<Dense> {
        match &self.state {
            State::Fold(aggregate, fold) => {
                Dense::written(pool, Shape::new(1, fold.width()), |out| fold.finish(aggregate.divisor(self.count), out))
            }
            State::Spread(spread) => {
                let divisor = (self.count - 1).max(1) as f64;
                Dense::written(pool, Shape::new(1, spread.len()), |out| {
                    out.iter_mut().zip(spread).for_each(|(out, [_, squares])| *out = squares / divisor)
                })
            }
        }
    }
}
