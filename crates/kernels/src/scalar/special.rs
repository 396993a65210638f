//! Special functions that the libraries lack, or have only for one number at a time.

use std::f64::consts::PI;

use crate::vector_math;

/// From here on, the asymptotic series are exact to rounding. The GPU's prelude has the same two.
const LARGE: f64 = 16.0;

pub fn log1p_of(x: f64) -> f64 {
    corrected(x, vector_math::log_of(1.0 + x))
}

pub fn log1p(cells: &[f64], out: &mut [f64]) {
    const RUN: usize = 256;
    let mut sums = [0.0; RUN];
    for (cells, out) in cells.chunks(RUN).zip(out.chunks_mut(RUN)) {
        sums.iter_mut().zip(cells).for_each(|(sum, x)| *sum = 1.0 + x);
        vector_math::log(&sums[..cells.len()], out);
        out.iter_mut().zip(cells).for_each(|(out, &x)| *out = corrected(x, *out));
    }
}

/// Adds to `log(1 + x)` what rounding the sum has lost.
#[inline(always)]
fn corrected(x: f64, logarithm: f64) -> f64 {
    let lost = (x - ((1.0 + x) - 1.0)) / (1.0 + x);
    logarithm + if lost.is_nan() { 0.0 } else { lost }
}

pub fn digamma(mut x: f64) -> f64 {
    if x <= 0.0 {
        return if x == x.floor() { f64::NAN } else { digamma(1.0 - x) - PI / (PI * (x - x.round())).tan() };
    }
    let mut steps = 0.0;
    while x < LARGE {
        (steps, x) = (steps + 1.0 / x, x + 1.0);
    }
    let z = 1.0 / (x * x);
    let series = z * (1.0 / 12.0 - z * (1.0 / 120.0 - z * (1.0 / 252.0 - z * (1.0 / 240.0 - z / 132.0))));
    x.ln() - 0.5 / x - series - steps
}

pub fn trigamma(mut x: f64) -> f64 {
    if x <= 0.0 {
        return (PI / (PI * (x - x.round())).sin()).powi(2) - trigamma(1.0 - x);
    }
    let mut steps = 0.0;
    while x < LARGE {
        (steps, x) = (steps + 1.0 / (x * x), x + 1.0);
    }
    let z = 1.0 / (x * x);
    let series = z * (1.0 / 6.0 - z * (1.0 / 30.0 - z * (1.0 / 42.0 - z * (1.0 / 30.0 - z * 5.0 / 66.0))));
    (1.0 + 0.5 / x + series) / x + steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log1p_keeps_all_digits_in_both_forms() {
        let cells = [1e-300, -3e-17, 1e-9, -0.4, 0.7, 1e18, 0.0, -1.0, f64::INFINITY];
        let mut out = [0.0; 9];
        log1p(&cells, &mut out);
        for (x, got) in cells.into_iter().zip(out) {
            assert!(got == x.ln_1p() || (got / x.ln_1p() - 1.0).abs() < 5e-16, "{x}: {got}");
            assert_eq!(got, log1p_of(x));
        }
        assert!(log1p_of(-2.0).is_nan() && log1p_of(f64::NAN).is_nan());
    }

    #[test]
    fn digamma_and_trigamma_have_their_closed_forms() {
        let (euler, half) = (0.577_215_664_901_532_9, -1.963_510_026_021_423_5);
        let pairs = [
            (digamma(1.0), -euler),
            (digamma(0.5), half),
            (digamma(-0.5), half + 2.0),
            (trigamma(1.0), PI * PI / 6.0),
            (trigamma(-0.5), PI * PI / 2.0 + 4.0),
        ];
        pairs.into_iter().for_each(|(got, wanted)| assert!((got - wanted).abs() < 1e-14, "{got} is not {wanted}"));
        assert!(digamma(-2.0).is_nan() && digamma(f64::NAN).is_nan() && trigamma(0.0) == f64::INFINITY);
    }
}
