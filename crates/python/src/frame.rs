//! The columns of a frame as NumPy arrays, Arrow's buffers of text, and lists of strings.

use std::borrow::Cow;

use ferrodml::{Cell, Column, ColumnType, Frame};
use numpy::{Element, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString, PyTuple};

use crate::error::bad_value;

/// An array or packed text, with a mask of its missing cells if it has any; or else a list of strings in which `None` is
/// missing. Packed text is a pair: the bytes of all cells, and where each starts and the last ends.
type Cells<'py> = (Bound<'py, PyAny>, Option<Bound<'py, PyArray1<bool>>>);
/// A name, the cells, and the [`Column::encoding`].
pub type Named<'py> = (String, Cells<'py>, (Option<usize>, Option<String>));

pub fn from_python(columns: &[Named<'_>]) -> PyResult<Frame> {
    let encoded = |named @ (_, _, (categories, stand_in)): &Named<'_>| {
        Ok(column(named)?.with_encoding(*categories, stand_in.as_deref()))
    };
    Frame::new(columns.iter().map(encoded).collect::<PyResult<Vec<_>>>()?).map_err(bad_value)
}

fn column(named: &Named<'_>) -> PyResult<Column> {
    let (name, (values, _), _) = named;
    if let Ok(list) = values.cast::<PyList>() {
        let strings: Vec<Option<Bound<'_, PyString>>> = list.extract()?;
        let texts = strings.iter().map(|string| string.as_ref().map(|string| string.to_str()).transpose());
        Column::new(name, ColumnType::String, texts.collect::<PyResult<Vec<_>>>()?).map_err(bad_value)
    } else if values.is_instance_of::<PyTuple>() {
        unpack_texts(named)
    } else if values.is_instance_of::<PyArray1<f64>>() {
        numbers(named, ColumnType::Fp64, Cell::Double)
    } else if values.is_instance_of::<PyArray1<f32>>() {
        numbers(named, ColumnType::Fp32, |float: f32| Cell::Double(float.into()))
    } else if values.is_instance_of::<PyArray1<i64>>() {
        numbers(named, ColumnType::Int64, Cell::Int)
    } else if values.is_instance_of::<PyArray1<i32>>() {
        numbers(named, ColumnType::Int32, |int: i32| Cell::Int(int.into()))
    } else {
        numbers(named, ColumnType::Boolean, Cell::Bool)
    }
}

fn unpack_texts((name, (values, missing), _): &Named<'_>) -> PyResult<Column> {
    let (bytes, offsets): (PyReadonlyArray1<'_, u8>, PyReadonlyArray1<'_, i64>) = values.extract()?;
    let (bytes, offsets) = (bytes.as_slice()?, offsets.as_slice()?);
    let missing = missing.as_ref().map(|missing| missing.try_readonly()).transpose()?;
    let missing = missing.as_ref().map(|missing| missing.as_slice()).transpose()?.unwrap_or_default();
    let text = |ends: &[i64]| str::from_utf8(bytes.get(ends[0].try_into().ok()?..ends[1].try_into().ok()?)?).ok();
    let mut broken = None;
    let cells = offsets.windows(2).enumerate().map_while(|(row, ends)| {
        let cell = if missing.get(row) == Some(&true) { Some(Cell::Missing) } else { text(ends).map(Cell::Text) };
        broken = cell.is_none().then_some(row + 1);
        cell
    });
    let column = Column::new(name, ColumnType::String, cells).map_err(bad_value)?;
    broken.map_or(Ok(column), |row| Err(PyValueError::new_err(format!("column `{name}`: row {row} is not UTF-8"))))
}

fn numbers<T: Element + Copy>(
    (name, (values, missing), _): &Named<'_>,
    kind: ColumnType,
    cell: impl Fn(T) -> Cell<'static>,
) -> PyResult<Column> {
    let values = values.cast::<PyArray1<T>>()?.try_readonly()?;
    let missing = missing.as_ref().map(|missing| missing.try_readonly()).transpose()?;
    let missing = missing.as_ref().map(|missing| missing.as_slice()).transpose()?.unwrap_or_default();
    let rows = values.as_slice()?.iter().enumerate();
    let cells = rows.map(|(row, &value)| if missing.get(row) == Some(&true) { Cell::Missing } else { cell(value) });
    Column::new(name, kind, cells).map_err(bad_value)
}

pub fn to_python<'py>(py: Python<'py>, column: &Column, packed: bool) -> PyResult<Named<'py>> {
    let double = |cell: Cell<'_>| if let Cell::Double(double) = cell { double } else { f64::NAN };
    let int = |cell: Cell<'_>| if let Cell::Int(int) = cell { int } else { 0 };
    let cells = match column.kind() {
        ColumnType::Fp64 => array(py, column, double),
        ColumnType::Fp32 => array(py, column, |cell| double(cell) as f32),
        ColumnType::Int64 => array(py, column, int),
        ColumnType::Int32 => array(py, column, |cell| int(cell) as i32),
        ColumnType::Boolean => array(py, column, |cell| cell == Cell::Bool(true)),
        _ if packed => pack_texts(py, column)?,
        _ => (PyList::new(py, column.cells().map(text).collect::<Vec<_>>())?.into_any(), None),
    };
    let (categories, stand_in) = column.encoding();
    Ok((column.name().into(), cells, (categories, stand_in.map(String::from))))
}

fn array<'py, T: Element>(py: Python<'py>, column: &Column, value: impl Fn(Cell<'_>) -> T) -> Cells<'py> {
    let (values, missing): (Vec<_>, Vec<_>) = column.cells().map(|cell| (value(cell), cell == Cell::Missing)).unzip();
    (PyArray1::from_vec(py, values).into_any(), missing.contains(&true).then(|| PyArray1::from_vec(py, missing)))
}

fn pack_texts<'py>(py: Python<'py>, column: &Column) -> PyResult<Cells<'py>> {
    let (mut bytes, mut offsets, mut missing) = (Vec::new(), vec![0], Vec::new());
    for text in column.cells().map(text) {
        missing.push(text.is_none());
        bytes.extend_from_slice(text.unwrap_or_default().as_bytes());
        offsets.push(bytes.len() as i64);
    }
    let packed = (PyArray1::from_vec(py, bytes), PyArray1::from_vec(py, offsets)).into_pyobject(py)?;
    Ok((packed.into_any(), missing.contains(&true).then(|| PyArray1::from_vec(py, missing))))
}

fn text(cell: Cell<'_>) -> Option<Cow<'_, str>> {
    match cell {
        Cell::Text(text) => Some(text.into()),
        Cell::Char(character) => Some(character.to_string().into()),
        Cell::Int(hash) => Some(format!("{hash:x}").into()),
        _ => None,
    }
}
