//! What the backward pass gets from the forward one: shapes, the values that rules read, and overwritten parts.
//!
//! A matrix that a loop only assigns parts of is not saved. The loop saves the parts that it overwrites, and its twin
//! puts them back, so that each earlier version of the matrix is *restored* in its turn.

use ferrodml_ir::{Check, Node, Op, Region, ValueId, Values};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Facts, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::backward::Backward;
use crate::optimize::copy::Renaming;

#[derive(Default)]
pub(super) struct Forward {
    /// The regions that the walk is in, outermost first.
    open: Vec<Open>,
    /// For each value of those, the place of its region in `open`.
    depths: FxHashMap<ValueId, usize>,
    asked: FxHashMap<(Op, Values), ValueId>,
    /// For the result of assigning to parts of a matrix, the version before.
    pub edits: FxHashMap<ValueId, ValueId>,
}

#[derive(Default)]
struct Open {
    /// The nodes that have been passed, last first.
    passed: Vec<Node>,
    /// The results of the node at hand, and what is to run right before and after it.
    results: Values,
    before: Vec<Node>,
    after: Vec<Node>,
    restored: FxHashMap<ValueId, ValueId>,
}

impl Forward {
    pub fn enter(&mut self, region: &Region) {
        self.depths.extend(defined_in(region).map(|value| (value, self.open.len())));
        self.open.push(Open::default());
    }

    fn innermost(&mut self) -> &mut Open {
        self.open.last_mut().expect("the walk is in a region")
    }

    /// What the seeds have asked comes after the last node, which may define their arguments.
    pub fn seeded(&mut self) {
        let Open { passed, before, .. } = self.innermost();
        passed.extend(before.drain(..).rev());
    }

    pub fn begin(&mut self, node: &Node) {
        self.innermost().results = node.outs.clone();
    }

    /// The node at hand has got a further result.
    pub fn note_result(&mut self, result: ValueId) {
        self.depths.insert(result, self.open.len() - 1);
        self.innermost().results.push(result);
    }

    pub fn end(&mut self, node: Node) {
        let Open { passed, results, before, after, .. } = self.innermost();
        passed.extend(after.drain(..).rev().chain([node]).chain(before.drain(..).rev()));
        results.clear();
    }

    pub fn leave(&mut self) -> Vec<Node> {
        let Open { passed, before, .. } = self.open.pop().expect("the walk is in a region");
        before.into_iter().chain(passed.into_iter().rev()).collect()
    }

    pub fn is_restored(&self, value: ValueId) -> bool {
        self.restored(value) != value
    }

    /// What stands for a forward value in the backward pass.
    pub fn restored(&self, value: ValueId) -> ValueId {
        self.open.iter().rev().find_map(|open| open.restored.get(&value).copied()).unwrap_or(value)
    }

    pub fn restore(&mut self, value: ValueId, restored: ValueId) {
        self.innermost().restored.insert(value, restored);
    }
}

fn defined_in(region: &Region) -> impl Iterator<Item = ValueId> {
    region.params.iter().chain(region.nodes.iter().flat_map(|node| &node.outs)).copied()
}

