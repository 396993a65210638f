//! The cell-wise operators of two operands.

use ferrodml_codegen::Lane;

use super::Vector::{Calls, Cheap, Costly, Own};
use super::{checked_truncate, snapped_to_whole, truth};
use crate::cellwise::tile::{self, Tile};
use crate::vector_math;

cellwise! {
    BinaryOp(a, b) with fn(Tile, Tile, usize, &mut [f64]), for<'a> fn(Lane<'a>, Lane<'a>) -> Lane<'a>;

    Add { names: ["+"], doc: None, cell: a + b,
        vector: Cheap(|a, b| a + b), cuda: "a + b", slopes: ["1", "1"] }
    Subtract { names: ["-"], doc: None, cell: a - b,
        vector: Cheap(|a, b| a - b), cuda: "a - b", slopes: ["1", "-1"] }
    Multiply { names: ["*"], doc: None, cell: a * b,
        vector: Cheap(|a, b| a * b), cuda: "a * b", slopes: ["b", "a"] }
    Divide { names: ["/"], doc: None, cell: a / b,
        vector: Cheap(|a, b| a / b), cuda: "a / b", slopes: ["1 / b", "result * (-1 / b)"] }
    Power { names: ["^"], doc: None,
        cell: if b == 2.0 { a * a } else { vector_math::pow_of(a, b) }, vector: Own(tile::power),
        cuda: "b == 2.0 ? a * a : any_power(a, b)", slopes: ["term(b, a ^ (b - 1))", "term(result, log(a))"] }
    // It has the sign of the dividend.
    Remainder { names: ["%%"], doc: None,
        cell: Some(divide(a, b).1).filter(|rest| !rest.is_nan()).unwrap_or_else(|| a % b),
        vector: Costly(None), cuda: "divide(a, b).rest", slopes: ["1", "-(a %/% b)"] }
    // It truncates toward zero.
    Quotient { names: ["%/%"], doc: None, cell: divide(a, b).0,
        vector: Costly(None), cuda: "divide(a, b).quotient", slopes: [] }
    Less { names: ["<"], doc: None, cell: truth(a < b),
        vector: Cheap(|a, b| a.is_below(b).truth()), cuda: "truth(a < b)", slopes: [] }
    LessEqual { names: ["<="], doc: None, cell: truth(a <= b),
        vector: Cheap(|a, b| a.is_at_most(b).truth()), cuda: "truth(a <= b)", slopes: [] }
    Greater { names: [">"], doc: None, cell: truth(a > b),
        vector: Cheap(|a, b| b.is_below(a).truth()), cuda: "truth(a > b)", slopes: [] }
    GreaterEqual { names: [">="], doc: None, cell: truth(a >= b),
        vector: Cheap(|a, b| b.is_at_most(a).truth()), cuda: "truth(a >= b)", slopes: [] }
    Equal { names: ["=="], doc: None, cell: truth(a == b),
        vector: Cheap(|a, b| a.equals(b).truth()), cuda: "truth(a == b)", slopes: [] }
    NotEqual { names: ["!="], doc: None, cell: truth(a != b),
        vector: Cheap(|a, b| a.differs(b).truth()), cuda: "truth(a != b)", slopes: [] }
    And { names: ["&"], doc: None,
        cell: truth((a != 0.0) & (b != 0.0)),
        vector: Cheap(|a, b| (a.is_nonzero() & b.is_nonzero()).truth()), cuda: "truth(a != 0.0 && b != 0.0)",
        slopes: [] }
    Or { names: ["|"], doc: None,
        cell: truth((a != 0.0) | (b != 0.0)),
        vector: Cheap(|a, b| (a.is_nonzero() | b.is_nonzero()).truth()), cuda: "truth(a != 0.0 || b != 0.0)",
        slopes: [] }
    Xor { names: ["xor"], doc: Some("Whether exactly one of two cells is not zero."),
        cell: truth((a != 0.0) != (b != 0.0)),
        vector: Cheap(|a, b| (a.is_nonzero() ^ b.is_nonzero()).truth()), cuda: "truth((a != 0.0) != (b != 0.0))",
        slopes: [] }
    Min { names: ["min"], doc: None,
        cell: if (a < b) | a.is_nan() { a } else { b },
        vector: Cheap(|a, b| (a.is_below(b) | a.is_nan()).choose(a, b)), cuda: "(a < b || is_nan(a)) ? a : b",
        slopes: ["(a < b) + 0.5 * (a == b)", "(a > b) + 0.5 * (a == b)"] }
    Max { names: ["max"], doc: None,
        cell: if (a > b) | a.is_nan() { a } else { b },
        vector: Cheap(|a, b| (b.is_below(a) | a.is_nan()).choose(a, b)), cuda: "(a > b || is_nan(a)) ? a : b",
        slopes: ["(a > b) + 0.5 * (a == b)", "(a < b) + 0.5 * (a == b)"] }
    Log { names: ["log"], doc: None, cell: logarithm(a, b), vector: Calls, cuda: "logarithm(a, b)",
        slopes: ["1 / (a * log(b))", "-result / (b * log(b))"] }
    BitAnd { names: ["bitwAnd"], doc: Some("The bitwise and of cells as 64-bit ints. NaN if no double holds it."),
        cell: bitwise(a, b, |a, b| a & b), vector: Calls, cuda: "exact_bits(a, b, bits(a) & bits(b))", slopes: [] }
    BitOr { names: ["bitwOr"], doc: Some("The bitwise or of cells as 64-bit ints. NaN if no double holds it."),
        cell: bitwise(a, b, |a, b| a | b), vector: Calls, cuda: "exact_bits(a, b, bits(a) | bits(b))", slopes: [] }
    BitXor { names: ["bitwXor"], doc: Some("The bitwise xor of cells as 64-bit ints. NaN if no double holds it."),
        cell: bitwise(a, b, |a, b| a ^ b), vector: Calls, cuda: "exact_bits(a, b, bits(a) ^ bits(b))", slopes: [] }
    ShiftLeft { names: ["bitwShiftL"], doc: Some("a times 2^b, for a whole a and b from 0 to 63. No bit is dropped."),
        cell: shifted(a, b, 1.0), vector: Calls, cuda: "shifted(a, b, 1)", slopes: [] }
    ShiftRight { names: ["bitwShiftR"], doc: Some("a shifted right by b bits, from 0 to 63, keeping the sign."),
        cell: shifted(a, b, -1.0), vector: Calls, cuda: "shifted(a, b, -1)", slopes: [] }
    // The sign of a zero is not kept, so it must not decide between pi and -pi.
    Atan2 { names: ["atan2"], doc: None, cell: (a + 0.0).atan2(b + 0.0),
        vector: Calls, cuda: "atan2(a + 0.0, b + 0.0)", slopes: ["b / (a ^ 2 + b ^ 2)", "-a / (a ^ 2 + b ^ 2)"] }
    // As in a matrix product, a zero factor gives zero whatever the other is. Gradients multiply by it.
    Term { names: ["term"], doc: None, cell: if (a == 0.0) | (b == 0.0) { 0.0 } else { a * b },
        vector: Cheap(|a, b| (a.is_zero() | b.is_zero()).choose(a.number(0.0), a * b)), cuda: "term(a, b)",
        slopes: ["b", "a"] }
}

