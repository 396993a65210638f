//! Identities of arithmetic and of transposition. Those that depend on sizes or on finite cells are the planner's.

use ferrodml_ir::{Node, Op, ValueId};
use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_kernels::{BinaryOp, UnaryOp};
use ferrodml_ops::primitive::{Extent, Primitive};
use ferrodml_ops::{Builtin, Size, Type};

use super::Rule;
use crate::optimize::simplify::Simplifier;

pub(super) const RULES: &[(&str, Rule)] = &[
    ("neutral-operand", neutral_operand),
    ("no-remainder", no_remainder),
    ("own-inverse", own_inverse),
    ("transposed-factor", transposed_factor),
    ("through-transpose", through_transpose),
    ("aggregate-of-aggregate", aggregate_of_aggregate),
    ("filled-operand", filled_operand),
    ("constant-choice", constant_choice),
    ("whole-slice", whole_slice),
    ("outer-operator", outer_operator),
    ("quantize", quantize),
];

/// `x * 1`, `x / 1`, `x ^ 1` and `x - 0` are `x`, where that is the type of the result. `x + 0` is not: it turns -0.0 into 0.0.
fn neutral_operand(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let Op::Primitive(Primitive::Binary(op)) = *op else { return None };
    let sides = [(args[0], args[1]), (args[1], args[0])];
    let commutes = matches!(op, BinaryOp::Add | BinaryOp::Multiply);
    sides[..1 + usize::from(commutes)].iter().find_map(|&(x, other)| {
        let (are_ints, number) = (walk.is(x, Type::INT) && walk.is(other, Type::INT), walk.facts(other).number()?);
        let is_fractional = walk.is(x, Type::DOUBLE | Type::MATRIX);
        let is_neutral = match op {
            BinaryOp::Multiply => number == 1.0 && (are_ints || is_fractional),
            BinaryOp::Divide | BinaryOp::Power => number == 1.0 && is_fractional,
            BinaryOp::Subtract => number.to_bits() == 0 && (are_ints || is_fractional),
            BinaryOp::Add => number == 0.0 && are_ints,
            _ => false,
        };
        is_neutral.then_some(x)
    })
}

/// An int has no remainder by 1. So a loop over a `seq` of ints is known to have an int for its variable.
fn no_remainder(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let is_of_ints = matches!(op, Op::Primitive(Primitive::Binary(BinaryOp::Remainder)))
        && args.iter().all(|&arg| walk.is(arg, Type::INT));
    (is_of_ints && walk.facts(args[1]).number() == Some(1.0)).then(|| walk.build(Op::Constant(0.into()), &[]))
}

/// `t(t(X))`, `rev(rev(X))`, `-(-x)` and `!!b` undo themselves. Negating an int can overflow, and `!!2` is not 2.
fn own_inverse(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let types = match op {
        Op::Primitive(Primitive::Transpose) => Type::MATRIX,
        Op::Primitive(Primitive::Unary(UnaryOp::Negate)) => Type::DOUBLE | Type::MATRIX,
        Op::Primitive(Primitive::Unary(UnaryOp::Not)) => Type::BOOL,
        _ if op.is_builtin(Builtin::Rev) => Type::MATRIX,
        _ => return None,
    };
    walk.operand_of(args[0], |inner| inner == op, types)
}

/// An operator between a column and a row gives every pair too, and can be fused. `outer` has a quicker way for `==`.
fn outer_operator(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let &[column, row, name] = args else { return None };
    let are_lines = walk.is(column, Type::MATRIX)
        && walk.is(row, Type::MATRIX)
        && walk.facts(column).cols == Size::ONE
        && walk.facts(row).rows == Size::ONE;
    let name = walk.facts(name).text().filter(|_| op.is_builtin(Builtin::Outer) && are_lines)?;
    let is_fused = |op: &BinaryOp| !op.is_logical() && !matches!(op, BinaryOp::Equal | BinaryOp::Term);
    let op = BinaryOp::ALL.into_iter().filter(is_fused).find(|op| op.name() == name)?;
    Some(walk.primitive(Primitive::Binary(op), &[column, row]))
}

/// `compress(floor(X * s))` need not make the plain matrix, for the scales that `quantize_compress` takes.
fn quantize(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let (true, &[floored, bins]) = (op.is_builtin(Builtin::Compress), args) else { return None };
    let is_floor = |op: &Op| *op == Op::Primitive(Primitive::Unary(UnaryOp::Floor));
    let scaled = walk.operand_of(floored, is_floor, Type::MATRIX).filter(|_| walk.is(bins, Type::UNSET))?;
    let product =
        walk.definition(scaled).filter(|own| own.0 == Op::Primitive(Primitive::Binary(BinaryOp::Multiply)))?;
    let fits = |&[cells, scale]: &[ValueId; 2]| {
        let (own, other) = (walk.facts(cells), walk.facts(scale));
        let is_cut = other.is(Type::MATRIX)
            && other.rows.equals(own.rows)
            && (other.cols == Size::ONE || other.cols.equals(own.cols));
        own.is(Type::MATRIX) && (other.is(Type::NUMBER) || is_cut)
    };
    let operands = [[product.1[0], product.1[1]], [product.1[1], product.1[0]]].into_iter().find(fits)?;
    Some(walk.build(Op::builtin(Builtin::QuantizeCompress), &operands))
}

