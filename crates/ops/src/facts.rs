//! What the compiler knows of a value before the script runs. Everything but `density` is proved.

use std::fmt;
use std::ops::BitOr;

use ferrodml_kernels::{MAX_EXTENT, Matrix, Shape};

use crate::{Outline, Value};

/// The set of types that a value may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Type(u16);

impl Type {
    /// No value arrives here: the code before it always fails, or has not been looked at yet.
    pub const NEVER: Self = Self(0);
    pub const INT: Self = Self(1);
    pub const DOUBLE: Self = Self(1 << 1);
    pub const BOOL: Self = Self(1 << 2);
    pub const STRING: Self = Self(1 << 3);
    pub const MATRIX: Self = Self(1 << 4);
    pub const FRAME: Self = Self(1 << 5);
    pub const LIST: Self = Self(1 << 6);
    pub const TENSOR: Self = Self(1 << 7);
    pub const UNSET: Self = Self(1 << 8);
    pub const NUMBER: Self = Self(Self::INT.0 | Self::DOUBLE.0 | Self::BOOL.0);
    pub const SCALAR: Self = Self(Self::NUMBER.0 | Self::STRING.0);
    /// Any value that is set.
    pub const ANY: Self = Self(Self::UNSET.0 - 1);

    /// Whether a value of this type is surely one of `types`.
    pub fn is(self, types: Self) -> bool {
        self != Self::NEVER && self.0 & !types.0 == 0
    }

    pub fn may_be(self, types: Self) -> bool {
        self.0 & types.0 != 0
    }

    #[must_use]
    pub fn without(self, types: Self) -> Self {
        Self(self.0 & !types.0)
    }
}

impl BitOr for Type {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = ["int", "double", "boolean", "string", "matrix", "frame", "list", "tensor", "unset"];
        match *self {
            Self::NEVER => f.write_str("never"),
            Self::SCALAR => f.write_str("scalar"),
            Self::ANY => f.write_str("any"),
            Self(bits) => {
                let present = names.into_iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
                f.write_str(&present.map(|(_, name)| name).collect::<Vec<_>>().join("|"))
            }
        }
    }
}

/// A number of rows or columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Size {
    #[default]
    Unknown,
    Known(usize),
    /// Not known, but equal wherever the same symbol stands.
    Symbol(u32),
}

impl Size {
    pub const ONE: Self = Self::Known(1);

    pub fn known(self) -> Option<usize> {
        match self {
            Self::Known(count) => Some(count),
            Self::Unknown | Self::Symbol(_) => None,
        }
    }

    /// Whether both are surely the same number.
    pub fn equals(self, other: Self) -> bool {
        self == other && self != Self::Unknown
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Known(a), Self::Known(b)) => a.checked_add(b).into(),
            (Self::Known(0), size) | (size, Self::Known(0)) => size,
            _ => Self::Unknown,
        }
    }

    #[must_use]
    pub fn times(self, other: Self) -> Self {
        match (self, other) {
            (Self::Known(a), Self::Known(b)) => a.checked_mul(b).into(),
            (Self::ONE, size) | (size, Self::ONE) => size,
            _ => Self::Unknown,
        }
    }

    fn join(self, other: Self) -> Self {
        if self == other { self } else { Self::Unknown }
    }
}

impl From<Option<usize>> for Size {
    fn from(count: Option<usize>) -> Self {
        count.filter(|&count| count <= MAX_EXTENT).map_or(Self::Unknown, Self::Known)
    }
}

/// The facts hold if the operator that makes the value succeeds; they say nothing of whether it does.
#[derive(Clone, Debug)]
pub struct Facts {
    pub types: Type,
    /// The value itself, if it is a known scalar.
    pub constant: Option<Value>,
    /// For an int, the size that it equals, as `nrow(X)` equals the rows of `X`.
    pub equals_size: Size,
    /// Of a matrix or frame. A list counts as a column.
    pub rows: Size,
    pub cols: Size,
    /// An upper bound on the non-zeros of a matrix.
    pub most_nonzeros: Option<usize>,
    /// The expected share of non-zero cells. It guides choices of cost and never justifies a rewrite.
    pub density: f64,
}

impl Facts {
    pub fn of_type(types: Type) -> Self {
        let unknown = Size::Unknown;
        Self {
            types,
            constant: None,
            equals_size: unknown,
            rows: unknown,
            cols: unknown,
            most_nonzeros: None,
            density: 1.0,
        }
    }

    pub fn matrix(rows: Size, cols: Size) -> Self {
        Self { rows, cols, ..Self::of_type(Type::MATRIX) }
    }

    pub fn frame(rows: Size, cols: Size) -> Self {
        Self { rows, cols, ..Self::of_type(Type::FRAME) }
    }

