use std::sync::Arc;

use ferrodml_frames::Frame;
use ferrodml_kernels::{Dense, Matrix, Shape, Sparse, as_index};

use crate::{Federation, Held, Home, List, Outline, Tensor, Type};

/// What a variable holds. A clone is cheap and behaves as a copy.
#[derive(Clone, Debug, Default)]
#[repr(u8)]
pub enum Value {
    /// A variable that was not assigned on the path taken, or an optional argument that was left out.
    #[default]
    Unset,
    Int(i64),
    Double(f64),
    Bool(bool),
    String(crate::text::Text),
    Matrix(Matrix),
    Frame(Arc<Frame>),
    List(Arc<List>),
    Tensor(Arc<Tensor>),
    /// A large matrix or frame. An operator sees one only if it asks to, by [`crate::Signature::takes_handles`].
    Held(Arc<Held>),
}

impl Value {
    pub fn type_of(&self) -> Type {
        match self {
            Self::Unset => Type::UNSET,
            Self::Int(_) => Type::INT,
            Self::Double(_) => Type::DOUBLE,
            Self::Bool(_) => Type::BOOL,
            Self::String(_) => Type::STRING,
            Self::Matrix(_) => Type::MATRIX,
            Self::Frame(_) => Type::FRAME,
            Self::List(_) => Type::LIST,
            Self::Tensor(_) => Type::TENSOR,
            Self::Held(held) => held.kind(),
        }
    }

    pub fn is_scalar(&self) -> bool {
        self.type_of().is(Type::SCALAR)
    }

    /// An int, a double or a boolean as a double.
    #[inline]
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Int(int) => Some(int as f64),
            Self::Double(double) => Some(double),
            Self::Bool(truth) => Some(f64::from(truth)),
            _ => None,
        }
    }

    /// A number as a size or position. A double is truncated, though `0.7 * 90` is 63, and NaN is none.
    #[inline]
    pub fn whole_number(&self) -> Option<i64> {
        match *self {
            Self::Int(int) => Some(int),
            _ => self.number().filter(|number| !number.is_nan()).map(as_index),
        }
    }

    /// The shape of a matrix or frame. A list counts as a column.
    pub fn shape(&self) -> Option<Shape> {
        match self {
            Self::Matrix(matrix) => Some(matrix.shape()),
            Self::Frame(frame) => Some(frame.shape()),
            Self::List(list) => Some(Shape::new(list.items.len(), 1)),
            Self::Held(held) => Some(held.shape()),
            _ => None,
        }
    }

    /// The shape of a matrix, wherever it is.
    pub fn matrix_shape(&self) -> Option<Shape> {
        self.shape().filter(|_| self.type_of() == Type::MATRIX)
    }

    /// The non-zeros of a matrix that is stored sparse. For one that is not in memory, an estimate.
    pub fn sparse_nonzeros(&self) -> Option<usize> {
        match self {
            Self::Matrix(matrix) => matrix.sparse_nonzeros(),
            Self::Held(held) => held.sparse_nonzeros(),
            _ => None,
        }
    }

    /// That of a matrix, wherever it is.
    pub fn outline(&self) -> Option<Outline> {
        Some(Outline { shape: self.matrix_shape()?, nonzeros: self.sparse_nonzeros() })
    }

    /// About the memory that a matrix or frame takes when it is there; 0 for other values. The text of a frame counts
    /// once that is behind a handle.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Held(held) => held.bytes(),
            Self::List(_) => 0,
            _ => self.shape().map_or(0, |shape| shape.bytes(self.sparse_nonzeros())),
        }
    }

    /// Of a frame, wherever it is: one with its names and types, and perhaps no rows.
    pub fn head(&self) -> Option<Arc<Frame>> {
        match self {
            Self::Frame(frame) => Some(frame.clone()),
            Self::Held(held) => match held.nearest() {
                Home::Memory(value) => value.head(),
                Home::DiskFrame(frame) => Some(frame.head().clone().into()),
                Home::Remote(remote) => remote.head(),
                Home::Compressed(_) | Home::Disk(_) => None,
            },
            _ => None,
        }
    }

    /// Nothing unless it is federated. It may have been fetched.
    pub fn federation(&self) -> Option<Federation> {
        if let Self::Held(held) = self { held.sites()?.federation() } else { None }
    }

    /// Whether it is federated, and one of its sites keeps its rows from leaving.
    pub fn is_private(&self) -> bool {
        self.federation().is_some_and(|own| own.privacy != ferrodml_formats::Privacy::Public)
    }

    /// Whether it is federated, and has not been fetched.
    #[inline]
    pub fn is_at_sites(&self) -> bool {
        matches!(self, Self::Held(held) if held.sites().is_some() && matches!(held.nearest(), Home::Remote(_)))
    }

    /// Whether both are the very same value, as far as that shows without a look at the cells.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Matrix(Matrix::Dense(a)), Self::Matrix(Matrix::Dense(b))) => a.is_same(b),
            (Self::Matrix(Matrix::Sparse(a)), Self::Matrix(Matrix::Sparse(b))) => a.is_same(b),
            (Self::Frame(a), Self::Frame(b)) => Arc::ptr_eq(a, b),
            (Self::List(a), Self::List(b)) => Arc::ptr_eq(a, b),
            (Self::Tensor(a), Self::Tensor(b)) => Arc::ptr_eq(a, b),
            (Self::Held(a), Self::Held(b)) => Arc::ptr_eq(a, b),
            _ => self.is_same_scalar(other),
        }
    }

    /// Whether both are scalars of one type that no operation can tell apart.
    pub fn is_same_scalar(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Double(a), Self::Double(b)) => a.to_bits() == b.to_bits(),
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::String(a), Self::String(b)) => a == b,
            _ => false,
        }
    }

    /// The value as an error message names it: `the int 3`, `a 2 x 3 matrix`.
    pub fn describe(&self) -> String {
        const LONGEST_TEXT: usize = 40;
        match self {
            Self::Unset => "no value".into(),
            Self::Int(int) => format!("the int {int}"),
            Self::Double(double) => format!("the double {double:?}"),
            Self::Bool(truth) => format!("the boolean {}", if *truth { "TRUE" } else { "FALSE" }),
            Self::String(text) => match text.char_indices().nth(LONGEST_TEXT) {
                Some((cut, _)) => format!("the string {:?}...", &text[..cut]),
                None => format!("the string {text:?}"),
            },
            Self::Matrix(matrix) => format!("a {} matrix", matrix.shape()),
            Self::Frame(frame) => format!("a {} frame", frame.shape()),
            Self::List(list) => format!("a list of length {}", list.items.len()),
            Self::Tensor(_) => "a tensor".into(),
            Self::Held(held) if held.kind() == Type::FRAME => format!("a {} frame", held.shape()),
            Self::Held(held) => format!("a {} matrix", held.shape()),
        }
    }
}

macro_rules! value_from {
    ($($type:ty => $variant:ident),* $(,)?) => {$(
        impl From<$type> for Value {
            #[inline]
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from! {
    i64 => Int,
    f64 => Double,
    bool => Bool,
    &str => String,
    String => String,
    Arc<str> => String,
    Matrix => Matrix,
    Dense => Matrix,
    Sparse => Matrix,
    Frame => Frame,
    List => List,
    Tensor => Tensor,
}