/// A product reads a transposed factor where it lies.
fn transposed_factor(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let Op::Primitive(Primitive::Product(mut transposed)) = *op else { return None };
    let mut factors = [args[0], args[1]];
    let (side, plain) = (0..2).find_map(|side| {
        Some((side, untransposed(walk, factors[side]).or_else(|| just_transposed(walk, factors[side]))?))
    })?;
    (factors[side], transposed[side]) = (plain, !transposed[side]);
    Some(walk.primitive(Primitive::Product(transposed), &factors))
}

/// Sizes, sums and extremes need no transpose. Other aggregates of lines differ on an empty matrix.
fn through_transpose(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let Op::Primitive(primitive) = *op else { return None };
    let (mirrored, is_line) = match primitive {
        Primitive::Extent(Extent::Rows) => (Primitive::Extent(Extent::Cols), false),
        Primitive::Extent(Extent::Cols) => (Primitive::Extent(Extent::Rows), false),
        Primitive::Aggregate(Aggregate::Product, _) => return None,
        Primitive::Extent(Extent::Cells) | Primitive::Aggregate(_, Over::All) => (primitive, false),
        Primitive::Aggregate(Aggregate::Sum, Over::Rows) => (Primitive::Aggregate(Aggregate::Sum, Over::Columns), true),
        Primitive::Aggregate(Aggregate::Sum, Over::Columns) => (Primitive::Aggregate(Aggregate::Sum, Over::Rows), true),
        _ => return None,
    };
    let plain = untransposed(walk, args[0])?;
    let result = walk.primitive(mirrored, &[plain]);
    Some(if is_line { walk.primitive(Primitive::Transpose, &[result]) } else { result })
}

/// `sum(rowSums(X))` is `sum(X)`, and so on. Not `max(colMaxs(X))`: with no rows, `colMaxs` gives zeros.
fn aggregate_of_aggregate(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let Op::Primitive(Primitive::Aggregate(kind @ (Aggregate::Sum | Aggregate::Min | Aggregate::Max), Over::All)) = *op
    else {
        return None;
    };
    let is_part = |inner: &Op| match *inner {
        Op::Primitive(Primitive::Aggregate(inner, over)) => {
            inner == kind && (over == Over::Rows || (over == Over::Columns && kind == Aggregate::Sum))
        }
        _ => false,
    };
    let matrix = walk.operand_of(args[0], is_part, Type::MATRIX)?;
    Some(walk.build(op.clone(), &[matrix]))
}

/// `X + matrix(c, n, m)` is `X + c`, if the shapes are known to fit and the result has that of `X`.
fn filled_operand(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    if !matches!(op, Op::Primitive(Primitive::Binary(_))) {
        return None;
    }
    let (side, filler) = (0..2).rev().find_map(|side| {
        let filler =
            walk.operand_of(args[side], |inner| inner.is_builtin(Builtin::Matrix), Type::INT | Type::DOUBLE)?;
        let (filled, other) = (walk.facts(args[side]), walk.facts(args[1 - side]));
        let fits = |own: Size, whole: Size| own.equals(whole) || (side == 1 && own == Size::ONE);
        (other.is(Type::MATRIX) && fits(filled.rows, other.rows) && fits(filled.cols, other.cols))
            .then_some((side, filler))
    })?;
    let mut operands = [args[0], args[1]];
    operands[side] = walk.build(Op::builtin(Builtin::AsDouble), &[filler]);
    Some(walk.build(op.clone(), &operands))
}

/// `ifelse` with a known test is one of its alternatives, if both are scalars or the chosen one gives the shape.
fn constant_choice(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let holds = walk.editor.facts.truth(args[0]).filter(|_| matches!(op, Op::Primitive(Primitive::Select)))?;
    let (chosen, other) = if holds { (args[1], args[2]) } else { (args[2], args[1]) };
    let (a, b) = (walk.facts(chosen), walk.facts(other));
    let is_like_chosen = b.is(Type::NUMBER) || (b.is(Type::MATRIX) && a.rows.equals(b.rows) && a.cols.equals(b.cols));
    ((a.is(Type::SCALAR) && b.is(Type::SCALAR)) || (a.is(Type::MATRIX) && is_like_chosen)).then_some(chosen)
}

/// A slice of all rows and columns is the matrix.
fn whole_slice(walk: &mut Simplifier, op: &Op, args: &[ValueId]) -> Option<ValueId> {
    let Op::Index(axes) = *op else { return None };
    let (source, (rows, cols)) = (walk.facts(args[0]), axes.split(&args[1..]));
    let covers = |bounds: &[ValueId], whole: Size| match bounds {
        [] => true,
        [first, ..] => {
            let [first, last] = [first, &bounds[bounds.len() - 1]].map(|&bound| walk.facts(bound).as_size());
            first == Size::ONE && last == whole && whole.known().is_some_and(|count| count > 0)
        }
    };
    (source.is(Type::MATRIX) && covers(rows, source.rows) && covers(cols, source.cols)).then_some(args[0])
}

/// The operand of a transpose with no effect after it. If that is not a matrix, the product fails in its stead.
fn just_transposed(walk: &Simplifier, value: ValueId) -> Option<ValueId> {
    const NEAR: usize = 64;
    let is_quiet = |node: &&Node| matches!(node.op, Op::Primitive(_) | Op::Constant(_) | Op::Index(_) | Op::Check(_));
    let maker = walk.editor.nodes.iter().rev().take(NEAR).take_while(is_quiet).find(|node| node.outs[0] == value)?;
    matches!(maker.op, Op::Primitive(Primitive::Transpose)).then(|| maker.args[0])
}

fn untransposed(walk: &Simplifier, value: ValueId) -> Option<ValueId> {
    walk.operand_of(value, |op| matches!(op, Op::Primitive(Primitive::Transpose)), Type::MATRIX)
}
