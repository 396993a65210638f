//! What the optimizer makes of `diag(A %*% B)` and `trace(A %*% B)`. Scripts cannot call it.

use ferrodml_kernels::{Matrix, Result, aggregate, product, reshape};

use crate::primitive::Primitive;
use crate::{Builtin, Call, Effects, Facts, Param, Results, Signature, Type, Value, one};

pub static PRODUCT_DIAGONAL: Builtin = Builtin {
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
    ),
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
        let original = super::find(if is_trace { "trace" } else { "diag" }).expect("both are builtins");
        return original.invoke(call.host, &mut whole, &[], 1);
    }
    let by_rows = |matrix: &Matrix, transposed| {
        if transposed { reshape::transpose(call.pool, matrix) } else { Ok(matrix.clone()) }
    };
    let diagonal = product::row_products(call.pool, &by_rows(a, a_transposed)?, &by_rows(b, !b_transposed)?)?;
    Ok(if is_trace { one(aggregate::sum(diagonal.cells())) } else { one(diagonal) })
}
