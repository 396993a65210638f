//! Two uniform reals to two normal values (Box and Muller, 1958).

use std::f64::consts::{FRAC_2_PI, TAU};

use crate::simd::vectorized;
use crate::vector_math::{ROUNDER, exp_series, log_cell, polynomial};

/// With the system's functions, whose last bit is nearly always the JVM's. It is for values that steer later draws.
pub fn precise_pair(for_radius: f64, for_angle: f64) -> [f64; 2] {
    let radius = (-2.0 * for_radius.ln()).sqrt();
    let (sin, cos) = (TAU * for_angle).sin_cos();
    [radius * cos, radius * sin]
}

/// Within a few units in the last place of [`precise_pair`], and free of branches, so that it vectorizes.
#[inline(always)]
pub fn pair(for_radius: f64, for_angle: f64) -> [f64; 2] {
    let radius = (-2.0 * log_cell(for_radius)).sqrt();
    let (sin, cos) = sin_cos(TAU * for_angle);
    [radius * cos, radius * sin]
}

vectorized! {
    pub fn convert_pairs(pairs: &mut [[f64; 2]]) {
        for reals in pairs {
            *reals = pair(reals[0], reals[1]);
        }
    }
}

/// The terms of the sine's or cosine's Taylor series from the power `first` on, which start with a negative one.
const fn taylor(first: usize) -> [f64; 8] {
    let series = exp_series::<16>(first);
    [-series[0], series[2], -series[4], series[6], -series[8], series[10], -series[12], series[14]]
}

/// For an angle from 0 to 2 pi.
#[inline(always)]
fn sin_cos(angle: f64) -> (f64, f64) {
    // A quarter turn in two parts. The first ends in three zero bits, so its small multiples are exact.
    const QUARTER: [f64; 2] = [TAU / 4.0, 6.123_233_995_736_766e-17];
    let rounded = angle * FRAC_2_PI + ROUNDER;
    let (quarters, turns) = (rounded - ROUNDER, rounded.to_bits());
    let x = angle - quarters * QUARTER[0] - quarters * QUARTER[1];
    let sin = x + x * (x * x) * polynomial(x * x, const { taylor(3) });
    let cos = 1.0 + (x * x) * polynomial(x * x, const { taylor(2) });
    let (sin, cos) = if turns & 1 == 0 { (sin, cos) } else { (cos, -sin) };
    let half_turn = (turns & 2) << 62;
    (f64::from_bits(sin.to_bits() ^ half_turn), f64::from_bits(cos.to_bits() ^ half_turn))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_pair_is_within_a_few_last_places_of_the_precise_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = [f64::EPSILON / 2.0, 0.125, 0.25, 0.5, 0.75, 1.0 - f64::EPSILON / 2.0].map(|real| [real, real]);
        let reals: Vec<_> = (0..20_000).map(|_| [random.f64(), random.f64()]).chain(edges).collect();
        let mut quick = reals.clone();
        convert_pairs(&mut quick);
        for (reals, quick) in reals.into_iter().zip(quick) {
            for (precise, quick) in precise_pair(reals[0], reals[1]).into_iter().zip(quick) {
                assert!((quick - precise).abs() <= 3.0 * f64::EPSILON * precise.abs(), "{reals:?}: {quick} {precise}");
            }
        }
    }
}
