//! The `ferrodml` command.

mod command_line;
mod config;
mod manual;
mod report;
mod script;
mod statistics;

use std::io::Write;
use std::process::ExitCode;

use command_line::Command;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Why the command ends without success, with the text for standard error.
pub enum Failure {
    /// Status 2.
    CommandLine(String),
    /// Status 1.
    Script(String),
}

fn main() -> ExitCode {
    let (status, text) = match command_line::parse(std::env::args_os().skip(1)).and_then(perform) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::CommandLine(message)) => (2, format!("error: {message}\n`ferrodml --help` lists the options.")),
        Err(Failure::Script(text)) => (1, text),
    };
    tell(&text);
    ExitCode::from(status)
}

fn perform(command: Command) -> Result<(), Failure> {
    match command {
        Command::Help => show(command_line::USAGE.trim_end()),
        Command::Version => show(concat!("ferrodml ", env!("CARGO_PKG_VERSION"))),
        Command::Clean => {
            tell("ferrodml keeps no working folders, so there is nothing to clean");
            Ok(())
        }
        Command::Doc(topic) => show(manual::page(&topic)?.trim_end()),
        Command::Script(job) => script::perform(*job),
    }
}

/// Writes a line to standard output. A reader that has gone away is no error.
fn show(text: &str) -> Result<(), Failure> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Failure::Script(format!("error: cannot write the output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Writes a line to standard error. If that fails, there is nowhere left to say so.
fn tell(text: &str) {
    drop(writeln!(std::io::stderr(), "{text}"));
}
