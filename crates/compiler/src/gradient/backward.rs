//! The walk from the end of a region to its start, and the gradients that values gather on the way.
//!
//! The backward nodes name forward values as if they could see them. Where a region ends, [`super::saving`] carries
//! those over.

use ferrodml_ir::{Node, Op, Region, Site, ValueId};
use ferrodml_kernels::BinaryOp;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Facts, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Differentiator;
use super::saving::Forward;
use crate::optimize::editor::Editor;

/// The sum of two terms. A number for all cells is kept apart, since adding it would fill a sparse gradient.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Gradient {
    pub number: Option<ValueId>,
    pub rest: Option<ValueId>,
}

pub(super) struct Backward<'p, 'l, 'a> {
    pub pass: &'p mut Differentiator<'l, 'a>,
    /// Its open nodes are those of the backward pass.
    pub editor: &'p mut Editor,
    /// Of the forward node at hand.
    pub site: Site,
    pub active: FxHashSet<ValueId>,
    /// For the result of a check, the value that it passed on. They share a gradient.
    pub checked: FxHashMap<ValueId, ValueId>,
    pub gradients: FxHashMap<ValueId, Gradient>,
    pub forward: Forward,
}

impl<'p, 'l, 'a> Backward<'p, 'l, 'a> {
    pub fn new(pass: &'p mut Differentiator<'l, 'a>, editor: &'p mut Editor, site: Site) -> Self {
        let (active, checked, gradients, forward) = Default::default();
        Self { pass, editor, site, active, checked, gradients, forward }
    }

    /// A region that gives the loss, and then its derivative by each parameter.
    pub fn of_loss(&mut self, region: Region) -> Region {
        let (variables, loss) = (region.params.clone(), region.results[0]);
        self.find_active(&region, &variables, &[loss]);
        self.find_edits(&region);
        let seed = |walk: &mut Self| {
            let one = walk.constant(1.0);
            walk.add(loss, one);
        };
        let derivatives = |walk: &mut Self| variables.iter().map(|&variable| walk.derivative(variable)).collect();
        let (mut both, backward) = self.reverse(region, seed, derivatives);
        both.nodes.extend(backward.nodes);
        both.results.extend(backward.results);
        both
    }

    fn derivative(&mut self, variable: ValueId) -> ValueId {
        let gradient = self.take_or_zero(variable);
        let whole = self.whole(gradient, variable);
        match self.facts(variable).types {
            Type::MATRIX => whole,
            types if types.is(Type::NUMBER) => self.emit(Op::builtin(Builtin::AsDouble), &[whole]),
            _ => self.emit(Op::builtin(Builtin::GradientLike), &[whole, variable]),
        }
    }

    /// Gives the forward region, with what the backward one has asked of it, and the backward one, whose results are
    /// those of `finish`.
    pub fn reverse(
        &mut self,
        mut region: Region,
        seed: impl FnOnce(&mut Self),
        finish: impl FnOnce(&mut Self) -> Vec<ValueId>,
    ) -> (Region, Region) {
        let (outer_nodes, outer_site) = (std::mem::take(&mut self.editor.nodes), self.site.clone());
        self.forward.enter(&region);
        seed(self);
        self.forward.seeded();
        while let Some(mut node) = region.nodes.pop() {
            self.site = node.site.clone();
            self.forward.begin(&node);
            self.node(&mut node);
            self.forward.end(node);
        }
        self.site = outer_site;
        let results = finish(self);
        region.nodes = self.forward.leave();
        (region, Region { params: Vec::new(), nodes: std::mem::replace(&mut self.editor.nodes, outer_nodes), results })
    }

    fn node(&mut self, node: &mut Node) {
        let has_gradient = node.outs.iter().any(|out| self.gradients.contains_key(out));
        match node.op {
            Op::If | Op::Loop | Op::For
                if has_gradient || node.outs.iter().any(|&out| self.forward.is_restored(out)) =>
            {
                if matches!(node.op, Op::If) { self.branch(node) } else { self.repeat(node) }
            }
            Op::Call(callee) if has_gradient => self.call(callee, node),
            _ => {
                self.undo(node);
                if has_gradient {
                    self.apply_rule(node);
                }
            }
        }
    }