impl BinaryOp {
    /// As [`Self::apply`] without the calls that keep a loop from being vectorized: a hard remainder is NaN.
    #[inline(always)]
    pub(crate) fn apply_in_lane(self, a: f64, b: f64) -> f64 {
        if self == Self::Remainder { divide(a, b).1 } else { self.apply(a, b) }
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Less | Self::LessEqual | Self::Greater | Self::GreaterEqual | Self::Equal | Self::NotEqual)
    }

    pub fn is_logical(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Xor)
    }
}

/// The quotient, cut toward zero, and the remainder. The latter is NaN unless the quotient is small enough to give it.
#[inline(always)]
fn divide(a: f64, b: f64) -> (f64, f64) {
    const EXACT: f64 = (1u64 << 53) as f64;
    const FAR_FROM_ROUNDING: f64 = (1u64 << 40) as f64;
    let quotient = (a / b).trunc();
    let rest = (-quotient).mul_add(b, a);
    // A fraction such as 0.1 stands for its decimal, which goes into 1 ten times although the double does not.
    let goes_evenly = (b != b.trunc()) & (quotient.abs() < FAR_FROM_ROUNDING) & (quotient * b == a);
    let was_rounded_up = (rest != 0.0) & ((rest < 0.0) != (a < 0.0)) & (quotient.abs() < EXACT);
    let (quotient, rest) = match (goes_evenly, was_rounded_up & b.is_finite()) {
        (true, _) => (quotient, 0.0),
        (false, true) => (quotient - 1f64.copysign(quotient), rest + b.abs().copysign(a)),
        (false, false) => (quotient, rest),
    };
    (quotient + 0.0, if quotient.abs() < EXACT { rest } else { f64::NAN })
}

