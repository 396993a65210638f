//! The operators of DML on values of every type. Scalars keep their types here; matrices go to the kernels.

use std::cmp::Ordering;

use ferrodml_error::{Error, Result, bail, error};
use ferrodml_kernels::cellwise::{self, Operand};
use ferrodml_kernels::{BinaryOp, Pool, UnaryOp};

use crate::{Value, frame_access, text};

pub fn unary(pool: &Pool, op: UnaryOp, x: &Value) -> Result<Value> {
    Ok(match (op, x) {
        (_, Value::Matrix(matrix)) => cellwise::unary(pool, op, matrix)?.into(),
        (UnaryOp::Negate | UnaryOp::Abs, &Value::Int(int)) => {
            let result = if op == UnaryOp::Abs { int.checked_abs() } else { int.checked_neg() };
            result.ok_or_else(|| overflow(format!("{}({int})", op.name())))?.into()
        }
        _ => match x.number() {
            Some(number) if op == UnaryOp::Not => (number == 0.0).into(),
            Some(number) => op.apply(number).into(),
            None => {
                return Err(advise(
                    error!(Type, "`{}` needs a number or a matrix, not {}", op.name(), x.describe()),
                    x,
                ));
            }
        },
    })
}

pub fn binary(pool: &Pool, op: BinaryOp, a: &Value, b: &Value) -> Result<Value> {
    match (a, b) {
        (&Value::Int(a), &Value::Int(b)) => return on_ints(op, a, b),
        (Value::Frame(a), Value::Frame(b)) if op.is_comparison() => return frame_access::compare(op, a, b),
        (Value::Frame(_), _) | (_, Value::Frame(_))
            if op.is_comparison()
                && let Some(outcome) = frame_access::compare_with_scalar(pool, op, a, b) =>
        {
            return outcome;
        }
        (Value::Tensor(a), Value::Tensor(b)) => return Ok(a.combine(pool, op, b)?.into()),
        (Value::String(_), _) | (_, Value::String(_)) => return on_text(pool, op, a, b),
        _ => {}
    }
    match (operand(a), operand(b)) {
        (Some(Operand::Scalar(a)), Some(Operand::Scalar(b))) => Ok(on_doubles(op, a, b)),
        (Some(a), Some(b)) => Ok(cellwise::binary(pool, op, a, b)?.into()),
        (None, _) => Err(advise(mismatch(op, a, b), a)),
        (_, None) => Err(advise(mismatch(op, a, b), b)),
    }
}

pub fn select(pool: &Pool, test: &Value, yes: &Value, no: &Value) -> Result<Value> {
    let has_matrix = [test, yes, no].iter().any(|value| matches!(value, Value::Matrix(_)));
    match (operand(test), operand(yes), operand(no)) {
        (Some(Operand::Scalar(test)), ..) if !has_matrix => Ok(if test != 0.0 { yes } else { no }.clone()),
        (Some(test), Some(yes), Some(no)) => Ok(cellwise::select(pool, test, yes, no)?.into()),
        _ => bail!(
            Type,
            "`ifelse` cannot choose by {} between {} and {}",
            test.describe(),
            yes.describe(),
            no.describe()
        ),
    }
}

/// Whether the condition of an `if` or `while` holds.
#[inline]
pub fn condition(value: &Value) -> Result<bool> {
    match *value {
        Value::Bool(truth) => Ok(truth),
        _ => value.number().map(|number| number != 0.0).ok_or_else(|| not_a_condition(value)),
    }
}

#[cold]
fn not_a_condition(value: &Value) -> Error {
    let error = error!(Type, "a condition must be a boolean or a number, but this is {}", value.describe());
    match value {
        Value::Matrix(matrix) if matrix.shape().cells() == 1 => error.with_help("`as.scalar(X)` gives its one cell"),
        Value::Matrix(_) => {
            error.with_help("`max(test) > 0` asks whether it holds for any cell, `min(test) > 0` for all")
        }
        _ => advise(error, value),
    }
}

fn operand(value: &Value) -> Option<Operand<'_>> {
    match value {
        Value::Matrix(matrix) => Some(Operand::Matrix(matrix)),
        _ => value.number().map(Operand::Scalar),
    }
}

#[inline(always)]
pub fn on_doubles(op: BinaryOp, a: f64, b: f64) -> Value {
    let result = op.apply(a, b);
    if op.is_comparison() || op.is_logical() { Value::Bool(result != 0.0) } else { Value::Double(result) }
}

