//! What indexing, operators and the builtins that take several types do with a frame.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{Result, bail, error};
use ferrodml_frames::{Cell, Column, ColumnType, Frame, bind, clean, convert, select};
use ferrodml_kernels::{BinaryOp, Matrix, Pool, Shape};

use crate::indexing::{Axis, Selection, resolve};
use crate::{Value, suggest};

/// `F[rows, cols]`. Columns may also be given as a name or a list of names.
pub fn get(frame: &Frame, rows: Selection, cols: Selection) -> Result<Value> {
    let rows = resolve_rows(frame.rows(), rows)?;
    Ok(select::part(frame, rows, &resolve_columns(frame, cols)?)?.into())
}

/// `F[rows, cols] = value`, in place if nothing else holds the frame.
pub fn set(pool: &Pool, mut frame: Arc<Frame>, rows: Selection, cols: Selection, value: Value) -> Result<Value> {
    if let (Selection::All, Selection::One(Value::String(name))) = (rows, cols)
        && (matches!(value, Value::Matrix(_)) || !frame.names().iter().any(|own| **own == **name))
    {
        let column = new_column(pool, name, frame.rows(), &value)?;
        return select::put_column(Arc::make_mut(&mut frame), name, column).map(|()| Value::Frame(frame));
    }
    let is_named_column = matches!((rows, cols), (Selection::All, Selection::One(Value::String(_))));
    let rows = resolve_rows(frame.rows(), rows)?;
    let cols = resolve_columns(&frame, cols)?;
    let shape = Shape::new(rows.len(), cols.len());
    match (&value, cell_of(&value)) {
        (Value::Frame(source), _) => select::assign(Arc::make_mut(&mut frame), rows, &cols, source)?,
        (_, Some(cell)) if shape.cells() == 1 => Arc::make_mut(&mut frame).set(rows.start, cols[0], cell)?,
        (_, Some(cell)) if is_named_column => {
            let source =
                Frame::new(shape.rows, vec![Column::repeated(pool, type_of_scalar(&value), cell, shape.rows)?])?;
            select::assign(Arc::make_mut(&mut frame), rows, &cols, &source)?;
        }
        (_, Some(_)) => {
            let error = error!(Shape, "a scalar fills one cell of a frame, but {shape} cells are selected");
            return Err(error.with_help(format!("assign `frame(x, rows={}, cols={})`", shape.rows, shape.cols)));
        }
        (_, None) => {
            let error = error!(Type, "cannot assign {} to a part of a frame", value.describe());
            return Err(error.with_help("`as.frame(X)` converts it"));
        }
    }
    Ok(Value::Frame(frame))
}

/// What `F[, name] = value` adds. A scalar is repeated.
fn new_column(pool: &Pool, name: &str, rows: usize, value: &Value) -> Result<Column> {
    let shape = Shape::new(rows, 1);
    match (value, cell_of(value)) {
        (Value::Frame(frame), _) if frame.shape() == shape => Ok(frame.column(0).clone()),
        (Value::Matrix(matrix), _) if matrix.shape() == shape => convert::doubles(pool, &matrix.to_dense(pool)?),
        (_, Some(cell)) => Column::repeated(pool, type_of_scalar(value), cell, rows),
        _ => {
            let error = error!(Shape, "the column `{name}` takes a {shape} matrix or frame, not {}", value.describe());
            let is_row = value.matrix_shape() == Some(shape.transposed());
            Err(if is_row { error.with_help("`t(x)` turns a row into a column") } else { error })
        }
    }
}

/// The type of column that holds a scalar.
fn type_of_scalar(scalar: &Value) -> ColumnType {
    match scalar {
        Value::Int(_) => ColumnType::Int64,
        Value::Double(_) => ColumnType::Fp64,
        Value::Bool(_) => ColumnType::Boolean,
        _ => ColumnType::String,
    }
}

pub fn resolve_rows(count: usize, rows: Selection) -> Result<Range<usize>> {
    resolve(rows, count, Axis::Rows).map_err(|error| match rows {
        Selection::One(Value::String(name)) => error.with_help(format!("`F[, {name:?}]` selects a column by name")),
        _ => error,
    })
}

