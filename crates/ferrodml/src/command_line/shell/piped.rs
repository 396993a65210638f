//! The shell's input from a pipe or a file. Each entry runs as soon as its last line has come.

use std::io::BufRead;
use std::ops::ControlFlow;

use super::Shell;
use crate::command_line::Failure;

#[derive(Default)]
struct Entry {
    text: String,
    first_line: usize,
    /// It is whole, unless the next line of code starts with `else`.
    may_get_else: bool,
}

pub(super) fn follow(shell: &mut Shell) -> Result<(), Failure> {
    let mut entry = Entry::default();
    for (number, line) in (1..).zip(std::io::stdin().lock().split(b'\n')) {
        let line = line.map_err(|cause| Failure::Script(format!("error: cannot read the input: {cause}")))?;
        if entry.add(shell, number, &String::from_utf8_lossy(&line)).is_break() {
            return Ok(());
        }
    }
    let _ = entry.run(shell);
    Ok(())
}

impl Entry {
    fn add(&mut self, shell: &mut Shell, number: usize, line: &str) -> ControlFlow<()> {
        let code = line.trim_start();
        let has_code = !code.is_empty() && !code.starts_with('#');
        let first_word = code.split(|character: char| !character.is_ascii_alphanumeric() && character != '_').next();
        if self.may_get_else && has_code && first_word != Some("else") {
            self.run(shell)?;
        }
        if self.text.is_empty() {
            if !has_code {
                return ControlFlow::Continue(());
            }
            self.first_line = number;
        }
        self.text.extend([line, "\n"]);
        let needs_more = shell.needs_more(&self.text);
        self.may_get_else = !needs_more && shell.needs_more(&format!("{}else", self.text));
        if needs_more || self.may_get_else { ControlFlow::Continue(()) } else { self.run(shell) }
    }

    fn run(&mut self, shell: &mut Shell) -> ControlFlow<()> {
        let Self { text, first_line, .. } = std::mem::take(self);
        shell.enter(format!("<input from line {first_line}>"), &text)
    }
}
