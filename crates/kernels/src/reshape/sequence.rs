//! Evenly spaced numbers.

use crate::number_text::double;
use crate::{Dense, MAX_EXTENT, Pool, Result, Shape, bail, error, parallel};

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Sequence {
    from: f64,
    step: f64,
    count: usize,
}

impl Sequence {
    /// The numbers from `from` by `step` that are not past `to`.
    pub fn new(from: f64, to: f64, step: f64) -> Result<Self> {
        /// Keeps the last number where rounding leaves the quotient just short of a whole.
        const TOLERANCE: f64 = 1e-10;
        let name = || format!("a sequence from {} to {} by {}", double(from), double(to), double(step));
        if !(from.is_finite() && to.is_finite() && step.is_finite()) {
            bail!(Value, "{} is not possible: all three must be finite", name());
        }
        let steps = (to - from) / step;
        if step == 0.0 || steps < 0.0 {
            let sign = if from > to { "negative" } else { "positive" };
            return Err(error!(Value, "{} never arrives", name()).with_help(format!("the step must be {sign}")));
        }
        let count = (steps + TOLERANCE).floor() + 1.0;
        if count > MAX_EXTENT as f64 {
            bail!(Limit, "{} is too long: the limit is {MAX_EXTENT} rows", name());
        }
        Ok(Self { from, step, count: count as usize })
    }

    pub fn count(self) -> usize {
        self.count
    }

    pub fn rows(self, pool: &Pool, rows: std::ops::Range<usize>) -> Result<Dense> {
        Dense::written(pool, Shape::new(rows.len(), 1), |out| {
            parallel::for_rows(out, 1, |run, out| {
                // Unlike a `usize`, an `i32` converts in a vector register.
                for (cell, row) in out.iter_mut().zip((rows.start + run.start) as i32..(rows.start + run.end) as i32) {
                    *cell = self.from + f64::from(row) * self.step;
                }
            });
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_does_not_lose_the_last_number() {
        assert_eq!(Sequence::new(0.0, 0.7, 0.1).unwrap().count(), 8);
        let down = Sequence::new(5.0, 0.5, -2.0).unwrap().rows(&Pool::for_tests(), 0..3).unwrap();
        assert_eq!(down.cells(), [5.0, 3.0, 1.0]);
    }

    #[test]
    fn endless_sequences_are_refused() {
        for (to, step) in [(5.0, -1.0), (5.0, 0.0), (1.0, 0.0), (f64::NAN, 1.0), (f64::INFINITY, 1.0), (1e10, 1.0)] {
            assert!(Sequence::new(1.0, to, step).is_err(), "to {to} by {step}");
        }
    }
}