pub fn resolve_columns(frame: &Frame, cols: Selection) -> Result<Vec<usize>> {
    let column = |item: &Value| match item {
        Value::String(name) => frame.names().iter().position(|own| **own == **name).ok_or_else(|| {
            suggest(error!(Name, "the frame has no column `{name}`"), name, frame.names().iter().map(|own| &**own))
        }),
        _ => Ok(resolve(Selection::One(item), frame.cols(), Axis::Cols)?.start),
    };
    match cols {
        Selection::One(Value::List(list)) => list.items.iter().map(column).collect(),
        Selection::One(item) => Ok(vec![column(item)?]),
        Selection::All | Selection::Range(..) => Ok(resolve(cols, frame.cols(), Axis::Cols)?.collect()),
    }
}

/// A scalar as a cell.
pub(crate) fn cell_of(value: &Value) -> Option<Cell<'_>> {
    match value {
        Value::Int(int) => Some(Cell::Int(*int)),
        Value::Double(double) => Some(Cell::Double(*double)),
        Value::Bool(truth) => Some(Cell::Bool(*truth)),
        Value::String(text) => Some(Cell::Text(text)),
        _ => None,
    }
}

pub fn bind_columns(values: &[Value]) -> Result<Value> {
    Ok(bind::columns(&all_frames(values)?)?.into())
}

/// As [`bind_columns`], but the first becomes the result if nothing shares it.
pub fn add_columns(values: &mut [Value]) -> Result<Value> {
    if let [Value::Frame(first), rest @ ..] = values
        && let Some(first) = std::sync::Arc::get_mut(first)
    {
        bind::add_columns(first, &all_frames(rest)?)?;
        return Ok(std::mem::take(&mut values[0]));
    }
    bind_columns(values)
}

pub fn bind_rows(values: &[Value]) -> Result<Value> {
    Ok(bind::rows(&all_frames(values)?)?.into())
}

fn all_frames(values: &[Value]) -> Result<Vec<&Frame>> {
    let frames = values.iter().map(|value| match value {
        Value::Frame(frame) => Ok(&**frame),
        _ => Err(error!(Type, "a frame can be joined only with frames, not with {}", value.describe())
            .with_help("`as.frame(X)` converts it")),
    });
    frames.collect()
}

pub fn replace(frame: &Frame, pattern: &Value, replacement: &Value) -> Result<Value> {
    let cell = |role: &str, value| {
        cell_of(value)
            .ok_or_else(|| error!(Type, "`{role}` of `replace` must be a scalar, but is {}", value.describe()))
    };
    Ok(clean::replace(frame, cell("pattern", pattern)?, cell("replacement", replacement)?)?.into())
}

/// Keeps the rows or columns that `select` marks, or else those that are not empty. If none is left,
/// `empty_return` asks for one blank line.
pub fn remove_empty(frame: &Frame, rows: bool, select: Option<&Matrix>, empty_return: bool) -> Result<Value> {
    let keep = match select {
        Some(marks) if rows => marked(marks, frame.rows(), "rows")?,
        Some(marks) => marked(marks, frame.cols(), "columns")?,
        None if rows => select::rows_with_any(frame.rows(), frame.columns(), select::is_filled),
        None => frame.columns().iter().map(|column| column.cells().any(select::is_filled)).collect(),
    };
    let wants_blank = empty_return && !keep.contains(&true);
    let kept = match frame.columns().first() {
        _ if rows && wants_blank => select::blank_row(frame),
        _ if rows => select::rows_where(frame, &keep),
        Some(first) if wants_blank => {
            let nulls = Column::repeated(first.pool(), ColumnType::String, Cell::Null, frame.rows())?;
            Frame::new(frame.rows(), vec![nulls])
        }
        _ => select::part(frame, 0..frame.rows(), &(0..frame.cols()).filter(|&col| keep[col]).collect::<Vec<_>>()),
    };
    Ok(kept?.into())
}

fn marked(marks: &Matrix, count: usize, lines: &str) -> Result<Vec<bool>> {
    let shape = marks.shape();
    if shape != Shape::new(count, 1) && shape != Shape::new(1, count) {
        bail!(Shape, "`select` of `removeEmpty` needs one entry for each of {count} {lines}, but is {shape}");
    }
    Ok((0..count).map(|line| marks.get(line / shape.cols, line % shape.cols) != 0.0).collect())
}