/// Whether `op` of two ints is an int.
pub fn keeps_ints(op: BinaryOp) -> bool {
    use BinaryOp::{Atan2, Divide, Log, Power, Term};
    !(op.is_comparison() || op.is_logical() || matches!(op, Divide | Power | Log | Atan2 | Term))
}

/// `op` of two ints, if it [`keeps_ints`] and the result exists.
#[inline(always)]
pub fn int_result(op: BinaryOp, a: i64, b: i64) -> Option<i64> {
    match op {
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Subtract => a.checked_sub(b),
        BinaryOp::Multiply => a.checked_mul(b),
        BinaryOp::Quotient => a.checked_div(b),
        BinaryOp::Remainder => (b != 0).then(|| a.wrapping_rem(b)),
        BinaryOp::Min => Some(a.min(b)),
        BinaryOp::Max => Some(a.max(b)),
        BinaryOp::BitAnd => Some(a & b),
        BinaryOp::BitOr => Some(a | b),
        BinaryOp::BitXor => Some(a ^ b),
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight if !(0..64).contains(&b) => None,
        BinaryOp::ShiftLeft => (i128::from(a) << b).try_into().ok(),
        BinaryOp::ShiftRight => Some(a >> b),
        _ => Some(op.apply(a as f64, b as f64) as i64),
    }
}

fn on_ints(op: BinaryOp, a: i64, b: i64) -> Result<Value> {
    if op.is_comparison() {
        return Ok(holds(op, a.cmp(&b)).into());
    }
    if !keeps_ints(op) {
        return Ok(on_doubles(op, a as f64, b as f64));
    }
    match int_result(op, a, b) {
        Some(result) => Ok(result.into()),
        None if b == 0 => bail!(Value, "division by zero in {a} {} 0", op.name()),
        None if matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight) && !(0..64).contains(&b) => {
            bail!(Value, "`{}` shifts by 0 to 63 bits, not by {b}", op.name())
        }
        None => Err(overflow(format!("{a} {} {b}", op.name()))),
    }
}

fn overflow(calculation: String) -> Error {
    error!(Value, "{calculation} overflows a 64-bit int")
        .with_help("doubles go further, but keep only 16 digits: `as.double(x)`")
}

/// Whether a comparison holds of two values in this order.
#[inline(always)]
pub fn holds(comparison: BinaryOp, order: Ordering) -> bool {
    comparison.apply(f64::from(order as i8), 0.0) != 0.0
}

fn on_text(pool: &Pool, op: BinaryOp, a: &Value, b: &Value) -> Result<Value> {
    let (Some(left), Some(right)) = (text::scalar(a), text::scalar(b)) else {
        let error = mismatch(op, a, b);
        let other = if a.is_scalar() { b } else { a };
        return Err(match other {
            Value::List(list) if list.items.len() == 1 => advise(error, other),
            _ if op == BinaryOp::Add => error.with_help("`toString(X)` gives the text of a matrix, frame or list"),
            _ => error,
        });
    };
    match op {
        BinaryOp::Add => Ok(text::joined(pool, &[&left, &right])?.into()),
        BinaryOp::Equal | BinaryOp::NotEqual => Ok(holds(op, left.cmp(&right)).into()),
        _ if op.is_comparison() => Ok(holds(op, left.encode_utf16().cmp(right.encode_utf16())).into()),
        BinaryOp::Subtract if matches!(a, Value::String(_)) => {
            Err(mismatch(op, a, b).with_help("text is joined from left to right: put the arithmetic in parentheses"))
        }
        _ => Err(mismatch(op, a, b).with_help("`as.double(text)` gives the number that a string spells")),
    }
}

fn mismatch(op: BinaryOp, a: &Value, b: &Value) -> Error {
    error!(Type, "`{}` does not apply to {} and {}", op.name(), a.describe(), b.describe())
}

/// Adds the cast that would turn `culprit` into something to calculate with.
pub(crate) fn advise(error: Error, culprit: &Value) -> Error {
    match culprit {
        Value::Frame(_) => error.with_help("`as.matrix(F)` converts a frame of numbers"),
        Value::List(list) if list.items.len() > 1 => {
            error.with_help("calculate with each element by itself, as in `L$name` or `as.matrix(L[i])`")
        }
        Value::List(_) => error.with_help("`L[i]` is a list of one element: unwrap it with `as.matrix` or `as.scalar`"),
        _ => error,
    }
}
