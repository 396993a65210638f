//! Growing a tree from rows that are in parts. One pass gives the histograms of a level, and those of the parts add up.

use std::ops::Range;

use ferrodml_error::Result;
use serde::{Deserialize, Serialize};

use super::examples::{heaviest, narrowed, no_examples};
use super::grow::{draws_of, tree_of};
use super::split::{Judge, Split, best};
use super::{Growth, Impurity, MOST_BINS, Training};
use crate::sort::{FewValues, few_values};
use crate::{Dense, Matrix, Pool, Shape, Share};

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
    /// It checks the rows, of which the first is row `top` of all.
    pub fn of(pool: &Pool, training: Training, top: usize) -> Result<Self> {
        training.check(top)?;
        let (features, weight) = (training.features, |row| training.weights.map_or(1.0, |own| own[row as usize]));
        let _reserved = pool.reserve::<u16>(features.codes.rows() * (features.codes.cols() + 2))?;
        let rows: Vec<_> = (0..training.targets.len() as u32).filter(|&row| weight(row) > 0.0).collect();
        let (_, bins) = narrowed(&features.codes, &rows, (features.ranges.rows() / 2).min(MOST_BINS))?;
        let target = |row: u32| training.targets[row as usize];
        let sums = rows.iter().fold([0.0; 2], |[all, sum], &row| [all + weight(row), sum + weight(row) * target(row)]);
        let classified = if training.impurity == Impurity::Squares { &[][..] } else { &rows };
        let labels = FewValues(vec![(usize::MAX, few_values(classified.iter().map(|&row| target(row)), usize::MAX))]);
        Ok(Self { sums: sums.into(), highest_codes: bins.into_iter().map(|count| count as f64).collect(), labels })
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Stop {
    /// With the place of its left child, which the right one follows.
    Fork(Split, usize),
    /// With its value, once it is sure to stay one.
    Leaf(f64),
}

/// The tree as far as it has grown, and what a pass is to sum up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Level {
    /// Level by level.
    stops: Vec<Stop>,
    /// Those that the pass is for.
    buds: Range<usize>,
    /// Of a bud's tallies, the first is of all its rows. These are where each feature starts, and then their number.
    starts: Vec<usize>,
    labels: Vec<f64>,
    /// What the targets of a regression are measured from.
    origin: f64,
}

impl Level {
    fn tally_len(&self) -> usize {
        if self.labels.is_empty() { 2 } else { self.labels.len() }
    }

    /// Of the two results of [`Self::tally`].
    pub fn shapes(&self) -> [Shape; 2] {
        let width = self.starts[self.starts.len() - 1].saturating_mul(self.tally_len());
        [Shape::new(self.buds.len(), width), Shape::new(1, 2 * self.buds.len())]
    }

    #[inline]
    fn end_of(&self, codes: &[f64]) -> usize {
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
                let places = [0]
                    .into_iter()
                    .chain(starts.iter().zip(codes).map(|(start, &code)| start + code as u32 as usize - 1));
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

    fn prediction(&self, total: &[f64], only_target: Option<f64>, ridge: f64) -> f64 {
        match only_target {
            _ if !self.labels.is_empty() => self.labels[heaviest(total)],
            Some(target) if ridge == 0.0 => target,
            _ => self.origin + total[1] / (total[0] + ridge),
        }
    }

    /// The split of a bud with these tallies, and the two cells of its node.
    fn split(&self, judge: &Judge, growth: &Growth, seed: i64, tallies: &[f64]) -> Result<Option<(Split, [f64; 2])>> {
        let len = self.tally_len();
        let of_feature = |feature: usize| &tallies[self.starts[feature] * len..self.starts[feature + 1] * len];
        let sweep = |&feature: &usize| judge.sweep(feature, of_feature(feature), |bin| bin as u16);
        let split = growth.choose(&mut draws_of(seed).1, |drawn| Ok(best(drawn.iter().map(sweep))))?;
        Ok(split.and_then(|split| {
            let mut bins = of_feature(split.feature).chunks_exact(len).zip(0..=u16::MAX);
            let (_, first_right) = bins.find(|&(tally, code)| judge.weight(tally) > 0.0 && !split.sends_left(code))?;
            Some((split, judge.cells_of(split, first_right)))
        }))
    }
}

/// The tree of [`super::grow`], but for rounding, and the same for [`Level::fitted`]. `pass` merges what
/// [`Level::tally`] gives for each part, or gives nothing, and then so does this.
pub fn grow_by_levels(
    pool: &Pool,
    Overview { sums, highest_codes, labels }: Overview<Vec<f64>>,
    ranges: &Dense,
    impurity: Impurity,
    growth: Growth,
    pass: impl Fn(&Level) -> Result<Option<(Dense, Dense)>>,
) -> Result<Option<(Matrix, Level)>> {
    /// Each task of a cluster holds and sends so many tallies.
    const MOST_PASS_BYTES: usize = 64 << 20;
    let growth @ Growth { categorical, least_leaf, ridge, .. } = growth.settled(highest_codes.len(), impurity)?;
    if sums[0] == 0.0 {
        return Err(no_examples());
    }
    let mut starts = vec![1];
    highest_codes.iter().for_each(|&bins| starts.push(starts[starts.len() - 1] + bins as usize));
    let origin = if ridge == 0.0 { sums[1] / sums[0] } else { 0.0 };
    let mut level = Level { stops: vec![Stop::Leaf(0.0)], buds: 0..0, starts, labels, origin };
    let judge = Judge { ranges, tally_len: level.tally_len(), impurity, categorical, least_leaf, ridge };
    // For each stop, the number and the seed of its node.
    let (mut places, mut nodes) = (vec![(1usize, growth.seed)], Vec::new());
    while let Some(&(first, _)) = places.get(nodes.len()) {
        let is_last = first.ilog2() as usize == growth.levels;
        level.starts.truncate(if is_last { 1 } else { usize::MAX });
        let bud_bytes = Shape::new(1, level.shapes()[0].cols).bytes(None);
        let most = (Share::BUFFER.of(pool.budget()).min(MOST_PASS_BYTES) / bud_bytes).max(1);
        let beside = places[nodes.len()..].iter().take(most).take_while(|(number, _)| number.ilog2() == first.ilog2());
        level.buds = nodes.len()..nodes.len() + beside.count();
        let Some((tallies, extremes)) = pass(&level)? else { return Ok(None) };
        for (bud, &[negated, greatest]) in extremes.cells().as_chunks().0.iter().enumerate() {
            let (at, tallies) = (nodes.len(), tallies.row(bud));
            let ((number, seed), total) = (places[at], &tallies[..judge.tally_len]);
            let only_target = (-negated == greatest).then_some(greatest);
            let may_split = !is_last && only_target.is_none() && judge.weight(total) >= growth.least_parent();
            let split = if may_split { level.split(&judge, &growth, seed, tallies)? } else { None };
            let cells = split.map_or_else(|| [0.0, level.prediction(total, only_target, ridge)], |(_, cells)| cells);
            level.stops[at] = split.map_or(Stop::Leaf(cells[1]), |(split, _)| Stop::Fork(split, places.len()));
            if split.is_some() {
                places.extend([2 * number, 2 * number + 1].into_iter().zip(draws_of(seed).0));
                level.stops.resize(places.len(), Stop::Leaf(0.0));
            }
            nodes.push((number, cells));
        }
    }
    Ok(Some((tree_of(pool, nodes.into_iter())?, level)))
}
