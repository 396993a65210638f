//! Simplifying calls: choosing an instance, inlining, and turning `eval` into a call.

use std::sync::Arc;

use ferrodml_ir::{FunctionId, Node, Op, Site, ValueId};
use ferrodml_ops::{Builtin, Type};
use ferrodml_syntax::ast::DeclaredType;

use super::Optimizer;
use super::copy::Renaming;
use super::simplify::Simplifier;
use crate::analysis::{Table, without_symbols};
use crate::lower::Lowering;
use crate::options::Pass;
use crate::sources::Definition;

const LARGEST_INLINED: usize = 120;

type Name = Option<Arc<str>>;

impl Simplifier<'_, '_> {
    pub fn call(&mut self, callee: FunctionId, mut node: Node) {
        let instance = self.optimizer.instance_for(callee, &self.editor.facts.all(&node.args));
        if instance != callee && self.optimizer.is_specialized(instance) {
            self.fired(Pass::Specialize, "specialize");
        }
        let function = &self.optimizer.program[instance];
        let is_small = function.body.nodes.len() <= LARGEST_INLINED && function.body.node_count() <= LARGEST_INLINED;
        let has_room = self.editor.function.value_count() < self.most_values;
        if self.runs(Pass::Inline)
            && self.optimizer.instances.is_finished(instance)
            && is_small
            && has_room
            && self.is_leaf(instance)
        {
            self.fired(Pass::Inline, "inline");
            let (name, call) = (self.optimizer.program[instance].name.clone(), node.site);
            let first_new = self.editor.function.value_count();
            let results = self.inline(instance, &node.args, &|site| site.inlined_at(&name, &call));
            // The caller's name for a result says more than the callee's.
            results
                .iter()
                .filter(|result| result.index() >= first_new)
                .for_each(|&result| self.editor.function.forget_name(result));
            return self.replace(&node.outs, &results);
        }
        node.op = Op::Call(instance);
        self.operator(node);
    }

    /// Inlining stops at a function that still calls another: that one is large, or recursive.
    fn is_leaf(&self, instance: FunctionId) -> bool {
        let mut found = false;
        self.optimizer.program[instance].body.walk(&mut |node| found |= matches!(node.op, Op::Call(_)));
        !found
    }

    fn inline(&mut self, callee: FunctionId, args: &[ValueId], relocate: &dyn Fn(&Site) -> Site) -> Vec<ValueId> {
        let function = &self.optimizer.program[callee];
        // Loops keep these facts until the next round; all other values get theirs anew as they are spliced.
        let facts = Table::of(function, &self.optimizer.assumptions(callee), &self.optimizer.summaries);
        let mut renaming = Renaming::default();
        renaming.bind(&function.body.params, args);
        let mut fresh =
            |value| self.editor.new_value(function.value_name(value).cloned(), without_symbols(&facts[value]));
        let nodes = function.body.nodes.iter().map(|node| renaming.copy(node, &mut fresh)).collect();
        let mut body = ferrodml_ir::Region { params: Vec::new(), nodes, results: renaming.all(&function.body.results) };
        body.walk_mut(&mut |node| node.site = relocate(&node.site));
        self.splice(body.nodes, &body.results)
    }

    /// Replaces `eval` or `evalList` of a known name, and tells whether it did.
    pub fn call_directly(&mut self, node: &Node) -> bool {
        let gives_list = node.op.is_builtin(Builtin::EvalList);
        if !(gives_list || node.op.is_builtin(Builtin::Eval)) || !self.runs(Pass::DirectCalls) {
            return false;
        }
        let Some((callee, entry, args)) = self.resolve(node, gives_list) else { return false };
        self.fired(Pass::DirectCalls, "eval-of-known-name");
        let results = self.inline(entry, &args, &|_| node.site.clone());
        self.site = node.site.clone();
        let result = match results.first() {
            _ if gives_list => {
                let names = callee.function.results.iter().map(|result| Some(result.name.text.clone())).collect();
                self.build(Op::Builtin(Builtin::List, names), &results)
            }
            Some(&first) if crate::declared_type(callee.function.results[0].declared).is(Type::NUMBER) => {
                self.build(Op::builtin(Builtin::AsMatrix), &[first])
            }
            Some(&first) => first,
            None => return true,
        };
        self.replace(&node.outs, &[result]);
        true
    }

    /// The function, an entry that binds arguments to it, and those arguments. Whatever would fail is left to the run.
    fn resolve(&mut self, node: &Node, gives_list: bool) -> Option<(Definition, FunctionId, Vec<ValueId>)> {
        let name = self.facts(node.args[0]).text()?.to_owned();
        let overloads = self
            .optimizer
            .sources
            .named_at_run_time(&name)
            .ok()
            .filter(|_| self.optimizer.sources.errors.is_empty())?;
        let [(_, callee)] = &overloads.0[..] else { return None };
        let can_convert = match callee.function.results.first() {
            Some(first) => gives_list || first.declared != DeclaredType::AnyScalar,
            None => node.outs.is_empty(),
        };
        let (mut names, mut args) = (argument_names(&node.op, node.args.len() - 1), node.args[1..].to_vec());
        if names == [None] && self.facts(args[0]).types.may_be(Type::LIST) && callee.spreads_a_list() {
            let list = self.definition(args[0]).filter(|list| list.0.is_builtin(Builtin::List))?;
            (names, args) = (argument_names(&list.0, list.1.len()), list.1.to_vec());
        }
        let entry = self.optimizer.entry_for(callee, names).filter(|_| can_convert)?;
        Some((callee.clone(), entry, args))
    }
}

impl Optimizer<'_> {
    /// A function that passes arguments with these names to `callee`, lowered once.
    pub fn entry_for(&mut self, callee: &Definition, names: Vec<Name>) -> Option<FunctionId> {
        let key = (callee.function.name.span, names);
        if let Some(&known) = self.instances.by_name.get(&key) {
            return known;
        }
        let lowered = Lowering::new(self.sources, &self.options.arguments).call_by_name(callee, &key.1);
        let entry = self.sources.errors.is_empty().then(|| self.adopt(lowered));
        // The run finds these errors again if it gets there; a file's syntax errors are found only once.
        if !self.sources.any_broken() {
            self.sources.errors.clear();
        }
        *self.instances.by_name.entry(key).or_insert(entry)
    }
}

fn argument_names(op: &Op, count: usize) -> Vec<Name> {
    match op {
        Op::Builtin(_, names) if !names.is_empty() => names.to_vec(),
        _ => vec![None; count],
    }
}
