//! Which values are *active*: they vary with a variable, and the loss varies with them. Only those get a gradient.

use ferrodml_ir::{Node, Op, Region, ValueId};
use ferrodml_ops::Type;
use rustc_hash::{FxHashMap, FxHashSet};

use super::backward::Backward;

type Edges = Vec<(ValueId, ValueId)>;

impl Backward<'_, '_, '_> {
    pub fn find_active(&mut self, region: &Region, variables: &[ValueId], losses: &[ValueId]) {
        let mut edges = Edges::new();
        region.walk(&mut |node| self.add_edges(node, &mut edges));
        // An int may vary too: that is what a variable makes that happens to hold one.
        let may_vary = Type::ANY.without(Type::BOOL | Type::STRING);
        edges.retain(|&(_, to)| self.editor.facts[to].types.may_be(may_vary));
        let varied = reachable(edges.iter().copied(), variables);
        self.active = reachable(edges.iter().map(|&(from, to)| (to, from)), losses);
        self.active.retain(|value| varied.contains(value));
    }

    fn add_edges(&mut self, node: &Node, edges: &mut Edges) {
        let mut pair = |from: &[ValueId], to: &[ValueId]| edges.extend(from.iter().copied().zip(to.iter().copied()));
        match &node.op {
            Op::If => node.regions.iter().for_each(|region| pair(&region.results, &node.outs)),
            Op::Loop | Op::For | Op::ParFor(_) => {
                let [initial, params, results] = node.carried();
                for from in [initial, results] {
                    pair(from, params);
                    pair(from, &node.outs);
                }
            }
            Op::Check(check) if check.keeps_gradient() => {
                pair(&node.args, &node.outs);
                self.checked.insert(node.outs[0], self.owner(node.args[0]));
            }
            _ if node.outs.is_empty() => {}
            _ => {
                let (args, outs) = self.varying(node);
                edges.extend(args.iter().flat_map(|&arg| outs.iter().map(move |&out| (arg, out))));
            }
        }
    }
}

fn reachable(edges: impl Iterator<Item = (ValueId, ValueId)>, starts: &[ValueId]) -> FxHashSet<ValueId> {
    let mut next = FxHashMap::<_, Vec<_>>::default();
    edges.for_each(|(from, to)| next.entry(from).or_default().push(to));
    let (mut found, mut pending) = (FxHashSet::default(), starts.to_vec());
    while let Some(value) = pending.pop() {
        if found.insert(value) {
            pending.extend(next.remove(&value).into_iter().flatten());
        }
    }
    found
}
