//! Statements, and assignment in particular.

use ferrodml_error::error;
use ferrodml_ir::ValueId;
use ferrodml_kernels::BinaryOp;
use ferrodml_ops::primitive::Primitive;
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::{Expr, Statement, StatementKind, Target};

use super::body::Body;
use super::expressions::named_constant;
use super::parts::Index;

impl Body<'_, '_> {
    pub fn statement(&mut self, statement: &Statement) {
        let span = statement.span;
        match &statement.kind {
            _ if self.stays_in_memory(statement) => {}
            // Older scripts had to assign every call.
            StatementKind::Assign { target: target @ Target { name, .. }, value }
                if target.is_whole()
                    && let Some(call) = self.call_without_results(value) =>
            {
                self.call(call, 0);
                self.unset(&name.text, &call.function.text, span);
            }
            StatementKind::Assign { target, value } => {
                let value = self.expression(value);
                self.assign(target, value, span);
            }
            StatementKind::Accumulate { target, value } => self.accumulate(target, value, span),
            StatementKind::AssignIfDefined { target, argument, default } => {
                let value = match self.unit.arguments.get(&argument.text) {
                    Some(given) => self.constant(given.clone(), argument.span),
                    None => self.expression(default),
                };
                self.assign(target, value, span);
            }
            StatementKind::AssignMany { targets, call } => {
                let values = self.call(call, targets.len());
                targets.iter().zip(values).for_each(|(target, value)| self.assign(target, value, target.span));
            }
            StatementKind::Call(call) => drop(self.call(call, 0)),
            StatementKind::If { branches, otherwise } => self.ladder(branches, otherwise),
            StatementKind::While { condition, body } => self.while_loop(condition, body, span),
            StatementKind::For(header) if header.parallel => self.parfor(header, span),
            StatementKind::For(header) => self.for_loop(header, span),
            StatementKind::Exit(exit) => self.exit(*exit, span),
        }
    }

    fn assign(&mut self, target: &Target, value: ValueId, span: Span) {
        let index = self.index(target);
        self.store(target, index, value, span);
    }

    /// The index is evaluated once, for both the read and the write.
    fn accumulate(&mut self, target: &Target, addend: &Expr, span: Span) {
        let whole = self.read(&target.name);
        let index = self.index(target);
        let before = self.part(whole, target, index.as_ref());
        let addend = self.expression(addend);
        let sum = self.primitive(Primitive::Binary(BinaryOp::Add), &[before, addend], span);
        self.store(target, index, sum, span);
    }

    fn store(&mut self, target: &Target, index: Option<Index>, mut value: ValueId, span: Span) {
        let name = &target.name;
        if named_constant(&name.text).is_some() {
            let error = error!(Name, "`{}` is a constant and cannot be assigned", name.text);
            return self.report(error.with_help("choose another name"), name.span);
        }
        if !target.is_whole() {
            let whole = self.read(name);
            value = self.with_part(whole, (&target.elements, index.as_ref()), value, span);
        }
        self.set(&name.text, value);
        self.note(name, value);
    }
}
