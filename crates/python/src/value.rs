//! Values on their way between Python and the engine. A scalar is a Python scalar, and anything else a `Value`.

use ferrodml::{List, Matrix, Value as Dml};
use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayDyn, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyString};

use crate::error::{bad_result, bad_value};
use crate::{frame, lent};

/// A list may hold another many times over, so that a few statements make more items than any memory could.
const MOST_ITEMS: usize = 10_000_000;
const DEEPEST_LIST: usize = 100;
/// Copying fewer cells takes less time than getting the GIL back might.
const MANY_CELLS: usize = 1 << 18;

type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// A matrix, frame, list or tensor. The `take` methods leave it empty, so that they need not copy.
#[pyclass(module = "ferrodml._native")]
pub struct Value(Option<Dml>);

/// A value of the engine as an argument or result of the extension.
pub struct Plain(pub Dml);

#[pymethods]
impl Value {
    #[classattr]
    const DEEPEST_LIST: usize = DEEPEST_LIST;

    #[staticmethod]
    fn dense(array: Bound<'_, PyArrayDyn<f64>>) -> PyResult<Self> {
        lent::matrix(array).map(Self::of)
    }

    #[staticmethod]
    fn sparse(
        py: Python<'_>,
        shape: (usize, usize),
        offsets: PyReadonlyArray1<'_, usize>,
        columns: PyReadonlyArray1<'_, u32>,
        values: PyReadonlyArray1<'_, f64>,
    ) -> PyResult<Self> {
        let (offsets, columns, values) = (offsets.as_slice()?, columns.as_slice()?, values.as_slice()?);
        let build = || Matrix::sparse(shape.0, shape.1, offsets.to_vec(), columns.to_vec(), values.to_vec());
        detached_if_large(py, offsets.len() + values.len(), build).map(Self::of).map_err(bad_value)
    }

    #[staticmethod]
    fn frame(columns: Vec<frame::Named<'_>>) -> PyResult<Self> {
        frame::from_python(&columns).map(Self::of)
    }

    #[staticmethod]
    fn list(items: Vec<Plain>, names: Option<Vec<String>>) -> Self {
        let items = items.into_iter().map(|item| item.0);
        Self::of(match names {
            Some(names) => List::named(names.into_iter().zip(items)),
            None => List::new(items),
        })
    }

    #[getter]
    fn kind(&self) -> &'static str {
        match &self.0 {
            Some(Dml::Matrix(matrix)) if matrix.as_sparse().is_some() => "sparse",
            Some(Dml::Matrix(_)) => "dense",
            Some(Dml::Frame(_)) => "frame",
            Some(Dml::List(_)) => "list",
            _ => "opaque",
        }
    }

    #[getter]
    fn shape(&self) -> PyResult<(usize, usize)> {
        match &self.0 {
            Some(Dml::Matrix(matrix)) => Ok((matrix.rows(), matrix.cols())),
            Some(Dml::Frame(frame)) => Ok((frame.rows(), frame.cols())),
            _ => Err(not_a("matrix or frame")),
        }
    }

    /// The cells are copied only if the engine, an input or another result shares them.
    fn take_dense<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let Some(Dml::Matrix(matrix)) = self.0.take() else { return Err(not_a("matrix")) };
        let shape = (matrix.rows(), matrix.cols());
        let cells = detached_if_large(py, shape.0 * shape.1, || matrix.into_vec());
        let cells = cells.map_err(|error| bad_result(py, &error))?;
        Ok(Array2::from_shape_vec(shape, cells).expect("the cells fill the shape").into_pyarray(py))
    }

    fn take_sparse<'py>(
        &mut self,
        py: Python<'py>,
    ) -> PyResult<(Vector<'py, usize>, Vector<'py, u32>, Vector<'py, f64>)> {
        let matrix = self.0.take().and_then(Dml::into_matrix);
        let (offsets, columns, values) = matrix.as_ref().and_then(Matrix::as_sparse).ok_or_else(|| not_a("matrix"))?;
        Ok((PyArray1::from_slice(py, offsets), PyArray1::from_slice(py, columns), PyArray1::from_slice(py, values)))
    }

    /// Text is `packed` as in Arrow, or else comes as lists.
    fn take_columns<'py>(&mut self, py: Python<'py>, packed: bool) -> PyResult<Vec<frame::Named<'py>>> {
        let Some(Dml::Frame(frame)) = self.0.take() else { return Err(not_a("frame")) };
        frame.columns().map(|column| frame::to_python(py, &column, packed)).collect()
    }

    fn take_items(&mut self) -> PyResult<(Vec<Plain>, Option<Vec<String>>)> {
        let Some(Dml::List(list)) = self.0.take() else { return Err(not_a("list")) };
        let names = list.names().map(|names| names.map(String::from).collect());
        Ok((list.into_values().into_iter().map(Plain).collect(), names))
    }

    /// Fails on a list that is too deep or too large to be taken apart.
    fn check_extent(&self) -> PyResult<()> {
        let Some(Dml::List(list)) = &self.0 else { return Ok(()) };
        count_items(list, 1, &mut 0)
    }

    fn __repr__(&self) -> String {
        self.0.as_ref().map(Dml::to_string).unwrap_or_default()
    }
}

impl Value {
    fn of(value: impl Into<Dml>) -> Self {
        Self(Some(value.into()))
    }
}

impl<'py> FromPyObject<'_, 'py> for Plain {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(if let Ok(value) = object.cast::<Value>() {
            value.try_borrow()?.0.clone().ok_or_else(|| not_a("value any more"))?
        } else if let Ok(double) = object.cast::<PyFloat>() {
            double.value().into()
        } else if let Ok(truth) = object.cast::<PyBool>() {
            truth.is_true().into()
        } else if let Ok(text) = object.cast::<PyString>() {
            text.to_str()?.into()
        } else {
            object.extract::<i64>()?.into()
        }))
    }
}

impl<'py> IntoPyObject<'py> for Plain {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self.0 {
            Dml::Int(int) => int.into_bound_py_any(py),
            Dml::Double(double) => double.into_bound_py_any(py),
            Dml::Bool(truth) => truth.into_bound_py_any(py),
            Dml::String(text) => (&*text).into_bound_py_any(py),
            other => Value::of(other).into_bound_py_any(py),
        }
    }
}

fn count_items(list: &List, depth: usize, count: &mut usize) -> PyResult<()> {
    *count += list.len();
    if depth > DEEPEST_LIST {
        return Err(PyValueError::new_err(format!("lists are nested more than {DEEPEST_LIST} deep")));
    }
    if *count > MOST_ITEMS {
        return Err(PyValueError::new_err(format!("a list has more than {MOST_ITEMS} items in all")));
    }
    (0..list.len()).try_for_each(|position| match list.get(position) {
        Some(Dml::List(inner)) => count_items(&inner, depth + 1, count),
        _ => Ok(()),
    })
}

fn detached_if_large<T: Send>(py: Python<'_>, cells: usize, work: impl FnOnce() -> T + Send) -> T {
    if cells < MANY_CELLS { work() } else { py.detach(work) }
}

fn not_a(kind: &str) -> PyErr {
    PyTypeError::new_err(format!("this is not a {kind}"))
}
