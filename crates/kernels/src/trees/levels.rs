//! The passes that grow a tree from rows that are in parts. The histograms of the parts add up.

use std::ops::Range;

use ferrodml_error::Result;
use serde::{Deserialize, Serialize};

use super::examples::narrowed;
use super::split::Split;
use super::{Impurity, MOST_BINS, Training};
use crate::sort::{FewValues, few_values};
use crate::{Dense, Matrix, Pool, Shape, index};

/// What the first pass finds out about the rows that have weight.
pub struct Overview<Labels> {
    /// Of the weights, and of the weighted targets.
    pub sums: Vec<f64>,
    /// For each feature. Those of the parts merge by `max`.
    pub highest_codes: Vec<f64>,
    /// None for regression.
    pub labels: Labels,
}

impl Overview<FewValues> {
    /// It checks the rows, of which the first is row `top` of all. In place of the ranges, it needs their `bins`.
    pub fn of(pool: &Pool, training: Training, bins: usize, top: usize) -> Result<Self> {
        training.check(top)?;
        let (features, weight) = (training.features, |row| training.weights.map_or(1.0, |own| own[row as usize]));
        let _reserved = pool.reserve::<u16>(features.codes.rows() * (features.codes.cols() + 2))?;
        let rows: Vec<_> = (0..training.targets.len() as u32).filter(|&row| weight(row) > 0.0).collect();
        let (_, bins) = narrowed(&features.codes, &rows, bins.min(MOST_BINS))?;
        let target = |row: u32| training.targets[row as usize];
        let sums = rows.iter().fold([0.0; 2], |[all, sum], &row| [all + weight(row), sum + weight(row) * target(row)]);
        let classified = if training.impurity == Impurity::Squares { &[][..] } else { &rows };
        let labels = FewValues(vec![(usize::MAX, few_values(classified.iter().map(|&row| target(row)), usize::MAX))]);
        Ok(Self { sums: sums.into(), highest_codes: bins.into_iter().map(|count| count as f64).collect(), labels })
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Stop {
    /// With the place of its left child, which the right one follows.
    Fork(Split, usize),
    /// With its value, once it is sure to stay one.
    Leaf(f64),
}

/// The tree as far as it has grown, and what a pass is to sum up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Level {
    /// Level by level.
    pub(super) stops: Vec<Stop>,
    /// Those that the pass is for.
    pub(super) buds: Range<usize>,
    /// Of a bud's tallies, the first is of all its rows. These are where each feature from `first_feature` on starts, as
    /// far as the pass is for it, and then their number.
    pub(super) starts: Vec<usize>,
    pub(super) first_feature: usize,
    pub(super) labels: Vec<f64>,
    /// What the targets of a regression are measured from.
    pub(super) origin: f64,
}

impl Level {
    pub(super) fn tally_len(&self) -> usize {
        if self.labels.is_empty() { 2 } else { self.labels.len() }
    }

    /// Of the two results of [`Self::tally`].
    pub fn shapes(&self) -> [Shape; 2] {
        let width = self.starts[self.starts.len() - 1].saturating_mul(self.tally_len());
        [Shape::new(self.buds.len(), width), Shape::new(1, 2 * self.buds.len())]
    }

    #[inline]
    pub(super) fn end_of(&self, codes: &[f64]) -> usize {
        let mut at = 0;
        while let Stop::Fork(split, left) = &self.stops[at] {
            at = left + usize::from(!split.sends_left((codes[split.feature] - 1.0) as u16));
        }
        at
    }

    /// For each bud a row of tallies, which add up over the parts. Then for each its least target, negated, and its
    /// greatest, which merge by `max`. The rows have been checked.
    pub fn tally(
        &self,
        pool: &Pool,
        codes: &Dense,
        targets: &[f64],
        weights: Option<&[f64]>,
    ) -> Result<(Dense, Vec<f64>)> {
        let ([shape, _], len) = (self.shapes(), self.tally_len());
        let (mut extremes, starts) = (vec![f64::NEG_INFINITY; 2 * shape.rows], &self.starts[..self.starts.len() - 1]);
        let tallies = Dense::from_zeros(pool, shape, |tallies| {
            for (row, (codes, &target)) in codes.cells().chunks_exact(codes.cols()).zip(targets).enumerate() {
                let (weight, bud) =
                    (weights.map_or(1.0, |own| own[row]), self.end_of(codes).wrapping_sub(self.buds.start));
                if weight == 0.0 || bud >= shape.rows {
                    continue;
                }
                extremes[2 * bud] = extremes[2 * bud].max(-target);
                extremes[2 * bud + 1] = extremes[2 * bud + 1].max(target);
                let own = &mut tallies[bud * shape.cols..][..shape.cols];
                let places = [0].into_iter().chain(
                    starts
                        .iter()
                        .zip(&codes[self.first_feature..])
                        .map(|(start, &code)| start + code as u32 as usize - 1),
                );
                if self.labels.is_empty() {
                    let (own, moment) = (own.as_chunks_mut::<2>().0, weight * (target - self.origin));
                    places.for_each(|at| own[at] = [own[at][0] + weight, own[at][1] + moment]);
                } else {
                    let class = self.labels.partition_point(|&label| label < target);
                    places.for_each(|at| own[at * len + class] += weight);
                }
            }
        })?;
        Ok((tallies, extremes))
    }

    /// The value of each row's leaf in the finished tree, and 0 for a row without weight.
    pub fn fitted(&self, pool: &Pool, codes: &Dense, weights: Option<&[f64]>) -> Result<Dense> {
        Dense::written(pool, Shape::new(codes.rows(), 1), |fitted| {
            for (row, out) in fitted.iter_mut().enumerate() {
                *out = match self.stops[self.end_of(codes.row(row))] {
                    Stop::Leaf(value) if weights.is_none_or(|own| own[row] > 0.0) => value,
                    _ => 0.0,
                };
            }
        })
    }

    /// The rows with weight that reach a bud: of each its codes, its target and its weight.
    pub fn reaching(&self, pool: &Pool, codes: &Dense, targets: &[f64], weights: Option<&[f64]>) -> Result<Dense> {
        let (weight, cols) = (|row: usize| weights.map_or(1.0, |own| own[row]), codes.cols());
        let _reserved = pool.reserve::<usize>(codes.rows())?;
        let reaches = |&row: &usize| weight(row) > 0.0 && self.buds.contains(&self.end_of(codes.row(row)));
        let rows: Vec<_> = (0..codes.rows()).filter(reaches).collect();
        Dense::written(pool, Shape::new(rows.len(), cols + 2), |cells| {
            for (out, &row) in cells.chunks_exact_mut(cols + 2).zip(&rows) {
                out[..cols].copy_from_slice(codes.row(row));
                out[cols..].copy_from_slice(&[targets[row], weight(row)]);
            }
        })
    }

    /// The codes, targets and weights of what [`Self::reaching`] has given.
    pub fn unpacked(pool: &Pool, table: &Matrix) -> Result<[Dense; 3]> {
        let part = |cols| index::slice(pool, table, 0..table.rows(), cols)?.into_dense(pool);
        let cols = table.cols() - 2;
        Ok([part(0..cols)?, part(cols..cols + 1)?, part(cols + 1..cols + 2)?])
    }
}
