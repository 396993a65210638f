//! Expressions, by precedence climbing.

use std::sync::Arc;

use super::{Parser, Result};
use crate::ast::{Argument, Call, Expr, ExprKind, Index, InfixOp, PrefixOp, Selection, Target};
use crate::token::{Bracket, Kind};
use crate::{Problem, Span, unescape};

/// From loosest to tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Lowest,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Remainder,
    MatrixProduct,
    Sign,
    Power,
}

fn level_of(op: InfixOp) -> Level {
    use InfixOp::*;
    match op {
        Or => Level::Or,
        And => Level::And,
        Less | LessEqual | Greater | GreaterEqual | Equal | NotEqual => Level::Comparison,
        Add | Subtract => Level::Sum,
        Multiply | Divide => Level::Product,
        Remainder | Quotient => Level::Remainder,
        Product => Level::MatrixProduct,
        Power => Level::Power,
    }
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.expression_above(Level::Lowest)
    }

    /// An expression whose operators bind more tightly than `floor`.
    fn expression_above(&mut self, floor: Level) -> Result<Expr> {
        let first = self.operand()?;
        let mut span = first.span;
        let mut steps = Vec::new();
        while let Kind::Infix(op) = self.kind()
            && level_of(op) > floor
        {
            self.advance();
            let right = match level_of(op) {
                Level::Power => self.nested(|parser| parser.expression_above(Level::Sign))?,
                level => self.expression_above(level)?,
            };
            span = span.to(right.span);
            steps.push((op, right));
        }
        Ok(if steps.is_empty() { first } else { Expr { kind: ExprKind::Chain(Box::new(first), steps), span } })
    }

    fn operand(&mut self) -> Result<Expr> {
        let (op, level) = match self.kind() {
            Kind::Infix(InfixOp::Subtract) => (PrefixOp::Minus, Level::Sign),
            Kind::Infix(InfixOp::Add) => (PrefixOp::Plus, Level::Sign),
            Kind::Not => (PrefixOp::Not, Level::Not),
            _ => return self.primary(),
        };
        let start = self.advance();
        let operand = self.nested(|parser| parser.expression_above(level))?;
        Ok(Expr { span: start.to(operand.span), kind: ExprKind::Prefix(op, Box::new(operand)) })
    }

    fn primary(&mut self) -> Result<Expr> {
        let start = self.token().span;
        let kind = match self.kind() {
            _ if self.at_call() => ExprKind::Call(Box::new(self.call()?)),
            Kind::Name => ExprKind::Read(self.variable_read()?),
            Kind::Open(Bracket::Round) => self.enclosed(Bracket::Round, Self::expression)?.kind,
            Kind::Open(Bracket::Square) if self.kind_ahead(1) != Kind::Close(Bracket::Square) => {
                ExprKind::List(self.list(Bracket::Square, Self::expression)?)
            }
            _ => self.literal()?,
        };
        let span = self.span_from(start);
        if self.at_index() {
            return Err(self.index_of_expression(span));
        }
        if matches!(&kind, ExprKind::Call(call) if call.span == span) {
            // A call takes the semicolons after it, even in the middle of an expression.
            self.skip_semicolons();
        }
        Ok(Expr { kind, span })
    }

    fn literal(&mut self) -> Result<ExprKind> {
        let span = self.token().span;
        let text = self.text_of(span);
        let literal = match self.kind() {
            Kind::Int => ExprKind::Int(text.parse().map_err(|_| {
                Problem::new(span, format!("this int is larger than the limit of {}", i64::MAX))
                    .with_help("add `.0` to make it a double")
            })?),
            Kind::Double => ExprKind::Double(text.parse().expect("the lexer takes only valid doubles")),
            Kind::Bool(truth) => ExprKind::Bool(truth),
            Kind::String => ExprKind::String(self.string_at(span)),
            Kind::Argument => ExprKind::Argument(text[1..].into()),
            _ => return Err(self.no_expression()),
        };
        self.advance();
        self.number_suffix().map_or(Ok(literal), Err)
    }

    pub(super) fn string_at(&self, span: Span) -> Arc<str> {
        let quoted = self.text_of(span);
        unescape(&quoted[1..quoted.len() - 1]).into()
    }

    pub(super) fn at_call(&self) -> bool {
        matches!(self.kind(), Kind::Name | Kind::QualifiedName) && self.kind_ahead(1) == Kind::Open(Bracket::Round)
    }

    pub(super) fn call(&mut self) -> Result<Call> {
        let whole_name = self.advance();
        let (namespace, function) = match self.text_of(whole_name).find("::") {
            Some(length) => {
                let end = whole_name.start + length as u32;
                (Some(self.name_at(Span { end, ..whole_name })), self.name_at(Span { start: end + 2, ..whole_name }))
            }
            None => (None, self.name_at(whole_name)),
        };
        let arguments = self.list(Bracket::Round, Self::argument)?;
        Ok(Call { namespace, function, arguments, span: self.span_from(whole_name) })
    }

    fn argument(&mut self) -> Result<Argument> {
        let mut name = None;
        if self.kind_ahead(1) == Kind::Equals {
            name = Some(self.name("the name of a parameter")?);
            self.advance();
        }
        Ok(Argument { name, value: self.expression()? })
    }

    /// Whether a `[` here continues the expression before it, and does not start `[a, b] = f()`.
    fn at_index(&self) -> bool {
        let is_assigned_to = |closer| self.token_at(closer as usize + 1).kind.is_assignment();
        self.kind() == Kind::Open(Bracket::Square)
            && (self.in_brackets || !self.token().closer.is_some_and(is_assigned_to))
    }

    fn variable_read(&mut self) -> Result<Target> {
        self.variable(Self::at_index)
    }

    pub(super) fn target(&mut self) -> Result<Target> {
        self.variable(|parser| parser.kind() == Kind::Open(Bracket::Square))
    }

    fn variable(&mut self, is_indexed: fn(&Self) -> bool) -> Result<Target> {
        let name = self.name("the name of a variable")?;
        let mut elements = Vec::new();
        while self.at_element() {
            let span = self.advance();
            elements.push(self.name_at(Span { start: span.start + 1, ..span }));
        }
        let index = if is_indexed(self) { Some(self.enclosed(Bracket::Square, Self::index)?) } else { None };
        Ok(Target { span: self.span_from(name.span), name, elements, index })
    }

    /// Whether the cursor is at the `$name` of `L$name`.
    pub(super) fn at_element(&self) -> bool {
        let is_named = || self.text_of(self.token().span)[1..].starts_with(char::is_alphabetic);
        self.kind() == Kind::Argument && self.is_joined() && is_named()
    }

    fn index(&mut self) -> Result<Box<Index>> {
        let rows = self.selection()?;
        let cols = if self.eat(Kind::Comma) { self.selection()? } else { Selection::All };
        if self.kind() == Kind::Comma {
            return Err(self.here("an index has at most two parts, rows and columns"));
        }
        Ok(Box::new(Index { rows, cols }))
    }

    fn selection(&mut self) -> Result<Selection> {
        let at_end = |parser: &Self| matches!(parser.kind(), Kind::Comma | Kind::Close(Bracket::Square));
        if at_end(self) {
            return Ok(Selection::All);
        }
        if self.kind() == Kind::Colon {
            return Err(self.open_range(self.token().span));
        }
        let first = self.expression()?;
        if !self.eat(Kind::Colon) {
            return Ok(Selection::One(first));
        }
        if at_end(self) {
            return Err(self.open_range(self.span_from(first.span)));
        }
        Ok(Selection::Range(first, self.expression()?))
    }
}
