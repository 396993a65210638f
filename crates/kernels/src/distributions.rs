//! Distribution functions and their inverses. Each tail is computed on its own, so far tails keep their digits.

use std::f64::consts::SQRT_2;

use statrs::function::beta::beta_reg;
use statrs::function::erf::erfc_inv;
use statrs::function::gamma::{gamma_lr, gamma_ur};

/// Past these degrees of freedom, a limit is more accurate than the incomplete gamma or beta function, which then
/// subtract huge logarithms.
const LARGE_FOR_T: f64 = 1e5;
const LARGE: f64 = 2e6;
const LARGE_BESIDE_SMALL: f64 = 1e8;

/// Every parameter but the mean must be above 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distribution {
    Normal { mean: f64, sd: f64 },
    Exponential { rate: f64 },
    ChiSquared { df: f64 },
    StudentT { df: f64 },
    F { df1: f64, df2: f64 },
}

/// The chances of a value below and above some point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tails {
    pub lower: f64,
    pub upper: f64,
}

impl Tails {
    fn from_lower(lower: f64) -> Self {
        Self { lower, upper: 1.0 - lower }
    }

    fn swapped_if(self, swap: bool) -> Self {
        if swap { Self { lower: self.upper, upper: self.lower } } else { self }
    }

    /// The tails at `x` of a symmetric variable, from those of its square.
    fn from_square(x: f64, square: Self) -> Self {
        Self { lower: square.upper / 2.0, upper: 0.5 + square.lower / 2.0 }.swapped_if(x > 0.0)
    }
}

impl Distribution {
    pub fn tails(self, x: f64) -> Tails {
        match self {
            Self::Normal { mean, sd } => normal((x - mean) / sd),
            _ if x.is_nan() => Tails::from_lower(f64::NAN),
            _ if x.is_infinite() => Tails::from_lower(f64::from(x > 0.0)),
            Self::StudentT { df } => student_t(x, df),
            _ if x <= 0.0 => Tails::from_lower(0.0),
            Self::Exponential { rate } => Tails { lower: -(-rate * x).exp_m1(), upper: (-rate * x).exp() },
            Self::ChiSquared { df } => chi_squared(x / df, df),
            Self::F { df1, df2 } => fisher(x, df1, df2),
        }
    }

    /// The point below which the share `p` of the distribution lies, for `p` from 0 to 1.
    pub fn quantile(self, p: f64) -> f64 {
        match self {
            _ if p.is_nan() => f64::NAN,
            Self::Normal { mean, sd } => mean - sd * SQRT_2 * erfc_inv(2.0 * p),
            Self::Exponential { rate } => -(-p).ln_1p() / rate,
            Self::StudentT { .. } if p < 0.5 => -self.point_with_upper_tail(p),
            _ if p >= 0.5 => self.point_with_upper_tail(1.0 - p),
            _ => least_where(|x| self.tails(x).lower >= p),
        }
    }

    fn point_with_upper_tail(self, upper: f64) -> f64 {
        if upper == 0.0 { f64::INFINITY } else { least_where(|x| self.tails(x).upper <= upper) }
    }
}

