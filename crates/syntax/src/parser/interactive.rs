//! Text that is typed into a shell: it may end in a bare expression, or before its last statement does.

use super::{Parser, Result};
use crate::token::{Bracket, Fault, Kind, Token};
use crate::{Parsed, Problem};

impl Parser<'_> {
    pub fn interactive(mut self) -> Parsed {
        while self.kind() != Kind::End {
            self.recovering(Self::item_or_value);
        }
        // A block with an error in it is still read to its end, or its further lines would run as statements.
        let count = |kind| self.tokens.iter().filter(|token| token.kind == kind).count();
        self.parsed.ends_early |= count(Kind::Open(Bracket::Curly)) > count(Kind::Close(Bracket::Curly));
        self.parsed
    }

    fn item_or_value(&mut self) -> Result<()> {
        let (start, warnings) = (self.at, self.parsed.warnings.len());
        let value = self.expression();
        let reached = self.at;
        self.skip_semicolons();
        if self.gave_up || (value.is_ok() && self.kind() == Kind::End) {
            return value.map(|value| self.parsed.value = Some(value));
        }
        self.at = start;
        self.parsed.warnings.truncate(warnings);
        // Of the two readings, the one that got further is more likely what was meant.
        self.top_level_item().map_err(|problem| match value {
            Err(in_value) if reached > self.at => {
                self.at = reached;
                in_value
            }
            _ => problem,
        })
    }

    /// Called on an error. If it is the first, and the text ran out, more text may mend it.
    pub(super) fn note_early_end(&mut self, problem: &Problem) {
        if !self.parsed.errors.is_empty() {
            return;
        }
        let is_unclosed = |token: &Token| matches!(token.kind, Kind::Open(_)) && token.closer.is_none();
        self.parsed.ends_early = match self.kind() {
            Kind::End => problem.span == self.token().span || self.tokens.iter().any(is_unclosed),
            kind => matches!(kind, Kind::Invalid(Fault::UnclosedString | Fault::UnclosedComment)),
        };
    }
}
