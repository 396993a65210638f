//! Simplifying branches and loops. What is left of one that goes joins the region around it.

use ferrodml_ir::{Node, Op, Region, ValueId};
use ferrodml_ops::Range;
use ferrodml_ops::Value;
use ferrodml_ops::primitive::Primitive;

use super::copy::Renaming;
use super::simplify::Simplifier;
use crate::options::Pass;

/// The most nodes of a loop that is compiled twice, and the most values of a function in which that is done.
const LARGEST_UNSWITCHED: usize = 1000;
const MOST_VALUES: usize = 20_000;

impl Simplifier<'_, '_> {
    pub fn branch(&mut self, mut node: Node) {
        if let Some(holds) = self.editor.facts.truth(node.args[0]).filter(|_| self.runs(Pass::Branches)) {
            self.fired(Pass::Branches, "constant-branch");
            return self.run_once(node.regions.swap_remove(usize::from(!holds)), &[], &node.outs);
        }
        node.regions = std::mem::take(&mut node.regions).into_iter().map(|region| self.region(region)).collect();
        let pairs: Vec<_> =
            node.regions[0].results.iter().copied().zip(node.regions[1].results.iter().copied()).collect();
        let outs = node.outs.clone();
        self.site = node.site.clone();
        self.editor.nodes.push(node);
        for (out, (yes, no)) in outs.into_iter().zip(pairs) {
            if yes == no && self.runs(Pass::Branches) {
                self.replace(&[out], &[yes]);
            } else {
                self.editor.facts.set(out, self.facts(yes).join(self.facts(no)));
                self.fold(out);
            }
        }
    }

    pub fn repeat(&mut self, mut node: Node) {
        let rounds = self.known_rounds(&node).filter(|_| self.runs(Pass::Branches));
        let initial = node.carried()[0].to_vec();
        match (rounds, &node.op) {
            (Some((0, _)), _) => {
                self.fired(Pass::Branches, "loop-never-runs");
                return self.replace(&node.outs, &initial);
            }
            (Some((1, first)), Op::For | Op::Loop) => {
                self.fired(Pass::Branches, "loop-runs-once");
                let index = first.map(|first| self.build(Op::Constant(first.into()), &[]));
                let args: Vec<_> = index.into_iter().chain(initial).collect();
                return self.run_once(node.regions.remove(0), &args, &node.outs);
            }
            _ => {}
        }
        if let Some(test) = self.choice_of_index(&node) {
            self.fired(Pass::Branches, "whole-sequence");
            return self.unswitch(node, test);
        }
        // An earlier round of the loop may have read the clock.
        self.note_effects(self.editor.facts.effects(&node, &self.optimizer.summaries));
        self.bypass_unchanged(&node);
        node.regions = std::mem::take(&mut node.regions).into_iter().map(|body| self.region(body)).collect();
        let outs = node.outs.clone();
        self.editor.nodes.push(node);
        outs.into_iter().for_each(|out| self.fold(out));
    }

    /// The test by which a loop over a `seq` takes its index for its variable, if only the run can decide it.
    fn choice_of_index(&self, node: &Node) -> Option<ValueId> {
        let body = &node.regions[0];
        let is_choice = |inner: &&Node| {
            matches!(inner.op, Op::Primitive(Primitive::Select)) && Some(&inner.args[1]) == body.params.first()
        };
        let test = body.nodes.iter().find(is_choice).filter(|_| !matches!(node.op, Op::Loop))?.args[0];
        let mut is_inner = body.params.contains(&test);
        node.walk(&mut |inner| is_inner |= inner.outs.contains(&test));
        let is_small = body.node_count() <= LARGEST_UNSWITCHED && self.editor.function.value_count() <= MOST_VALUES;
        let is_open = self.facts(self.current(test)).is(ferrodml_ops::Type::BOOL)
            && self.editor.facts.truth(self.current(test)).is_none();
        (!is_inner && is_small && is_open && self.runs(Pass::Branches)).then_some(test)
    }

    /// Makes a loop for each outcome of `test`. In each the variable has one type, so it needs no box.
    fn unswitch(&mut self, node: Node, test: ValueId) {
        let regions = [true, false].map(|holds| {
            let (mut renaming, known) = (Renaming::default(), self.build(Op::Constant(holds.into()), &[]));
            renaming.bind(&[test], &[known]);
            let copy = renaming.copy(&node, &mut |value| self.editor.twin(value));
            Region { params: Vec::new(), results: copy.outs.to_vec(), nodes: vec![copy] }
        });
        self.branch(Node {
            regions: regions.into(),
            ..Node::new(Op::If, &[self.current(test)], &node.outs, node.site)
        });
    }

    /// Puts a region in line. Its last results become `outs`.
    fn run_once(&mut self, region: Region, args: &[ValueId], outs: &[ValueId]) {
        self.replace(&region.params, args);
        let results = self.splice(region.nodes, &region.results);
        self.replace(outs, &results[results.len() - outs.len()..]);
    }

    /// How often the body runs, and the first index if it has one.
    fn known_rounds(&self, node: &Node) -> Option<(u64, Option<i64>)> {
        if matches!(node.op, Op::Loop) {
            return (self.editor.facts.truth(node.regions[0].results[0]) == Some(false)).then_some((1, None));
        }
        let bound = |position: usize| {
            let facts = self.facts(node.args[position]);
            facts.constant.clone().or((!facts.is_given()).then_some(Value::Unset))
        };
        let range = Range::between(&bound(0)?, &bound(1)?, &bound(2)?).ok()?;
        Some((range.rounds, Some(range.first)))
    }

    /// A variable that the loop carries but never changes is its initial value throughout.
    fn bypass_unchanged(&mut self, node: &Node) {
        let [initial, params, results] = node.carried();
        for (((&first, &param), &last), &out) in initial.iter().zip(params).zip(results).zip(&node.outs) {
            if last == param && !matches!(node.op, Op::ParFor(_)) && self.runs(Pass::Branches) {
                self.replace(&[param, out], &[first, first]);
            }
        }
    }
}
