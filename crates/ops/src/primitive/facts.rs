//! The types, shapes and sparsity of the primitives' results.

use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_kernels::{BinaryOp, UnaryOp};

use super::{Extent, Primitive, ShapeCode};
use crate::{Facts, Size, Type, Value, arithmetic};

impl Primitive {
    /// What is sure of the result if the operator succeeds.
    pub fn facts(self, args: &[&Facts]) -> Facts {
        let x = args[0];
        match self {
            Self::Unary(op) => unary(op, x),
            Self::Binary(op) => binary(op, x, args[1]),
            Self::Select => select(x, args[1], args[2]),
            Self::Aggregate(_, Over::All) if x.types.may_be(Type::TENSOR) => Facts::of_type(Type::INT | Type::DOUBLE),
            Self::Aggregate(_, Over::All) => Facts::of_type(Type::DOUBLE),
            Self::Aggregate(kind, Over::Rows) => line_aggregate(kind, x, Facts::matrix(x.rows, Size::ONE), x.cols),
            Self::Aggregate(kind, Over::Columns) => line_aggregate(kind, x, Facts::matrix(Size::ONE, x.cols), x.rows),
            Self::Product([left, right]) => product(&transposed_if(left, x), &transposed_if(right, args[1])),
            Self::Transpose => transposed_if(true, x),
            Self::Extent(Extent::Rows) => extent(x.rows),
            Self::Extent(Extent::Cols) => extent(x.cols),
            Self::Extent(Extent::Cells) => extent(x.rows.times(x.cols)),
            Self::ShapeCode => ShapeCode::facts_of(x),
            Self::Broadcast => match ShapeCode::described(args[1]) {
                whole if whole.is(Type::MATRIX) => whole,
                other => Facts::of_type(x.types | other.types.without(Type::NUMBER)),
            },
            Self::Unbroadcast => unbroadcast(x, &ShapeCode::described(args[2])),
        }
    }
}

fn unbroadcast(gradient: &Facts, operand: &Facts) -> Facts {
    let side = |own: Size, kept: Size| match kept {
        _ if own == Size::ONE || kept == Size::ONE => Size::ONE,
        _ if kept.known().is_some() || kept.equals(own) => own,
        _ => Size::Unknown,
    };
    match operand.types {
        Type::MATRIX if gradient.is(Type::MATRIX) => {
            Facts::matrix(side(gradient.rows, operand.rows), side(gradient.cols, operand.cols))
        }
        Type::NUMBER => Facts::of_type(gradient.types.without(Type::MATRIX) | Type::DOUBLE),
        _ => Facts::of_type(gradient.types | Type::DOUBLE),
    }
}

fn extent(size: Size) -> Facts {
    match size {
        Size::Known(count) => Facts::of_value(&Value::Int(count as i64)),
        _ => Facts { equals_size: size, ..Facts::of_type(Type::INT) },
    }
}

fn transposed_if(transposed: bool, x: &Facts) -> Facts {
    let (rows, cols) = if transposed { (x.cols, x.rows) } else { (x.rows, x.cols) };
    Facts { most_nonzeros: x.most_nonzeros, density: x.density, ..Facts::matrix(rows, cols) }
}

fn type_if(possible: bool, types: Type) -> Type {
    if possible { types } else { Type::NEVER }
}

/// An operator that is sure to fail gives no value, but the code after it still has to be compiled.
fn or_any(types: Type) -> Facts {
    Facts::of_type(if types == Type::NEVER { Type::ANY } else { types })
}

fn unary(op: UnaryOp, x: &Facts) -> Facts {
    if x.is(Type::MATRIX) {
        return if op.keeps_zeros() { transposed_if(false, x) } else { x.matrix_of_same_shape() };
    }
    let scalar = match op {
        UnaryOp::Not => type_if(x.types.may_be(Type::NUMBER), Type::BOOL),
        UnaryOp::Negate | UnaryOp::Abs => {
            type_if(x.types.may_be(Type::INT), Type::INT)
                | type_if(x.types.may_be(Type::DOUBLE | Type::BOOL), Type::DOUBLE)
        }
        _ => type_if(x.types.may_be(Type::NUMBER), Type::DOUBLE),
    };
    or_any(scalar | type_if(x.types.may_be(Type::MATRIX), Type::MATRIX))
}

