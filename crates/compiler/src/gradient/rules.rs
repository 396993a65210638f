//! Applying the rule that an operator declares: it is lowered once, and copied into the backward pass for each node.

use std::rc::Rc;
use std::sync::Arc;

use ferrodml_error::error;
use ferrodml_ir::{Function, Node, Op, Region, ValueId, Values};
use ferrodml_kernels::{BinaryOp, UnaryOp};
use ferrodml_ops::derivative::{Derivative, Rule};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Facts, Type};
use rustc_hash::FxHashSet;

use super::backward::{Backward, Gradient};
use super::control::marked;
use crate::optimize::copy::Renaming;

/// A text, and the names and types of what it may read.
pub(super) type Key = (String, Vec<(Arc<str>, Type)>);

/// Its parameters are the operator's arguments, its results, their gradients, and `earlier`.
pub(super) struct Lowered {
    function: Function,
    /// For each parameter.
    is_read: Vec<bool>,
    /// For each argument of the operator, whether the rule gives a result for it.
    is_given: Vec<bool>,
}

/// One copy of a rule.
struct Copy {
    renaming: Renaming,
    /// The arguments and results of the forward node.
    forward: Values,
    nesting: usize,
}

impl Backward<'_, '_, '_> {
    /// The arguments and the results of a node that vary with each other.
    pub fn varying(&mut self, node: &Node) -> (Values, Values) {
        let (args, outs) = (&node.args, &node.outs);
        let (is_given, constants): (Vec<_>, &[usize]) = match self.derivative_of(node) {
            _ if matches!(node.op, Op::Call(_)) => return (args.clone(), outs.clone()),
            Derivative::Missing => return (args.clone(), outs.clone()),
            Derivative::Zero => return Default::default(),
            Derivative::Slopes(slopes) => (slopes.iter().map(|&slope| slope != "0").collect(), &[]),
            Derivative::Rule(rule) => (self.lowered(node, &rule.text).is_given.clone(), rule.constants),
        };
        let outs = outs.iter().enumerate().filter(|(at, _)| !constants.contains(at)).map(|(_, &out)| out);
        (marked(args, &is_given).into(), outs.collect())
    }

    fn derivative_of(&self, node: &Node) -> Derivative {
        node.op.derivative(&node.args.iter().map(|&arg| self.facts(arg).clone()).collect::<Vec<_>>())
    }

    fn lowered(&mut self, node: &Node, text: &str) -> Rc<Lowered> {
        let (names, results) = (node.op.argument_names(node.args.len()), node.op.result_names());
        let bounds = match node.op {
            Op::Index(axes) | Op::Assign(axes) => 1..1 + axes.rows.bounds() + axes.cols.bounds(),
            _ => 0..0,
        };
        let types = |at: usize| match self.facts(node.args[at]).types.without(Type::UNSET) {
            _ if bounds.contains(&at) => Type::SCALAR,
            Type::NEVER => Type::ANY,
            types => types,
        };
        let args = names.iter().enumerate().map(|(at, name)| (name.as_str().into(), types(at)));
        let gradients = results.iter().map(|name| format!("d_{name}"));
        let others = results.iter().map(|&name| name.into()).chain(gradients).chain(["earlier".into()]);
        let key: Key = (text.into(), args.chain(others.map(|name: String| (name.into(), Type::ANY))).collect());
        if let Some(known) = self.pass.rules.get(&key) {
            return known.clone();
        }
        let outputs: Vec<_> = names.iter().map(|name| format!("d_{name}")).collect();
        let (function, is_given) = self.pass.unit.rule(text, &key.1, &outputs);
        // With its helpers inlined, all of a copy stands at the user's line.
        let function = self.pass.expanded(function);
        let function = self.pass.flattened(function);
        let mut read = FxHashSet::default();
        function.body.for_each_use(&mut |value| _ = read.insert(value));
        let is_read = function.body.params.iter().map(|param| read.contains(param)).collect();
        self.pass.rules.entry(key).or_insert(Rc::new(Lowered { function, is_read, is_given })).clone()
    }

    pub fn apply_rule(&mut self, node: &mut Node) {
        match self.derivative_of(node) {
            Derivative::Missing => self.refuse(node, format!("`{}`", node.op)),
            Derivative::Zero => {}
            Derivative::Slopes(slopes) => self.apply_slopes(node, slopes),
            Derivative::Rule(rule) => {
                if let Op::Primitive(primitive) = node.op
                    && let Some(Derivative::Rule(cheaper)) = primitive.derivative_for_number()
                    && let Some(Gradient { number: number @ Some(_), rest }) =
                        self.gradients.get(&node.outs[0]).copied()
                {
                    self.gradients.insert(node.outs[0], Gradient { number, rest: None });
                    self.apply_statements(node, &cheaper);
                    let Some(rest) = rest else { return };
                    self.add(node.outs[0], rest);
                }
                self.apply_statements(node, &rule)
            }
        }
    }

    /// The error counts only if the backward pass gets here.
    fn refuse(&mut self, node: &Node, what: String) {
        node.outs.iter().for_each(|out| _ = self.gradients.remove(out));
        let help = match node.op {
            Op::Builtin(Builtin::Eval | Builtin::EvalList, _) => "call the function by its name",
            _ => "if its result is meant as a constant, pass it through `stopGradient`",
        };
        let error = error!(Unsupported, "`grad` has no derivative for {what}").with_help(help);
        self.editor.nodes.push(Node::new(Op::Fail(error), &[], &[], self.site.clone()));
    }

    fn apply_statements(&mut self, node: &mut Node, rule: &Rule) {
        let (lowered, results) = (self.lowered(node, &rule.text), node.op.result_names());
        let (reads_results, reads_gradients) = lowered.is_read[node.args.len()..].split_at(results.len());
        let is_ignored = |&at: &usize| self.gradients.contains_key(&node.outs[at]) && !reads_gradients[at];
        if let Some(at) = (0..node.outs.len()).find(is_ignored) {
            return self.refuse(node, format!("the result `{}` of `{}`", results[at], node.op));
        }
        // The rule may need results that the script does not take.
        let needed = (0..results.len()).rposition(|at| reads_results[at] || reads_gradients[at]).map_or(0, |at| at + 1);
        let mut facts = self.editor.facts.results_of(&node.op, &node.args, &[]).into_iter().skip(node.outs.len());
        while node.outs.len() < needed {
            node.outs.push(self.editor.new_value(None, facts.next().unwrap_or(Facts::of_type(Type::ANY))));
            self.forward.note_result(node.outs[node.outs.len() - 1]);
        }
        let unread = node.args[0];
        let mut inputs = node.args.to_vec();
        inputs.extend((0..results.len()).map(|at| node.outs.get(at).copied().unwrap_or(unread)));
        for (at, &is_read) in reads_gradients[..results.len()].iter().enumerate() {
            let gradient = if is_read { self.take_or_zero(node.outs[at]) } else { unread };
            inputs.push(if is_read && !rule.is_spread { self.whole(gradient, node.outs[at]) } else { gradient });
        }
        let adds_in_place = reads_gradients[results.len()] && self.active.contains(&node.args[0]);
        inputs.push(if adds_in_place { self.take_or_zero(node.args[0]) } else { unread });
        for (arg, gradient) in self.copy_rule(node, &lowered, &inputs) {
            if !rule.is_spread && self.facts(arg).is(Type::MATRIX) && !inputs.contains(&gradient) {
                self.editor.facts.set(gradient, self.facts(arg).matrix_of_same_shape());
            }
            self.add(arg, gradient);
        }
    }

    fn apply_slopes(&mut self, node: &Node, slopes: &[&str]) {
        let (names, result) = (node.op.argument_names(node.args.len()), node.outs[0]);
        let formulas = names.iter().zip(slopes).filter(|(_, slope)| **slope != "0");
        let lowered =
            self.lowered(node, &formulas.map(|(name, slope)| format!("d_{name} = {slope}\n")).collect::<String>());
        let slopes = self.copy_rule(node, &lowered, &[&node.args[..], &[result; 3]].concat());
        // Multiplied by a number, a number for all cells stays one.
        let terms: Values = match self.gradients[&result] {
            Gradient { number, rest } if slopes.iter().all(|&(_, slope)| self.facts(slope).is(Type::NUMBER)) => {
                self.gradients.remove(&result);
                number.into_iter().chain(rest).collect()
            }
            _ => self.take(result).into_iter().collect(),
        };
        for (&(arg, slope), &term) in slopes.iter().flat_map(|slope| terms.iter().map(move |term| (slope, term))) {
            let mut scaled = match self.facts(slope).number() {
                Some(1.0) => term,
                Some(-1.0) => self.primitive(Primitive::Unary(UnaryOp::Negate), &[term]),
                _ => self.primitive(Primitive::Binary(BinaryOp::Term), &[term, slope]),
            };
            let mut others = node.args.iter().filter(|&&other| other != arg).map(|&other| self.facts(other));
            if others.any(|other| other.types.may_be(Type::MATRIX) && !other.has_shape_of(self.facts(arg))) {
                let [from, to] = [result, arg].map(|value| self.shape_code(value));
                scaled = self.primitive(Primitive::Unbroadcast, &[scaled, from, to]);
            }
            self.add(arg, scaled);
        }
    }

    /// Adds what the rule needs to give its results for the active arguments, and gives those with their arguments.
    fn copy_rule(&mut self, node: &Node, lowered: &Lowered, inputs: &[ValueId]) -> Vec<(ValueId, ValueId)> {
        let (body, outer_nodes) = (&lowered.function.body, std::mem::take(&mut self.editor.nodes));
        let forward = node.args.iter().chain(&node.outs).copied().collect();
        let mut copy = Copy { renaming: Renaming::default(), forward, nesting: 0 };
        copy.renaming.bind(&body.params, inputs);
        let results = self.copy_nodes(body, &mut copy);
        let (args, results): (Vec<_>, Vec<_>) = marked(&node.args, &lowered.is_given)
            .into_iter()
            .zip(results)
            .filter(|(arg, _)| self.active.contains(arg))
            .unzip();
        let mut copied =
            Region { params: Vec::new(), nodes: std::mem::replace(&mut self.editor.nodes, outer_nodes), results };
        keep_needed(&mut copied);
        copied.rename_uses(&|value| self.forward.restored(value));
        self.editor.nodes.extend(copied.nodes);
        args.into_iter().zip(copied.results).collect()
    }

    fn copy_nodes(&mut self, region: &Region, copy: &mut Copy) -> Vec<ValueId> {
        for node in &region.nodes {
            let outs = self.copy_node(node, copy.renaming.all(&node.args), copy);
            copy.renaming.bind(&node.outs, &outs);
        }
        copy.renaming.all(&region.results)
    }

    fn copy_node(&mut self, node: &Node, args: Values, copy: &mut Copy) -> Vec<ValueId> {
        let is_of_forward = !args.is_empty() && args.iter().all(|arg| copy.forward.contains(arg));
        let cannot_fail =
            matches!(node.op, Op::Primitive(Primitive::ShapeCode) | Op::Is(_) | Op::Builtin(Builtin::ItemPosition, _));
        let facts: Vec<_> = match node.op {
            Op::If if let Some(holds) = self.editor.facts.truth(args[0]) => {
                return self.copy_nodes(&node.regions[usize::from(!holds)], copy);
            }
            // The forward pass finds these out, so that the value need not live on.
            _ if is_of_forward && cannot_fail => return vec![self.ask_forward(node.op.clone(), &args)],
            Op::Primitive(Primitive::Extent(_)) if is_of_forward && copy.nesting == 0 => {
                return vec![self.beside_forward_node(node.op.clone(), &args)];
            }
            Op::Primitive(primitive) => return vec![self.primitive(primitive, &args)],
            Op::Call(callee) => {
                self.pass.unit.program[callee].result_types.iter().copied().map(Facts::of_type).collect()
            }
            _ => self.editor.facts.results_of(&node.op, &args, &[]).into_vec(),
        };
        copy.nesting += 1;
        let regions: Vec<_> = node.regions.iter().map(|region| self.copy_region(region, copy)).collect();
        copy.nesting -= 1;
        let out = |at: usize| {
            let facts = match node.op {
                Op::If => self.facts(regions[0].results[at]).join(self.facts(regions[1].results[at])),
                _ => facts.get(at).cloned().unwrap_or(Facts::of_type(Type::ANY | Type::UNSET)),
            };
            self.editor.new_value(None, facts)
        };
        let outs: Vec<_> = (0..node.outs.len()).map(out).collect();
        self.editor.nodes.push(Node { regions, ..Node::new(node.op.clone(), &args, &outs, self.site.clone()) });
        outs
    }

    fn copy_region(&mut self, region: &Region, copy: &mut Copy) -> Region {
        let outer_nodes = std::mem::take(&mut self.editor.nodes);
        let param = |_| self.editor.new_value(None, Facts::of_type(Type::ANY | Type::UNSET));
        let params: Vec<_> = region.params.iter().map(param).collect();
        copy.renaming.bind(&region.params, &params);
        let results = self.copy_nodes(region, copy);
        Region { params, nodes: std::mem::replace(&mut self.editor.nodes, outer_nodes), results }
    }
}

/// Drops the nodes that the results do not need. One without results is there to refuse.
fn keep_needed(region: &mut Region) {
    let mut needed = FxHashSet::from_iter(region.results.iter().copied());
    region.nodes.reverse();
    region.nodes.retain(|node| {
        let is_needed = node.outs.is_empty() || node.outs.iter().any(|out| needed.contains(out));
        node.for_each_use(&mut |value| needed.extend(is_needed.then_some(value)));
        is_needed
    });
    region.nodes.reverse();
}
