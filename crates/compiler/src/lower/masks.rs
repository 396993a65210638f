//! Which indices are masks. The text decides, since a mask of ones looks like the first position, repeated.

use std::sync::Arc;

use ferrodml_ir::{Op, ValueId};
use ferrodml_kernels::UnaryOp;
use ferrodml_ops::primitive::{FUNCTIONS, Form, Primitive};
use ferrodml_ops::{Builtin, Type, builtins};
use ferrodml_syntax::ast::{Expr, ExprKind, PrefixOp, Statement, StatementKind};
use rustc_hash::FxHashSet;

use super::body::Body;
use super::expressions::infix;
use super::visit;

pub(super) fn gives_mask(op: &Op) -> bool {
    match op {
        Op::Primitive(Primitive::Binary(op)) => op.is_comparison() || op.is_logical(),
        Op::Primitive(Primitive::Unary(op)) => matches!(op, UnaryOp::Not | UnaryOp::IsNan | UnaryOp::IsInfinite),
        _ => op.is_builtin(Builtin::Grepl),
    }
}

impl Body<'_, '_> {
    pub fn is_mask_or_unset(&self, value: ValueId) -> bool {
        self.masks.contains(&value) || self.facts(value).types == Type::UNSET
    }

    /// Those of the variables that a loop carries which are masks whenever one of its rounds starts.
    pub fn masks_throughout(&self, carried: &[Arc<str>], statements: &[Statement]) -> FxHashSet<Arc<str>> {
        let starts_as_mask = |name: &str| self.variable(name).is_none_or(|own| self.is_mask_or_unset(own.value));
        let mut masks: FxHashSet<_> = carried.iter().filter(|name| starts_as_mask(name)).cloned().collect();
        // A variable that is copied to one of them must stay a mask too.
        let (mut copies, mut spoilt) = (Vec::new(), Vec::new());
        visit::statements(statements, &mut |statement| {
            if let StatementKind::For(header) = &statement.kind {
                spoilt.push(&header.variable.text);
            }
            for target in visit::targets(statement).iter().filter(|target| target.index.is_none()) {
                match &statement.kind {
                    StatementKind::Assign { value, .. } if self.is_written_as_mask(value) => {}
                    StatementKind::Assign { value: Expr { kind: ExprKind::Read(source), .. }, .. }
                        if source.is_whole() && starts_as_mask(&source.name.text) =>
                    {
                        copies.push((&source.name.text, &target.name.text))
                    }
                    _ => spoilt.push(&target.name.text),
                }
            }
        });
        copies.sort();
        while let Some(name) = spoilt.pop() {
            if masks.remove(name) {
                let from = copies.partition_point(|(source, _)| *source < name);
                spoilt.extend(copies[from..].iter().take_while(|(source, _)| *source == name).map(|&(_, copy)| copy));
            }
        }
        masks
    }

    fn is_written_as_mask(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Chain(_, rest) => rest.last().is_some_and(|(op, _)| gives_mask(&Op::Primitive(infix(*op)))),
            ExprKind::Prefix(op, _) => *op == PrefixOp::Not,
            ExprKind::Call(call) => {
                let name = &*call.function.text;
                let gives_one = match FUNCTIONS.iter().find(|own| own.signature.answers_to(name)).map(|own| own.form) {
                    Some(Form::Plain(primitive)) => gives_mask(&Op::Primitive(primitive)),
                    Some(form) => form == Form::Predicate,
                    None => builtins::find(name).is_some_and(|builtin| gives_mask(&Op::builtin(builtin))),
                };
                gives_one && call.namespace.is_none() && self.unit.sources.defined_in(self.file, name).is_none()
            }
            _ => false,
        }
    }
}