fn binary_types(op: BinaryOp, a: Type, b: Type) -> Type {
    let both = |types| a.may_be(types) && b.may_be(types);
    let one_with = |types, other| (a.may_be(types) && b.may_be(other)) || (b.may_be(types) && a.may_be(other));
    let scalar = if op.is_comparison() || op.is_logical() {
        type_if(both(Type::SCALAR), Type::BOOL)
    } else {
        type_if(both(Type::INT), if arithmetic::keeps_ints(op) { Type::INT } else { Type::DOUBLE })
            | type_if(one_with(Type::DOUBLE | Type::BOOL, Type::NUMBER), Type::DOUBLE)
            | type_if(op == BinaryOp::Add && one_with(Type::STRING, Type::SCALAR), Type::STRING)
    };
    scalar
        | type_if(one_with(Type::MATRIX, Type::MATRIX | Type::NUMBER), Type::MATRIX)
        | type_if(op.is_comparison() && one_with(Type::FRAME, Type::SCALAR), Type::MATRIX)
        | type_if(op.is_comparison() && both(Type::FRAME), Type::FRAME)
        | type_if(both(Type::TENSOR), Type::TENSOR)
}

fn binary(op: BinaryOp, a: &Facts, b: &Facts) -> Facts {
    let types = binary_types(op, a.types, b.types);
    if types != Type::MATRIX {
        return or_any(types);
    }
    // A number is repeated as one cell is.
    let side = |size: fn(&Facts) -> Size| {
        let of = |x: &Facts| match x.types {
            Type::MATRIX | Type::FRAME => size(x),
            types if types.may_be(Type::MATRIX | Type::FRAME) => Size::Unknown,
            _ => Size::ONE,
        };
        broadcast(of(a), of(b))
    };
    binary_sparsity(op, a, b, Facts::matrix(side(|x| x.rows), side(|x| x.cols)))
}

/// One side of a cell-wise result. Either operand may be the one that is repeated.
fn broadcast(a: Size, b: Size) -> Size {
    match (a, b) {
        (Size::ONE, size) | (size, Size::ONE) => size,
        (size @ Size::Known(_), _) | (_, size @ Size::Known(_)) => size,
        _ if a.equals(b) => a,
        _ => Size::Unknown,
    }
}

fn binary_sparsity(op: BinaryOp, a: &Facts, b: &Facts, result: Facts) -> Facts {
    let is_whole = |x: &Facts| x.is(Type::MATRIX) && x.rows.equals(result.rows) && x.cols.equals(result.cols);
    let like = |x: &Facts| Facts { most_nonzeros: x.most_nonzeros, density: x.density, ..result.clone() };
    // A product is expected to be as sparse as its factors. That is no bound, because 0 times NaN is NaN.
    let intersects = matches!(op, BinaryOp::Multiply | BinaryOp::Term | BinaryOp::And);
    match (a.number(), b.number()) {
        (None, Some(right)) if op.apply(0.0, right) == 0.0 => like(a),
        (Some(left), None) if op.apply(left, 0.0) == 0.0 => like(b),
        _ if is_whole(a) && is_whole(b) && op.apply(0.0, 0.0) == 0.0 => {
            let both = a.density * b.density;
            let most_nonzeros = a.most_nonzeros.zip(b.most_nonzeros).map(|(a, b)| a.saturating_add(b));
            Facts { most_nonzeros, density: if intersects { both } else { a.density + b.density - both }, ..result }
        }
        (None, None) if intersects => Facts { density: a.density * b.density, ..result },
        (None, None) if op.apply(0.0, 1.0) == 0.0 && b.density == 1.0 => Facts { density: a.density, ..result },
        _ => result,
    }
}

