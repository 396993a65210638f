//! A NumPy array as a matrix, without a copy.
#![allow(unsafe_code)]

use std::sync::Arc;

use ferrodml::Matrix;
use numpy::{PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::bad_value;

struct Lent {
    cells: *const [f64],
    _array: Py<PyArrayDyn<f64>>,
}

// SAFETY: the pointer stands for a shared borrow of the array's cells, and `Py` may be sent and shared.
unsafe impl Send for Lent {}
// SAFETY: as above.
unsafe impl Sync for Lent {}

impl AsRef<[f64]> for Lent {
    fn as_ref(&self) -> &[f64] {
        // SAFETY: NumPy neither frees nor moves the cells of an array to which we hold a reference.
        unsafe { &*self.cells }
    }
}

/// A matrix that reads the cells of `array`, which must be aligned and in C order. A vector is a column.
pub fn matrix(array: Bound<'_, PyArrayDyn<f64>>) -> PyResult<Matrix> {
    let (rows, cols) = match *array.shape() {
        [rows] => (rows, 1),
        [rows, cols] if array.is_c_contiguous() => (rows, cols),
        _ => return Err(PyValueError::new_err("a matrix has one or two dimensions, in C order")),
    };
    // SAFETY: the engine never writes lent cells. That Python code leaves them alone during a run is a documented
    // rule, as it is for NumPy's own functions that release the GIL.
    let cells: *const [f64] = if array.is_empty() { &[] } else { unsafe { array.as_slice()? } };
    Matrix::shared(rows, cols, Arc::new(Lent { cells, _array: array.unbind() })).map_err(bad_value)
}