pub fn to_matrix(pool: &Pool, frame: &Frame) -> Result<Matrix> {
    convert::to_matrix(pool, frame)
}

/// The one cell, with the type of its column. Null is the text `null` among text, and NaN among numbers.
pub fn to_scalar(frame: &Frame) -> Result<Value> {
    if frame.shape() != Shape::new(1, 1) {
        let error = error!(Shape, "only a 1 x 1 frame converts to a scalar, but this one is {}", frame.shape());
        return Err(error.with_help("`F[i, j]` selects one cell"));
    }
    let kind = frame.column(0).kind();
    Ok(match frame.get(0, 0) {
        Cell::Int(int) => int.into(),
        Cell::Double(number) | Cell::Float(number) => number.into(),
        Cell::Bool(truth) => truth.into(),
        // A missing boolean is no NaN, which would be true.
        Cell::Null if kind.is_integer() || kind.is_decimal() => f64::NAN.into(),
        Cell::Text(text) => text.into(),
        cell @ (Cell::Null | Cell::Char(_) | Cell::Hash(_)) => cell.to_string().into(),
    })
}

pub fn compare(op: BinaryOp, left: &Frame, right: &Frame) -> Result<Value> {
    Ok(ferrodml_frames::compare::compare(op, left, right)?.into())
}

/// The comparison of a frame with a scalar, on either side. Nothing for other operands.
pub fn compare_with_scalar(pool: &Pool, op: BinaryOp, a: &Value, b: &Value) -> Option<Result<Value>> {
    let (op, Value::Frame(frame), scalar) = frame_first(op, a, b) else { return None };
    Some(ferrodml_frames::compare::with_scalar(pool, op, frame, cell_of(scalar)?).map(Value::from))
}

/// The same comparison, with a scalar that stands on the left moved to the right.
pub(crate) fn frame_first<'v>(op: BinaryOp, a: &'v Value, b: &'v Value) -> (BinaryOp, &'v Value, &'v Value) {
    let mirrored = match op {
        BinaryOp::Less => BinaryOp::Greater,
        BinaryOp::LessEqual => BinaryOp::GreaterEqual,
        BinaryOp::Greater => BinaryOp::Less,
        BinaryOp::GreaterEqual => BinaryOp::LessEqual,
        symmetric => symmetric,
    };
    if a.is_scalar() { (mirrored, b, a) } else { (op, a, b) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::List;

    fn passenger() -> Frame {
        let row = Frame::of_texts(&Pool::for_tests(), ["Ada", "36", "7.25"]).unwrap();
        Frame::named(1, ["Name", "Age", "Fare"].map(Arc::from).into(), row.columns().to_vec()).unwrap()
    }

    fn row_of(value: Value) -> Vec<String> {
        let Value::Frame(frame) = value else { panic!("{value:?} is no frame") };
        frame.columns().iter().map(|column| column.get(0).to_string()).collect()
    }

    #[test]
    fn columns_are_read_and_written_by_name() {
        let names = List::unnamed(vec!["Fare".into(), "Name".into()]).into();
        assert_eq!(row_of(get(&passenger(), Selection::All, Selection::One(&names)).unwrap()), ["7.25", "Ada"]);
        let older =
            set(&Pool::for_tests(), passenger().into(), Selection::All, Selection::One(&"Age".into()), Value::Int(37));
        assert_eq!(row_of(older.unwrap()), ["Ada", "37", "7.25"]);
    }

    #[test]
    fn a_misspelt_name_gets_a_suggestion() {
        let error = get(&passenger(), Selection::All, Selection::One(&"fare".into())).unwrap_err();
        assert_eq!(error.help(), Some("did you mean `Fare`?"));
    }

    #[test]
    fn removing_everything_leaves_one_blank_line_if_asked() {
        let none = Matrix::one_cell(0.0);
        assert_eq!(row_of(remove_empty(&passenger(), true, Some(&none), true).unwrap()), ["null"; 3]);
        assert_eq!(remove_empty(&passenger(), true, Some(&none), false).unwrap().shape(), Some(Shape::new(0, 3)));
        assert!(remove_empty(&passenger(), false, Some(&none), true).is_err());
    }
}
