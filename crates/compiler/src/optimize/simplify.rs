//! One forward walk that folds constants, applies the rules and shares equal expressions as it rebuilds a function.

use std::rc::Rc;

use ferrodml_ir::{Node, Op, Region, Site, ValueId, Values};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Effects, Facts, Size, Type, Value};
use rustc_hash::FxHashMap;

use super::editor::Editor;
use super::{Optimizer, Rewrite, rules};
use crate::analysis::is_compact_product;
use crate::options::Pass;

/// An operator with its arguments.
pub(super) type Expression = Rc<(Op, Values)>;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Expression(Expression),
    /// Any `nrow` or `ncol` that gives this size.
    Size(Size),
}

pub(super) struct Simplifier<'o, 'a> {
    pub optimizer: &'o mut Optimizer<'a>,
    pub editor: Editor,
    /// Of the node at hand, for the nodes that replace it.
    pub site: Site,
    /// No more is inlined once the function has this many values.
    pub most_values: usize,
    replacements: FxHashMap<ValueId, ValueId>,
    /// Each with the period in which it was made.
    definitions: FxHashMap<ValueId, (Expression, usize)>,
    available: FxHashMap<Key, (Values, usize)>,
    /// The keys that the open regions made available.
    scoped: Vec<Key>,
    /// Counts the calls of `time()`. No work is shared or moved between periods.
    period: usize,
}

impl<'o, 'a> Simplifier<'o, 'a> {
    pub fn run(optimizer: &'o mut Optimizer<'a>, mut editor: Editor) -> Editor {
        let (body, most_values) =
            (std::mem::take(&mut editor.function.body), 2 * editor.function.value_count() + 5_000);
        let (site, replacements, definitions, available, scoped) = Default::default();
        let mut walk =
            Self { optimizer, editor, site, most_values, replacements, definitions, available, scoped, period: 0 };
        walk.editor.function.body = walk.region(body);
        walk.optimizer.verify(&walk.editor.function, "simplifying");
        walk.editor
    }

    pub fn runs(&self, pass: Pass) -> bool {
        self.optimizer.options.runs(pass)
    }

    pub fn fired(&mut self, pass: Pass, rule: &'static str) {
        self.optimizer.rewrites.push(Rewrite { span: self.site.span, pass, rule });
    }

    pub fn facts(&self, value: ValueId) -> &Facts {
        &self.editor.facts[value]
    }

    /// The pure operator that made `value`.
    pub fn definition(&self, value: ValueId) -> Option<Expression> {
        self.definitions
            .get(&value)
            .filter(|(_, period)| *period == self.period)
            .map(|(expression, _)| expression.clone())
    }

    /// Adds an operator of one result, simplified.
    pub fn build(&mut self, op: Op, args: &[ValueId]) -> ValueId {
        let out = self.editor.new_value(None, Facts::of_type(Type::ANY));
        self.operator(Node::new(op, args, &[out], self.site.clone()));
        self.current(out)
    }

    pub fn current(&self, value: ValueId) -> ValueId {
        self.replacements.get(&value).copied().unwrap_or(value)
    }

    /// From now on each of `new` stands where the one of `old` did.
    pub fn replace(&mut self, old: &[ValueId], new: &[ValueId]) {
        for (&old, &new) in old.iter().zip(new) {
            if let Some(name) = self.editor.function.value_name(old).cloned() {
                self.editor.function.suggest_name(new, &name);
            }
            self.replacements.insert(old, new);
        }
    }

    pub fn region(&mut self, region: Region) -> Region {
        let (outer_nodes, mark) = (std::mem::take(&mut self.editor.nodes), self.scoped.len());
        self.optimizer.instances.nesting += 1;
        region.params.iter().for_each(|&param| self.fold(param));
        let results = self.splice(region.nodes, &region.results);
        self.optimizer.instances.nesting -= 1;
        for key in self.scoped.split_off(mark) {
            self.available.remove(&key);
        }
        Region { params: region.params, nodes: std::mem::replace(&mut self.editor.nodes, outer_nodes), results }
    }

