//! The `ferrodml` command. It runs scripts as any other program would, through what `lib.rs` exports. Only the tools
//! for writing them reach into the compiler.

mod flags;
mod format;
mod job;
mod language_server;
mod scripts;
mod shell;
mod sites;
mod testing;

use std::ffi::OsString;
use std::io::Write;

use flags::{Command, Topic};

use crate::{Engine, Error, Style, manual};

/// Why the command ends without success, with the text for standard error.
enum Failure {
    /// Status 2.
    CommandLine(String),
    /// Status 1.
    Script(String),
    /// Status 1, for errors that have been shown.
    Reported,
    /// Status 141, without a word, as if `SIGPIPE` had ended the process.
    OutputClosed,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Script(error.render(Style::for_stderr()))
    }
}

/// Does what the `ferrodml` command does for these arguments, which do not include the program's name, and gives the
/// exit status.
pub fn run_command_line(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    run_words(arguments.into_iter().map(Into::into).collect())
}

/// The command is also a shared object, so no code that uses a thread-local may be compiled into `main.rs`.
#[inline(never)]
fn run_words(words: Vec<OsString>) -> u8 {
    let (status, text) = match flags::parse(words).and_then(perform) {
        Ok(()) => return 0,
        Err(Failure::Reported) => return 1,
        Err(Failure::OutputClosed) => return 141,
        Err(Failure::CommandLine(message)) => (2, format!("error: {message}\n`ferrodml --help` lists the options.")),
        Err(Failure::Script(text)) => (1, text),
    };
    tell(&text);
    status
}

fn perform(command: Command) -> Result<(), Failure> {
    match command {
        Command::Help => show(flags::USAGE.trim_end()),
        Command::Version => show(concat!("ferrodml ", env!("CARGO_PKG_VERSION"))),
        Command::Clean => {
            tell("ferrodml keeps no working folders, so there is nothing to clean");
            Ok(())
        }
        Command::Doc(Topic::Index) => show(manual::index().trim_end()),
        Command::Doc(Topic::Everything) => show(manual::markdown().trim_end()),
        Command::Doc(Topic::Named(name)) => show(manual::entry(&name)?.trim_end()),
        Command::Doc(Topic::File(path, name)) => show(&manual::entries_in(&Engine::new(), &path, name.as_deref())?),
        Command::Format { paths, only_checks } => format::run(&paths, only_checks),
        Command::Test { paths, filter, job } => testing::run(&paths, &filter, &job),
        Command::LanguageServer(job) => language_server::serve(&job),
        Command::Run(source, job) => job.run(*source),
        Command::Shell(first, job) => shell::run(&job, first.map(|first| *first)),
        Command::Check(source, job) => job.check(*source),
        Command::Worker(settings, job) => sites::serve(*settings, &job),
        Command::Trust(words, job) => sites::trust(&words, &job),
        Command::Replay { trace, output, job } => job.replay(&trace, output.as_deref()),
    }
}

/// Writes a line to standard output.
fn show(text: &str) -> Result<(), Failure> {
    writeln!(std::io::stdout(), "{text}").map_err(output_failure)
}

fn output_failure(cause: std::io::Error) -> Failure {
    match cause.kind() {
        std::io::ErrorKind::BrokenPipe => Failure::OutputClosed,
        _ => Failure::Script(format!("error: cannot write the output: {cause}")),
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
fn tell(text: &str) {
    drop(writeln!(std::io::stderr(), "{text}"));
}
