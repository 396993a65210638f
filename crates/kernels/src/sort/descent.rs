//! Finding the values of some ranks in a column that is in parts, by counting: each round fixes further bits of them.

use ferrodml_error::Result;
use serde::{Deserialize, Serialize};

use super::{key_of, value_of};
use crate::statistics::check_counts;
use crate::{Dense, Pool, Shape};

const DIGIT_BITS: u32 = 11;

/// One round: the next digits of the keys that start with each prefix are counted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Descent {
    prefixes: Vec<u64>,
    /// The bits below the prefixes.
    open_bits: u32,
}

impl Descent {
    pub const MOST_RANKS: usize = 128;

    pub fn new(ranks: usize) -> Self {
        Self { prefixes: vec![0; ranks], open_bits: u64::BITS }
    }

    pub fn is_well_formed(&self) -> bool {
        (1..=Self::MOST_RANKS).contains(&self.prefixes.len()) && (1..=u64::BITS).contains(&self.open_bits)
    }

    /// Of the counts. There is a row for each rank, and the last column has the weight of NaN.
    pub fn shape(&self) -> Shape {
        Shape::new(self.prefixes.len(), (1 << DIGIT_BITS) + 1)
    }

    /// The counts for the values from the row `top` on. Those of the parts are to be added.
    pub fn count(&self, pool: &Pool, top: usize, values: &[f64], weights: Option<&[f64]>) -> Result<Dense> {
        check_counts(weights.unwrap_or_default(), top)?;
        let (shape, shift) = (self.shape(), self.open_bits.saturating_sub(DIGIT_BITS));
        Dense::from_zeros(pool, shape, |counts| {
            for (counts, &prefix) in counts.chunks_exact_mut(shape.cols).zip(&self.prefixes) {
                for (row, &value) in values.iter().enumerate() {
                    let (key, weight) = (key_of(value), weights.map_or(1.0, |weights| weights[row]));
                    if value.is_nan() {
                        counts[shape.cols - 1] += weight;
                    } else if key.unbounded_shr(self.open_bits) == prefix {
                        counts[(key ^ prefix.unbounded_shl(self.open_bits)) as usize >> shift] += weight;
                    }
                }
            }
        })
    }

    /// Goes down to the digits in which the `ranks` fall. They count from 1, and become ranks within those digits.
    /// After the last round it gives their values.
    pub fn advance(&mut self, counts: &Dense, ranks: &mut [f64]) -> Option<Vec<f64>> {
        let bits = self.open_bits.min(DIGIT_BITS);
        for (row, (prefix, rank)) in self.prefixes.iter_mut().zip(ranks).enumerate() {
            let (counts, mut digit) = (counts.row(row), 0);
            while digit + 1 < 1 << bits && counts[digit] < *rank {
                *rank -= counts[digit];
                digit += 1;
            }
            *prefix = *prefix << bits | digit as u64;
        }
        self.open_bits -= bits;
        (self.open_bits == 0).then(|| self.prefixes.iter().map(|&key| value_of(key)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_sorting_finds() {
        let (pool, mut random) = (Pool::for_tests(), fastrand::Rng::with_seed(3));
        let special = [0.0, 1.0, 1.0f64.next_up(), f64::NEG_INFINITY, f64::INFINITY, -1e-310];
        let mut values: Vec<_> =
            (0..100).map(|_| special.get(random.usize(..12)).copied().unwrap_or(random.f64() - 0.5)).collect();
        let (mut descent, mut ranks) = (Descent::new(100), (1..=100).map(f64::from).collect::<Vec<_>>());
        let found = loop {
            let counts = descent.count(&pool, 0, &values, None).unwrap();
            if let Some(found) = descent.advance(&counts, &mut ranks) {
                break found;
            }
        };
        values.sort_by(f64::total_cmp);
        assert_eq!(found, values);
    }
}
