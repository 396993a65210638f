//! Interval arithmetic: bounds of the cells that an operator gives, from those of its operands. A plan proves with them
//! that the cells which it skips hold no NaN.

use ferrodml_error::Result;

use crate::aggregate::{self, Aggregate};
use crate::simd::vectorized;
use crate::{BinaryOp, Dense, Matrix, Pool, UnaryOp, parallel, product};

/// Every cell is from `low` to `high`, which may be infinite. If a cell may be NaN, both are NaN.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl From<f64> for Interval {
    fn from(x: f64) -> Self {
        Self { low: x, high: x }
    }
}

impl Interval {
    const UNKNOWN: Self = Self { low: f64::NAN, high: f64::NAN };
    const TRUTH: Self = Self { low: 0.0, high: 1.0 };

    /// With no cells, it is 0.
    pub(crate) fn of_cells(cells: &[f64]) -> Self {
        if cells.is_empty() { 0.0.into() } else { bounds_in_lanes(cells) }
    }

    fn around(values: impl Iterator<Item = f64>) -> Self {
        values.map(Self::from).reduce(Self::hull).expect("there are values")
    }

    fn symmetric(magnitude: f64) -> Self {
        Self { low: -magnitude, high: magnitude }
    }

    #[must_use]
    pub fn hull(self, other: Self) -> Self {
        Self { low: BinaryOp::Min.apply(self.low, other.low), high: BinaryOp::Max.apply(self.high, other.high) }
    }

    pub fn is_finite(self) -> bool {
        self.low.is_finite() && self.high.is_finite()
    }

    pub fn magnitude(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }

    pub fn is_zero(self) -> bool {
        self.low == 0.0 && self.high == 0.0
    }

    fn avoids_zero(self) -> bool {
        self.low > 0.0 || self.high < 0.0
    }

    /// Where a function that rises or falls on each side of zero has its extremes.
    fn corners(self) -> impl Iterator<Item = f64> + Clone {
        [self.low, self.high, if self.low < 0.0 && self.high > 0.0 { 0.0 } else { self.low }].into_iter()
    }

    #[must_use]
    pub fn unary(self, op: UnaryOp) -> Self {
        use UnaryOp::*;
        match op {
            _ if self.low == self.high && self.low != 0.0 => op.apply(self.low).into(),
            Not | IsNan | IsInfinite | Sin | Cos | Tan if self.is_zero() => op.apply(0.0).into(),
            Not | IsNan | IsInfinite => Self::TRUTH,
            Sin | Cos | Tan if !self.is_finite() => Self::UNKNOWN,
            Sin | Cos => Self::symmetric(1.0),
            // No double is nearer than 1e-19 to a pole.
            Tan => Self::symmetric(1e19),
            Negate | Abs | Sign | Sqrt | Exp | Log | Asin | Acos | Atan | Sinh | Cosh | Tanh | Floor | Ceil | Round => {
                Self::around(self.corners().map(|x| op.apply(x)))
            }
            #[allow(unreachable_patterns, reason = "a new operator needs no bounds")]
            _ => Self::UNKNOWN,
        }
    }

    #[must_use]
    pub fn binary(self, op: BinaryOp, other: Self) -> Self {
        use BinaryOp::*;
        let has_whole_exponent = other.low == other.high && other.low.fract() == 0.0;
        let at_corners = || Self::around(self.corners().flat_map(|a| other.corners().map(move |b| op.apply(a, b))));
        match op {
            Less | LessEqual | Greater | GreaterEqual if !self.low.is_nan() && !other.low.is_nan() => at_corners(),
            Equal | NotEqual if self.high < other.low || other.high < self.low => at_corners(),
            Equal | NotEqual | Or | Xor if self.is_zero() && other.is_zero() => at_corners(),
            And | Term if self.is_zero() || other.is_zero() => 0.0.into(),
            Term => self.binary(Multiply, other),
            Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual | And | Or | Xor => Self::TRUTH,
            Divide | Quotient | Remainder if !other.avoids_zero() => Self::UNKNOWN,
            Remainder if self.is_finite() => Self::symmetric(self.magnitude()),
            Power if !other.is_finite() || (self.low < 0.0 && !has_whole_exponent) => Self::UNKNOWN,
            Power if other.low < 0.0 && !self.avoids_zero() => Self::UNKNOWN,
            Add | Subtract | Multiply | Divide | Quotient | Power | Min | Max => at_corners(),
            Log => self.unary(UnaryOp::Log).binary(Divide, other.unary(UnaryOp::Log)),
            _ => Self::UNKNOWN,
        }
    }

    /// Of the cells of `u %*% t(v)`. A further pass over the factors is spent only where it may tell more.
    pub fn of_product(pool: &Pool, u: &Dense, v: &Dense) -> Result<Self> {
        /// Below this, `exp` cannot overflow, and a logistic function does not round to 1.
        const MODEST: f64 = 30.0;
        let (a, b) = (u.bounds(), v.bounds());
        let Self { mut low, mut high } =
            a.binary(BinaryOp::Multiply, b).binary(BinaryOp::Multiply, (u.cols() as f64).into());
        if low == 0.0 && a.low >= 0.0 && b.low >= 0.0 {
            let least_sum = |x: &Dense| {
                aggregate::of_rows(pool, Aggregate::Sum, &Matrix::from(x.clone())).map(|sums| sums.bounds().low)
            };
            low = f64::max(least_sum(u)? * b.low, least_sum(v)? * a.low);
        }
        if low < 0.0 && f64::max(-low, high) > MODEST {
            let by_lengths = longest_row(u) * longest_row(v);
            (low, high) = (low.max(-by_lengths), high.min(by_lengths));
        }
        // The computed sums are rounded.
        let slack = f64::EPSILON * u.cols() as f64;
        Ok(Self { low, high }.binary(BinaryOp::Multiply, Self { low: 1.0 - slack, high: 1.0 + slack }))
    }

