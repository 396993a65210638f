//! The shell's input from a person: prompts, line editing, history and Ctrl-C.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config};

use super::Shell;
use super::completion::Names;
use crate::Source;
use crate::command_line::{Failure, tell};

type Editor = rustyline::Editor<Names, FileHistory>;

const GREETING: &str =
    concat!("ferrodml ", env!("CARGO_PKG_VERSION"), ". `:help` lists the commands, and Ctrl-D leaves.");
const PROMPT: &str = "dml> ";
const CONTINUATION: &str = "...  ";
const MOST_HISTORY: usize = 5000;

pub(super) fn converse(shell: &mut Shell, first: Option<Source>) -> Result<(), Failure> {
    let interrupted = shell.interrupted.clone();
    if let Err(cause) = ctrlc::set_handler(move || interrupted.store(true, Relaxed)) {
        tell(&format!("warning: Ctrl-C cannot interrupt a run: {cause}"));
    }
    let unusable = |cause| Failure::Script(format!("error: cannot use the terminal: {cause}"));
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(MOST_HISTORY);
    let mut editor = config.and_then(|config| Editor::with_config(config.build())).map_err(unusable)?;
    let mut history = history_file();
    // The first session has no file yet.
    history.iter().for_each(|file| drop(editor.load_history(file)));
    tell(GREETING);
    if first.is_some_and(|script| shell.evaluate(script).is_break()) {
        return Ok(());
    }
    for number in 1_u64.. {
        editor.set_helper(Some(Names::of(&shell.session)));
        let Some(entry) = read_entry(&mut editor, shell).map_err(unusable)? else { break };
        if let Err(cause) = remember(&mut editor, &entry, history.as_ref()) {
            tell(&format!("warning: the history cannot be saved: {cause}"));
            history = None;
        }
        shell.width = editor.dimensions().map_or(shell.width, |(width, _)| width.into());
        if shell.enter(format!("<input {number}>"), &entry).is_break() {
            break;
        }
    }
    Ok(())
}

/// Reads lines until they are whole statements. Nothing at Ctrl-D.
fn read_entry(editor: &mut Editor, shell: &Shell) -> rustyline::Result<Option<String>> {
    let mut entry = String::new();
    loop {
        match editor.readline(if entry.is_empty() { PROMPT } else { CONTINUATION }) {
            Ok(line) if entry.is_empty() && line.trim().is_empty() => {}
            Ok(line) => {
                entry += &line;
                if !shell.needs_more(&entry) {
                    return Ok(Some(entry));
                }
                entry.push('\n');
            }
            Err(ReadlineError::Interrupted) => entry.clear(),
            // Running an unfinished entry shows what it lacks.
            Err(ReadlineError::Eof) => return Ok(Some(entry).filter(|entry| !entry.is_empty())),
            // Bytes that are not UTF-8 are no reason to lose the variables.
            Err(ReadlineError::Io(cause)) if cause.kind() == std::io::ErrorKind::InvalidData => {
                tell("error: the input is not valid UTF-8");
            }
            Err(other) => return Err(other),
        }
    }
}

/// Saves at once, so that neither a crash nor a second shell loses the entry.
fn remember(editor: &mut Editor, entry: &str, file: Option<&PathBuf>) -> rustyline::Result<()> {
    editor.add_history_entry(entry.trim_end())?;
    let Some(file) = file else { return Ok(()) };
    file.parent().map(std::fs::create_dir_all).transpose()?;
    editor.append_history(file)
}

fn history_file() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("ferrodml/history"))
}
