//! Making the code under a `grad` plain, so that its forward and backward pass can be planned as one.

use std::sync::Arc;

use ferrodml_ir::{Check, Function, FunctionId, Node, Op, Region, ValueId, Values};
use ferrodml_kernels::BinaryOp;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Differentiator;
use crate::analysis::Table;
use crate::optimize::copy::Renaming;

/// Beyond these, and for recursion, a call stays one.
const MOST_VALUES: usize = 20_000;
const DEEPEST_NESTING: usize = 100;

/// It inlines the calls that the variables may reach, drops branches that `facts` rule out, and runs `parfor` in order.
pub(super) fn run(
    pass: &mut Differentiator,
    function: &mut Function,
    facts: &Table,
    body: Region,
    varying: Option<&[ValueId]>,
) -> Region {
    let (renaming, makers, callers) = Default::default();
    let (reached, is_inside) = (varying.into_iter().flatten().copied().collect(), varying.is_some());
    Preparer { pass, function, facts, renaming, reached, makers, callers, is_inside, nesting: 0 }.region(body)
}

struct Preparer<'p, 'l, 'a> {
    pass: &'p mut Differentiator<'l, 'a>,
    function: &'p mut Function,
    /// Empty in the first round, which is the one that inlines.
    facts: &'p Table,
    renaming: Renaming,
    /// The values that may depend on a variable.
    reached: FxHashSet<ValueId>,
    /// Of transposes, maxima, lists and literals.
    makers: FxHashMap<ValueId, (Op, Values)>,
    callers: Vec<FunctionId>,
    is_inside: bool,
    nesting: usize,
}

