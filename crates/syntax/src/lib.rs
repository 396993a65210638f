//! DML text to a syntax tree with source spans.

pub mod ast;
mod format;
mod lexer;
mod parser;
mod source;
pub mod token;

pub use format::format;
pub use lexer::{argument_names, tokenize, unescape};
pub use source::{FileId, Span};

/// How deep brackets, blocks, prefix operators and `^` may nest. Whatever walks the tree may recurse this far, and so
/// needs a larger stack than a thread has by default.
pub const MAX_NESTING: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parsed {
    /// Incomplete if there are errors.
    pub script: ast::Script,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// The bare expression or call that ends an interactive text.
    pub value: Option<ast::Expr>,
    /// Whether the text stops in the middle of a statement.
    pub ends_early: bool,
}

/// Something wrong with the text, and perhaps how to mend it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
    /// What should stand in place of the span, if there is no doubt about it.
    pub fix: Option<String>,
}

impl Problem {
    fn new(span: Span, message: impl Into<String>) -> Box<Self> {
        Box::new(Self { span, message: message.into(), help: None, fix: None })
    }

    fn with_help(mut self: Box<Self>, help: impl Into<String>) -> Box<Self> {
        self.help = Some(help.into());
        self
    }

    fn with_fix(mut self: Box<Self>, fix: impl Into<String>) -> Box<Self> {
        self.fix = Some(fix.into());
        self
    }

    /// Adds `help` unless there is a more specific one.
    fn or_help(self: Box<Self>, help: &str) -> Box<Self> {
        if self.help.is_some() { self } else { self.with_help(help) }
    }
}

/// Parses a whole file. After an error it goes on with the next statement, and reports up to ten.
pub fn parse(file: FileId, text: &str) -> Parsed {
    parse_by(parser::Parser::script, file, text)
}

/// As [`parse`], for text that may end in a bare expression.
pub fn parse_interactive(file: FileId, text: &str) -> Parsed {
    parse_by(parser::Parser::interactive, file, text)
}

/// Whether a script could have a variable of this name.
pub fn is_name(text: &str) -> bool {
    let tokens = lexer::tokenize(FileId(0), text).0;
    tokens[0].kind == token::Kind::Name && tokens[0].span.range() == (0..text.len())
}

fn parse_by<'a>(rule: fn(parser::Parser<'a>) -> Parsed, file: FileId, text: &'a str) -> Parsed {
    if u32::try_from(text.len()).is_err() {
        let problem = Problem::new(Span { file, start: 0, end: 0 }, "the script is larger than the limit of 4 GB");
        return Parsed { errors: vec![*problem], ..Parsed::default() };
    }
    rule(parser::Parser::new(file, text))
}
