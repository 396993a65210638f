//! The engine's errors and warnings as Python shows them.

use ferrodml::{Error, ErrorKind, Warning};
use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;

/// A `ferrodml.Error` with the parts of the diagnostic as attributes.
pub fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let build = || {
        let raised = py.import("ferrodml._errors")?.getattr("Error")?.call1((unlabelled(error, "error: "),))?;
        raised.setattr("kind", format!("{:?}", error.kind()).to_lowercase())?;
        raised.setattr("message", error.message())?;
        raised.setattr("help", error.help())?;
        if let Some(location) = error.location() {
            raised.setattr("file", location.file)?;
            raised.setattr("line", location.line)?;
            raised.setattr("column", location.column)?;
        }
        Ok(PyErr::from_value(raised))
    };
    build().unwrap_or_else(|failure| failure)
}

/// A fault in what the caller passed, and not in a script.
pub fn bad_value(error: Error) -> PyErr {
    PyValueError::new_err(error.message().to_owned())
}

/// A failure to hand over a result.
pub fn bad_result(py: Python<'_>, error: &Error) -> PyErr {
    match error.kind() {
        ErrorKind::Limit => PyMemoryError::new_err(error.message().to_owned()),
        _ => exception(py, error),
    }
}

pub fn warning_text(warning: &Warning) -> String {
    unlabelled(warning, "warning: ")
}

/// Python puts the name of the class where the label was.
fn unlabelled(diagnostic: &dyn ToString, label: &str) -> String {
    let text = diagnostic.to_string();
    text.strip_prefix(label).unwrap_or(&text).to_owned()
}
