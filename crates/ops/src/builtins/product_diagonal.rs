//! What the optimizer makes of `diag(A %*% B)` and `trace(A %*% B)`. Scripts cannot call it.

use ferrodml_error::Result;
use ferrodml_kernels::aggregate::{self, Aggregate, Over, Summary};
use ferrodml_kernels::{Matrix, Piece, Pool, Shape, product, reshape};

use crate::primitive::Primitive;
use crate::split::{Kernel, Map, Parts, Split, Yield};
use crate::{Builtin, Call, Declaration, Effects, Facts, Outline, Param, Results, Signature, Type, Value, one};

pub const DECLARATION: Declaration = Declaration {
    id: Builtin::ProductDiagonal,
    signature: Signature::new(
        "diagonal of %*%",
        &[
            Param::required("A"),
            Param::required("B"),
            Param::required("transposeA"),
            Param::required("transposeB"),
            Param::required("trace"),
        ],
        "The diagonal of a product, or its sum.",
    )
    .splitting(split),
    effects: Effects::pure,
    facts: |args| one(Facts::of_type(if args[4].number() == Some(1.0) { Type::DOUBLE } else { Type::MATRIX })),
    run,
};

fn run(call: &mut Call) -> Result<Results> {
    let (a, b) = (Primitive::PRODUCT.matrix(&call.args[0])?, Primitive::PRODUCT.matrix(&call.args[1])?);
    let (a_transposed, b_transposed, is_trace) = (call.flag(2)?, call.flag(3)?, call.flag(4)?);
    let shape = |matrix: &Matrix, transposed| if transposed { matrix.shape().transposed() } else { matrix.shape() };
    let result = product::result_shape(shape(a, a_transposed), shape(b, b_transposed))?;
    if result.rows != result.cols {
        // A column for `diag`, or else an error.
        let mut whole = [Value::from(product::multiply(call.pool, a, a_transposed, b, b_transposed)?)];
        let original = if is_trace { Builtin::Trace } else { Builtin::Diag };
        return original.invoke(call.host, &mut whole, &[], 1);
    }
    let by_rows = |matrix: &Matrix, transposed| {
        if transposed { reshape::transpose(call.pool, matrix) } else { Ok(matrix.clone()) }
    };
    let diagonal = product::row_products(call.pool, &by_rows(a, a_transposed)?, &by_rows(b, !b_transposed)?)?;
    Ok(if is_trace { one(aggregate::sum(diagonal.cells())) } else { one(diagonal) })
}

fn split(call: &Call) -> Result<Option<Split>> {
    let [Some(a), Some(b)] = [0, 1].map(|side| call.args[side].matrix_shape()) else { return Ok(None) };
    let is_square = b == if call.flag(2)? == call.flag(3)? { a.transposed() } else { a };
    Ok((is_square && a.cells() > 0).then_some(Split::Survey { builtin: call.builtin, steps, result_bytes: 0 }))
}

/// The factors are turned so that they have the same rows.
fn steps(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (left, right, is_trace) = (call.flag(2)?, call.flag(3)?, call.flag(4)?);
    let of_columns = left && !right;
    let Some(a) = parts.turned(call.args[0].clone(), left && !of_columns)? else { return Ok(None) };
    let Some(b) = parts.turned(call.args[1].clone(), !right && !of_columns)? else { return Ok(None) };
    let Shape { rows, cols } = a.shape().expect("a factor is a matrix");
    let result = match of_columns {
        _ if is_trace => Yield::Scalar,
        true => Yield::Sum(Outline::dense(Shape::new(cols, 1))),
        false => Yield::Rows(Outline::dense(Shape::new(rows, 1))),
    };
    let mut factors = [a, b];
    let map = Map::new(Kernel::Diagonal(DiagonalStep { of_columns, is_trace }), &factors, |_| true, vec![result]);
    map.map_or(Ok(None), |map| parts.map(&map, &mut factors))
}

/// The products of the like rows of two matrices, or a term of those of their like columns.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct DiagonalStep {
    pub of_columns: bool,
    pub is_trace: bool,
}

impl DiagonalStep {
    pub(crate) fn run(self, pool: &Pool, args: &[Value]) -> Result<Piece> {
        let (a, b) = (Kernel::matrix(&args[0])?, Kernel::matrix(&args[1])?);
        if self.of_columns && !self.is_trace {
            let (a, b) = (reshape::transpose(pool, a)?, reshape::transpose(pool, b)?);
            return Ok(Piece::Addend(product::row_products(pool, &a, &b)?.into()));
        }
        let products = product::row_products(pool, a, b)?.into();
        Ok(if self.is_trace {
            Piece::Summary(Summary::of(pool, Aggregate::Sum, Over::All, &products)?)
        } else {
            Piece::Rows(products)
        })
    }
}
