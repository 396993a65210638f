//! The types that text would suit, and converting to them.

use ferrodml_error::{Result, bail};
use ferrodml_kernels::Shape;

use crate::convert::prints_alike_as_float;
use crate::{ColumnType, Frame};

/// Follows the name of a type whose column has nulls.
pub(crate) const NULL_MARK: &str = "·n";

/// The order in which text is tried. All text suits `STRING`, which comes last.
const LADDER: [ColumnType; 8] = {
    use ColumnType::*;
    [Boolean, Int32, Int64, Fp32, Fp64, Character, Hash32, Hash64]
};

/// Whether digits have a zero before them, as codes do and numbers do not.
pub(crate) fn is_padded(digits: &str) -> bool {
    matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// The first type from `least` on that the text suits.
pub(crate) fn first_suited(text: &str, least: ColumnType) -> ColumnType {
    let mut wider = LADDER.into_iter().skip_while(|&kind| kind != least);
    wider.find(|&kind| suits(text, kind)).unwrap_or(ColumnType::String)
}

fn suits(text: &str, kind: ColumnType) -> bool {
    let is_hex = || text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    match kind {
        ColumnType::Boolean => matches!(
            text,
            "0" | "1" | "0.0" | "1.0" | "t" | "T" | "f" | "F" | "true" | "True" | "TRUE" | "false" | "False" | "FALSE"
        ),
        ColumnType::Int32 => integer(text).is_some_and(|int| i32::try_from(int).is_ok()),
        ColumnType::Int64 => integer(text).is_some(),
        ColumnType::Fp32 => text.parse().is_ok_and(|number| is_short_decimal(text, number)),
        ColumnType::Fp64 => text.parse::<f64>().is_ok(),
        ColumnType::Character => text.parse::<char>().is_ok(),
        ColumnType::Hash32 => (4..=8).contains(&text.len()) && is_hex(),
        ColumnType::Hash64 => (4..=16).contains(&text.len()) && is_hex(),
        ColumnType::String => true,
    }
}

/// Digits after an optional `-`, which a point and zeros may follow.
pub(crate) fn integer(text: &str) -> Option<i64> {
    let (digits, zeros) = text.split_once('.').unwrap_or((text, ""));
    digits.parse().ok().filter(|_| !digits.starts_with('+') && zeros.bytes().all(|byte| byte == b'0'))
}

fn is_short_decimal(text: &str, number: f64) -> bool {
    if !number.is_finite() || text.trim_start_matches('-').len() <= 7 {
        // A short text such as `1e300` can still be out of a float's range.
        return !number.is_normal() || (number as f32).is_normal();
    }
    text.len() < 13 && (0.00001..10000.0).contains(&number.abs()) && prints_alike_as_float(number)
}

/// The types that a one-row frame names, one for each column of `frame`.
pub(crate) fn types_for(frame: &Frame, schema: &Frame) -> Result<Vec<ColumnType>> {
    if schema.shape() != Shape::new(1, frame.cols()) {
        let (shape, cols) = (frame.shape(), frame.cols());
        bail!(Shape, "the schema of a {shape} frame must be 1 x {cols}, but is {}", schema.shape());
    }
    schema.each_column(|_, column| match column.get(0).to_string().trim_end_matches(NULL_MARK) {
        // SystemDS gives this name to a column of nothing but nulls.
        "UNKNOWN" => Ok(ColumnType::String),
        name => name.parse(),
    })
}

/// The columns as the types that `schema` names. Missing cells are null, and text that does not fit is an error.
pub fn apply(frame: &Frame, schema: &Frame) -> Result<Frame> {
    let kinds = types_for(frame, schema)?;
    frame.map_columns(frame.rows(), |col, column| {
        let mut converted = column.clone().converted(kinds[col])?;
        converted.metadata.is_inferred = false;
        Ok(converted)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{frame, lines};

    #[test]
    fn applying_keeps_nulls_and_refuses_misfits() {
        let table = frame(&[["7", "T"], ["", "0.0"]]);
        assert_eq!(lines(&apply(&table, &frame(&[["INT32·n", "bool"]])).unwrap()), ["7|true", "null|false"]);
        for (text, kind) in [("2.5", "INT64"), ("yes", "BOOLEAN"), ("ab", "CHARACTER"), ("x", "FP64"), ("1", "type")] {
            assert!(apply(&frame(&[[text]]), &frame(&[[kind]])).is_err(), "{text} as {kind}");
        }
    }
}