impl Backward<'_, '_, '_> {
    pub fn shape_code(&mut self, value: ValueId) -> ValueId {
        self.ask_forward(Op::Primitive(Primitive::ShapeCode), &[value])
    }

    /// Has the forward pass run an operator that cannot fail, once, and outside as many loops as can be.
    pub fn ask_forward(&mut self, op: Op, args: &[ValueId]) -> ValueId {
        let key = (op.clone(), args.into());
        if let Some(&known) = self.forward.asked.get(&key) {
            return known;
        }
        let depth = args.iter().filter_map(|arg| self.forward.depths.get(arg)).copied().max().unwrap_or(0);
        let answer = self.in_forward(depth, op, args);
        *self.forward.asked.entry(key).or_insert(answer)
    }

    pub fn beside_forward_node(&mut self, op: Op, args: &[ValueId]) -> ValueId {
        self.in_forward(self.forward.open.len() - 1, op, args)
    }

    fn in_forward(&mut self, depth: usize, op: Op, args: &[ValueId]) -> ValueId {
        let result = self.emit(op, args);
        let (node, open) = (self.editor.nodes.pop().expect("it was just added"), &mut self.forward.open[depth]);
        if args.iter().any(|arg| open.results.contains(arg)) { &mut open.after } else { &mut open.before }.push(node);
        result
    }

    /// Notes the edits in a region. Gives, for each value that it makes by edits alone, the version that it began with.
    pub fn find_edits(&mut self, region: &Region) -> FxHashMap<ValueId, ValueId> {
        let mut origins = FxHashMap::default();
        for node in &region.nodes {
            let inner: Vec<_> = node.regions.iter().map(|region| self.find_edits(region)).collect();
            let origin = |side: usize, value| inner[side].get(&value).copied().unwrap_or(value);
            for (at, &out) in node.outs.iter().enumerate().filter(|&(_, &out)| self.editor.facts[out].is(Type::MATRIX))
            {
                let before = match node.op {
                    Op::Assign(_) | Op::Check(_) => Some(node.args[0]),
                    Op::If => {
                        let [yes, no] = [0, 1].map(|side| origin(side, node.regions[side].results[at]));
                        (yes == no).then_some(yes)
                    }
                    Op::Loop | Op::For => {
                        let [initial, params, results] = node.carried();
                        (origin(0, results[at]) == params[at]).then_some(initial[at])
                    }
                    _ => None,
                };
                if let Some(before) = before.filter(|&before| self.editor.facts[before].is(Type::MATRIX)) {
                    self.forward.edits.insert(out, before);
                    origins.insert(out, origins.get(&before).copied().unwrap_or(before));
                }
            }
        }
        origins
    }

    /// If the node is an edit whose result has been restored, restores the version before it.
    pub fn undo(&mut self, node: &Node) {
        let Some(&after) = node.outs.first().filter(|&&out| self.forward.is_restored(out)) else { return };
        let before = match node.op {
            Op::Check(_) => self.forward.restored(after),
            Op::Assign(axes) => {
                let place = &node.args[..node.args.len() - 1];
                let part = self.beside_forward_node(Op::Index(axes), place);
                self.emit(Op::Assign(axes), &[&[self.forward.restored(after)], &place[1..], &[part]].concat())
            }
            _ => return,
        };
        self.forward.restore(node.args[0], before);
    }

    /// The values of a forward region that its backward twin reads. Constants are left out: the twin makes them again.
    pub fn values_to_save(&mut self, forward: &Region, backward: &mut Region) -> Vec<ValueId> {
        let (mut unseen, mut read) = (FxHashSet::from_iter(defined_in(forward)), Vec::new());
        backward.for_each_use(&mut |value| read.extend(unseen.take(&value)));
        let constant = |facts: &Facts| facts.constant.clone().or((facts.types == Type::UNSET).then_some(Value::Unset));
        let (constants, saved): (Vec<_>, _) =
            read.into_iter().partition(|&value| constant(self.facts(value)).is_some());
        self.stand_in(backward, &constants, |walk, at| {
            walk.constant(constant(walk.facts(constants[at])).unwrap_or_default())
        });
        saved
    }

    /// Starts a backward region with what `fetch` makes for each of the saved values, which then stands for that.
    pub fn fetch_saved(
        &mut self,
        backward: &mut Region,
        saved: &[ValueId],
        fetch: impl Fn(&mut Self, usize) -> ValueId,
    ) {
        self.stand_in(backward, saved, |walk, at| {
            let (fetched, types) = (fetch(walk, at), walk.facts(saved[at]).types);
            if types.may_be(Type::ANY) { walk.emit(Op::Check(Check::Saved(types)), &[fetched]) } else { fetched }
        });
    }

    fn stand_in(&mut self, region: &mut Region, values: &[ValueId], make: impl Fn(&mut Self, usize) -> ValueId) {
        let (nodes, made) = self.apart(|walk| (0..values.len()).map(|at| make(walk, at)).collect::<Vec<_>>());
        for (&value, &made) in values.iter().zip(&made) {
            self.editor
                .function
                .value_name(value)
                .cloned()
                .inspect(|name| self.editor.function.suggest_name(made, name));
        }
        let mut renaming = Renaming::default();
        renaming.bind(values, &made);
        region.rename_uses(&|value| renaming.of(value));
        region.nodes.splice(..0, nodes);
    }

    /// Gives the nodes that `build` adds, in place of adding them.
    pub fn apart<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> (Vec<Node>, T) {
        let outer_nodes = std::mem::take(&mut self.editor.nodes);
        let built = build(self);
        (std::mem::replace(&mut self.editor.nodes, outer_nodes), built)
    }
}
