//! What is left to simplify in a backward pass once sizes and constants are known.

use ferrodml_ir::{Op, ValueId};
use ferrodml_kernels::BinaryOp;
use ferrodml_ops::primitive::{Folding, Primitive, ShapeCode};
use ferrodml_ops::{Builtin, Type};

use super::Rule;
use crate::optimize::simplify::Simplifier;

pub(super) const RULES: &[(&str, Rule)] =
    &[("passed-on", passed_on), ("known-repetition", known_repetition), ("ordinary-factor", ordinary_factor)];

/// Every `grad` has been replaced by now, so `stopGradient` and `is_varied` have done their work.
fn passed_on(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let is_idle = match op {
        Op::Primitive(Primitive::Unbroadcast) if args[1] == args[2] => true,
        Op::Primitive(primitive @ (Primitive::Broadcast | Primitive::Unbroadcast)) => {
            primitive.spreads_nothing(&walk.editor.facts.all(args))
        }
        Op::Builtin(Builtin::IsVaried, _) => return Some(walk.build(Op::Constant(false.into()), &[])),
        _ => op.is_builtin(Builtin::StopGradient),
    };
    is_idle.then_some(args[0])
}

/// Sums take the place of [`Primitive::Unbroadcast`], so that a loop over small matrices can be compiled.
fn known_repetition(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let (Op::Primitive(Primitive::Unbroadcast), &[gradient, from, to]) = (op, args) else { return None };
    let own = Some(walk.facts(gradient)).filter(|own| own.is(Type::DOUBLE | Type::MATRIX)).map(ShapeCode::facts_of)?;
    let [own, from, to] = [&own, walk.facts(from), walk.facts(to)].map(|code| ShapeCode::read(code.constant.as_ref()?));
    let Folding { sums, factor } = Folding::new(own?, from?, to?);
    let summed = sums.into_iter().fold(gradient, |terms, sum| walk.primitive(sum, &[terms]));
    let factor = walk.build(Op::Constant((factor as f64).into()), &[]);
    Some(walk.primitive(Primitive::Binary(BinaryOp::Term), &[summed, factor]))
}

/// A factor that is finite and not 0 needs no care for zeros.
fn ordinary_factor(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let is_ordinary =
        |&arg: &ValueId| walk.facts(arg).number().is_some_and(|factor| factor.is_finite() && factor != 0.0);
    let fits = matches!(op, Op::Primitive(Primitive::Binary(BinaryOp::Term)))
        && args.iter().any(is_ordinary)
        && args.iter().any(|&arg| walk.is(arg, Type::DOUBLE | Type::MATRIX));
    fits.then(|| walk.primitive(Primitive::Binary(BinaryOp::Multiply), args))
}
