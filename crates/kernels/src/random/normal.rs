//! Two uniform reals to two normal values (Box and Muller, 1958).

use std::f64::consts::{FRAC_2_PI, LN_2, SQRT_2, TAU};

use crate::simd::vectorized;

/// With the system's functions, whose last bit is nearly always the JVM's. It is for values that steer later draws.
pub fn precise_pair(for_radius: f64, for_angle: f64) -> [f64; 2] {
    let radius = (-2.0 * for_radius.ln()).sqrt();
    let (sin, cos) = (TAU * for_angle).sin_cos();
    [radius * cos, radius * sin]
}

/// Within a few units in the last place of [`precise_pair`], and free of branches, so that it vectorizes.
#[inline(always)]
pub fn pair(for_radius: f64, for_angle: f64) -> [f64; 2] {
    let radius = (-2.0 * ln(for_radius)).sqrt();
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

/// Adding this to a small number leaves the nearest whole number in the last bits of the sum.
const ROUNDER: f64 = (3_u64 << 51) as f64;

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: &[f64; N]) -> f64 {
    // Two chains, of the even and the odd powers, halve the wait for each product.
    let (mut even, mut odd) = (coefficients[N - 2], coefficients[N - 1]);
    for pair in (0..N / 2 - 1).rev() {
        even = even * (x * x) + coefficients[2 * pair];
        odd = odd * (x * x) + coefficients[2 * pair + 1];
    }
    even + odd * x
}

/// The terms of the sine's or cosine's Taylor series from the power `first` on, with alternating signs.
const fn taylor(first: u64) -> [f64; 8] {
    let (mut terms, mut factorial, mut power) = ([0.0; 8], 1, 1);
    while power < first + 16 {
        factorial *= power;
        if power >= first && (power - first).is_multiple_of(2) {
            let term = (power - first) as usize / 2;
            terms[term] = if term.is_multiple_of(2) { -1.0 } else { 1.0 } / factorial as f64;
        }
        power += 1;
    }
    terms
}

/// For an angle from 0 to 2 pi.
#[inline(always)]
fn sin_cos(angle: f64) -> (f64, f64) {
    // A quarter turn in two parts. The first ends in three zero bits, so its small multiples are exact.
    const QUARTER: [f64; 2] = [TAU / 4.0, 6.123_233_995_736_766e-17];
    let rounded = angle * FRAC_2_PI + ROUNDER;
    let (quarters, turns) = (rounded - ROUNDER, rounded.to_bits());
    let x = angle - quarters * QUARTER[0] - quarters * QUARTER[1];
    let sin = x + x * (x * x) * polynomial(x * x, &const { taylor(3) });
    let cos = 1.0 + (x * x) * polynomial(x * x, &const { taylor(2) });
    let (sin, cos) = if turns & 1 == 0 { (sin, cos) } else { (cos, -sin) };
    let half_turn = (turns & 2) << 62;
    (f64::from_bits(sin.to_bits() ^ half_turn), f64::from_bits(cos.to_bits() ^ half_turn))
}

/// For `x` from 2^-64 to 1. Zero gives a large finite magnitude.
#[inline(always)]
fn ln(x: f64) -> f64 {
    const ATANH: [f64; 10] = {
        let (mut terms, mut term) = ([0.0; 10], 0);
        while term < terms.len() {
            terms[term] = 2.0 / (2 * term + 3) as f64;
            term += 1;
        }
        terms
    };
    // x is 2^exponent * (1 + f), with 1 + f within a factor of sqrt(2) of 1.
    let biased = (x.to_bits() + 1_f64.to_bits() - (SQRT_2 / 2.0).to_bits()) >> 52;
    let exponent = f64::from_bits(ROUNDER.to_bits() | biased) - (ROUNDER + 1023.0);
    let f = f64::from_bits(x.to_bits() + 1_f64.to_bits() - (biased << 52)) - 1.0;
    let s = f / (2.0 + f);
    exponent * LN_2 + (f - s * (f - (s * s) * polynomial(s * s, &ATANH)))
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