/// The logarithm of a whole power of the base is whole, which the quotient of two rounded logarithms can miss.
fn logarithm(x: f64, base: f64) -> f64 {
    let quotient = vector_math::log_of(x) / vector_math::log_of(base);
    let whole = snapped_to_whole(quotient);
    if whole != quotient && vector_math::pow_of(base, whole) == x { whole } else { quotient }
}

/// `op` of the whole parts as 64-bit ints. NaN if an operand is no such int, or the result no double.
fn bitwise(a: f64, b: f64, op: fn(i64, i64) -> i64) -> f64 {
    let result = checked_truncate(a).zip(checked_truncate(b)).map(|(a, b)| op(a, b));
    result.filter(|&int| int as f64 as i128 == i128::from(int)).map_or(f64::NAN, |int| int as f64)
}

/// The whole part of `a` times two to the power `direction * bits`, rounded down.
fn shifted(a: f64, bits: f64, direction: f64) -> f64 {
    if (0.0..64.0).contains(&bits) { (a.trunc() * (direction * bits.trunc()).exp2()).floor() } else { f64::NAN }
}

#[cfg(test)]
mod tests {
    use super::BinaryOp::*;

    #[test]
    fn whole_numbers_divide_exactly() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut whole = || (rng.i64(..) >> rng.u32(1..63)) as f64;
        for (a, b) in (0..20_000).map(|_| (whole(), whole())).filter(|&(_, b)| b != 0.0) {
            assert_eq!(Remainder.apply(a, b), (a as i64 % b as i64) as f64, "{a} %% {b}");
            let quotient = a as i64 / b as i64;
            assert!(quotient.abs() >= 1 << 52 || Quotient.apply(a, b) == quotient as f64, "{a} %/% {b}");
        }
        assert_eq!(
            [(1.0, 0.1), (5.0, f64::INFINITY), (-7.5, 2.0)].map(|(a, b)| Remainder.apply(a, b)),
            [0.0, 5.0, -1.5]
        );
        assert_eq!([f64::INFINITY, -f64::INFINITY].map(|b| Quotient.apply(-5.0, b)), [0.0, 0.0]);
    }

    #[test]
    fn bits_are_exact_or_nan() {
        let large = 2f64.powi(40) + 1.0;
        assert_eq!([BitAnd.apply(large, large), ShiftLeft.apply(3.0, 30.0)], [large, 3221225472.0]);
        assert_eq!(ShiftRight.apply(-large, 40.0), -2.0);
        let hopeless = [(BitOr, 2f64.powi(60), 1.0), (BitAnd, f64::NAN, 1.0), (ShiftLeft, 1.0, -1.0)];
        assert!(hopeless.iter().all(|&(op, a, b)| op.apply(a, b).is_nan()));
    }

    #[test]
    fn the_logarithm_of_a_power_is_whole() {
        for base in [2.0_f64, 3.0, 5.0, 10.0] {
            (1..15).for_each(|k| assert_eq!(Log.apply(base.powi(k), base), f64::from(k)));
        }
        assert!(Log.apply(999.0, 10.0) < 3.0);
    }
}
