//! Finding the types that text would suit, and converting to them.

use ferrodml_kernels::{Pool, Result, Shape, bail};

use crate::cell::parse_truth;
use crate::column::in_row;
use crate::convert::{prints_alike_as_float, whole};
use crate::{Cell, Column, ColumnBuilder, ColumnType, Frame};

/// Follows the name of a type whose column has nulls.
const NULL_MARK: &str = "·n";

/// The order in which text is tried. All text suits `STRING`, which comes last.
const LADDER: [ColumnType; 8] = {
    use ColumnType::*;
    [Boolean, Int32, Int64, Fp32, Fp64, Character, Hash32, Hash64]
};

/// One row with the name of the narrowest type for each column.
pub fn detect(pool: &Pool, frame: &Frame) -> Result<Frame> {
    let names = frame.each_column(|_, column| {
        let kind = narrowest_type(column);
        let is_marked = kind != ColumnType::String && column.cells().any(Cell::is_missing);
        Ok(format!("{kind}{}", if is_marked { NULL_MARK } else { "" }))
    })?;
    Frame::of_texts(pool, names)
}

fn narrowest_type(column: &Column) -> ColumnType {
    use ColumnType::*;
    if column.kind() != String && !column.kind().is_decimal() {
        return column.kind();
    }
    let mut scratch = std::string::String::new();
    let mut so_far = None;
    for cell in column.cells().filter(|cell| !cell.is_missing()) {
        let cell = match cell {
            Cell::Double(number) | Cell::Float(number) => whole(number).map_or(cell, Cell::Int),
            _ => cell,
        };
        let kind = first_suited(cell.text_in(&mut scratch).unwrap_or_default(), so_far.unwrap_or(Boolean));
        let clashes = |before: ColumnType| {
            (before == Character) != (kind == Character) || (before.is_decimal() && kind.is_hash())
        };
        if kind == String || so_far.is_some_and(clashes) {
            return String;
        }
        so_far = Some(kind);
    }
    so_far.unwrap_or(column.kind())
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
fn integer(text: &str) -> Option<i64> {
    let (digits, zeros) = text.split_once('.').unwrap_or((text, ""));
    digits.parse().ok().filter(|_| !digits.starts_with('+') && zeros.bytes().all(|byte| byte == b'0'))
}

fn is_short_decimal(text: &str, number: f64) -> bool {
    if !number.is_finite() || text.trim_start_matches('-').len() <= 7 {
        // A short text such as `1e300` can still be out of a float's range.
        return !number.is_normal() || (number as f32).is_normal();
    }
    text.len() < 13 && (0.00001..10000.0).contains(&number.abs()) && prints_alike_as_float(number, &mut String::new())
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
        if column.kind() != ColumnType::String || kinds[col] == ColumnType::String {
            return column.clone().converted(kinds[col]);
        }
        let mut builder = ColumnBuilder::new(column.pool(), kinds[col]);
        for (row, cell) in column.cells().enumerate() {
            parse_strictly(cell, kinds[col]).and_then(|cell| builder.push(cell)).map_err(|error| in_row(error, row))?;
        }
        builder.finish()
    })
}

/// Refuses the text that a column would take by cutting it short or reading it as false.
fn parse_strictly(cell: Cell, kind: ColumnType) -> Result<Cell> {
    match cell {
        _ if cell.is_missing() => Ok(Cell::Null),
        Cell::Text(text) if kind == ColumnType::Boolean => match parse_truth(text).map(i64::from).or(integer(text)) {
            Some(truth @ (0 | 1)) => Ok(Cell::Bool(truth == 1)),
            _ => Err(cell.misfit("true or false")),
        },
        Cell::Text(text) if kind.is_integer() => match integer(text) {
            Some(int) => Ok(Cell::Int(int)),
            None => whole(cell.number()?).map(Cell::Int).ok_or_else(|| cell.misfit("a whole number")),
        },
        _ => Ok(cell),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{frame, lines};

    fn detected(cells: &[&str]) -> String {
        let rows: Vec<_> = cells.iter().map(|&cell| [cell]).collect();
        lines(&detect(&Pool::for_tests(), &frame(&rows)).unwrap()).concat()
    }

    #[test]
    fn a_column_takes_the_widest_type_of_its_cells() {
        let cases: &[(&[&str], &str)] = &[
            (&["1.0", "F"], "BOOLEAN"),
            (&["t", "-2.00", "null"], "INT32·n"),
            (&["3000000000", ""], "INT64·n"),
            (&["+3", "1e5", "nan", "0.12345678"], "FP32"),
            (&["12345.678"], "FP64"),
            (&["1e300"], "FP64"),
            (&["x", "1"], "CHARACTER"),
            (&["12", "face"], "HASH32"),
            (&["0123456789ab", "face"], "HASH64"),
            (&["1", "x"], "STRING"),
            (&["1.5", "face"], "STRING"),
            (&["null"], "STRING"),
        ];
        for (cells, expected) in cases {
            assert_eq!(detected(cells), *expected, "{cells:?}");
        }
    }

    #[test]
    fn applying_keeps_nulls_and_refuses_misfits() {
        let table = frame(&[["7", "T"], ["", "0.0"]]);
        assert_eq!(lines(&apply(&table, &frame(&[["INT32·n", "bool"]])).unwrap()), ["7|true", "null|false"]);
        for (text, kind) in [("2.5", "INT64"), ("yes", "BOOLEAN"), ("ab", "CHARACTER"), ("x", "FP64"), ("1", "type")] {
            assert!(apply(&frame(&[[text]]), &frame(&[[kind]])).is_err(), "{text} as {kind}");
        }
    }
}
