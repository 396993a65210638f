//! Programs, functions, regions and nodes.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use smallvec::SmallVec;

use crate::{Op, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ValueId(u32);

impl ValueId {
    /// The place of the value in a side table.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId(pub u32);

impl FunctionId {
    pub const ENTRY: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Values = SmallVec<[ValueId; 3]>;

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The first is the entry.
    pub functions: Vec<Function>,
}

impl Program {
    pub fn add(&mut self, function: Function) -> FunctionId {
        self.functions.push(function);
        FunctionId(self.functions.len() as u32 - 1)
    }

    pub fn ids(&self) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.functions.len() as u32).map(FunctionId)
    }
}

impl Index<FunctionId> for Program {
    type Output = Function;

    fn index(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }
}

impl IndexMut<FunctionId> for Program {
    fn index_mut(&mut self, id: FunctionId) -> &mut Function {
        &mut self.functions[id.index()]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: Arc<str>,
    /// Callers convert their arguments to these types.
    pub param_types: Vec<ferrodml_ops::Type>,
    pub result_types: Vec<ferrodml_ops::Type>,
    pub body: Region,
    /// For each value, the variable that it was first assigned to.
    names: Vec<Option<Arc<str>>>,
}

impl Function {
    pub fn named(name: Arc<str>) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn new_value(&mut self, name: Option<Arc<str>>) -> ValueId {
        self.names.push(name);
        ValueId(self.names.len() as u32 - 1)
    }

    pub fn value_count(&self) -> usize {
        self.names.len()
    }

    pub fn value_name(&self, value: ValueId) -> Option<&Arc<str>> {
        self.names[value.index()].as_ref()
    }

    pub fn forget_name(&mut self, value: ValueId) {
        self.names[value.index()] = None;
    }

    /// Gives `value` a name unless it has one.
    pub fn suggest_name(&mut self, value: ValueId, name: &Arc<str>) {
        self.names[value.index()].get_or_insert_with(|| name.clone());
    }
}

#[derive(Clone, Debug, Default)]
pub struct Region {
    pub params: Vec<ValueId>,
    pub nodes: Vec<Node>,
    pub results: Vec<ValueId>,
}

impl Region {
    /// Visits every node in order, each before those inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        for node in &self.nodes {
            node.walk(visit);
        }
    }

    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Node)) {
        for node in &mut self.nodes {
            visit(node);
            node.regions.iter_mut().for_each(|region| region.walk_mut(visit));
        }
    }

    /// Replaces each use of a value in this region and those inside it.
    pub fn rename_uses(&mut self, rename: &impl Fn(ValueId) -> ValueId) {
        for node in &mut self.nodes {
            node.args.iter_mut().for_each(|arg| *arg = rename(*arg));
            node.regions.iter_mut().for_each(|region| region.rename_uses(rename));
        }
        self.results.iter_mut().for_each(|result| *result = rename(*result));
    }

    pub fn node_count(&self) -> usize {
        let mut count = 0;
        self.walk(&mut |_| count += 1);
        count
    }

    /// Visits each use of a value in this region and those inside it.
    pub fn for_each_use(&self, visit: &mut impl FnMut(ValueId)) {
        self.nodes.iter().for_each(|node| node.for_each_use(visit));
        self.results.iter().copied().for_each(visit);
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub args: Values,
    pub outs: Values,
    pub regions: Vec<Region>,
    pub site: Site,
}

impl Node {
    pub fn new(op: Op, args: &[ValueId], outs: &[ValueId], site: Site) -> Self {
        Self { op, args: args.into(), outs: outs.into(), regions: Vec::new(), site }
    }

    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        visit(self);
        self.regions.iter().for_each(|region| region.walk(visit));
    }

    /// Visits the arguments, and each use of a value in the regions.
    pub fn for_each_use(&self, visit: &mut impl FnMut(ValueId)) {
        self.args.iter().for_each(|&arg| visit(arg));
        self.regions.iter().for_each(|region| region.for_each_use(visit));
    }

    /// For a loop, the values that it carries: `[initial, in the body, at the end of the body]`, each in the order of `outs`.
    pub fn carried(&self) -> [&[ValueId]; 3] {
        let body = &self.regions[0];
        [&self.args[..], &body.params, &body.results].map(|values| &values[values.len() - self.outs.len()..])
    }
}
