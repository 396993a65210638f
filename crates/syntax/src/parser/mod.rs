//! Tokens to a tree, by recursive descent. This file has the cursor that the rules of the grammar share.

mod definitions;
mod expressions;
mod interactive;
mod mistakes;
mod recovery;
mod statements;

use std::sync::Arc;

use crate::ast::Name;
use crate::token::{Bracket, Kind, Token};
use crate::{FileId, MAX_NESTING, Parsed, Problem, Span, lexer};

/// The error is boxed to keep the frames of the recursion small.
type Result<T> = std::result::Result<T, Box<Problem>>;

pub struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token>,
    at: usize,
    nesting: usize,
    /// Whether the cursor is inside `( )` or `[ ]`, where no statement can start.
    in_brackets: bool,
    /// What the last `setwd` named.
    directory: Option<Arc<str>>,
    /// Set once all further errors would only be echoes.
    gave_up: bool,
    parsed: Parsed,
}

impl<'a> Parser<'a> {
    pub fn new(file: FileId, text: &'a str) -> Self {
        let (tokens, warnings) = lexer::tokenize(file, text);
        let parsed = Parsed { warnings, ..Parsed::default() };
        Self { text, tokens, at: 0, nesting: 0, in_brackets: false, directory: None, gave_up: false, parsed }
    }

    pub fn script(mut self) -> Parsed {
        while self.kind() != Kind::End {
            self.recovering(Self::top_level_item);
        }
        self.parsed
    }

    fn token_at(&self, position: usize) -> Token {
        self.tokens[position.min(self.tokens.len() - 1)]
    }

    fn token(&self) -> Token {
        self.token_at(self.at)
    }

    fn kind(&self) -> Kind {
        self.token().kind
    }

    fn kind_ahead(&self, distance: usize) -> Kind {
        self.token_at(self.at + distance).kind
    }

    fn previous(&self) -> Token {
        self.token_at(self.at.saturating_sub(1))
    }

    fn text_of(&self, span: Span) -> &'a str {
        &self.text[span.range()]
    }

    /// From `start` to the end of the last token taken.
    fn span_from(&self, start: Span) -> Span {
        start.to(self.previous().span)
    }

    fn advance(&mut self) -> Span {
        let token = self.token();
        self.at += usize::from(token.kind != Kind::End);
        token.span
    }

    fn eat(&mut self, kind: Kind) -> bool {
        let found = self.kind() == kind;
        if found {
            self.advance();
        }
        found
    }

    fn expect(&mut self, kind: Kind, expected: &str) -> Result<Span> {
        if self.kind() == kind { Ok(self.advance()) } else { Err(self.unexpected(expected)) }
    }

    fn skip_semicolons(&mut self) {
        while self.eat(Kind::Semicolon) {}
    }

    fn name_at(&self, span: Span) -> Name {
        Name { text: self.text_of(span).into(), span }
    }

    fn name(&mut self, expected: &str) -> Result<Name> {
        if self.kind().is_reserved() {
            return Err(self.reserved_word());
        }
        let span = self.expect(Kind::Name, expected)?;
        Ok(self.name_at(span))
    }

    /// Every recursion of the grammar passes through here.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.give_up(self.too_deep()));
        }
        self.nesting += 1;
        let result = rule(self);
        self.nesting -= 1;
        result
    }

    /// What `rule` makes of the tokens between an opening and a closing bracket.
    fn enclosed<T>(&mut self, bracket: Bracket, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let opener = self.token();
        self.expect(Kind::Open(bracket), bracket.opening())?;
        let outer = std::mem::replace(&mut self.in_brackets, true);
        let content = self.nested(rule).and_then(|content| {
            if self.eat(Kind::Close(bracket)) { Ok(content) } else { Err(self.not_closed(opener, bracket)) }
        });
        self.in_brackets = outer;
        content
    }

    /// Any number of items between brackets, with commas between them.
    fn list<T>(&mut self, bracket: Bracket, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.enclosed(bracket, |parser| {
            let mut items = Vec::new();
            let mut more = parser.kind() != Kind::Close(bracket);
            while more {
                items.push(item(parser)?);
                more = parser.eat(Kind::Comma);
            }
            Ok(items)
        })
    }
}
