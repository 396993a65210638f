//! Going on after an error, without reporting its echoes.

use super::{Parser, Result};
use crate::Problem;
use crate::token::{Bracket, Fault, Keyword, Kind};

const MOST_ERRORS: usize = 10;

impl Parser<'_> {
    /// Applies the rule for one statement. If that fails, notes the error and moves on to the next statement.
    pub(super) fn recovering<T>(&mut self, rule: fn(&mut Self) -> Result<T>) -> Option<T> {
        let start = self.at;
        rule(self).map_err(|problem| self.recover(start, problem)).ok()
    }

    /// Reports a problem after which the rest of the text cannot be trusted.
    pub(super) fn give_up(&mut self, problem: Box<Problem>) -> Box<Problem> {
        if !self.gave_up {
            self.note_early_end(&problem);
            self.parsed.errors.push((*problem).clone());
        }
        self.stop();
        problem
    }

    fn stop(&mut self) {
        self.gave_up = true;
        self.at = self.tokens.len() - 1;
    }

    fn recover(&mut self, start: usize, problem: Box<Problem>) {
        if self.gave_up {
            return;
        }
        self.note_early_end(&problem);
        if let Some(cause) = self.runaway_string() {
            self.give_up(cause);
            return;
        }
        if !self.is_echo(start, &problem) {
            self.parsed.errors.push(*problem);
        }
        self.at = self.next_statement(start);
        if self.parsed.errors.len() == MOST_ERRORS || self.kind() == Kind::End {
            self.stop();
        }
    }

    fn is_echo(&self, start: usize, problem: &Problem) -> bool {
        let errors = &self.parsed.errors;
        match self.token_at(start).kind {
            // The `if` or `{` that these belong to may have been skipped.
            Kind::Keyword(Keyword::Else) | Kind::Close(_) => !errors.is_empty(),
            _ if self.kind() == Kind::Invalid(Fault::DottedName) => {
                errors.iter().any(|earlier| earlier.message == problem.message)
            }
            _ => false,
        }
    }

    /// Where the first statement after the broken one at `start` seems to begin. That is always after `start`.
    fn next_statement(&self, start: usize) -> usize {
        let mut position = start;
        loop {
            position = self.token_at(position).closer.map_or(position, |closer| closer as usize) + 1;
            match self.token_at(position).kind {
                Kind::End => return self.tokens.len() - 1,
                Kind::Close(Bracket::Curly) if position >= self.at => return position,
                _ if position >= self.at && self.seems_to_start_statement(position) => return position,
                _ => {}
            }
        }
    }

    fn seems_to_start_statement(&self, position: usize) -> bool {
        let (before, token) = (self.token_at(position - 1).kind, self.token_at(position));
        let continues = before.is_assignment() || matches!(before, Kind::Infix(_) | Kind::Comma | Kind::Open(_));
        let after = self.token_at(position + 1).kind;
        let opens = match token.kind {
            Kind::Name | Kind::QualifiedName | Kind::Invalid(Fault::DottedName) => {
                matches!(after, Kind::Equals | Kind::Arrow | Kind::PlusEquals | Kind::Open(_) | Kind::Infix(_))
            }
            Kind::Keyword(keyword) => {
                matches!(keyword, Keyword::If | Keyword::For | Keyword::Parfor | Keyword::While | Keyword::Source)
            }
            kind => kind == Kind::Open(Bracket::Square),
        };
        (token.starts_line || before == Kind::Semicolon) && opens && !continues
    }
}
