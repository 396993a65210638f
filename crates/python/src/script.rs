//! A compiled script.

use ferrodml::Explain;
use pyo3::prelude::*;

use crate::engine::{Described, described};
use crate::error::{exception, warning_text};
use crate::process::OfProcess;
use crate::relay::{self, Request};
use crate::value::Plain;

#[pyclass(frozen, module = "ferrodml._native")]
pub struct Script(pub OfProcess<ferrodml::Script>);

#[pymethods]
impl Script {
    /// Takes the inputs, and gives the outputs, in the order of their names.
    fn run(&self, py: Python<'_>, inputs: Vec<Plain>, request: Request) -> PyResult<Vec<Plain>> {
        // With clones, the last reference to a lent array is let go here, where the GIL is held.
        let named = || self.0.inputs().zip(inputs.iter().map(|input| input.0.clone()));
        let outputs = relay::run(py, &request, |options| self.0.run_with(named(), options))?;
        Ok(outputs.into_values().map(Plain).collect())
    }

    fn explain(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.0.explain(Explain::Text)).map_err(|error| exception(py, &error))
    }

    fn functions(&self) -> Vec<Described> {
        self.0.functions().into_iter().map(described).collect()
    }

    #[getter]
    fn matrix_inputs(&self) -> Vec<&str> {
        self.0.matrix_inputs().collect()
    }

    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0.warnings().iter().map(warning_text).collect()
    }
}
