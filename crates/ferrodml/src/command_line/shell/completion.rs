//! Completing the names of variables and functions.

use std::collections::BTreeSet;

use rustyline::completion::Completer;

use crate::Session;

pub(super) struct Names(BTreeSet<String>);

impl Names {
    pub fn of(session: &Session) -> Self {
        Self(session.variables().chain(session.functions()).map(String::from).collect())
    }

    /// Where the name that ends `text` starts, and what could replace it. At the start of a line, Tab indents.
    fn candidates(&self, text: &str) -> (usize, Vec<String>) {
        let word =
            &text[text.trim_end_matches(|last: char| last.is_ascii_alphanumeric() || "_.:".contains(last)).len()..];
        // One colon is that of a range, and two follow the alias of a module.
        let is_range = |&(at, _): &(usize, &str)| !word[..at].ends_with(':') && !word[at + 1..].starts_with(':');
        let word = word.rmatch_indices(':').find(is_range).map_or(word, |(at, _)| &word[at + 1..]);
        let found = match word {
            "" if text.rsplit('\n').next().is_some_and(|line| line.trim().is_empty()) => vec!["  ".into()],
            "" => Vec::new(),
            _ => self.0.iter().filter(|name| name.starts_with(word)).cloned().collect(),
        };
        (text.len() - word.len(), found)
    }
}

impl Completer for Names {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &rustyline::Context) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.candidates(&line[..cursor]))
    }
}

impl rustyline::hint::Hinter for Names {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Names {}
impl rustyline::validate::Validator for Names {}
impl rustyline::Helper for Names {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_before_the_cursor_is_completed() {
        let names = Names(["as.matrix", "m::fit", "nrow", "nrows"].map(String::from).into());
        let completed = |text: &str| {
            let (start, found) = names.candidates(text);
            found.iter().map(|name| format!("{}{name}", &text[..start])).collect::<Vec<_>>()
        };
        assert_eq!(completed("X[1:nr"), ["X[1:nrow", "X[1:nrows"]);
        assert_eq!(completed("'é'+as.m"), ["'é'+as.matrix"]);
        assert_eq!(completed("1:m::"), ["1:m::fit"]);
        assert_eq!((completed("  "), completed("x = ")), (vec!["    ".into()], vec![]));
    }
}
