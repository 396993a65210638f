//! `next`, `break` and `return`. The IR has no jumps: an exit sets a variable, and what follows is a branch on that.

use std::sync::Arc;

use ferrodml_error::error;
use ferrodml_ir::ValueId;
use ferrodml_kernels::BinaryOp;
use ferrodml_ops::primitive::Primitive;
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::{Exit, Statement};

use super::body::Body;
use super::control::LONGEST_LADDER;
use super::visit;

/// A variable of the compiler's own, under a name that no script can use.
pub(super) const EXIT: &str = "exit taken";

/// What an exit may leave.
#[derive(Clone, Copy, Default)]
pub(super) struct Surroundings {
    pub is_function: bool,
    /// Whether the innermost loop is a `parfor`, if there is one.
    pub innermost_is_parfor: Option<bool>,
    pub has_parfor: bool,
}

fn code(exit: Option<Exit>) -> i64 {
    exit.map_or(0, |exit| exit as i64 + 1)
}

impl Body<'_, '_> {
    pub fn statements(&mut self, statements: &[Statement]) {
        let may_exit = |statement: &Statement| visit::farthest_exit(std::slice::from_ref(statement)).is_some();
        let stretches: Vec<_> = statements.split_inclusive(may_exit).collect();
        for (number, ladder) in stretches.chunks(LONGEST_LADDER).enumerate() {
            if number == 0 { self.stretches(ladder) } else { self.unless_left(ladder) }
        }
    }

    /// Each but the last ends in a statement that may exit.
    fn stretches(&mut self, stretches: &[&[Statement]]) {
        stretches[0].iter().for_each(|statement| self.statement(statement));
        if stretches.len() > 1 {
            self.unless_left(&stretches[1..]);
        }
    }

    fn unless_left(&mut self, stretches: &[&[Statement]]) {
        let span = stretches[0][0].span;
        let goes_on = self.exit_is_before(Exit::Next, span);
        self.branch(goes_on, span, |body| body.stretches(stretches), |_| {});
    }

    pub fn exit(&mut self, exit: Exit, span: Span) {
        let Surroundings { is_function, innermost_is_parfor, has_parfor } = self.surroundings;
        let in_order = "its iterations have no order: use `for`, or `next` to skip the rest of one";
        let error = match (exit, innermost_is_parfor) {
            (Exit::Next, None) => error!(Syntax, "`next` stands outside any loop"),
            (Exit::Break, None) => error!(Syntax, "`break` stands outside any loop"),
            (Exit::Break, Some(true)) => error!(Syntax, "`break` cannot leave a `parfor`").with_help(in_order),
            (Exit::Return, _) if !is_function => error!(Syntax, "`return` stands outside any function")
                .with_help("`stop(message)` ends a script with an error"),
            (Exit::Return, _) if has_parfor => error!(Syntax, "`return` cannot leave a `parfor`").with_help(in_order),
            _ => return self.note_exit(Some(exit), span),
        };
        self.report(error, span);
    }

    pub fn note_exit(&mut self, exit: Option<Exit>, span: Span) {
        let code = self.constant(code(exit), span);
        self.set(&Arc::from(EXIT), code);
    }

    /// Whether no exit has been taken that leads as far as `exit`.
    pub fn exit_is_before(&mut self, exit: Exit, span: Span) -> ValueId {
        let (taken, bound) = (self.current(EXIT, span), self.constant(code(Some(exit)), span));
        self.binary(BinaryOp::Less, taken, bound, span)
    }

    /// Lowers the statements of one round of a loop.
    pub fn round(&mut self, statements: &[Statement], is_parfor: bool) {
        let outer = self.surroundings;
        let has_parfor = outer.has_parfor || is_parfor;
        self.surroundings = Surroundings { innermost_is_parfor: Some(is_parfor), has_parfor, ..outer };
        if visit::farthest_exit(statements).is_some() {
            self.note_exit(None, statements[0].span);
        }
        self.statements(statements);
        self.surroundings = outer;
    }

    /// After a loop that `exit` may have ended, only a `return` still counts.
    pub fn leave_loop(&mut self, exit: Exit, span: Span) {
        if exit != Exit::Return {
            return self.note_exit(None, span);
        }
        let goes_on = self.exit_is_before(Exit::Return, span);
        let [none, returning] = [None, Some(Exit::Return)].map(|exit| self.constant(code(exit), span));
        let taken = self.primitive(Primitive::Select, &[goes_on, none, returning], span);
        self.set(&Arc::from(EXIT), taken);
    }
}
