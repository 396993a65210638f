//! The backward twins of branches, loops and calls.
//!
//! The gradients of outer values go in and out of a twin, so that it adds to them in place.

use std::collections::BTreeSet;

use ferrodml_ir::{FunctionId, Node, Op, Region, ValueId};
use ferrodml_kernels::BinaryOp;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Facts, Type, Value};
use rustc_hash::FxHashSet;

use super::backward::Backward;

pub(super) fn marked(values: &[ValueId], marks: &[bool]) -> Vec<ValueId> {
    values.iter().zip(marks).filter(|(_, is_marked)| **is_marked).map(|(&value, _)| value).collect()
}

impl Backward<'_, '_, '_> {
    /// The values from outside the regions of a node that gather gradients within them.
    fn outer_values(&self, node: &Node) -> Vec<ValueId> {
        let (mut inner, mut used) = (FxHashSet::<ValueId>::default(), BTreeSet::new());
        node.walk(&mut |own| inner.extend(own.outs.iter().chain(own.regions.iter().flat_map(|region| &region.params))));
        for region in &node.regions {
            region.for_each_use(&mut |value| used.extend(self.active.contains(&value).then(|| self.owner(value))));
        }
        used.into_iter().filter(|value| !inner.contains(value)).collect()
    }

    pub fn branch(&mut self, node: &mut Node) {
        let (outer, outs) = (self.outer_values(node), node.outs.clone());
        let seeds: Vec<_> = outs.iter().map(|out| self.gradients.remove(out).unwrap_or_default()).collect();
        let earlier: Vec<_> = outer.iter().map(|value| self.gradients.remove(value)).collect();
        let restorable = |(at, &out): (usize, &ValueId)| {
            Some((at, self.forward.restored(out), *self.forward.edits.get(&out)?))
                .filter(|_| self.forward.is_restored(out))
        };
        let edits: Vec<_> = outs.iter().enumerate().filter_map(restorable).collect();

        let mut twins = Vec::new();
        for side in 0..2 {
            let region = std::mem::take(&mut node.regions[side]);
            let results = region.results.clone();
            let seed = |walk: &mut Self| {
                walk.gradients.extend(outer.iter().zip(&earlier).filter_map(|(&value, &own)| Some((value, own?))));
                for (&result, seed) in results.iter().zip(&seeds) {
                    seed.number.into_iter().chain(seed.rest).for_each(|term| walk.add(result, term));
                }
                edits.iter().for_each(|&(at, after, _)| walk.forward.restore(results[at], after));
            };
            let finish = |walk: &mut Self| {
                let gradients: Vec<_> = outer.iter().map(|&value| walk.take_or_zero(value)).collect();
                gradients.into_iter().chain(edits.iter().map(|&(.., before)| walk.forward.restored(before))).collect()
            };
            let twin;
            (node.regions[side], twin) = self.reverse(region, seed, finish);
            twins.push(twin);
        }
        twins.iter_mut().enumerate().for_each(|(side, twin)| self.save_from_branch(node, side, twin));

        let result = |at: usize| {
            let facts = self.facts(twins[0].results[at]).join(self.facts(twins[1].results[at]));
            self.editor.new_value(None, facts)
        };
        let results: Vec<_> = (0..outer.len() + edits.len()).map(result).collect();
        self.editor.nodes.push(Node { regions: twins, ..Node::new(Op::If, &node.args, &results, self.site.clone()) });
        outer.iter().zip(&results).for_each(|(&value, &gradient)| self.add(value, gradient));
        edits.iter().zip(&results[outer.len()..]).for_each(|(&(.., before), &own)| self.forward.restore(before, own));
    }

    /// What one side saves becomes further results of the branch, which the other side leaves unset.
    fn save_from_branch(&mut self, node: &mut Node, side: usize, twin: &mut Region) {
        let (saved, first) = (self.values_to_save(&node.regions[side], twin), node.outs.len());
        let (nodes, unset) = self.apart(|walk| walk.constant(Value::Unset));
        node.regions[1 - side].nodes.extend(nodes);
        for &value in &saved {
            node.regions[side].results.push(value);
            node.regions[1 - side].results.push(unset);
            node.outs.push(self.editor.new_value(None, Facts::of_type(self.facts(value).types | Type::UNSET)));
        }
        self.fetch_saved(twin, &saved, |_, at| node.outs[first + at]);
    }

    /// The twin counts the rounds down. It carries the gradients of the carried and of the outer values, and the
    /// matrices that it restores.
    pub fn repeat(&mut self, node: &mut Node) {
        let ([initial, params, results], outs) = (node.carried().map(<[_]>::to_vec), node.outs.clone());
        let is_active = |&at: &usize| self.active.contains(&params[at]) || self.active.contains(&outs[at]);
        let slots: Vec<_> = (0..outs.len()).filter(is_active).collect();
        let edits: Vec<_> = (0..outs.len()).filter(|&at| self.forward.edits.contains_key(&outs[at])).collect();
        let outer = self.outer_values(node);
        // A gradient that is written by parts is made whole once, not in each round.
        let mut indexed = FxHashSet::default();
        node.walk(&mut |own| indexed.extend(matches!(own.op, Op::Index(_)).then(|| self.owner(own.args[0]))));
        // Of each gradient: its value after the loop, at the end of a round, at its start, and before the loop.
        let mut carried: Vec<_> =
            slots.iter().map(|&at| ([outs[at], results[at], params[at], initial[at]], edits.contains(&at))).collect();
        carried.extend(outer.iter().map(|&own| ([own; 4], indexed.contains(&own) && self.facts(own).is(Type::MATRIX))));
        let take = |walk: &mut Self, stage: usize| -> Vec<_> {
            let gradient = |&(values, is_whole): &([ValueId; 4], bool)| {
                let gradient = walk.take_or_zero(values[stage]);
                if is_whole { walk.whole(gradient, values[stage]) } else { gradient }
            };
            carried.iter().map(gradient).collect()
        };
        let fresh = |walk: &mut Self, stage: usize| -> Vec<_> {
            let gradients: Vec<_> =
                carried.iter().map(|&(values, is_whole)| walk.new_gradient(values[stage], is_whole)).collect();
            gradients.into_iter().chain(edits.iter().map(|&at| walk.editor.twin(params[at]))).collect()
        };

        let mut args = take(self, 0);
        args.extend(edits.iter().map(|&at| self.forward.restored(outs[at])));
        let (round, twin_params) = (self.editor.new_value(None, Facts::of_type(Type::INT)), fresh(self, 1));
        let seed = |walk: &mut Self| {
            carried.iter().zip(&twin_params).for_each(|((values, _), &gradient)| walk.add(values[1], gradient));
            edits
                .iter()
                .zip(&twin_params[carried.len()..])
                .for_each(|(&at, &own)| walk.forward.restore(results[at], own));
        };
        let finish = |walk: &mut Self| {
            take(walk, 2).into_iter().chain(edits.iter().map(|&at| walk.forward.restored(params[at]))).collect()
        };
        let (body, mut twin) = self.reverse(node.regions.remove(0), seed, finish);
        node.regions.push(body);
        twin.params = [&[round], &twin_params[..]].concat();
        let rounds = self.save_from_loop(node, &mut twin);

        let (range, twin_outs) = ([rounds, self.constant(1), self.constant(-1)], fresh(self, 3));
        let twin = Node {
            regions: vec![twin],
            ..Node::new(Op::For, &[&range, &args[..]].concat(), &twin_outs, self.site.clone())
        };
        self.editor.nodes.push(twin);
        carried.iter().zip(&twin_outs).for_each(|((values, _), &gradient)| self.add(values[3], gradient));
        for (&at, &restored) in edits.iter().zip(&twin_outs[carried.len()..]) {
            if self.forward.is_restored(outs[at]) {
                self.forward.restore(initial[at], restored);
            }
        }
    }

    /// Each saved value gets a list of its own, so that one which turns out to be unneeded is dead code. Gives the number
    /// of rounds.
    fn save_from_loop(&mut self, node: &mut Node, twin: &mut Region) -> ValueId {
        let saved = self.values_to_save(&node.regions[0], twin);
        let mut carry = |walk: &mut Self, first: Value, types, next: &dyn Fn(&mut Self, ValueId) -> ValueId| {
            let [param, out] = [(); 2].map(|()| walk.editor.new_value(None, Facts::of_type(types)));
            let (nodes, result) = walk.apart(|walk| next(walk, param));
            node.args.push(walk.beside_forward_node(Op::Constant(first), &[]));
            node.outs.push(out);
            let body = &mut node.regions[0];
            body.nodes.extend(nodes);
            body.params.push(param);
            body.results.push(result);
            (result, out)
        };
        let (round, rounds) = carry(self, 0.into(), Type::INT, &|walk, before| {
            let one = walk.constant(1);
            walk.primitive(Primitive::Binary(BinaryOp::Add), &[before, one])
        });
        let list = |&value: &ValueId| {
            let append = |walk: &mut Self, list| walk.emit(Op::builtin(Builtin::WithItem), &[list, round, value]);
            carry(self, 0.0.into(), Type::DOUBLE | Type::LIST, &append).1
        };
        let (lists, round): (Vec<_>, _) = (saved.iter().map(list).collect(), twin.params[0]);
        self.fetch_saved(twin, &saved, |walk, at| walk.emit(Op::builtin(Builtin::Item), &[lists[at], round]));
        rounds
    }

    pub fn call(&mut self, callee: FunctionId, node: &mut Node) {
        let of_args: Vec<_> = node.args.iter().map(|arg| self.active.contains(arg)).collect();
        let of_outs: Vec<_> = node.outs.iter().map(|out| self.gradients.contains_key(out)).collect();
        let (args, saved) = (marked(&node.args, &of_args), self.editor.new_value(None, Facts::of_type(Type::LIST)));
        let seeds = marked(&node.outs, &of_outs).into_iter().map(|out| self.take_or_zero(out));
        let inputs: Vec<_> = [saved].into_iter().chain(seeds).collect();
        let [forward, backward] = self.pass.pair_for((callee, of_args, of_outs), &self.site);
        node.op = Op::Call(forward);
        node.outs.push(saved);
        let gradients: Vec<_> = args.iter().map(|&arg| self.new_gradient(arg, false)).collect();
        self.editor.nodes.push(Node::new(Op::Call(backward), &inputs, &gradients, self.site.clone()));
        args.into_iter().zip(gradients).for_each(|(arg, gradient)| self.add(arg, gradient));
    }

    /// The bodies of the two functions that take the place of one. See [`super::Differentiator::pair_for`].
    pub fn of_function(&mut self, body: Region, varying: &[ValueId], of_results: &[bool]) -> [Region; 2] {
        let results = marked(&body.results, of_results);
        self.find_active(&body, varying, &results);
        self.find_edits(&body);
        let seeds: Vec<_> = results.iter().map(|&result| self.new_gradient(result, false)).collect();
        let seed = |walk: &mut Self| results.iter().zip(&seeds).for_each(|(&result, &seed)| walk.add(result, seed));
        let finish = |walk: &mut Self| varying.iter().map(|&param| walk.take_or_zero(param)).collect();
        let (mut forward, mut backward) = self.reverse(body, seed, finish);

        let saved = self.values_to_save(&forward, &mut backward);
        let (nodes, list) = self.apart(|walk| walk.emit(Op::builtin(Builtin::List), &saved));
        forward.nodes.extend(nodes);
        forward.results.push(list);
        let list = self.editor.twin(list);
        backward.params = [&[list], &seeds[..]].concat();
        self.fetch_saved(&mut backward, &saved, |walk, at| {
            let position = walk.constant(at as i64 + 1);
            walk.emit(Op::builtin(Builtin::Item), &[list, position])
        });
        [forward, backward]
    }
}
