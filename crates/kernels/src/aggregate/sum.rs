//! Compensated sums.

use crate::simd::vectorized;

/// A running sum that keeps what each addition rounds away.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    plain: f64,
    lost: f64,
}

impl Sum {
    #[inline(always)]
    pub fn add(&mut self, x: f64) {
        add_exactly(&mut self.plain, &mut self.lost, x);
    }

    #[inline(always)]
    pub(super) fn add_parts(&mut self, plain: f64, lost: f64) {
        self.add(plain);
        self.lost += lost;
    }

    /// Adds all that `other` has, with no rounding in between.
    #[inline(always)]
    pub fn merge(&mut self, other: Self) {
        self.add_parts(other.plain, other.lost);
    }

    #[inline(always)]
    pub fn total(self) -> f64 {
        corrected(self.plain, self.lost)
    }
}

/// Knuth's two-sum. `plain` stays the ordinary sum, so infinities and NaN behave as they do there.
#[inline(always)]
pub(super) fn add_exactly(plain: &mut f64, lost: &mut f64, x: f64) {
    let sum = *plain + x;
    let taken = sum - *plain;
    *lost += (*plain - (sum - taken)) + (x - taken);
    *plain = sum;
}

#[inline(always)]
pub(super) fn corrected(plain: f64, lost: f64) -> f64 {
    if lost.is_finite() { plain + lost } else { plain }
}

#[inline(always)]
pub(super) fn sum_in_lanes(cells: &[f64]) -> f64 {
    const LANES: usize = 8;
    let (runs, rest) = cells.as_chunks::<LANES>();
    let mut total = Sum::default();
    if !runs.is_empty() {
        let (mut plain, mut lost) = ([0.0; LANES], [0.0; LANES]);
        for run in runs {
            for lane in 0..LANES {
                add_exactly(&mut plain[lane], &mut lost[lane], run[lane]);
            }
        }
        // Passing the lanes through memory keeps the loop above in vector form.
        let (plain, lost) = std::hint::black_box((plain, lost));
        for lane in 0..LANES {
            total.add_parts(plain[lane], lost[lane]);
        }
    }
    for &x in rest {
        total.add(x);
    }
    total.total()
}

vectorized! {
    /// The compensated sum of `cells`, on the calling thread.
    pub fn sum(cells: &[f64]) -> f64 {
        sum_in_lanes(cells)
    }
}
