//! The cell-wise operators of one operand.

use ferrodml_codegen::Lane;

use super::Vector::{Calls, Cheap, Costly, Own};
use super::{special, truth};
use crate::vector_math;

cellwise! {
    UnaryOp(x) with fn(&[f64], &mut [f64]), fn(Lane) -> Lane;

    Negate { names: ["-"], doc: None, cell: -x,
        vector: Cheap(|x| -x), cuda: "-x", slopes: ["-1"] }
    Not { names: ["!"], doc: None, cell: truth(x == 0.0),
        vector: Cheap(|x| x.is_zero().truth()), cuda: "truth(x == 0.0)", slopes: [] }
    Abs { names: ["abs"], doc: Some("The absolute value of each cell. An int stays an int."),
        cell: x.abs(),
        vector: Cheap(|x| x.abs()), cuda: "fabs(x)", slopes: ["sign(x)"] }
    Sign { names: ["sign"], doc: Some("-1, 0 or 1 by the sign of each cell. NaN stays NaN."),
        cell: if x == 0.0 || x.is_nan() { x } else { 1f64.copysign(x) },
        vector: Cheap(|x| (x.is_zero() | x.is_nan()).choose(x, x.number(1.0).copysign(x))),
        cuda: "(x == 0.0 || is_nan(x)) ? x : copysign(1.0, x)", slopes: [] }
    Sqrt { names: ["sqrt"], doc: Some("The square root of each cell; NaN for a negative one."),
        cell: x.sqrt(),
        vector: Costly(Some(|x| x.sqrt())), cuda: "sqrt(x)", slopes: ["0.5 / result"] }
    Exp { names: ["exp"], doc: Some("e to the power of each cell."),
        cell: vector_math::exp_of(x), vector: Own(vector_math::exp), cuda: "exp(x)", slopes: ["result"] }
    Log { names: ["log"], doc: None, cell: vector_math::log_of(x), vector: Own(vector_math::log), cuda: "log(x)",
        slopes: ["1 / x"] }
    Sin { names: ["sin"], doc: Some("The sine of each cell, which is in radians."),
        cell: x.sin(), vector: Calls, cuda: "sin(x)", slopes: ["cos(x)"] }
    Cos { names: ["cos"], doc: Some("The cosine of each cell, which is in radians."),
        cell: x.cos(), vector: Calls, cuda: "cos(x)", slopes: ["-sin(x)"] }
    Tan { names: ["tan"], doc: Some("The tangent of each cell, which is in radians."),
        cell: x.tan(), vector: Calls, cuda: "tan(x)", slopes: ["1 + result ^ 2"] }
    Asin { names: ["asin"], doc: Some("The inverse sine of each cell; NaN outside -1 to 1."),
        cell: x.asin(), vector: Calls, cuda: "asin(x)", slopes: ["1 / sqrt((1 - x) * (1 + x))"] }
    Acos { names: ["acos"], doc: Some("The inverse cosine of each cell; NaN outside -1 to 1."),
        cell: x.acos(), vector: Calls, cuda: "acos(x)", slopes: ["-1 / sqrt((1 - x) * (1 + x))"] }
    Atan { names: ["atan"], doc: Some("The inverse tangent of each cell."),
        cell: x.atan(), vector: Calls, cuda: "atan(x)", slopes: ["1 / (1 + x ^ 2)"] }
    Sinh { names: ["sinh"], doc: Some("The hyperbolic sine of each cell."),
        cell: x.sinh(), vector: Calls, cuda: "sinh(x)", slopes: ["cosh(x)"] }
    Cosh { names: ["cosh"], doc: Some("The hyperbolic cosine of each cell."),
        cell: x.cosh(), vector: Calls, cuda: "cosh(x)", slopes: ["sinh(x)"] }
    Tanh { names: ["tanh"], doc: Some("The hyperbolic tangent of each cell."),
        cell: vector_math::tanh_of(x), vector: Own(vector_math::tanh), cuda: "tanh(x)", slopes: ["1 - result ^ 2"] }
    Floor { names: ["floor"], doc: Some("Each cell rounded down, as a double."),
        cell: x.floor(),
        vector: Cheap(|x| x.floor()), cuda: "floor(x)", slopes: [] }
    Ceil { names: ["ceil", "ceiling"], doc: Some("Each cell rounded up, as a double."),
        cell: x.ceil(),
        vector: Cheap(|x| x.ceil()), cuda: "ceil(x)", slopes: [] }
    // `floor(x + 0.5)` would be wrong just below one half, where the sum rounds.
    Round { names: ["round"], doc: Some("The nearest whole number, as a double. Halves go up, so -2.5 gives -2."),
        cell: x.floor() + truth(x - x.floor() >= 0.5),
        vector: Cheap(|x| x.floor() + x.number(0.5).is_at_most(x - x.floor()).truth()),
        cuda: "floor(x) + truth(x - floor(x) >= 0.5)", slopes: [] }
    IsNan { names: ["is.nan", "is.na", "isNA", "isNaN"],
        doc: Some("1 for each cell that is NaN, else 0. A scalar gives a double too."),
        cell: truth(x.is_nan()),
        vector: Cheap(|x| x.is_nan().truth()), cuda: "truth(is_nan(x))", slopes: [] }
    IsInfinite { names: ["is.infinite", "isInf"],
        doc: Some("1 for each cell that is infinite, else 0. A scalar gives a double too."),
        cell: truth(x.is_infinite()),
        vector: Cheap(|x| x.abs().equals(x.number(f64::INFINITY)).truth()), cuda: "truth(fabs(x) == INFINITE)",
        slopes: [] }
    Log1p { names: ["log1p"], doc: Some("`log(1 + x)` of each cell, with all digits even where x is tiny."),
        cell: special::log1p_of(x), vector: Own(special::log1p), cuda: "log1p(x)", slopes: ["1 / (1 + x)"] }
    Expm1 { names: ["expm1"], doc: Some("`exp(x) - 1` of each cell, with all digits even where x is tiny."),
        cell: x.exp_m1(), vector: Calls, cuda: "expm1(x)", slopes: ["exp(x)"] }
    Lgamma { names: ["lgamma"], doc: Some("The logarithm of the magnitude of the gamma function of each cell."),
        cell: libm::lgamma(x), vector: Calls, cuda: "lgamma(x)", slopes: ["digamma(x)"] }
    Digamma { names: ["digamma"], doc: Some("The derivative of `lgamma`. NaN at 0 and at the negative whole numbers."),
        cell: special::digamma(x), vector: Calls, cuda: "digamma(x)", slopes: ["trigamma(x)"] }
    Trigamma { names: ["trigamma"], doc: Some("The derivative of `digamma`."),
        cell: special::trigamma(x), vector: Calls, cuda: "trigamma(x)", slopes: ["no_derivative('`trigamma`')"] }
    Erf { names: ["erf"], doc: Some("The error function of each cell."),
        cell: libm::erf(x), vector: Calls, cuda: "erf(x)", slopes: ["2 / sqrt(pi) * exp(-x ^ 2)"] }
}

impl UnaryOp {
    /// Whether the zeros of a sparse matrix may be skipped.
    pub fn keeps_zeros(self) -> bool {
        self.apply(0.0) == 0.0
    }
}
