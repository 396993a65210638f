//! The small core of operators that the compiler rewrites and fuses. None has effects.

mod derivatives;
mod facts;
mod functions;
mod spreading;

use std::fmt;

use ferrodml_error::{Result, error};
use ferrodml_kernels::aggregate::{self, Aggregate, Over};
use ferrodml_kernels::{BinaryOp, Matrix, Pool, UnaryOp, product, reshape};
pub use functions::{FUNCTIONS, Form, Function, INTERNAL};
pub use spreading::{Folding, ShapeCode};

use crate::{Value, arithmetic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Primitive {
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// `ifelse`.
    Select,
    Aggregate(Aggregate, Over),
    /// `%*%`, with each factor taken as it is or transposed.
    Product([bool; 2]),
    Transpose,
    Extent(Extent),
    /// The [`ShapeCode`] of any value.
    ShapeCode,
    /// Of a spread gradient and the code of its value: the gradient in that shape.
    Broadcast,
    /// Of the gradient of a cell-wise result, the code of that result and the code of an operand: the gradient summed
    /// over the operand's repetitions. It stays as spread as it was.
    Unbroadcast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Extent {
    Rows,
    Cols,
    Cells,
}

impl Primitive {
    pub const PRODUCT: Self = Self::Product([false, false]);

    pub fn arity(self) -> usize {
        match self {
            Self::Unary(_) | Self::Aggregate(..) | Self::Transpose | Self::Extent(_) | Self::ShapeCode => 1,
            Self::Binary(_) | Self::Product(_) | Self::Broadcast => 2,
            Self::Select | Self::Unbroadcast => 3,
        }
    }

    pub fn is_cellwise(self) -> bool {
        matches!(self, Self::Unary(_) | Self::Binary(_) | Self::Select)
    }

    /// Whether it looks at no cell.
    pub fn is_size(self) -> bool {
        matches!(self, Self::Extent(_) | Self::ShapeCode)
    }

    pub fn run(self, pool: &Pool, args: &[&Value]) -> Result<Value> {
        Ok(match self {
            Self::Unary(op) => arithmetic::unary(pool, op, args[0])?,
            Self::Binary(op) => arithmetic::binary(pool, op, args[0], args[1])?,
            Self::Select => arithmetic::select(pool, args[0], args[1], args[2])?,
            Self::Aggregate(Aggregate::Sum, Over::All) if let Value::Tensor(tensor) = args[0] => tensor.sum()?,
            Self::Aggregate(kind, Over::All) => aggregate::of_all(kind, self.matrix(args[0])?).into(),
            Self::Aggregate(kind, Over::Rows) => aggregate::of_rows(pool, kind, self.matrix(args[0])?)?.into(),
            Self::Aggregate(kind, Over::Columns) => aggregate::of_columns(pool, kind, self.matrix(args[0])?)?.into(),
            Self::Product([left, right]) => {
                product::multiply(pool, self.matrix(args[0])?, left, self.matrix(args[1])?, right)?.into()
            }
            Self::Transpose => reshape::transpose(pool, self.matrix(args[0])?)?.into(),
            Self::Extent(extent) => {
                let missing = || error!(Type, "`{self}` needs a matrix, frame or list, not {}", args[0].describe());
                Value::Int(extent.of(args[0].shape().ok_or_else(missing)?) as i64)
            }
            Self::ShapeCode => Value::Int(ShapeCode(args[0].matrix_shape()).to_int()),
            Self::Broadcast | Self::Unbroadcast => {
                let run = |step: Self, args: &mut [Value]| step.run(pool, &args.iter().collect::<Vec<_>>());
                self.run_in_steps(args, &run, &|maker| Ok(maker.whole(pool)?.into()))?
            }
        })
    }

    /// Whether scripts write it as a symbol.
    pub fn is_symbol(self) -> bool {
        match self {
            Self::Unary(op) => op.declaration().is_symbol(),
            Self::Binary(op) => op.declaration().is_symbol(),
            _ => matches!(self, Self::Product(_)),
        }
    }

    /// With its operands, as a script would have it.
    pub fn applied(self, args: &[String]) -> String {
        let turned = |arg, is_turned| if is_turned { format!("t({arg})") } else { String::clone(arg) };
        match (self, args) {
            (Self::Product([left, right]), [a, b]) => format!("{} %*% {}", turned(a, left), turned(b, right)),
            (_, [a, b]) if self.is_symbol() => format!("{a} {self} {b}"),
            (_, [x]) if self.is_symbol() => format!("{self}{x}"),
            _ => applied(self, args),
        }
    }

    /// An operand that must be a matrix.
    pub fn matrix(self, value: &Value) -> Result<&Matrix> {
        let Value::Matrix(matrix) = value else {
            let name = if matches!(self, Self::Product(_)) { Self::PRODUCT } else { self };
            let error = error!(Type, "`{name}` needs a matrix, not {}", value.describe());
            return Err(match (self, value.number()) {
                (Self::Product(_), Some(_)) => error.with_help("`*` multiplies by a scalar"),
                _ => arithmetic::advise(error, value),
            });
        };
        Ok(matrix)
    }
}

/// A call, as a script would have it.
pub fn applied(function: impl fmt::Display, args: &[String]) -> String {
    format!("{function}({})", args.join(", "))
}

impl Extent {
    pub fn of(self, shape: ferrodml_kernels::Shape) -> usize {
        match self {
            Self::Rows => shape.rows,
            Self::Cols => shape.cols,
            Self::Cells => shape.cells(),
        }
    }
}

/// The name that a script uses.
impl fmt::Display for Primitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Product([false, false]) => "%*%",
            Self::Product([true, false]) => "t() %*%",
            Self::Product([false, true]) => "%*% t()",
            Self::Product([true, true]) => "t() %*% t()",
            _ => FUNCTIONS
                .iter()
                .chain(INTERNAL)
                .find(|function| function.form.lowers_to(*self))
                .map_or("aggregate", |found| found.signature.name),
        })
    }
}
