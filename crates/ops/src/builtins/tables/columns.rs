//! How comparing a frame with a scalar, and taking or assigning a column by its name, divide among parts.

use ferrodml_error::Result;
use ferrodml_kernels::BinaryOp::{self, Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual};

use super::rows_of;
use crate::indexing::Selection;
use crate::split::{Move, Parts, Split, Steps, map_shown_frame};
use crate::{
    Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Type, Value, arithmetic, frame_access, one,
};

/// Each with its steps, which are given only the operands.
const COMPARISONS: [(BinaryOp, Steps); 6] = [
    (Equal, |call, parts| compare_in_parts(call, parts, Equal)),
    (NotEqual, |call, parts| compare_in_parts(call, parts, NotEqual)),
    (Less, |call, parts| compare_in_parts(call, parts, Less)),
    (LessEqual, |call, parts| compare_in_parts(call, parts, LessEqual)),
    (Greater, |call, parts| compare_in_parts(call, parts, Greater)),
    (GreaterEqual, |call, parts| compare_in_parts(call, parts, GreaterEqual)),
];

/// The operator as a builtin, which is what a map over a frame runs.
pub const COMPARE_CELLS: Declaration = Declaration {
    id: Builtin::CompareCells,
    signature: Signature::new(
        "compare_cells",
        &[Param::required("F"), Param::required("x"), Param::required("op")],
        "",
    ),
    effects: Effects::pure,
    facts: |_| one(Facts::of_type(Type::MATRIX)),
    run: |call| {
        let op = call.choice(2, &COMPARISONS.map(|(op, _)| (op.name(), op)))?;
        arithmetic::binary(call.pool, op, &call.args[0], &call.args[1]).map(one)
    },
};

/// Nothing unless `op` compares a frame that has cells with a scalar.
pub fn split_comparison(op: BinaryOp, args: &[Value]) -> Option<Split> {
    let frame = args.iter().find(|arg| arg.type_of() == Type::FRAME).filter(|_| args.iter().any(Value::is_scalar))?;
    let (shape, (_, steps)) = (frame.shape()?, COMPARISONS.into_iter().find(|(own, _)| *own == op)?);
    (shape.cells() > 0).then_some(Split::Survey {
        builtin: Builtin::CompareCells,
        steps,
        result_bytes: shape.bytes(None),
    })
}

fn compare_in_parts(call: &Call, parts: &dyn Parts, op: BinaryOp) -> Result<Option<Results>> {
    let (op, frame, scalar) = frame_access::frame_first(op, &call.args[0], &call.args[1]);
    let mut args = [frame.clone(), scalar.clone(), op.name().into()];
    map_shown_frame(&Call::new(call.builtin, call.host, &mut args, &[], 1), parts, &[0])
}

/// Of `F$name`.
pub fn split_taking(args: &[Value]) -> Result<Option<Split>> {
    let Some(head) = args[0].head() else { return Ok(None) };
    let cols = frame_access::resolve_columns(&head, Selection::One(&args[1]))?;
    Ok(Some(Split::Move(Move::FramePart(0..rows_of(&args[0]), cols))))
}

/// Of `F[, name] = value` and `F$name = value`, whose arguments are those three.
pub fn split_assigning(args: &[Value]) -> Option<Split> {
    let [frame, Value::String(_), value] = args else { return None };
    let shape = frame.shape().filter(|shape| frame.type_of() == Type::FRAME && shape.cells() > 0)?;
    let is_column =
        value.type_of() != Type::LIST && value.shape().is_some_and(|own| (own.rows, own.cols) == (shape.rows, 1));
    let steps: Steps =
        |call, parts| map_shown_frame(call, parts, if call.args[2].is_scalar() { &[0] } else { &[0, 2] });
    (is_column || value.is_scalar()).then_some(Split::Survey {
        builtin: Builtin::WithListElement,
        steps,
        result_bytes: 0,
    })
}
