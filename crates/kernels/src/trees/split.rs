//! Finding the best split of a node.

use ferrodml_error::Result;
use serde::{Deserialize, Serialize};

use super::Impurity;
use super::examples::Examples;
use crate::parallel::{map_ranges, rows_per_task};
use crate::{Dense, Pool};

/// Purities that differ by less than this share tie, so that the order of a sum does not decide between them.
const ROUNDING: f64 = 1e-13;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Split {
    pub feature: usize,
    /// The bins up to this one go left, or with `singles_out` only this one.
    pub code: u16,
    pub singles_out: bool,
    /// How much the impurity falls.
    pub gain: f64,
    /// How much of that may be rounding.
    doubt: f64,
}

impl Split {
    #[inline]
    pub fn sends_left(&self, code: u16) -> bool {
        (code == self.code) | (!self.singles_out & (code < self.code))
    }
}

/// The split of the highest gain, the first of several.
pub(super) fn best(splits: impl IntoIterator<Item = Option<Split>>) -> Option<Split> {
    splits.into_iter().flatten().reduce(|best, split| if split.gain - split.doubt > best.gain { split } else { best })
}

/// The rules by which splits are compared.
pub(super) struct Judge<'a> {
    /// Of the bins, as [`super::Binned`] has them.
    pub ranges: &'a Dense,
    pub tally_len: usize,
    pub impurity: Impurity,
    pub categorical: &'a [bool],
    pub least_leaf: f64,
    pub ridge: f64,
}

impl Judge<'_> {
    /// The least and the greatest value in a bin.
    fn range(&self, feature: usize, code: u16) -> [f64; 2] {
        [0, 1].map(|end| self.ranges.row(2 * usize::from(code) + end)[feature])
    }

    /// The two cells of a node. `first_right` is the lowest bin that has an example which goes right.
    pub fn cells_of(&self, split: Split, first_right: u16) -> [f64; 2] {
        let [[_, below], [above, _]] = [split.code, first_right].map(|code| self.range(split.feature, code));
        let (column, middle) = ((split.feature + 1) as f64, below.midpoint(above));
        if split.singles_out { [-column, below] } else { [column, if middle < above { middle } else { below }] }
    }

    pub fn best_in_histogram(&self, examples: &Examples, histogram: &[f64], features: &[usize]) -> Option<Split> {
        let (tally_len, (starts, _)) = (self.tally_len, examples.layout(features));
        best(starts.into_iter().map(|(feature, start)| {
            let tallies = &histogram[start * tally_len..][..examples.bins[feature] * tally_len];
            self.sweep(feature, tallies, |bin| bin as u16)
        }))
    }

    /// Tallies only the bins that occur, which is faster where there are more bins than examples.
    pub fn best_by_sorting(
        &self,
        pool: &Pool,
        examples: &Examples,
        members: &[u32],
        features: &[usize],
    ) -> Result<Option<Split>> {
        let runs = map_ranges(features.len(), rows_per_task(8 * members.len()), |run| {
            features[run]
                .iter()
                .map(|&feature| self.sort_and_sweep(pool, examples, members, feature))
                .collect::<Result<Vec<_>>>()
        });
        Ok(best(runs.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten()))
    }

    fn sort_and_sweep(
        &self,
        pool: &Pool,
        examples: &Examples,
        members: &[u32],
        feature: usize,
    ) -> Result<Option<Split>> {
        let tally_len = self.tally_len;
        let _reserved = pool.reserve::<u64>(members.len())?;
        let key = |&example: &u32| u64::from(examples.code(example, feature)) << 32 | u64::from(example);
        let mut keys: Vec<_> = members.iter().map(key).collect();
        keys.sort_unstable();
        let mut tallies = pool.zeros(members.len().min(examples.bins[feature]).saturating_mul(tally_len))?;
        let mut codes = Vec::new();
        for (run, tally) in keys.chunk_by(|a, b| a >> 32 == b >> 32).zip(tallies.chunks_exact_mut(tally_len)) {
            codes.push((run[0] >> 32) as u16);
            run.iter().for_each(|&key| examples.add(key as u32, tally));
        }
        Ok(self.sweep(feature, &tallies[..codes.len() * tally_len], |bin| codes[bin]))
    }

    /// The best split of one feature, from the tallies of its bins in ascending order.
    pub fn sweep(&self, feature: usize, tallies: &[f64], code: impl Fn(usize) -> u16) -> Option<Split> {
        let is_one_value = |bin| matches!(self.range(feature, code(bin)), [low, high] if low == high);
        let (bin, singles_out, purity, before) = match self.tally_len {
            // A length that the compiler knows keeps the tallies in registers.
            2 => self.sweep_with(feature, tallies, is_one_value, [[0.0; 2]; 3]),
            len => self.sweep_with(feature, tallies, is_one_value, [(); 3].map(|()| vec![0.0; len])),
        }?;
        Some(Split { feature, code: code(bin), singles_out, gain: purity - before, doubt: ROUNDING * purity.abs() })
    }

    #[inline(always)]
    fn sweep_with(
        &self,
        feature: usize,
        tallies: &[f64],
        is_one_value: impl Fn(usize) -> bool,
        room: [impl AsMut<[f64]>; 3],
    ) -> Option<(usize, bool, f64, f64)> {
        let [mut total, mut left, mut right] = room;
        let (total, left, right) = (total.as_mut(), left.as_mut(), right.as_mut());
        let bins = tallies.chunks_exact(total.len());
        bins.clone().for_each(|tally| add(total, tally));
        let (mut found, mut highest) = (None, f64::NEG_INFINITY);
        for singles_out in [false, true].into_iter().take(1 + usize::from(self.categorical[feature])) {
            for (bin, tally) in bins.clone().enumerate() {
                if self.weight(tally) <= 0.0 {
                    continue;
                }
                if singles_out {
                    // A tree can test for one value, not for a range of them.
                    if !is_one_value(bin) {
                        continue;
                    }
                    left.fill(0.0);
                }
                add(left, tally);
                right.iter_mut().zip(&*total).zip(&*left).for_each(|((right, total), left)| *right = total - left);
                let lighter = self.weight(left).min(self.weight(right));
                let purity = self.purity(left) + self.purity(right);
                if purity > highest
                    && (purity == f64::INFINITY || purity - ROUNDING * purity.abs() > highest)
                    && lighter >= self.least_leaf
                    && lighter > 0.0
                {
                    (found, highest) = (Some((bin, singles_out)), purity);
                }
            }
        }
        found.map(|(bin, singles_out)| (bin, singles_out, highest, self.purity(total)))
    }

    #[inline(always)]
    pub fn weight(&self, tally: &[f64]) -> f64 {
        if self.impurity == Impurity::Squares { tally[0] } else { tally.iter().sum() }
    }

    /// The weighted impurity with its sign turned, but for terms that no split changes.
    #[inline(always)]
    fn purity(&self, tally: &[f64]) -> f64 {
        let weight = self.weight(tally);
        match self.impurity {
            Impurity::Squares => tally[1] * tally[1] / (weight + self.ridge),
            Impurity::Gini => tally.iter().map(|part| part * part).sum::<f64>() / weight,
            Impurity::Entropy => tally.iter().filter(|&&part| part > 0.0).map(|part| part * (part / weight).ln()).sum(),
        }
    }
}

#[inline(always)]
fn add(sum: &mut [f64], tally: &[f64]) {
    sum.iter_mut().zip(tally).for_each(|(sum, part)| *sum += part);
}
