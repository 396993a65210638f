//! The tests of one file, and running one of them.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use ferrodml_compiler::sources::{Origin, Sources};
use ferrodml_compiler::{Interface, Level, Options, ScriptArguments};
use ferrodml_runtime::FileSystem;
use ferrodml_syntax::ast::{Call, Statement, StatementKind};

use super::assertions::show_values;
use crate::command_line::job::Job;
use crate::compilation::{Compilation, Execution};
use crate::{Engine, Error, ErrorKind, Result, RunOptions, Source, Style, lock};

const PREFIX: &str = "test_";
/// What the library's `expectError` prints before the text that it is given.
const EXPECT_ERROR: &str = "ferrodml test expects an error with: ";
const MOST_PRINTS: usize = 100;

pub(super) struct Suite<'e> {
    engine: &'e Engine,
    arguments: ScriptArguments,
    name: String,
    text: String,
    tests: Vec<String>,
}

/// What a test has said as it ran.
#[derive(Default)]
struct Transcript {
    latest: VecDeque<String>,
    dropped: usize,
    expected_error: Option<String>,
    /// The first expectation that another followed.
    unmet: Option<String>,
}

impl<'e> Suite<'e> {
    pub fn read(engine: &'e Engine, job: &Job, path: &Path) -> Result<Self> {
        let source = job.with_arguments(Source::file(path));
        let (arguments, (name, text)) = (source.script_arguments()?, source.read()?);
        // From the tokens, so that a syntax error fails the tests and does not hide them.
        let tokens = ferrodml_syntax::tokenize(Sources::MAIN, &text).0;
        let defined = ferrodml_syntax::token::definitions(&tokens).map(|at| &text[tokens[at].span.range()]);
        let tests: Vec<_> = defined.filter(|name| name.starts_with(PREFIX)).map(String::from).collect();
        let suite = Self { engine, arguments, name, text, tests };
        // An unclosed string or comment hides even the tokens.
        if suite.tests.is_empty()
            && suite.text.lines().any(|line| line.trim_start().starts_with(PREFIX) && line.contains('='))
        {
            engine.0.run(|| suite.load(PREFIX).map(drop), None)?;
        }
        Ok(suite)
    }

    pub fn tests(&self) -> impl Iterator<Item = &str> {
        self.tests.iter().map(String::as_str)
    }

    /// Fails with an account of what happened.
    pub fn run(&self, test: &str, options: RunOptions, style: Style) -> std::result::Result<(), String> {
        let transcript = Arc::new(Mutex::new(Transcript::default()));
        let (prints, warnings) = (transcript.clone(), transcript.clone());
        let options = options
            .on_print(move |text| lock(&prints).add(text))
            .on_warning(move |warning| lock(&warnings).add(&warning.render(style)));
        let outcome = options.perform(self.engine, |request, cancelled| {
            let (program, call) = self.load(test)?;
            let lowered = program.lower(call.as_slice(), &Interface { is_checked: true, ..Interface::default() });
            program.warnings().iter().for_each(|warning| request.warn(warning));
            let execution = Execution { request, cancelled, seed: request.seed, epoch: Instant::now() };
            program.execute(&program.compile(lowered?), &execution, &mut Vec::new(), &mut Vec::new())
        });
        lock(&transcript).verdict(outcome.err(), style)
    }

    /// Each test has a compilation of its own, so that a fault in one function fails only the tests that reach it.
    fn load(&self, test: &str) -> Result<(Compilation, Option<Statement>)> {
        let mut parsed = ferrodml_syntax::parse(Sources::MAIN, &self.text);
        show_values(&mut parsed.script);
        let function = parsed.script.functions.iter().find(|function| &*function.name.text == test);
        // The optimizer may drop unused work along with its failure, or move it before an expectation.
        let options =
            Options { arguments: self.arguments.clone(), level: Level::Plain, ..self.engine.0.options.clone() };
        let call = function.map(|function| {
            let (function, span) = (function.name.clone(), function.name.span);
            Statement {
                kind: StatementKind::Call(Call { namespace: None, function, arguments: Vec::new(), span }),
                span,
            }
        });
        let program = Compilation::with_options(self.engine, Arc::new(FileSystem), options);
        let loaded = program.compiling(|compiler| {
            compiler.sources.load_parsed(parsed, &self.name, self.text.clone(), Origin::User);
            compiler.take_errors()
        });
        loaded.map_err(|errors| program.error(errors))?;
        Ok((program, call))
    }
}

impl Transcript {
    fn add(&mut self, text: &str) {
        if let Some(expected) = text.strip_prefix(EXPECT_ERROR) {
            self.unmet = self.unmet.take().or(self.expected_error.replace(expected.into()));
            return;
        }
        self.latest.push_back(text.into());
        if self.latest.len() > MOST_PRINTS {
            self.latest.pop_front();
            self.dropped += 1;
        }
    }

    fn verdict(&self, error: Option<Error>, style: Style) -> std::result::Result<(), String> {
        let fault = match (error, &self.expected_error) {
            _ if let Some(text) = &self.unmet => {
                format!("error: expected an error with `{text}`, but the test reached another `expectError`")
            }
            (None, None) => return Ok(()),
            (Some(error), Some(text)) if error.message().contains(text) && error.kind() != ErrorKind::Internal => {
                return Ok(());
            }
            (None, Some(text)) => format!("error: expected an error with `{text}`, but the test ran to its end"),
            (Some(error), Some(text)) => format!("expected an error with `{text}`, but got:\n{}", error.render(style)),
            (Some(error), None) => error.render(style),
        };
        let dropped = (self.dropped > 0).then(|| format!("... {} earlier prints", self.dropped));
        Err(dropped.into_iter().chain(self.latest.iter().cloned()).chain([fault]).collect::<Vec<_>>().join("\n"))
    }
}
