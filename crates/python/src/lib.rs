//! `ferrodml._native`, the extension behind the Python package. `python/ferrodml/_native.pyi` declares what it offers.
//!
//! The package's Python code brings the many kinds of array and table into a few plain forms. This crate moves those in
//! and out of the `ferrodml` crate, and runs scripts without the GIL.

mod engine;
mod error;
mod frame;
mod lent;
mod listener;
mod process;
mod relay;
mod script;
mod session;
mod value;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{engine::Engine, script::Script, session::Session, value::Value};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_command_line(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| ferrodml::run_command_line(arguments))
    }
}
