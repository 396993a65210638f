//! The words and signs of DML.

use crate::Span;
use crate::ast::{DeclaredType, InfixOp};

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub kind: Kind,
    pub span: Span,
    /// No token stands before it on its line. Only error messages and recovery look at this.
    pub starts_line: bool,
    /// For an opening bracket, the position of the token that closes it.
    pub closer: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Name,
    /// `ns::name`.
    QualifiedName,
    Int,
    Double,
    String,
    /// `$name` or `$1`.
    Argument,
    Bool(bool),
    ValueType(DeclaredType),
    Keyword(Keyword),
    Infix(InfixOp),
    Not,
    Equals,
    Arrow,
    PlusEquals,
    Colon,
    Comma,
    Semicolon,
    Open(Bracket),
    Close(Bracket),
    Invalid(Fault),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyword {
    As,
    Else,
    For,
    Function,
    If,
    Ifdef,
    In,
    Parfor,
    Return,
    Setwd,
    Source,
    While,
    /// Reserved, but with no place in the grammar.
    Unused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bracket {
    Round,
    Square,
    Curly,
}

/// Why some text is no token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    StrayCharacter,
    DottedName,
    /// `&&` or `||`.
    DoubledOperator,
    /// The token covers the escape, not its string.
    UnknownEscape,
    UnclosedString,
    UnclosedComment,
}

/// The position of each name that is followed by `= function`.
pub fn definitions(tokens: &[Token]) -> impl Iterator<Item = usize> {
    (0..tokens.len()).filter(|&at| starts_definition(&tokens[at..]))
}

pub(crate) fn starts_definition(tokens: &[Token]) -> bool {
    matches!(tokens, [name, sign, keyword, ..]
        if name.kind == Kind::Name && sign.kind.is_assignment() && keyword.kind == Kind::Keyword(Keyword::Function))
}

impl Kind {
    pub fn of_word(word: &str) -> Self {
        match word {
            "TRUE" => Self::Bool(true),
            "FALSE" => Self::Bool(false),
            "int" | "Int" | "integer" | "Integer" => Self::ValueType(DeclaredType::Int),
            "double" | "Double" => Self::ValueType(DeclaredType::Double),
            "boolean" | "Boolean" => Self::ValueType(DeclaredType::Boolean),
            "string" | "String" => Self::ValueType(DeclaredType::String),
            "unknown" | "Unknown" => Self::ValueType(DeclaredType::AnyScalar),
            "as" => Self::Keyword(Keyword::As),
            "else" => Self::Keyword(Keyword::Else),
            "for" => Self::Keyword(Keyword::For),
            "function" => Self::Keyword(Keyword::Function),
            "if" => Self::Keyword(Keyword::If),
            "ifdef" => Self::Keyword(Keyword::Ifdef),
            "in" => Self::Keyword(Keyword::In),
            "parfor" => Self::Keyword(Keyword::Parfor),
            "return" => Self::Keyword(Keyword::Return),
            "setwd" => Self::Keyword(Keyword::Setwd),
            "source" => Self::Keyword(Keyword::Source),
            "while" => Self::Keyword(Keyword::While),
            "externalFunction" | "implemented" => Self::Keyword(Keyword::Unused),
            "as.scalar" | "as.matrix" | "as.frame" | "as.list" | "as.double" | "as.integer" | "as.logical"
            | "as.boolean" | "is.na" | "is.nan" | "is.infinite" | "lower.tri" | "upper.tri" | "lower.tail"
            | "index.return" | "empty.return" | "ignore.case" => Self::Name,
            _ if word.contains('.') => Self::Invalid(Fault::DottedName),
            _ => Self::Name,
        }
    }

    pub fn is_assignment(self) -> bool {
        matches!(self, Self::Equals | Self::Arrow)
    }

    pub fn is_reserved(self) -> bool {
        matches!(self, Self::Bool(_) | Self::ValueType(_) | Self::Keyword(_))
    }
}

impl Bracket {
    pub fn opening(self) -> &'static str {
        match self {
            Self::Round => "`(`",
            Self::Square => "`[`",
            Self::Curly => "`{`",
        }
    }

    pub fn closing(self) -> &'static str {
        match self {
            Self::Round => "`)`",
            Self::Square => "`]`",
            Self::Curly => "`}`",
        }
    }
}