/// The least double from 0 up that has reached a goal. Their bits are in their order, so 63 halvings find it.
fn least_where(has_reached: impl Fn(f64) -> bool) -> f64 {
    let (mut low, mut high) = (0, f64::INFINITY.to_bits());
    while low < high {
        let middle = low.midpoint(high);
        if has_reached(f64::from_bits(middle)) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    f64::from_bits(low)
}

/// By the gamma function, since the library's `erfc` has only ten digits.
fn normal(z: f64) -> Tails {
    Tails::from_square(z, incomplete_gamma(0.5, z * z / 2.0))
}

fn student_t(t: f64, df: f64) -> Tails {
    if df > LARGE_FOR_T {
        // The normal deviate of the same tail, to first order in 1 / df.
        let square = if (t * t / df).is_normal() { (df - 0.5) * (t * t / df).ln_1p() } else { t * t };
        return normal(square.sqrt().copysign(t));
    }
    Tails::from_square(t, incomplete_beta(0.5, df / 2.0, t * t / df))
}

/// Of a chi-squared variable divided by its degrees of freedom.
fn chi_squared(ratio: f64, df: f64) -> Tails {
    if df > LARGE { by_cube_root(ratio, df, f64::INFINITY) } else { incomplete_gamma(df / 2.0, ratio * df / 2.0) }
}

fn fisher(x: f64, df1: f64, df2: f64) -> Tails {
    if df1.min(df2) > LARGE_FOR_T {
        by_cube_root(x, df1, df2)
    } else if df2 > LARGE_BESIDE_SMALL {
        chi_squared(x, df1)
    } else if df1 > LARGE_BESIDE_SMALL {
        chi_squared(1.0 / x, df2).swapped_if(true)
    } else {
        incomplete_beta(df1 / 2.0, df2 / 2.0, x * (df1 / df2))
    }
}

/// The cube root of an F variable is nearly normal (Wilson and Hilferty, 1931; Paulson, 1942).
fn by_cube_root(x: f64, df1: f64, df2: f64) -> Tails {
    let (root, spread1, spread2) = (x.cbrt(), 2.0 / 9.0 / df1, 2.0 / 9.0 / df2);
    normal((root - 1.0 - spread2 * root + spread1) / (spread1 + spread2 * root * root).sqrt())
}

fn incomplete_gamma(a: f64, x: f64) -> Tails {
    // The library's continued fraction overflows on a huge x, and it panics on an x or a of 0.
    const BEYOND_EVERY_TAIL: f64 = 1e30;
    match x {
        0.0 => Tails::from_lower(0.0),
        _ if x > BEYOND_EVERY_TAIL || a < f64::MIN_POSITIVE => Tails::from_lower(1.0),
        _ => Tails { lower: gamma_lr(a, x).clamp(0.0, 1.0), upper: gamma_ur(a, x).clamp(0.0, 1.0) },
    }
}

/// At the point `odds / (1 + odds)`. Both it and its distance from 1 are known to full precision that way.
fn incomplete_beta(a: f64, b: f64, odds: f64) -> Tails {
    if odds.is_nan() {
        return Tails::from_lower(f64::NAN);
    }
    let is_upper = odds > (a + 1.0) / (b + 1.0);
    let (a, b, x) = if is_upper { (b, a, 1.0 / (1.0 + odds)) } else { (a, b, odds / (1.0 + odds)) };
    Tails::from_lower(beta_reg(a.max(f64::MIN_POSITIVE), b.max(f64::MIN_POSITIVE), x).clamp(0.0, 1.0))
        .swapped_if(is_upper)
}

#[cfg(test)]
mod tests {
    use super::Distribution::*;

    #[track_caller]
    fn assert_near(actual: f64, expected: f64, tolerance: f64) {
        assert!((actual - expected).abs() <= tolerance * expected.abs(), "{actual:e} is not {expected:e}");
    }

    #[test]
    fn tails_agree_with_closed_forms() {
        let standard = Normal { mean: 0.0, sd: 1.0 };
        assert_near(standard.tails(1.0).lower, 0.841_344_746_068_542_9, 1e-14);
        assert_near(standard.tails(10.0).upper, 7.619_853_024_160_527e-24, 1e-12);
        for x in [1e-9_f64, 0.3, 2.0, 50.0] {
            assert_near(ChiSquared { df: 2.0 }.tails(x).upper, (-x / 2.0).exp(), 1e-13);
            assert_near(StudentT { df: 1.0 }.tails(-x).lower, (1.0 / x).atan() / std::f64::consts::PI, 1e-13);
            assert_near(F { df1: 2.0, df2: 2.0 }.tails(x).lower, x / (1.0 + x), 1e-13);
        }
    }

    #[test]
    fn limits_join_the_exact_functions() {
        let above = 1.0 + 1e-13;
        for (exact, limit, x) in [
            (StudentT { df: 1e5 }, StudentT { df: 1e5 * above }, 2.0),
            (ChiSquared { df: 2e6 }, ChiSquared { df: 2e6 * above }, 2.001e6),
            (F { df1: 3.0, df2: 1e8 }, F { df1: 3.0, df2: 1e8 * above }, 2.0),
            (F { df1: 1e8, df2: 3.0 }, F { df1: 1e8 * above, df2: 3.0 }, 2.0),
            (F { df1: 1e5, df2: 2e5 }, F { df1: 1e5 * above, df2: 2e5 }, 1.005),
        ] {
            assert_near(limit.tails(x).lower, exact.tails(x).lower, 1e-6);
        }
    }

    #[test]
    fn quantiles_invert_the_tails() {
        let normal = Normal { mean: 1.0, sd: 2.0 };
        for kind in
            [normal, Exponential { rate: 3.0 }, ChiSquared { df: 0.7 }, StudentT { df: 2.5 }, F { df1: 20.0, df2: 5.0 }]
        {
            for p in [1e-30, 0.001, 0.3, 0.5, 0.9, 0.999_999] {
                let tails = kind.tails(kind.quantile(p));
                assert_near(tails.lower, p, 1e-12);
                assert_near(tails.upper, 1.0 - p, 1e-12);
            }
            assert_eq!((kind.tails(kind.quantile(0.0)).lower, kind.quantile(1.0)), (0.0, f64::INFINITY));
        }
        assert_eq!(StudentT { df: 4.0 }.quantile(0.5), 0.0);
    }

    #[test]
    fn no_extreme_leaves_the_range_of_a_chance() {
        let extremes = [5e-324, 1e-300, 1e-5, 1.0, 9e4, 1e7, 1e300, f64::INFINITY];
        for (a, b) in extremes.into_iter().flat_map(|a| extremes.map(|b| (a, b))) {
            for kind in [Normal { mean: a, sd: b }, ChiSquared { df: a }, StudentT { df: a }, F { df1: a, df2: b }] {
                for x in extremes.into_iter().flat_map(|x| [x, -x]).chain([0.0, f64::NAN, kind.quantile(0.3)]) {
                    let lower = kind.tails(x).lower;
                    assert!(lower.is_nan() || (0.0..=1.0).contains(&lower), "{kind:?} at {x}: {lower}");
                }
            }
        }
    }
}