impl Preparer<'_, '_, '_> {
    fn region(&mut self, region: Region) -> Region {
        let mut nodes = Vec::new();
        let results = self.splice(region.nodes, &region.results, &mut nodes);
        Region { params: region.params, nodes, results }
    }

    fn splice(&mut self, nodes: Vec<Node>, results: &[ValueId], out: &mut Vec<Node>) -> Vec<ValueId> {
        self.nesting += 1;
        nodes.into_iter().for_each(|node| self.node(node, out));
        self.nesting -= 1;
        self.renaming.all(results)
    }

    fn node(&mut self, mut node: Node, out: &mut Vec<Node>) {
        node.args = self.renaming.all(&node.args);
        if self.is_inside
            && let Some(results) = self.replacement(&mut node, out)
        {
            return self.renaming.bind(&node.outs, &results);
        }
        let (was_inside, is_gradient) = (self.is_inside, matches!(node.op, Op::Grad));
        self.is_inside |= is_gradient;
        let mut is_reached = is_gradient;
        node.for_each_use(&mut |value| is_reached |= self.reached.contains(&self.renaming.of(value)));
        if is_reached && self.is_inside {
            self.reached.extend(node.regions.iter().flat_map(|region| &region.params).chain(&node.outs));
            if let Op::ParFor(_) = node.op {
                node.op = Op::For;
                node.args.remove(3);
            }
        }
        node.regions = node.regions.into_iter().map(|region| self.region(region)).collect();
        self.is_inside = was_inside;
        if matches!(
            node.op,
            Op::Primitive(Primitive::Transpose | Primitive::Binary(BinaryOp::Max))
                | Op::Constant(_)
                | Op::Builtin(Builtin::List, _)
        ) {
            self.makers.insert(node.outs[0], (node.op.clone(), node.args.clone()));
        }
        out.push(node);
    }

    /// What stands for the results of a node that goes.
    fn replacement(&mut self, node: &mut Node, out: &mut Vec<Node>) -> Option<Vec<ValueId>> {
        match &mut node.op {
            Op::If => {
                let holds = self.facts.get(node.args[0])?.number()? != 0.0;
                let taken = node.regions.swap_remove(usize::from(!holds));
                Some(self.splice(taken.nodes, &taken.results, out))
            }
            Op::Check(Check::Loss) if self.facts.get(node.args[0])?.is(Type::NUMBER) => {
                node.op = Op::builtin(Builtin::AsDouble);
                None
            }
            Op::Builtin(Builtin::IsVaried, _) if self.reached.contains(&node.args[0]) => {
                (node.op, node.args) = (Op::Constant(true.into()), Values::new());
                None
            }
            &mut Op::Call(callee) => self.inline(callee, node, out),
            // Otherwise the gradient of a factor would be formed transposed.
            Op::Primitive(Primitive::Product(transposed)) => {
                for (factor, is_transposed) in node.args.iter_mut().zip(transposed) {
                    if let Some((Op::Primitive(Primitive::Transpose), plain)) = self.makers.get(factor) {
                        (*factor, *is_transposed) = (plain[0], !*is_transposed);
                    }
                }
                None
            }
            Op::Builtin(Builtin::MaxPool, _) => self.pool_before_clipping(node, out),
            // Data that is packed into one list with a variable needs no gradient.
            Op::Builtin(Builtin::ListElement, _) => {
                match (self.makers.get(&node.args[0])?, self.makers.get(&node.args[1])?) {
                    ((Op::Builtin(_, names), items), (Op::Constant(Value::String(name)), _)) => {
                        names.iter().position(|own| own.as_deref() == Some(&**name)).map(|at| vec![items[at]])
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// `max_pool(max(A, c))` is `max(max_pool(A), c)`, which clips far fewer cells in both passes. That fails for a
    /// window of nothing but padding.
    fn pool_before_clipping(&mut self, pooling: &Node, out: &mut Vec<Node>) -> Option<Vec<ValueId>> {
        let (clip @ Op::Primitive(Primitive::Binary(BinaryOp::Max)), operands) = self.makers.get(&pooling.args[0])?
        else {
            return None;
        };
        let find = |types| operands.iter().copied().find(|&own| self.facts.get(own).is_some_and(|own| own.is(types)));
        let (images, floor) = (find(Type::MATRIX)?, find(Type::NUMBER)?);
        let size = |position: usize, side: usize| match self.makers.get(&pooling.args[position])? {
            (Op::Builtin(..), sizes) => self.facts.get(*sizes.get(side)?)?.number(),
            _ => None,
        };
        let meets_image = |side| size(4, side).is_some_and(|padding| padding + 1.0 <= size(2, side).unwrap_or(1.0));
        (meets_image(0) && meets_image(1)).then_some(())?;
        let (pooled, clipped) = (self.function.new_value(None), self.function.new_value(None));
        let args = [&[images], &pooling.args[1..]].concat();
        out.push(Node::new(pooling.op.clone(), &args, &[pooled], pooling.site.clone()));
        out.push(Node::new(clip.clone(), &[pooled, floor], &[clipped], pooling.site.clone()));
        self.reached.extend([pooled, clipped]);
        Some(vec![clipped])
    }

    fn inline(&mut self, callee: FunctionId, call: &Node, out: &mut Vec<Node>) -> Option<Vec<ValueId>> {
        let is_first_round = call.args.first().is_some_and(|&arg| self.facts.get(arg).is_none());
        if !is_first_round || self.callers.contains(&callee) || !call.args.iter().any(|arg| self.reached.contains(arg))
        {
            return None;
        }
        self.pass.expand_function(callee, &call.site);
        let original = &self.pass.unit.program[callee];
        // A function of a pair may not be written yet.
        let fits = original.body.params.len() == call.args.len()
            && self.function.value_count() + original.value_count() <= MOST_VALUES
            && self.nesting < DEEPEST_NESTING;
        if !fits || self.pass.has_failed() {
            return None;
        }
        let mut copies = Renaming::default();
        copies.bind(&original.body.params, &call.args);
        let mut fresh = |value| self.function.new_value(original.value_name(value).map(Arc::clone));
        let nodes = original.body.nodes.iter().map(|node| copies.copy(node, &mut fresh)).collect();
        let mut body = Region { params: Vec::new(), nodes, results: copies.all(&original.body.results) };
        body.walk_mut(&mut |node| node.site = node.site.inlined_at(&original.name, &call.site));
        self.callers.push(callee);
        let results = self.splice(body.nodes, &body.results, out);
        self.callers.pop();
        Some(results)
    }
}
