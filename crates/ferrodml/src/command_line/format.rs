//! `ferrodml fmt`.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use ferrodml_compiler::sources::Origin;
use ferrodml_runtime::{FileSystem, read_script};
use ferrodml_syntax::Parsed;
use ferrodml_system::Access;

use super::scripts::scripts_at;
use super::{Failure, output_failure, show, tell};
use crate::compilation::Compilation;
use crate::{Engine, Error, ErrorKind, Result, Style};

const STANDARD_INPUT: &str = "-";

pub(super) fn run(paths: &[String], only_checks: bool) -> std::result::Result<(), Failure> {
    let (engine, mut is_fine) = (Engine::new(), true);
    for path in paths {
        let scripts = if path == STANDARD_INPUT { vec![Ok(path.into())] } else { scripts_at(path).collect() };
        for script in scripts {
            let outcome = script.and_then(|script| Ok((before_and_after(&engine, &script)?, script)));
            let failure = match outcome {
                Ok(([_, after], _)) if path == STANDARD_INPUT && !only_checks => {
                    io::stdout()
                        .write_all(after.as_bytes())
                        .and_then(|()| io::stdout().flush())
                        .map_err(output_failure)?;
                    None
                }
                Ok(([before, after], _)) if before == after => None,
                Ok(([before, after], script)) if only_checks => {
                    let same_lines = before
                        .split_inclusive('\n')
                        .zip(after.split_inclusive('\n'))
                        .take_while(|(old, new)| old == new)
                        .count();
                    show(&format!("{}:{}: not formatted", script.display(), same_lines + 1))?;
                    is_fine = false;
                    None
                }
                Ok(([_, after], script)) => replace(&script, &after).err().map(|cause| failed("write", &script, cause)),
                Err(error) => Some(error),
            };
            if let Some(error) = failure {
                tell(&error.render(Style::for_stderr()));
                is_fine = false;
            }
        }
    }
    if is_fine { Ok(()) } else { Err(Failure::Reported) }
}

fn before_and_after(engine: &Engine, path: &Path) -> Result<[String; 2]> {
    let text = read(path).map_err(|cause| failed("format", path, cause))?;
    let format = || {
        ferrodml_syntax::format(&text).map_err(|errors| {
            let program = Compilation::new(engine, Arc::new(FileSystem), Default::default());
            let diagnostics = program.compiling(|compiler| {
                let (parsed, name) = (Parsed { errors, ..Parsed::default() }, path.display().to_string());
                compiler.sources.load_parsed(parsed, &name, text.clone(), Origin::User);
                std::mem::take(&mut compiler.sources.errors)
            });
            program.error(diagnostics)
        })
    };
    engine.0.run(format, None).map(|formatted| [text, formatted])
}

/// A run makes the best of other encodings, but writing that back would lose characters.
fn read(path: &Path) -> io::Result<String> {
    let source: Box<dyn Read> = match path {
        _ if path == STANDARD_INPUT => Box::new(io::stdin()),
        _ if path.is_file() => Box::new(File::open(path)?),
        _ => return Err(io::Error::other("it is not a regular file")),
    };
    String::from_utf8(read_script(source)?).map_err(|error| {
        let line =
            1 + error.as_bytes()[..error.utf8_error().valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
        io::Error::other(format!("line {line} is not UTF-8; save the file in that encoding"))
    })
}

/// Replaces the file in one step. A link to it stays a link.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    if fs::metadata(&path)?.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    staged.write_all(text.as_bytes())?;
    staged.as_file().sync_all()?;
    if let Some(access) = Access::of(&path)? {
        access.give(staged.path())?;
    }
    staged.persist(path).map(drop).map_err(|failure| failure.error)
}

fn failed(action: &str, path: &Path, cause: io::Error) -> Error {
    Error::new(ErrorKind::File, format!("cannot {action} {}: {cause}", path.display()))
}
