//! The variables through which a program that embeds a script gives it values and takes its results.

use std::sync::Arc;

use ferrodml_ir::ValueId;
use ferrodml_ops::{Builtin, Type};
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::{Call, ExprKind, Statement, StatementKind};

use super::body::Body;

/// The parameters and results of a script's entry.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// Variables that are set before the script starts.
    pub inputs: Vec<(Arc<str>, Type)>,
    /// Variables that are given as they are at the end, which may be unset.
    pub outputs: Vec<Arc<str>>,
    /// Whether `X = read(...)` of an input and `write(Y, ...)` of an output leave the files alone.
    pub replaces_files: bool,
    /// Whether the script has been lowered before, so that the functions that nothing calls need no second look.
    pub is_checked: bool,
}

/// The variables whose `read` and `write` touch no file.
#[derive(Default)]
pub(super) struct InMemory {
    inputs: Vec<(Arc<str>, ValueId)>,
    outputs: Vec<Arc<str>>,
}

impl Body<'_, '_> {
    /// Lowers the statements of a script, and gives its outputs.
    pub fn entry(&mut self, statements: &[Statement], interface: &Interface) -> Vec<ValueId> {
        let mut inputs = Vec::new();
        for (name, types) in &interface.inputs {
            let value = self.param(Some(name.clone()), *types);
            self.set(name, value);
            inputs.push((name.clone(), value));
        }
        if interface.replaces_files {
            self.in_memory = InMemory { inputs, outputs: interface.outputs.clone() };
        }
        self.statements(statements);
        self.function.result_types = vec![Type::ANY | Type::UNSET; interface.outputs.len()];
        interface.outputs.iter().map(|name| self.current(name, Span::default())).collect()
    }

    /// Lowers the `read` of an input or the `write` of an output, and tells whether the statement was one.
    pub fn stays_in_memory(&mut self, statement: &Statement) -> bool {
        match &statement.kind {
            StatementKind::Assign { target, value } if target.is_whole() => {
                if !matches!(&value.kind, ExprKind::Call(call) if self.calls_builtin(call, Builtin::Read)) {
                    return false;
                }
                let input = self.in_memory.inputs.iter().find(|(name, _)| *name == target.name.text).cloned();
                input.map(|(name, value)| self.set(&name, value)).is_some()
            }
            StatementKind::Call(call) if self.calls_builtin(call, Builtin::Write) => {
                matches!(call.arguments.first().map(|first| &first.value.kind), Some(ExprKind::Read(data))
                    if data.is_whole() && self.in_memory.outputs.contains(&data.name.text))
            }
            _ => false,
        }
    }

    pub fn calls_builtin(&self, call: &Call, builtin: Builtin) -> bool {
        let name = &*call.function.text;
        call.namespace.is_none()
            && builtin.signature.answers_to(name)
            && self.unit.sources.defined_in(self.file, name).is_none()
    }
}
