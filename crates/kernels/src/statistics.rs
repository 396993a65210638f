//! Moments and quantiles of a column of values, which may have weights.

use ferrodml_error::{Result, advice, bail, error};

use crate::Pool;
use crate::aggregate::Sum;
use crate::number_text::double;
use crate::parallel::{self, TASK_CELLS};
use crate::sort::{SortedPairs, key_of, value_of, values_at_ranks};

/// Values, each of which counts as often as its weight says.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    values: &'a [f64],
    weights: Option<&'a [f64]>,
    total_weight: f64,
}

impl<'a> Sample<'a> {
    pub fn new(values: &'a [f64], weights: Option<&'a [f64]>) -> Result<Self> {
        if let Some(weights) = weights.filter(|weights| weights.len() != values.len()) {
            bail!(Shape, "there are {} values, but {} weights", values.len(), weights.len());
        }
        Ok(Self { values, weights, total_weight: weights.map_or(values.len() as f64, crate::aggregate::sum) })
    }

    pub fn mean(self) -> f64 {
        let rough = self.weighted_sum(|row| self.values[row]) / self.total_weight;
        // This makes the mean of equal values that value, so that they have no spread.
        let correction = self.weighted_sum(|row| self.values[row] - rough) / self.total_weight;
        if correction.is_finite() { rough + correction } else { rough }
    }

    /// The mean of the deviations from the mean, raised to the power `order`.
    pub fn central_moment(self, order: u32) -> f64 {
        let mean = self.mean();
        self.weighted_sum(|row| power(self.values[row] - mean, order)) / self.total_weight
    }

    /// The divisor is the total weight less 1. A single row gives 0.
    pub fn covariance(self, others: &'a [f64]) -> Result<f64> {
        if others.len() != self.values.len() {
            bail!(
                Shape,
                "a covariance needs columns of one length, but they have {} and {} rows",
                self.values.len(),
                others.len()
            );
        }
        let means = [self.mean(), Self { values: others, ..self }.mean()];
        let products = self.weighted_sum(|row| (self.values[row] - means[0]) * (others[row] - means[1]));
        covariance_of(products, others.len(), self.total_weight)
    }

    /// The value of rank `ceil(share * total weight)`, or if that product is whole, the mean of it and the next.
    pub fn quantile(self, pool: &Pool, share: f64) -> Result<f64> {
        let place = place_of(share, self.total_weight)?;
        let found = self.at_ranks(pool, &[place.ceil(), place.floor() + 1.0])?;
        Ok(found[0].midpoint(found[1]))
    }

    /// For each share, the value of rank `ceil(share * total weight)`.
    pub fn quantiles(self, pool: &Pool, shares: &[f64]) -> Result<Vec<f64>> {
        let _room = pool.reserve::<[f64; 4]>(shares.len())?;
        self.at_ranks(
            pool,
            &shares
                .iter()
                .map(|&share| place_of(share, self.total_weight).map(f64::ceil))
                .collect::<Result<Vec<_>>>()?,
        )
    }

    /// The mean of the middle half. A value on its border counts by the part of it that is inside.
    pub fn interquartile_mean(self, pool: &Pool) -> Result<f64> {
        let (start, end) = (self.total_weight * 0.25, self.total_weight * 0.75);
        let borders = self.at_ranks(pool, &[start.floor() + 1.0, end.ceil()])?;
        let (low, high, values) = (borders[0], borders[1], self.values);
        if low == high || low.is_nan() {
            return Ok(low);
        }
        let weight_of_low = self.weighted_sum(|row| f64::from(values[row] <= low)) - start;
        let weight_of_high = end - self.weighted_sum(|row| f64::from(values[row] < high));
        let between = self.weighted_sum(|row| if low < values[row] && values[row] < high { values[row] } else { 0.0 });
        Ok((weight_of_low * low + between + weight_of_high * high) / (end - start))
    }

    /// The values of `ranks`, which count from 1 and are moved into range. With no values, or with NaN among them,
    /// all are NaN.
    fn at_ranks(self, pool: &Pool, ranks: &[f64]) -> Result<Vec<f64>> {
        check_counts(self.weights.unwrap_or_default(), 0)?;
        let counts = |row: usize| self.weights.is_none_or(|weights| weights[row] != 0.0);
        let has_nan =
            |rows: std::ops::Range<usize>| rows.into_iter().any(|row| self.values[row].is_nan() && counts(row));
        if self.total_weight == 0.0 || parallel::map_ranges(self.values.len(), 4 * TASK_CELLS, has_nan).contains(&true)
        {
            return Ok(vec![f64::NAN; ranks.len()]);
        }
        let ranks = ranks.iter().map(|rank| rank.max(1.0).min(self.total_weight));
        let Some(weights) = self.weights else {
            return values_at_ranks(pool, self.values, &ranks.map(|rank| rank as usize - 1).collect::<Vec<_>>());
        };
        let mut sorted =
            SortedPairs::new(pool, weights.len(), |row| [key_of(self.values[row]), weights[row].to_bits()])?;
        let mut last_rank = 0.0;
        for [_, weight] in sorted.iter_mut() {
            last_rank += f64::from_bits(*weight);
            *weight = last_rank.to_bits();
        }
        let place = |rank| sorted[..sorted.len() - 1].partition_point(|pair| f64::from_bits(pair[1]) < rank);
        Ok(ranks.map(|rank| value_of(sorted[place(rank)][0])).collect())
    }

