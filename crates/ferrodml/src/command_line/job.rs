//! What the flags ask for, and checking and running a script accordingly.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::{Failure, tell};
use crate::{
    Engine, EngineBuilder, Error, ErrorKind, Explain, RunOptions, Script, Source, Statistics, Style, Value, Warning,
};

const DEFAULT_CONFIGURATION: &str = "SystemDS-config.xml";

#[derive(Default)]
pub(super) struct Job {
    pub engine: EngineBuilder,
    pub configuration: Option<PathBuf>,
    pub arguments: Vec<(String, Value)>,
    pub seed: Option<i64>,
    pub explain: Option<Explain>,
    /// How many rows each table of the statistics has.
    pub statistics: Option<usize>,
    pub whole_stack: bool,
}

impl Job {
    /// Applies one method of the engine's builder.
    pub fn set<T>(&mut self, setting: impl FnOnce(EngineBuilder, T) -> EngineBuilder, value: T) {
        self.engine = setting(std::mem::take(&mut self.engine), value);
    }

    pub fn run(&self, source: Source) -> Result<(), Failure> {
        let (script, mut statistics) = (self.compile(source)?, Statistics::new());
        let outcome = script.run_with([], self.options(&mut statistics));
        self.report(&statistics);
        outcome.map(drop).map_err(|error| self.failure(&error))
    }

    pub fn check(&self, source: Source) -> Result<(), Failure> {
        let script = self.compile(source)?;
        script.check().map_err(|error| self.failure(&error))?;
        if let Some(form) = self.explain {
            tell(&script.explain(form)?);
        }
        self.report(&script.statistics());
        Ok(())
    }

    pub fn replay(&self, trace: &str, output: Option<&str>) -> Result<(), Failure> {
        self.engine()?.replay(trace, output, RunOptions::new()).map(drop).map_err(|error| self.failure(&error))
    }

    pub fn engine(&self) -> Result<Engine, Failure> {
        let mut builder = self.engine.clone().progress(std::io::stderr().is_terminal());
        let default = Some(Path::new(DEFAULT_CONFIGURATION)).filter(|file| file.is_file());
        if let Some(file) = self.configuration.as_deref().or(default) {
            builder = builder.configuration(file);
        }
        let engine = builder.build().map_err(|error| Failure::CommandLine(error.message().into()))?;
        self.warn(engine.warnings());
        Ok(engine)
    }

    pub fn with_arguments(&self, source: Source) -> Source {
        self.arguments.iter().fold(source, |source, (name, value)| source.argument(name, value.clone()))
    }

    pub fn options<'a>(&self, statistics: &'a mut Statistics) -> RunOptions<'a> {
        let mut options = RunOptions::new();
        if let Some(seed) = self.seed {
            options = options.seed(seed);
        }
        if let Some(form) = self.explain {
            options = options.explain(form, tell);
        }
        if self.statistics.is_some() {
            options = options.record(statistics);
        }
        options
    }

    pub fn report(&self, statistics: &Statistics) {
        if let Some(rows) = self.statistics {
            tell(&format!("{statistics:.*}", rows.min(u16::MAX.into())));
        }
    }

    pub fn style(&self) -> Style {
        Style::for_stderr().whole_stack(self.whole_stack)
    }

    fn compile(&self, source: Source) -> Result<Script, Failure> {
        let script = self.engine()?.compile(self.with_arguments(source)).map_err(|error| self.failure(&error))?;
        self.warn(script.warnings());
        self.warn(&script.unread_arguments());
        Ok(script)
    }

    fn failure(&self, error: &Error) -> Failure {
        if error.kind() == ErrorKind::OutputClosed {
            return Failure::OutputClosed;
        }
        self.warn(error.warnings());
        Failure::Script(error.render(self.style()))
    }

    fn warn(&self, warnings: &[Warning]) {
        warnings.iter().for_each(|warning| tell(&warning.render(self.style())));
    }
}
