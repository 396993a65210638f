//! Assignments, calls, branches and loops.

use super::{Parser, Result};
use crate::ast::{Exit, Expr, ExprKind, ForLoop, Name, Statement, StatementKind, Target};
use crate::token::{Bracket, Keyword, Kind};
use crate::{Problem, Span};

impl Parser<'_> {
    pub(super) fn statement(&mut self) -> Result<Statement> {
        let statement = match self.kind() {
            kind if kind.is_reserved() && self.kind_ahead(1).is_assignment() => Err(self.reserved_word()),
            Kind::Keyword(Keyword::If) => self.if_statement(),
            Kind::Keyword(Keyword::While) => self.while_loop(),
            Kind::Keyword(Keyword::For | Keyword::Parfor) => self.for_loop(),
            Kind::Keyword(Keyword::Return) => self.exit(Exit::Return),
            Kind::Name if let Some(exit) = self.exit_of_loop() => self.exit(exit),
            Kind::Open(Bracket::Square) => self.multiple_assignment(),
            _ if self.at_function() || self.at_import() => Err(self.not_at_top_level()),
            _ if self.at_call() => self.call_statement(),
            Kind::Name => self.assignment(),
            _ => Err(self.no_statement()),
        }?;
        self.skip_semicolons();
        Ok(statement)
    }

    pub(super) fn block(&mut self) -> Result<Vec<Statement>> {
        self.expect(Kind::Open(Bracket::Curly), "`{`")?;
        self.nested(|parser| {
            let mut statements = Vec::new();
            while !parser.eat(Kind::Close(Bracket::Curly)) {
                if parser.kind() == Kind::End {
                    let problem = parser.unclosed_brace().unwrap_or_else(|| parser.unexpected("`}`"));
                    parser.give_up(problem);
                    // An editor has use for the statements so far.
                    break;
                }
                statements.extend(parser.recovering(Self::statement));
            }
            Ok(statements)
        })
    }

    fn body(&mut self) -> Result<Vec<Statement>> {
        if self.kind() != Kind::Open(Bracket::Curly) {
            return Ok(vec![self.nested(Self::statement)?]);
        }
        let statements = self.block()?;
        self.skip_semicolons();
        Ok(statements)
    }

    /// `break` and `next` are no reserved words, so they are names wherever a name could stand.
    fn exit_of_loop(&self) -> Option<Exit> {
        let after = self.token_at(self.at + 1);
        let is_name = match after.kind {
            Kind::Open(Bracket::Square) => !after.starts_line,
            kind => {
                kind.is_assignment() || matches!(kind, Kind::PlusEquals | Kind::Open(Bracket::Round) | Kind::Argument)
            }
        };
        match self.text_of(self.token().span) {
            "break" if !is_name => Some(Exit::Break),
            "next" if !is_name => Some(Exit::Next),
            _ => None,
        }
    }

    fn exit(&mut self, exit: Exit) -> Result<Statement> {
        let span = self.advance();
        let ends = matches!(self.kind(), Kind::Semicolon | Kind::Close(Bracket::Curly) | Kind::Keyword(Keyword::Else));
        if exit == Exit::Return && !ends && !self.token().starts_line {
            return Err(self.return_with_value());
        }
        Ok(Statement { kind: StatementKind::Exit(exit), span })
    }

    fn call_statement(&mut self) -> Result<Statement> {
        let call = self.call()?;
        match self.after_call_statement(&call) {
            Some(problem) => Err(problem),
            None => Ok(Statement { span: call.span, kind: StatementKind::Call(call) }),
        }
    }

    fn assignment(&mut self) -> Result<Statement> {
        let target = self.target()?;
        let start = target.span;
        let accumulates = self.kind() == Kind::PlusEquals;
        if !accumulates && !self.kind().is_assignment() {
            return Err(self.no_assignment(&target));
        }
        self.advance();
        if !accumulates && self.kind() == Kind::Keyword(Keyword::Ifdef) {
            return self.assignment_if_defined(target);
        }
        let value = self.expression()?;
        let span = start.to(value.span);
        let kind = match accumulates {
            true => StatementKind::Accumulate { target, value },
            false => StatementKind::Assign { target, value },
        };
        Ok(Statement { kind, span })
    }

    fn assignment_if_defined(&mut self, target: Target) -> Result<Statement> {
        let keyword = self.advance();
        let (argument, default) = self.enclosed(Bracket::Round, |parser| {
            let span = parser.expect(Kind::Argument, "an argument such as `$name`")?;
            parser.expect(Kind::Comma, "`,` and a default value")?;
            Ok((Name { text: parser.text_of(span)[1..].into(), span }, parser.expression()?))
        })?;
        if let Kind::Infix(_) = self.kind() {
            return Err(self.misplaced_ifdef(keyword));
        }
        let span = self.span_from(target.span);
        Ok(Statement { kind: StatementKind::AssignIfDefined { target, argument, default }, span })
    }

    fn multiple_assignment(&mut self) -> Result<Statement> {
        let start = self.token().span;
        let targets = self.list(Bracket::Square, Self::target)?;
        if targets.is_empty() {
            return Err(Problem::new(self.span_from(start), "`[ ]` must name at least one variable"));
        }
        if !self.eat(Kind::Arrow) {
            self.expect(Kind::Equals, "`=`")?;
        }
        let value = self.expression()?;
        let ExprKind::Call(call) = value.kind else {
            return Err(Problem::new(value.span, "the right side of `[...] =` must be a single call")
                .with_help("give each variable its value in a statement of its own"));
        };
        Ok(Statement { kind: StatementKind::AssignMany { targets, call: *call }, span: start.to(value.span) })
    }

    /// `if` or `while` with its condition, and the span of both.
    fn condition(&mut self) -> Result<(Expr, Span)> {
        let keyword = self.advance();
        let condition = self.enclosed(Bracket::Round, Self::expression)?;
        Ok((condition, self.span_from(keyword)))
    }

    fn if_statement(&mut self) -> Result<Statement> {
        let (condition, span) = self.condition()?;
        let mut branches = vec![(condition, self.body()?)];
        let mut otherwise = Vec::new();
        while self.eat(Kind::Keyword(Keyword::Else)) {
            if self.kind() != Kind::Keyword(Keyword::If) {
                otherwise = self.body()?;
                break;
            }
            branches.push((self.condition()?.0, self.body()?));
        }
        Ok(Statement { kind: StatementKind::If { branches, otherwise }, span })
    }

    fn while_loop(&mut self) -> Result<Statement> {
        let (condition, span) = self.condition()?;
        Ok(Statement { kind: StatementKind::While { condition, body: self.body()? }, span })
    }

    fn for_loop(&mut self) -> Result<Statement> {
        let parallel = self.kind() == Kind::Keyword(Keyword::Parfor);
        let keyword = self.advance();
        let mut header = self.enclosed(Bracket::Round, |parser| parser.loop_header(parallel))?;
        let span = self.span_from(keyword);
        header.body = self.body()?;
        Ok(Statement { kind: StatementKind::For(header), span })
    }

    fn loop_header(&mut self, parallel: bool) -> Result<Box<ForLoop>> {
        let variable = self.name("the name of the loop's variable")?;
        if !self.eat(Kind::Keyword(Keyword::In)) {
            return Err(self.no_loop_range());
        }
        let (from, to, step, is_sequence) = self.range()?;
        let mut options = Vec::new();
        while self.eat(Kind::Comma) {
            let name = self.name("the name of an option")?;
            self.expect(Kind::Equals, "`=`")?;
            options.push((name, self.expression()?));
        }
        Ok(Box::new(ForLoop { parallel, variable, from, to, step, is_sequence, options, body: Vec::new() }))
    }

    /// The start, the end, perhaps the step, and whether they are those of a `seq`.
    fn range(&mut self) -> Result<(Expr, Expr, Option<Expr>, bool)> {
        let first = self.expression()?;
        if self.eat(Kind::Colon) {
            return Ok((first, self.expression()?, None, false));
        }
        if let Kind::Invalid(_) = self.kind() {
            return Err(self.unexpected("`:`"));
        }
        if let ExprKind::Call(call) = first.kind
            && call.namespace.is_none()
            && &*call.function.text == "seq"
            && (call.arguments.iter().zip(["from", "to", "by"]))
                .all(|(argument, own)| argument.name.as_ref().is_none_or(|name| &*name.text == own))
        {
            let mut bounds = call.arguments.into_iter().map(|argument| argument.value);
            if let (Some(from), Some(to), step, None) = (bounds.next(), bounds.next(), bounds.next(), bounds.next()) {
                return Ok((from, to, step, true));
            }
        }
        Err(Problem::new(first.span, "a loop runs over `from:to`, `seq(from, to)` or `seq(from, to, step)`")
            .with_help("for the values of a column `v`, write `for (i in 1:nrow(v))` and read `as.scalar(v[i, 1])`"))
    }
}