    /// Of the cells of `u %*% t(v)` themselves, which are computed tile by tile and not kept.
    pub fn of_product_exactly(pool: &Pool, u: &Dense, v: &Dense) -> Result<Self> {
        const SIDE: usize = 192;
        let strips = parallel::map_ranges(u.rows(), SIDE, |rows| {
            let left = Matrix::from(u.view_rows(rows));
            let tiles = (0..v.rows()).step_by(SIDE).map(|top| {
                let right = v.view_rows(top..v.rows().min(top + SIDE)).into();
                product::multiply(pool, &left, false, &right, true).map(|tile| tile.bounds())
            });
            tiles.reduce(|a, b| Ok(a?.hull(b?)))
        });
        strips.into_iter().flatten().reduce(|a, b| Ok(a?.hull(b?))).unwrap_or(Ok(0.0.into()))
    }
}

/// Infinity if the squares are out of range.
fn longest_row(x: &Dense) -> f64 {
    let runs = parallel::map_ranges(x.rows(), parallel::rows_per_task(x.cols()), |rows| {
        rows.map(|row| x.row(row).iter().map(|cell| cell * cell).sum()).fold(0.0, f64::max)
    });
    Some(runs.into_iter().fold(0.0, f64::max)).filter(|square| square.is_normal()).map_or(f64::INFINITY, f64::sqrt)
}

vectorized! {
    fn bounds_in_lanes(cells: &[f64]) -> Interval {
        const LANES: usize = 16;
        let (runs, rest) = cells.as_chunks::<LANES>();
        let (mut low, mut high, mut nans) = ([cells[0]; LANES], [cells[0]; LANES], [0u64; LANES]);
        for run in runs {
            for lane in 0..LANES {
                low[lane] = if run[lane] < low[lane] { run[lane] } else { low[lane] };
                high[lane] = if run[lane] > high[lane] { run[lane] } else { high[lane] };
                nans[lane] += u64::from(run[lane].is_nan());
            }
        }
        // Passing the lanes through memory keeps the loop above in vector form.
        let (low, high, nans) = std::hint::black_box((low, high, nans));
        let lanes = low.into_iter().chain(high).filter(|_| !runs.is_empty());
        if nans == [0; LANES] { Interval::around(lanes.chain(rest.iter().copied())) } else { Interval::UNKNOWN }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shape;

    const VALUES: [f64; 13] =
        [f64::NEG_INFINITY, -1e200, -3.0, -1.0, -0.25, 0.0, 1e-200, 0.5, 1.0, 2.0, 800.0, 1e200, f64::INFINITY];

    fn runs() -> impl Iterator<Item = &'static [f64]> + Clone {
        let finite = (0..VALUES.len()).flat_map(|first| (first..VALUES.len()).map(move |last| &VALUES[first..=last]));
        finite.chain([&[1.0, f64::NAN][..]])
    }

    fn admits(bounds: Interval, x: f64) -> bool {
        bounds.low.is_nan() || (bounds.low..=bounds.high).contains(&x)
    }

    #[test]
    fn every_result_is_within_its_bounds() {
        use UnaryOp::*;
        for a in runs() {
            for op in [Negate, Not, Abs, Sqrt, Exp, Log, Sin, Tan, Asin, Acos, Cosh, Tanh, Round, IsNan] {
                assert!(a.iter().all(|&x| admits(Interval::of_cells(a).unary(op), op.apply(x))), "{op:?} of {a:?}");
            }
            for (b, op) in runs().step_by(3).flat_map(|b| BinaryOp::ALL.map(|op| (b, op))) {
                let bounds = Interval::of_cells(a).binary(op, Interval::of_cells(b));
                let is_within = |x: f64, y: f64| {
                    admits(bounds, op.apply(x, y)) || op == BinaryOp::Log && op.apply(x, y).is_finite()
                };
                assert!(a.iter().all(|&x| b.iter().all(|&y| is_within(x, y))), "{a:?} {op:?} {b:?}");
            }
        }
    }

    #[test]
    fn a_product_is_within_its_bounds_and_known_to_be_positive() {
        let (pool, mut rng) = (Pool::for_tests(), fastrand::Rng::with_seed(1));
        for shift in [0.0, -20.0] {
            let mut cells: Vec<_> = (0..400).map(|_| rng.f64() * 30.0 + shift).collect();
            let v = Dense::from_vec(&pool, Shape::new(40, 10), cells.clone()).unwrap();
            cells[7] = 0.0;
            let u = Dense::from_vec(&pool, Shape::new(40, 10), cells).unwrap();
            let bounds = Interval::of_product(&pool, &u, &v).unwrap();
            let exact = Interval::of_product_exactly(&pool, &u, &v).unwrap();
            let product = product::multiply(&pool, &u.into(), false, &v.into(), true).unwrap();
            assert!(bounds.is_finite() && product.stored().iter().all(|&cell| admits(bounds, cell)));
            assert_eq!((exact.low, exact.high), (product.bounds().low, product.bounds().high));
            assert_eq!(bounds.low > 0.0, shift == 0.0);
        }
    }
}