fn select(test: &Facts, yes: &Facts, no: &Facts) -> Facts {
    if let Some(matrix) = [test, yes, no].into_iter().find(|x| x.is(Type::MATRIX)) {
        let share = |x: &Facts| x.number().map_or(x.density, |number| (number != 0.0).into());
        let density = (share(test) * share(yes) + (1.0 - share(test)) * share(no)).min(1.0);
        return Facts { density, ..matrix.matrix_of_same_shape() };
    }
    if [test, yes, no].iter().any(|x| x.types.may_be(Type::MATRIX)) {
        return Facts::of_type(yes.types | no.types | Type::MATRIX);
    }
    match test.number() {
        Some(test) => if test != 0.0 { yes } else { no }.clone(),
        None => yes.join(no),
    }
}

fn line_aggregate(kind: Aggregate, x: &Facts, result: Facts, line_length: Size) -> Facts {
    match (kind, line_length.known()) {
        (Aggregate::Sum, length) => {
            let density = length.map_or(1.0, |length| 1.0 - (1.0 - x.density).powf(length as f64));
            Facts { most_nonzeros: x.most_nonzeros, density, ..result }
        }
        _ => result,
    }
}

fn product(a: &Facts, b: &Facts) -> Facts {
    // Each non-zero of one factor reaches at most one line of the result; zeros contribute nothing, even against NaN.
    let reach =
        |x: &Facts, line: Size| x.most_nonzeros.zip(line.known()).map(|(nonzeros, line)| nonzeros.saturating_mul(line));
    let pairs = a.most_nonzeros.zip(b.most_nonzeros).map(|(a, b)| a.saturating_mul(b));
    let inner = a.cols.known().or(b.rows.known());
    Facts {
        most_nonzeros: [reach(a, b.cols), reach(b, a.rows), pairs].into_iter().flatten().min(),
        density: inner.map_or(1.0, |inner| 1.0 - (1.0 - a.density * b.density).powf(inner as f64)),
        ..Facts::matrix(a.rows, b.cols)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sparse(rows: usize, cols: usize, nonzeros: usize) -> Facts {
        Facts::matrix(Size::Known(rows), Size::Known(cols)).with_most_nonzeros(Some(nonzeros))
    }

    #[test]
    fn zeros_are_kept_only_where_the_operator_keeps_them() {
        let bound = |op, right: f64| {
            Primitive::Binary(op).facts(&[&sparse(9, 9, 3), &Facts::of_value(&right.into())]).most_nonzeros
        };
        assert_eq!((bound(BinaryOp::Power, 2.0), bound(BinaryOp::Remainder, 2.0)), (Some(3), Some(3)));
        for (op, right) in [
            (BinaryOp::Power, 0.0),
            (BinaryOp::Power, -1.0),
            (BinaryOp::Remainder, 0.0),
            (BinaryOp::Multiply, f64::NAN),
        ] {
            assert_eq!(bound(op, right), None, "0 {} {right}", op.name());
        }
    }

    #[test]
    fn a_frame_compared_with_a_scalar_is_a_matrix_of_its_shape() {
        let (frame, text) = (Facts::frame(Size::Known(5), Size::Known(2)), Facts::of_type(Type::STRING));
        let facts = Primitive::Binary(BinaryOp::Less).facts(&[&text, &frame]);
        assert_eq!((facts.types, facts.shape()), (Type::MATRIX, frame.shape()));
    }

    #[test]
    fn a_product_has_a_bound_and_a_smaller_estimate() {
        let facts = Primitive::PRODUCT.facts(&[&sparse(100, 100, 100), &sparse(100, 50, 50)]);
        assert_eq!(facts.most_nonzeros, Some(5000));
        assert!((facts.density - 0.01).abs() < 1e-4);
    }
}
