//! Comparing a frame with another or with a scalar, cell by cell.

use std::cmp::Ordering;

use ferrodml_error::{Result, bail, error};
use ferrodml_kernels::{BinaryOp, Matrix, Pool};

use crate::datum::{Datum, plain};
use crate::{Cell, Column, ColumnType, Frame, convert, java};

/// `BOOLEAN` columns. Cells compare as text if both are text, or one is text that is no number. Two nulls are equal,
/// and a null beside a value meets no condition.
pub fn compare(op: BinaryOp, left: &Frame, right: &Frame) -> Result<Frame> {
    if !op.is_comparison() {
        let error = error!(Type, "`{}` does not take frames", op.name());
        return Err(error.with_help("`as.matrix(F)` converts a frame of numbers"));
    }
    if left.shape() != right.shape() {
        bail!(Shape, "`{}` needs frames of one shape, but they are {} and {}", op.name(), left.shape(), right.shape());
    }
    let columns = left.each_column(|col, column| {
        let pairs = column.cells().zip(right.column(col).cells());
        Column::from_cells(column.pool(), ColumnType::Boolean, pairs.map(|(a, b)| Cell::Bool(holds(op, a, b))))
    })?;
    Frame::new(left.rows(), columns)
}

/// 1 where the comparison `cell op scalar` holds, and 0 elsewhere and for a gap. Text is a number if it meets one, and
/// text that is none is unequal to it, but neither less nor greater: that is an error.
pub fn with_scalar(pool: &Pool, op: BinaryOp, frame: &Frame, scalar: Cell) -> Result<Matrix> {
    let outcomes = [-1.0, 0.0, 1.0].map(|order| op.apply(order, 0.0));
    let is_ordering = outcomes[0] != outcomes[2];
    // Beside a cell, empty text is text.
    let scalar = if let Cell::Text(text) = scalar { Some(Datum::Text(text)) } else { Datum::of(scalar) };
    let parsed = scalar.map(Datum::parsed);
    let outcome = |cell: Cell| {
        let Some(own) = Datum::of(cell) else { return Ok(0.0) };
        let (own, other) = match (own, scalar.zip(parsed)) {
            (_, None) => return Ok(op.apply(0.0, f64::NAN)),
            (Datum::Text(a), Some((Datum::Text(b), _))) if !is_ordering => return Ok(outcomes[usize::from(a == b)]),
            (Datum::Text(_), Some((text @ Datum::Text(_), _))) => (own, text),
            (_, Some((_, parsed))) => (own.parsed(), parsed),
        };
        match (own, other) {
            (Datum::Text(text), Datum::Int(_) | Datum::Decimal(_))
            | (Datum::Int(_) | Datum::Decimal(_), Datum::Text(text))
                if is_ordering =>
            {
                let help = "compare text with text, or name it in `naStrings` of `read` if it stands for a gap";
                Err(Cell::Text(text).misfit("a number").with_help(help))
            }
            _ => Ok(outcomes[(own.compare(other) as i8 + 1) as usize]),
        }
    };
    convert::each_as_number(pool, &frame.map_columns(frame.rows(), |_, column| plain(column))?, || outcome)
}

fn holds(op: BinaryOp, left: Cell, right: Cell) -> bool {
    let of_order = |order: Ordering| op.apply(f64::from(order as i8), 0.0) != 0.0;
    match (left, right) {
        (Cell::Null, Cell::Null) => of_order(Ordering::Equal),
        (Cell::Null, _) | (_, Cell::Null) => false,
        (Cell::Text(text), other) | (other, Cell::Text(text))
            if !matches!(other, Cell::Int(_) | Cell::Double(_) | Cell::Float(_))
                || Cell::Text(text).number().is_err() =>
        {
            of_order(java::compare(&left.text().unwrap_or_default(), &right.text().unwrap_or_default()))
        }
        (Cell::Int(a), Cell::Int(b)) => of_order(a.cmp(&b)),
        (Cell::Hash(a), Cell::Hash(b)) => of_order(a.cmp(&b)),
        _ => op.apply(left.number().unwrap_or(f64::NAN), right.number().unwrap_or(f64::NAN)) != 0.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scalar_meets_text_as_its_own_type_does() {
        let table = crate::testing::frame(&[["9"], ["10.0"], ["null"], [""]]);
        let compared = |op, scalar| with_scalar(&Pool::for_tests(), op, &table, scalar).map(|m| m.to_rows().concat());
        assert_eq!(compared(BinaryOp::Less, Cell::Int(10)).unwrap(), [1.0, 0.0, 0.0, 0.0]);
        assert_eq!(compared(BinaryOp::Less, Cell::Text("2")).unwrap(), [0.0, 1.0, 0.0, 0.0]);
        assert_eq!(compared(BinaryOp::NotEqual, Cell::Text("9")).unwrap(), [0.0, 1.0, 0.0, 0.0]);
        assert_eq!(compared(BinaryOp::NotEqual, Cell::Double(f64::NAN)).unwrap(), [1.0, 1.0, 0.0, 0.0]);
        let word = crate::testing::frame(&[["NA"]]);
        let error = with_scalar(&Pool::for_tests(), BinaryOp::Greater, &word, Cell::Int(1)).unwrap_err();
        assert_eq!(error.message(), "column 1: row 1: \"NA\" is not a number");
    }

    #[test]
    fn text_numbers_and_nulls_have_their_own_order() {
        assert!(holds(BinaryOp::Less, Cell::Int(9), Cell::Double(10.0)));
        assert!(holds(BinaryOp::Less, Cell::Text("9"), Cell::Int(10)));
        assert!(!holds(BinaryOp::Less, Cell::Text("9"), Cell::Text("10")));
        assert!(holds(BinaryOp::Less, Cell::Int(i64::MAX - 1), Cell::Int(i64::MAX)));
        assert!(!holds(BinaryOp::NotEqual, Cell::Null, Cell::Null));
        assert!(!holds(BinaryOp::NotEqual, Cell::Null, Cell::Text("a")));
    }
}
