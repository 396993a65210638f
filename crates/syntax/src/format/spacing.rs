//! Within a statement: where a space goes, and where a line may end.

use crate::ast::InfixOp;
use crate::token::{Bracket, Keyword, Kind};

/// A token, as far as its spacing depends on it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Word {
    /// `-`, `+` or `!` before its operand.
    Prefix,
    /// The `=` of `f(name=value)`.
    Naming,
    Plain(Kind),
}

/// How good a place is for ending a line that is too long, from the best on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Seam {
    Else,
    /// Before a body without braces, or the results of a function.
    Clause,
    /// After the `=` of a statement.
    Assignment,
    /// Within so many brackets, at a comma (0) or at an operator, by how tightly it binds.
    Within(usize, u8),
}

impl Word {
    pub fn of(kind: Kind, before: Self, among_arguments: bool) -> Self {
        match kind {
            Kind::Not => Self::Prefix,
            Kind::Infix(_) if !before.ends_operand() => Self::Prefix,
            Kind::Equals if among_arguments => Self::Naming,
            _ => Self::Plain(kind),
        }
    }

    fn ends_operand(self) -> bool {
        use Kind::*;
        matches!(self, Self::Plain(Name | Int | Double | String | Argument | Bool(_) | Close(_)))
    }

    /// Whether it stays on the line of the word before it, wherever the author had it.
    pub fn clings_to(self, before: Self) -> bool {
        use Kind::*;
        match (before, self) {
            (_, Self::Naming | Self::Plain(Comma | Equals | Arrow | PlusEquals)) => true,
            (_, Self::Plain(Keyword(self::Keyword::Function))) => true,
            (Self::Plain(Name | QualifiedName | Argument), Self::Plain(Open(_) | Argument)) => true,
            (Self::Plain(Keyword(keyword)), Self::Plain(Open(Bracket::Round))) => keyword != self::Keyword::In,
            _ => false,
        }
    }

    pub fn is_spaced_from(self, before: Self) -> bool {
        use Kind::*;
        let is_tight = |word| matches!(word, Self::Naming | Self::Plain(Colon | Infix(InfixOp::Power)));
        match (before, self) {
            (Self::Plain(Comma), _) => true,
            (Self::Prefix | Self::Plain(Open(_)), _) | (_, Self::Plain(Close(_) | Comma)) => false,
            (Self::Plain(Name | QualifiedName | Argument), Self::Plain(Open(_) | Argument)) => false,
            (Self::Plain(Keyword(keyword)), Self::Plain(Open(_))) => {
                use self::Keyword::{Function, Ifdef, Setwd, Source};
                !matches!(keyword, Function | Ifdef | Setwd | Source)
            }
            _ => !is_tight(before) && !is_tight(self),
        }
    }

    /// The seam before this word, which stands within `depth` brackets.
    pub fn seam_after(self, before: Self, depth: usize) -> Option<Seam> {
        use InfixOp::*;
        match (before, self) {
            (_, Self::Plain(Kind::Close(_) | Kind::Keyword(Keyword::Function))) => None,
            (_, Self::Plain(Kind::Keyword(Keyword::Return))) => Some(Seam::Clause),
            (Self::Plain(Kind::Comma), _) => Some(Seam::Within(depth, 0)),
            (Self::Plain(Kind::Equals | Kind::Arrow | Kind::PlusEquals), _) if depth == 0 => Some(Seam::Assignment),
            (_, Self::Plain(Kind::Infix(op))) => {
                let tightness = match op {
                    Or => 1,
                    And => 2,
                    Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual => 3,
                    Add | Subtract => 4,
                    Multiply | Divide => 5,
                    Remainder | Quotient | Product => 6,
                    Power => return None,
                };
                Some(Seam::Within(depth, tightness))
            }
            _ => None,
        }
    }
}
