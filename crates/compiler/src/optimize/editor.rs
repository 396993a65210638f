//! A function that is being rewritten, with facts that keep up with its new values.

use std::sync::Arc;

use ferrodml_ir::{Function, Node, Op, Region, Site, ValueId};
use ferrodml_ops::{Facts, Type, Value};

use crate::analysis::Table;

pub(crate) struct Editor {
    pub function: Function,
    pub facts: Table,
    /// The nodes so far of the region that is being built.
    pub nodes: Vec<Node>,
}

impl Editor {
    pub fn new(function: Function, facts: Table) -> Self {
        Self { function, facts, nodes: Vec::new() }
    }

    pub fn new_value(&mut self, name: Option<Arc<str>>, facts: Facts) -> ValueId {
        let value = self.function.new_value(name);
        self.facts.set(value, facts);
        value
    }

    /// A new value with the name and facts of `model`.
    pub fn twin(&mut self, model: ValueId) -> ValueId {
        self.new_value(self.function.value_name(model).cloned(), self.facts[model].clone())
    }

    /// Adds an operator of one result that is not a call.
    pub fn emit(&mut self, op: Op, args: &[ValueId], site: &Site) -> ValueId {
        let out = self.new_value(None, Facts::of_type(Type::ANY));
        self.facts.set_all(&[out], self.facts.results_of(&op, args, &[]));
        self.nodes.push(Node::new(op, args, &[out], site.clone()));
        out
    }

    pub fn constant(&mut self, value: impl Into<Value>, site: &Site) -> ValueId {
        self.emit(Op::Constant(value.into()), &[], site)
    }

    /// Hands the nodes and results of each region, innermost first, to `edit`, which adds the nodes that replace them.
    pub fn rebuild(&mut self, edit: &mut impl FnMut(&mut Self, Vec<Node>, &[ValueId])) {
        let mut body = std::mem::take(&mut self.function.body);
        self.rebuild_region(&mut body, edit);
        self.function.body = body;
    }

    fn rebuild_region(&mut self, region: &mut Region, edit: &mut impl FnMut(&mut Self, Vec<Node>, &[ValueId])) {
        for inner in region.nodes.iter_mut().flat_map(|node| &mut node.regions) {
            self.rebuild_region(inner, edit);
        }
        edit(self, std::mem::take(&mut region.nodes), &region.results);
        region.nodes = std::mem::take(&mut self.nodes);
    }
}