    pub fn facts(&self, value: ValueId) -> &Facts {
        &self.editor.facts[value]
    }

    pub fn emit(&mut self, op: Op, args: &[ValueId]) -> ValueId {
        self.editor.emit(op, args, &self.site)
    }

    pub fn constant(&mut self, value: impl Into<Value>) -> ValueId {
        self.editor.constant(value, &self.site)
    }

    /// Adds a primitive, unless it is sure to give its first argument.
    pub fn primitive(&mut self, primitive: Primitive, args: &[ValueId]) -> ValueId {
        if primitive.spreads_nothing(&self.editor.facts.all(args)) {
            args[0]
        } else {
            self.emit(Op::Primitive(primitive), args)
        }
    }

    /// The value that gathers the gradient of this one.
    pub fn owner(&self, value: ValueId) -> ValueId {
        self.checked.get(&value).copied().unwrap_or(value)
    }

    /// Adds a term to the gradient of a value, if that is active.
    pub fn add(&mut self, value: ValueId, term: ValueId) {
        if !self.active.contains(&value) {
            return;
        }
        let (owner, is_number) = (self.owner(value), self.facts(term).is(Type::NUMBER));
        let mut gradient = self.gradients.remove(&owner).unwrap_or_default();
        let own = if is_number { &mut gradient.number } else { &mut gradient.rest };
        *own = Some(own.map_or(term, |earlier| self.sum(value, earlier, term)));
        self.gradients.insert(owner, gradient);
    }

    fn sum(&mut self, value: ValueId, mut a: ValueId, b: ValueId) -> ValueId {
        let (own, terms) = (self.facts(value), [a, b].map(|term| self.facts(term)));
        let may_be_lists = own.types.may_be(Type::LIST)
            && terms.iter().any(|term| term.types.may_be(Type::LIST))
            && !terms.iter().any(|term| term.is(Type::MATRIX));
        // One may be a row and the other a column.
        if !terms.iter().any(|term| term.is(Type::NUMBER) || term.has_shape_of(own)) {
            a = self.whole(a, value);
        }
        self.emit(
            if may_be_lists {
                Op::builtin(Builtin::AddGradients)
            } else {
                Op::Primitive(Primitive::Binary(BinaryOp::Add))
            },
            &[a, b],
        )
    }

    /// The gradient of a value as one term. The value has none afterwards.
    pub fn take(&mut self, value: ValueId) -> Option<ValueId> {
        match self.gradients.remove(&self.owner(value))? {
            Gradient { number: Some(number), rest: Some(rest) } => Some(self.sum(value, rest, number)),
            Gradient { number, rest } => number.or(rest),
        }
    }

    pub fn take_or_zero(&mut self, value: ValueId) -> ValueId {
        self.take(value).unwrap_or_else(|| self.constant(0.0))
    }

    /// The gradient in the shape of its value.
    pub fn whole(&mut self, gradient: ValueId, value: ValueId) -> ValueId {
        if self.facts(gradient).has_shape_of(self.facts(value)) {
            return gradient;
        }
        let code = self.shape_code(value);
        self.primitive(Primitive::Broadcast, &[gradient, code])
    }

    /// A parameter or result that holds a gradient of `value`.
    pub fn new_gradient(&mut self, value: ValueId, is_whole: bool) -> ValueId {
        let facts = match self.facts(value) {
            matrix if is_whole => matrix.matrix_of_same_shape(),
            other => Facts::of_type(
                (Type::DOUBLE | other.types).without(Type::INT | Type::BOOL | Type::STRING | Type::UNSET),
            ),
        };
        let name = self.editor.function.value_name(value).map(|name| format!("d{name}").into());
        self.editor.new_value(name, facts)
    }
}
