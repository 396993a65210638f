//! What each cell-wise operator does to one cell. Vector loops, sparse short cuts and constant folding derive from it.

/// Rounds toward zero after adding 2^-53 to the magnitude, so that a value one rounding short of 1 counts as 1.
/// The result saturates, and NaN gives 0.
#[inline(always)]
pub fn truncate(x: f64) -> i64 {
    (x + (f64::EPSILON / 2.0).copysign(x)) as i64
}

#[inline(always)]
fn whole_part(x: f64) -> f64 {
    (x.abs() + f64::EPSILON / 2.0).floor().copysign(x)
}

#[inline(always)]
fn truth(holds: bool) -> f64 {
    if holds { 1.0 } else { 0.0 }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[repr(u8)]
pub enum UnaryOp {
    Negate,
    Not,
    Abs,
    Sign,
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Floor,
    Ceil,
    Round,
    IsNan,
    IsInfinite,
}

impl UnaryOp {
    #[inline(always)]
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Self::Negate => -x,
            Self::Not => truth(x == 0.0),
            Self::Abs => x.abs(),
            Self::Sign if x == 0.0 || x.is_nan() => x,
            Self::Sign => 1f64.copysign(x),
            Self::Sqrt => x.sqrt(),
            Self::Exp => x.exp(),
            Self::Log => x.ln(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Asin => x.asin(),
            Self::Acos => x.acos(),
            Self::Atan => x.atan(),
            Self::Sinh => x.sinh(),
            Self::Cosh => x.cosh(),
            Self::Tanh => x.tanh(),
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            // Halves go up. `floor(x + 0.5)` would be wrong just below one half, where the sum rounds.
            Self::Round => x.floor() + truth(x - x.floor() >= 0.5),
            Self::IsNan => truth(x.is_nan()),
            Self::IsInfinite => truth(x.is_infinite()),
        }
    }

    /// Whether the zeros of a sparse matrix may be skipped.
    pub fn keeps_zeros(self) -> bool {
        self.apply(0.0) == 0.0
    }

    /// Whether a cell costs more than reading it from memory does.
    pub fn is_costly(self) -> bool {
        use UnaryOp::*;
        match self {
            Negate | Not | Abs | Sign | Floor | Ceil | Round | IsNan | IsInfinite => false,
            Sqrt | Exp | Log | Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh => true,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Negate => "-",
            Self::Not => "!",
            Self::Abs => "abs",
            Self::Sign => "sign",
            Self::Sqrt => "sqrt",
            Self::Exp => "exp",
            Self::Log => "log",
            Self::Sin => "sin",
            Self::Cos => "cos",
            Self::Tan => "tan",
            Self::Asin => "asin",
            Self::Acos => "acos",
            Self::Atan => "atan",
            Self::Sinh => "sinh",
            Self::Cosh => "cosh",
            Self::Tanh => "tanh",
            Self::Floor => "floor",
            Self::Ceil => "ceil",
            Self::Round => "round",
            Self::IsNan => "is.nan",
            Self::IsInfinite => "is.infinite",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[repr(u8)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    /// Has the sign of the dividend.
    Remainder,
    /// Truncates toward zero.
    Quotient,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    And,
    Or,
    Xor,
    Min,
    Max,
    /// The logarithm of the left operand to the base on the right.
    Log,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
}

impl BinaryOp {
    #[rustfmt::skip]
    pub const ALL: [Self; 24] = {
        use BinaryOp::*;
        [Add, Subtract, Multiply, Divide, Power, Remainder, Quotient, Less, LessEqual, Greater, GreaterEqual, Equal,
         NotEqual, And, Or, Xor, Min, Max, Log, BitAnd, BitOr, BitXor, ShiftLeft, ShiftRight]
    };

    #[inline(always)]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Power if b == 2.0 => a * a,
            // C gives 1 for these two; DML follows Java.
            Self::Power if b.is_nan() || (a.abs() == 1.0 && b.is_infinite()) => f64::NAN,
            Self::Power => a.powf(b),
            Self::Remainder => a - whole_part(a / b) * b,
            Self::Quotient => whole_part(a / b) + 0.0,
            Self::Less => truth(a < b),
            Self::LessEqual => truth(a <= b),
            Self::Greater => truth(a > b),
            Self::GreaterEqual => truth(a >= b),
            Self::Equal => truth(a == b),
            Self::NotEqual => truth(a != b),
            Self::And => truth((a != 0.0) & (b != 0.0)),
            Self::Or => truth((a != 0.0) | (b != 0.0)),
            Self::Xor => truth((a != 0.0) != (b != 0.0)),
            Self::Min if (a < b) | a.is_nan() => a,
            Self::Max if (a > b) | a.is_nan() => a,
            Self::Min | Self::Max => b,
            Self::Log => a.ln() / b.ln(),
            Self::BitAnd => f64::from(a as i32 & b as i32),
            Self::BitOr => f64::from(a as i32 | b as i32),
            Self::BitXor => f64::from(a as i32 ^ b as i32),
            Self::ShiftLeft => match (a as i32).wrapping_shl(b as i32 as u32) {
                i32::MIN => f64::NAN,
                shifted => f64::from(shifted),
            },
            Self::ShiftRight => f64::from((a as i32).wrapping_shr(b as i32 as u32)),
        }
    }

    /// Whether a cell costs more than reading it from memory does.
    pub fn is_costly(self) -> bool {
        use BinaryOp::*;
        !(matches!(self, Add | Subtract | Multiply | Divide | Min | Max) || self.is_comparison() || self.is_logical())
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Less | Self::LessEqual | Self::Greater | Self::GreaterEqual | Self::Equal | Self::NotEqual)
    }

    pub fn is_logical(self) -> bool {
        matches!(self, Self::And | Self::Or | Self::Xor)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Power => "^",
            Self::Remainder => "%%",
            Self::Quotient => "%/%",
            Self::Less => "<",
            Self::LessEqual => "<=",
            Self::Greater => ">",
            Self::GreaterEqual => ">=",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::And => "&",
            Self::Or => "|",
            Self::Xor => "xor",
            Self::Min => "min",
            Self::Max => "max",
            Self::Log => "log",
            Self::BitAnd => "bitwAnd",
            Self::BitOr => "bitwOr",
            Self::BitXor => "bitwXor",
            Self::ShiftLeft => "bitwShiftL",
            Self::ShiftRight => "bitwShiftR",
        }
    }
}
