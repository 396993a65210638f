//! Calling Python code from a thread that the interpreter may end at any moment.
//!
//! Before 3.14, a daemon thread that wants the GIL during shutdown is ended by `pthread_exit`. That unwinds its stack,
//! and our frames would then drop Python objects without the GIL. Such a thread must sleep for ever instead.
#![allow(unsafe_code)]

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

unsafe extern "C-unwind" {
    // PyO3 declares it as never unwinding.
    fn PyObject_CallObject(callable: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
}

struct SleepForEver;

impl Drop for SleepForEver {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

pub fn call(py: Python<'_>, listener: &Py<PyAny>, text: &str) -> PyResult<()> {
    let arguments = PyTuple::new(py, [text])?;
    let if_unwound = SleepForEver;
    // SAFETY: the GIL is held, both objects are alive, and `arguments` is a tuple.
    let result = unsafe { PyObject_CallObject(listener.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(if_unwound);
    // SAFETY: the call gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(py, result) }.map(drop)
}
