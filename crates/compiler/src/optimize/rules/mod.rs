//! The rewrite rules. Each states an identity that holds for every input, empty, sparse, NaN and infinite ones
//! included, and keeps the type of the result.
//!
//! A rule matches, checks why it is sound, and builds a replacement. The walk owns order, rewiring and the log.

mod algebra;
mod casts;
mod gradients;

use ferrodml_ir::{Node, Op, ValueId};
use ferrodml_ops::Type;
use ferrodml_ops::primitive::Primitive;

use super::simplify::Simplifier;
use crate::options::Pass;

/// It builds nothing unless it fires.
type Rule = fn(&mut Simplifier, &Op, &[ValueId]) -> Option<ValueId>;

pub(super) fn apply(walk: &mut Simplifier, node: &Node) -> Option<ValueId> {
    if node.outs.len() != 1 || node.args.is_empty() {
        return None;
    }
    for (pass, rules) in
        [(Pass::Casts, casts::RULES), (Pass::Algebra, algebra::RULES), (Pass::Algebra, gradients::RULES)]
    {
        for &(name, rule) in if walk.runs(pass) { rules } else { &[] } {
            if let Some(replacement) = rule(walk, &node.op, &node.args) {
                walk.fired(pass, name);
                return Some(replacement);
            }
        }
    }
    None
}

impl Simplifier<'_, '_> {
    fn is(&self, value: ValueId, types: Type) -> bool {
        self.facts(value).is(types)
    }

    /// The first operand of the operator that made `value`, if `matches` accepts the operator and the operand has these types.
    fn operand_of(&self, value: ValueId, matches: impl Fn(&Op) -> bool, types: Type) -> Option<ValueId> {
        let definition = self.definition(value).filter(|definition| matches(&definition.0))?;
        definition.1.first().copied().filter(|&operand| self.is(operand, types))
    }

    fn primitive(&mut self, primitive: Primitive, args: &[ValueId]) -> ValueId {
        self.build(Op::Primitive(primitive), args)
    }
}
