//! The functions and modules that last from one cell of a notebook to the next.

use std::collections::HashMap;

use ferrodml::{Source, Value};
use pyo3::prelude::*;

use crate::error::bad_result;
use crate::process::OfProcess;
use crate::relay::{self, Request};
use crate::value::Plain;

#[pyclass(module = "ferrodml._native")]
pub struct Session {
    session: OfProcess<ferrodml::Session>,
    offered: HashMap<String, Value>,
}

impl Session {
    pub fn new(session: ferrodml::Session) -> Self {
        Self { session: OfProcess::new(session), offered: HashMap::new() }
    }
}

#[pymethods]
impl Session {
    /// Sets a variable, unless no script could use its name.
    fn offer(&mut self, name: String, value: Plain) {
        // The session may hold a frame in a wrapping of its own.
        if let Ok(held) = self.session.set(&name, value.0).and_then(|()| self.session.get(&name)) {
            self.offered.insert(name, held);
        }
    }

    /// Gives the value of a bare expression at the end of the text.
    fn run(&mut self, py: Python<'_>, name: &str, text: &str, request: Request) -> PyResult<Option<Plain>> {
        let source = Source::text(text).name(name);
        Ok(relay::run(py, &request, |options| self.session.run_with(source, options))?.map(Plain))
    }

    #[getter]
    fn variables(&self) -> Vec<&str> {
        self.session.variables().collect()
    }

    /// Removes a variable, and gives its value unless that is the one that was offered.
    fn take(&mut self, py: Python<'_>, name: &str) -> PyResult<Option<Plain>> {
        let (value, offered) = (py.detach(|| self.session.get(name)), self.offered.remove(name));
        self.session.remove(name);
        let value = value.map_err(|error| bad_result(py, &error))?;
        Ok((!offered.is_some_and(|offered| offered.is_clone_of(&value))).then_some(Plain(value)))
    }
}