    /// Adds nodes to the region at hand, and gives what `results` have become.
    pub fn splice(&mut self, nodes: Vec<Node>, results: &[ValueId]) -> Vec<ValueId> {
        for mut node in nodes {
            node.args.iter_mut().for_each(|arg| *arg = self.current(*arg));
            self.site = node.site.clone();
            match node.op {
                Op::If => self.branch(node),
                Op::Loop | Op::For | Op::ParFor(_) => self.repeat(node),
                Op::Call(callee) => self.call(callee, node),
                _ if self.call_directly(&node) => {}
                _ => self.operator(node),
            }
        }
        results.iter().map(|&result| self.current(result)).collect()
    }

    pub fn note_effects(&mut self, effects: Effects) {
        self.period += usize::from(effects.includes(Effects::CLOCK));
    }

    /// Lets a literal stand for a value that is known to be one.
    pub fn fold(&mut self, value: ValueId) {
        if let Some(constant) = self.known_constant(value) {
            let literal = self.build(Op::Constant(constant), &[]);
            self.replacements.insert(value, literal);
        }
    }

    fn known_constant(&self, value: ValueId) -> Option<Value> {
        self.facts(value).constant.clone().filter(|_| self.runs(Pass::Fold) && !self.replacements.contains_key(&value))
    }

    /// Adds a node without regions, or what it simplifies to.
    pub fn operator(&mut self, node: Node) {
        let Optimizer { summaries, .. } = &*self.optimizer;
        self.editor.facts.set_all(&node.outs, self.editor.facts.results_of(&node.op, &node.args, summaries));
        let effects = self.editor.facts.own_effects(&node, summaries);
        let (is_literal, outs) = (matches!(node.op, Op::Constant(_)), node.outs.clone());
        if !effects.is_pure() || outs.is_empty() {
            self.note_effects(effects);
            self.editor.nodes.push(node);
        } else if !is_literal && outs.iter().all(|&out| self.known_constant(out).is_some()) {
            self.fired(Pass::Fold, "constant");
        } else if let Some(replacement) = rules::apply(self, &node) {
            return self.replace(&outs, &[replacement]);
        } else {
            self.share(node);
        }
        outs.into_iter().filter(|_| !is_literal).for_each(|out| self.fold(out));
    }

    fn share(&mut self, node: Node) {
        let expression = Rc::new((node.op.clone(), node.args.clone()));
        let is_literal = matches!(node.op, Op::Constant(_));
        let key = match (&node.op, self.facts(node.outs[0])) {
            (Op::Primitive(Primitive::Extent(_)), Facts { equals_size: size @ Size::Symbol(_), .. }) => {
                Some(Key::Size(*size))
            }
            (Op::Primitive(Primitive::Product(transposed)), result)
                if !is_compact_product(*transposed, self.facts(node.args[0]), result) =>
            {
                None
            }
            _ => Some(Key::Expression(expression.clone())),
        };
        let key = key.filter(|_| is_literal || self.runs(Pass::CommonSubexpressions));
        let is_usable = |(earlier, period): &&(Values, usize)| {
            earlier.len() == node.outs.len() && (is_literal || *period == self.period)
        };
        if let Some((earlier, _)) = key.as_ref().and_then(|key| self.available.get(key)).filter(is_usable).cloned() {
            if !is_literal {
                self.fired(Pass::CommonSubexpressions, "common-subexpression");
            }
            return self.replace(&node.outs, &earlier);
        }
        if let [out] = node.outs[..] {
            self.definitions.insert(out, (expression, self.period));
        }
        if let Some(key) = key {
            self.scoped.push(key.clone());
            self.available.insert(key, (node.outs.clone(), self.period));
        }
        self.editor.nodes.push(node);
    }
}