    /// The compensated sum of each row's term times its weight. A row of weight 0 is not there.
    fn weighted_sum(self, term: impl Fn(usize) -> f64 + Sync) -> f64 {
        const PIECE: usize = 1024;
        let sums = parallel::map_ranges(self.values.len(), TASK_CELLS, |rows| {
            let (mut sum, mut terms) = (Sum::default(), Vec::with_capacity(PIECE.min(rows.len())));
            for first in rows.clone().step_by(PIECE) {
                let piece = first..rows.end.min(first + PIECE);
                terms.clear();
                terms.extend(piece.clone().map(&term));
                if let Some(weights) = self.weights {
                    let weighted = |term, weight: f64| if weight == 0.0 { 0.0 } else { term * weight };
                    terms.iter_mut().zip(&weights[piece]).for_each(|(term, &weight)| *term = weighted(*term, weight));
                }
                sum.add(crate::aggregate::sum(&terms));
            }
            sum.total()
        });
        crate::aggregate::sum(&sums)
    }
}

/// From the weighted sum of the products of the deviations.
pub fn covariance_of(products: f64, rows: usize, total_weight: f64) -> Result<f64> {
    match rows {
        0 => Ok(f64::NAN),
        1 => Ok(products),
        _ if total_weight <= 1.0 => {
            let total = double(total_weight);
            Err(error!(Value, "the weights of a covariance count rows, but they add up to only {total}")
                .with_help(advice::SCALE_THE_WEIGHTS))
        }
        _ => Ok(products / (total_weight - 1.0)),
    }
}

/// Where a quantile lies among the ranks, which count from 1.
pub fn place_of(share: f64, total_weight: f64) -> Result<f64> {
    if !(0.0..=1.0).contains(&share) {
        bail!(Value, "the probability of a quantile must be from 0 to 1, but is {}", double(share));
    }
    // A share such as `1 - 0.95` is as inexact as 1 is.
    let (place, slack) = (share * total_weight, 2.0 * f64::EPSILON * total_weight);
    Ok(if (place - place.round()).abs() <= slack { place.round() } else { place })
}

/// `weights` are those of a quantile, from the row `top` on.
pub(crate) fn check_counts(weights: &[f64], top: usize) -> Result<()> {
    if let Some(row) = weights.iter().position(|weight| !(*weight >= 0.0 && weight.fract() == 0.0)) {
        let (number, weight) = (top + row + 1, double(weights[row]));
        bail!(Value, "the weights of a quantile must be whole and not negative, but row {number} has {weight}");
    }
    Ok(())
}

/// By multiplying, since `powi` may round differently from one machine to the next.
#[inline]
pub(crate) fn power(base: f64, exponent: u32) -> f64 {
    (0..exponent).fold(1.0, |product, _| product * base)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain(values: &[f64]) -> Sample<'_> {
        Sample::new(values, None).unwrap()
    }

    #[test]
    fn moments_are_stable_under_an_offset() {
        let values = [1.0, 2.0, 3.0, 6.0].map(|value| value + 1e12);
        assert_eq!([2, 3, 4].map(|order| plain(&values).central_moment(order)), [3.5, 4.5, 24.5]);
        assert_eq!(plain(&values).covariance(&[2.0, 0.0, 0.0, 2.0]), Ok(2.0 / 3.0));
    }

    #[test]
    fn only_a_single_quantile_between_two_ranks_is_averaged() {
        let (pool, values) = (Pool::for_tests(), [10.0, 9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0]);
        assert_eq!(
            [0.0, 0.3, 0.33, 1.0].map(|share| plain(&values).quantile(&pool, share).unwrap()),
            [1.0, 3.5, 4.0, 10.0]
        );
        assert_eq!(plain(&values).quantiles(&pool, &[0.5, 0.33]), Ok(vec![5.0, 4.0]));
        assert_eq!(plain(&values[1..]).quantile(&pool, 0.5), Ok(5.0));
        assert!(
            [&[][..], &[1.0, 2.0, f64::NAN]].iter().all(|values| plain(values).quantile(&pool, 0.5).unwrap().is_nan())
        );
        assert!(plain(&values).quantile(&pool, f64::NAN).is_err());
    }

    #[test]
    fn a_weight_repeats_its_value() {
        let pool = Pool::for_tests();
        let weighted = Sample::new(&[9.0, 1.0, 7.0, 4.0], Some(&[1.0, 2.0, 0.0, 3.0])).unwrap();
        let repeated = plain(&[1.0, 1.0, 4.0, 4.0, 4.0, 9.0]);
        let shares = [0.0, 0.3, 0.4, 0.9, 1.0];
        assert_eq!(weighted.quantiles(&pool, &shares), repeated.quantiles(&pool, &shares));
        assert_eq!(weighted.mean(), repeated.mean());
        assert_eq!([weighted, repeated].map(|sample| sample.interquartile_mean(&pool).unwrap()), [3.5, 3.5]);
        assert!(Sample::new(&[1.0], Some(&[0.5])).unwrap().quantile(&pool, 0.5).is_err());
    }
}
