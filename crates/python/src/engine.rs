//! An engine, made from the package's settings.

use std::path::PathBuf;

use ferrodml::{EngineBuilder, Execution, Function, Gpu, Optimization, Source};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::error::{bad_value, exception, warning_text};
use crate::process::OfProcess;
use crate::script::Script;
use crate::session::Session;
use crate::value::Plain;

/// A name, a type and a default.
type Parameter = (String, &'static str, Option<String>);
/// A name, parameters, results and a manual entry.
pub type Described = (String, Vec<Parameter>, Vec<Parameter>, String);

#[pyclass(frozen, module = "ferrodml._native")]
pub struct Engine(OfProcess<ferrodml::Engine>);

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, settings: Vec<(String, Bound<'_, PyAny>)>) -> PyResult<Self> {
        let builder = settings.iter().try_fold(ferrodml::Engine::builder(), |builder, (name, value)| {
            apply(builder, name, value).map_err(|cause| {
                let text = format!("`{name}` cannot be {value:?}: {}", cause.value(py));
                if cause.is_instance_of::<PyTypeError>(py) {
                    PyTypeError::new_err(text)
                } else {
                    PyValueError::new_err(text)
                }
            })
        })?;
        py.detach(|| builder.build()).map(|engine| Self(OfProcess::new(engine))).map_err(bad_value)
    }

    fn compile(
        &self,
        py: Python<'_>,
        text: &str,
        file: Option<&str>,
        inputs: Vec<String>,
        outputs: Vec<String>,
        args: Vec<(String, Plain)>,
    ) -> PyResult<Script> {
        let source = file.into_iter().fold(Source::text(text).inputs(inputs).outputs(outputs), Source::name);
        let source = args.into_iter().fold(source, |source, (name, value)| source.argument(&name, value.0));
        let script = py.detach(|| self.0.compile(source)).map_err(|error| exception(py, &error))?;
        Ok(Script(OfProcess::new(script)))
    }

    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0.warnings().iter().map(warning_text).collect()
    }

    fn session(&self) -> Session {
        Session::new(self.0.session())
    }

    fn functions(&self, py: Python<'_>, file: Option<&str>) -> PyResult<Vec<Described>> {
        let found = py.detach(|| file.map_or_else(|| Ok(Function::library()), |file| self.0.functions_in(file)));
        Ok(found.map_err(|error| exception(py, &error))?.into_iter().map(described).collect())
    }
}

/// `python/ferrodml/_settings.py` declares and documents the names.
fn apply(builder: EngineBuilder, name: &str, value: &Bound<'_, PyAny>) -> PyResult<EngineBuilder> {
    Ok(match name {
        "threads" => builder.threads(value.extract()?),
        "library" => builder.library(value.extract::<PathBuf>()?),
        "memory" => builder.memory(size(value)?.try_into()?),
        "temp_dir" => builder.temp_dir(value.extract::<PathBuf>()?),
        "keys" => builder.keys(value.extract::<PathBuf>()?),
        "cache" => builder.cache(value.extract::<PathBuf>()?),
        "cache_size" => builder.cache_size(size(value)?),
        "lineage" => builder.lineage(value.extract()?),
        "spark" => builder.spark(value.extract::<String>()?),
        "spark_conf" => {
            let properties = value.extract::<Vec<(String, String)>>()?;
            properties.into_iter().fold(builder, |builder, (key, value)| builder.spark_conf(key, value))
        }
        "execution" => builder.execution(match &*value.extract::<String>()? {
            "singlenode" => Execution::SingleNode,
            "hybrid" => Execution::Hybrid,
            "spark" => Execution::Spark,
            _ => return Err(PyValueError::new_err("the modes are singlenode, hybrid and spark")),
        }),
        "gpu" => builder.gpu(match (value.extract(), value.extract()) {
            (Ok(false), _) => Gpu::Off,
            (Ok(true), _) => Gpu::Auto,
            (_, Ok("force")) => Gpu::Force,
            _ => return Err(PyValueError::new_err("the choices are False, True and \"force\"")),
        }),
        "gpu_memory" => builder.gpu_memory(size(value)?.try_into()?),
        "opt_level" => builder.optimization(match value.extract::<i64>()? {
            0 => Optimization::None,
            1 => Optimization::Memory,
            2 => Optimization::Full,
            _ => return Err(PyValueError::new_err("the levels are 0, 1 and 2")),
        }),
        _ => return Err(PyTypeError::new_err("there is no such setting")),
    })
}

/// A number of bytes, or a text such as `8G`.
fn size(value: &Bound<'_, PyAny>) -> PyResult<u64> {
    let Ok(text) = value.extract::<&str>() else { return value.extract() };
    ferrodml::parse_size(text)
        .ok_or_else(|| PyValueError::new_err("a size is a number of bytes, or a text such as \"8G\""))
}

pub fn described(function: Function) -> Described {
    let plain = |all: Vec<ferrodml::Parameter>| all.into_iter().map(|one| (one.name, one.type_name, one.default));
    (function.name, plain(function.parameters).collect(), plain(function.results).collect(), function.doc)
}
