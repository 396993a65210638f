//! What the text calls operators, their parameters and the variables of loops.

use ferrodml_ir::{Axes, Axis};
use ferrodml_kernels::BinaryOp;
use ferrodml_kernels::UnaryOp;
use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_ops::builtins;
use ferrodml_ops::primitive::{FUNCTIONS, Form, INTERNAL, Primitive};
use ferrodml_ops::{Builtin, Type};

use crate::operator::{Operator, Own};
use crate::patch::{INDEX, Key, ROUND, STEP};

/// The builtins that only the compiler calls.
const HIDDEN: [(&str, Builtin); 1] = [("product_diagonal", Builtin::ProductDiagonal)];
const CONVERSIONS: [(&str, Type); 4] =
    [("to_int", Type::INT), ("to_double", Type::DOUBLE), ("to_boolean", Type::BOOL), ("to_string", Type::STRING)];
const RESERVED_VARIABLES: [(&str, Key); 3] = [("i", INDEX), ("step", STEP), ("round", ROUND)];

pub fn is_infix(primitive: Primitive) -> bool {
    primitive.is_symbol() && primitive.arity() == 2
}

pub fn name_of(operator: &Operator) -> String {
    match operator {
        Operator::Primitive(Primitive::Unary(UnaryOp::Negate)) => "negate",
        Operator::Primitive(Primitive::Unary(UnaryOp::Not)) => "not",
        Operator::Primitive(Primitive::Product([true, false])) => "t%*%",
        Operator::Primitive(Primitive::Product([false, true])) => "%*%t",
        Operator::Primitive(Primitive::Product([true, true])) => "t%*%t",
        Operator::Primitive(primitive) => return primitive.to_string(),
        Operator::Builtin(builtin, ..) => {
            HIDDEN.iter().find(|(_, hidden)| hidden == builtin).map_or(builtin.signature.name, |(name, _)| name)
        }
        Operator::Index(_) => "index",
        Operator::Cell => "cell",
        Operator::Assign(_) => "assign",
        Operator::Convert(types) => {
            CONVERSIONS.iter().find(|(_, own)| own == types).map_or("convert", |(name, _)| name)
        }
        Operator::Own(own) => own.signature().0,
        Operator::Loop(_) => "loop",
    }
    .into()
}

/// The names of the parameters of an operator that is no builtin or loop. Some have none.
pub fn labels_of(operator: &Operator) -> Vec<Option<&'static str>> {
    let selection = |axes: &Axes| {
        let bounds = |axis, names: [&'static str; 3]| match axis {
            Axis::All => Vec::new(),
            Axis::One => vec![Some(names[0])],
            Axis::Range => vec![Some(names[1]), Some(names[2])],
        };
        [vec![None], bounds(axes.rows, ["row", "from_row", "to_row"]), bounds(axes.cols, ["col", "from_col", "to_col"])]
            .concat()
    };
    match operator {
        Operator::Primitive(primitive) => vec![None; primitive.arity()],
        Operator::Index(axes) => selection(axes),
        Operator::Cell => selection(&Axes::CELL),
        Operator::Assign(axes) => [selection(axes), vec![Some("value")]].concat(),
        Operator::Convert(_) => vec![None],
        Operator::Own(own) => own.signature().1.iter().copied().map(Some).collect(),
        Operator::Builtin(..) | Operator::Loop(_) => Vec::new(),
    }
}

/// Every operator that is no builtin or loop.
pub fn fixed_operators() -> impl Iterator<Item = Operator> {
    let called = FUNCTIONS.iter().chain(INTERNAL).flat_map(|function| match function.form {
        Form::Plain(primitive) => vec![primitive],
        Form::Extreme(aggregate, op) => vec![Primitive::Aggregate(aggregate, Over::All), Primitive::Binary(op)],
        Form::Mean => vec![Primitive::Aggregate(Aggregate::Mean, Over::All)],
        Form::Logarithm => vec![Primitive::Unary(UnaryOp::Log), Primitive::Binary(BinaryOp::Log)],
        Form::Covariance | Form::Deviation(_) | Form::Predicate | Form::Exists | Form::Is(_) | Form::Gradient => {
            Vec::new()
        }
    });
    let products = [[false, false], [true, false], [false, true], [true, true]].map(Primitive::Product);
    let prefixes = [UnaryOp::Negate, UnaryOp::Not].map(Primitive::Unary);
    let primitives = called
        .chain(BinaryOp::ALL.map(Primitive::Binary).into_iter().filter(|op| op.is_symbol()))
        .chain(products)
        .chain(prefixes);
    let kinds = [Axis::All, Axis::One, Axis::Range];
    let axes = kinds.into_iter().flat_map(move |rows| kinds.map(|cols| Axes { rows, cols }));
    primitives
        .map(Operator::Primitive)
        .chain(axes.flat_map(|axes| [Operator::Index(axes), Operator::Assign(axes)]))
        .chain([Operator::Cell])
        .chain(CONVERSIONS.map(|(_, types)| Operator::Convert(types)))
        .chain(Own::ALL.map(Operator::Own))
}

pub fn builtin_named(name: &str) -> Option<Builtin> {
    HIDDEN
        .iter()
        .find(|(own, _)| *own == name)
        .map(|&(_, builtin)| builtin)
        .or_else(|| builtins::find(name))
        .or_else(|| builtins::find_internal(name))
}

pub fn variable_name(key: Key) -> String {
    let reserved = RESERVED_VARIABLES.iter().find(|(_, own)| *own == key);
    reserved.map_or_else(|| format!("x{}", key + 1), |(name, _)| (*name).into())
}

pub fn variable_named(name: &str) -> Option<Key> {
    let reserved = RESERVED_VARIABLES.iter().find(|(own, _)| *own == name);
    reserved.map(|&(_, key)| key).or_else(|| numbered(name, 'x').map(|number| number as Key))
}

/// The number, from 0, of a name such as `v1`.
pub fn numbered(name: &str, letter: char) -> Option<usize> {
    name.strip_prefix(letter)?.parse::<usize>().ok()?.checked_sub(1)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::super::cursor::is_name_character;
    use super::*;

    #[test]
    fn no_two_operators_read_alike() {
        let mut seen = HashSet::new();
        for operator in fixed_operators() {
            assert!(seen.insert((name_of(&operator), labels_of(&operator))), "{}", name_of(&operator));
        }
    }

    #[test]
    fn every_builtin_and_parameter_has_a_plain_name() {
        for builtin in builtins::all().map(|builtin| builtin.id).chain(HIDDEN.iter().map(|&(_, builtin)| builtin)) {
            let name = name_of(&Operator::Builtin(builtin, Default::default(), crate::operator::Note::None));
            assert!(builtin_named(&name) == Some(builtin), "{name}");
            let params = builtin.signature.params.iter().map(|param| param.name);
            params.chain([&*name]).for_each(|name| assert!(name.chars().all(is_name_character), "{name}"));
        }
    }
}