    /// A matrix with the shape of this value.
    #[must_use]
    pub fn matrix_of_same_shape(&self) -> Self {
        Self::matrix(self.rows, self.cols)
    }

    /// All that is true of `value` and cheap to learn.
    pub fn of_value(value: &Value) -> Self {
        let mut facts = Self::of_type(value.type_of());
        facts.constant = value.is_scalar().then(|| value.clone());
        if let Some(shape) = value.shape() {
            (facts.rows, facts.cols) = (Size::Known(shape.rows), Size::Known(shape.cols));
        }
        match value {
            Value::Matrix(Matrix::Sparse(sparse)) => facts.with_most_nonzeros(Some(sparse.nonzeros())),
            _ => facts,
        }
    }

    /// As [`Self::of_value`], but it takes an estimate of the non-zeros for a bound, so it serves only estimates.
    pub fn expected_of(value: &Value) -> Self {
        value.outline().map_or_else(|| Self::of_value(value), Self::of_outline)
    }

    /// As [`Self::expected_of`].
    pub fn of_outline(Outline { shape, nonzeros }: Outline) -> Self {
        Self::matrix(Size::Known(shape.rows), Size::Known(shape.cols)).with_most_nonzeros(nonzeros)
    }

    /// What a matrix of a known shape is expected to be.
    pub fn outline(&self) -> Option<Outline> {
        let shape = self.shape().filter(|_| self.is(Type::MATRIX))?;
        Some(Outline::new(shape, Some((self.density * shape.cells() as f64).ceil() as usize)))
    }

    /// Expects about one cell of each row not to be zero.
    #[must_use]
    pub fn with_one_per_row(self) -> Self {
        Self { density: self.cols.known().map_or(1.0, |cols| 1.0 / cols.max(1) as f64), ..self }
    }

    /// Adds a bound on the non-zeros, and expects it to be reached.
    #[must_use]
    pub fn with_most_nonzeros(mut self, bound: Option<usize>) -> Self {
        self.most_nonzeros = bound;
        if let (Some(bound), Some(shape)) = (bound, self.shape()) {
            self.density = (bound as f64 / shape.cells().max(1) as f64).min(1.0);
        }
        self
    }

    pub fn is(&self, types: Type) -> bool {
        self.types.is(types)
    }

    /// For an optional argument, whether the call has it.
    pub fn is_given(&self) -> bool {
        self.types != Type::UNSET
    }

    pub fn shape(&self) -> Option<Shape> {
        Some(Shape::new(self.rows.known()?, self.cols.known()?))
    }

    /// Whether both are surely matrices of one shape.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        self.is(Type::MATRIX) && other.is(Type::MATRIX) && self.rows.equals(other.rows) && self.cols.equals(other.cols)
    }

    /// The tightest bound on the non-zeros that is known.
    pub fn nonzero_bound(&self) -> Option<usize> {
        self.most_nonzeros.into_iter().chain(self.shape().map(Shape::cells)).min()
    }

    pub fn number(&self) -> Option<f64> {
        self.constant.as_ref()?.number()
    }

    pub fn text(&self) -> Option<&str> {
        match &self.constant {
            Some(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    /// The size that this scalar gives as an argument such as `rows=`.
    pub fn as_size(&self) -> Size {
        match self.constant.as_ref().and_then(Value::whole_number) {
            Some(count) => usize::try_from(count).ok().into(),
            None => self.equals_size,
        }
    }

    /// What is true of a value that is either this one or `other`.
    #[must_use]
    pub fn join(&self, other: &Self) -> Self {
        match (self.types, other.types) {
            (Type::NEVER, _) => other.clone(),
            (_, Type::NEVER) => self.clone(),
            _ => Self {
                types: self.types | other.types,
                constant: self
                    .constant
                    .clone()
                    .filter(|a| other.constant.as_ref().is_some_and(|b| a.is_same_scalar(b))),
                equals_size: self.equals_size.join(other.equals_size),
                rows: self.rows.join(other.rows),
                cols: self.cols.join(other.cols),
                most_nonzeros: self.most_nonzeros.zip(other.most_nonzeros).map(|(a, b)| a.max(b)),
                density: self.density.max(other.density),
            },
        }
    }

    /// Whether the facts are true of `value`.
    pub fn admit(&self, value: &Value) -> bool {
        let fits = |size: Size, count: Option<usize>| {
            size.known().is_none_or(|known| count.is_none_or(|count| count == known))
        };
        let within_bound = |bound| !matches!(value, Value::Matrix(matrix) if matrix.count_nonzeros() > bound);
        self.types.may_be(value.type_of())
            && self.constant.as_ref().is_none_or(|constant| constant.is_same_scalar(value))
            && fits(self.rows, value.shape().map(|shape| shape.rows))
            && fits(self.cols, value.shape().map(|shape| shape.cols))
            && self.most_nonzeros.is_none_or(within_bound)
    }
}
