//! Sums of products in Einstein's notation.

mod contraction;
mod equation;

use ferrodml_error::Result;

use crate::derivative::{Derivative, rule};
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Size, Type, Value, one};
use equation::{Equation, Indices};

pub const BUILTINS: &[Declaration] = &[Declaration {
    id: Builtin::Einsum,
    signature: Signature::new(
        "einsum",
        &[Param::required("equation"), Param::rest()],
        "Multiplies its operands and sums over the indices that the result lacks: `einsum(\"ij,jk->ik\", A, B)` is \
         `A %*% B`. An operand has two letters, or one if it is a row or a column; `ii` reads a diagonal. The result is \
         a double, a column or a matrix for no, one or two letters after `->`. The cheapest product goes first, and as \
         in `%*%` a zero factor may hide a NaN.",
    )
    .deriving(|args| derivative(args).unwrap_or(Derivative::Missing)),
    effects: Effects::pure,
    facts: |args| one(facts(args).unwrap_or_else(|| Facts::of_type(Type::DOUBLE | Type::MATRIX))),
    run,
}];

fn facts(args: &[Facts]) -> Option<Facts> {
    let equation = Equation::parse(args[0].text()?).ok()?;
    let size = |index| {
        let sizes = equation.operands.iter().zip(&args[1..]).filter_map(|(&indices, operand)| match indices {
            Indices::One(only) if only == index => Some(operand.rows.times(operand.cols)),
            Indices::Two(row, _) if row == index => Some(operand.rows),
            Indices::Two(_, col) if col == index => Some(operand.cols),
            _ => None,
        });
        sizes.max_by_key(|&size| (size.known().is_some(), size != Size::Unknown)).unwrap_or_default()
    };
    Some(match equation.result {
        Indices::None => Facts::of_type(Type::DOUBLE),
        Indices::One(row) => Facts::matrix(size(row), Size::ONE),
        Indices::Two(row, col) => Facts::matrix(size(row), size(col)),
    })
}

/// The gradient of an operand is the `einsum` of the others and the result's gradient. Vectors of ones bring in the
/// indices that only it has.
fn derivative(args: &[Facts]) -> Option<Derivative> {
    let Equation { operands, result } = Equation::parse(args[0].text()?).ok()?;
    let named = || operands.iter().zip(1..args.len()).map(|(&indices, number)| (indices, format!("x{number}")));
    let statements = named().map(|(own, name)| {
        let mut factors: Vec<_> = named().filter(|(_, other)| *other != name).collect();
        factors.extend((result != Indices::None).then(|| (result, "d_result".into())));
        let (kept, sizes) = match own {
            Indices::Two(row, col) if row == col => (Indices::One(row), ["nrow"; 2]),
            Indices::Two(..) => (own, ["nrow", "ncol"]),
            _ => (own, ["length"; 2]),
        };
        for (letter, size) in kept.letters().zip(sizes) {
            if !factors.iter().any(|(indices, _)| indices.has(letter)) {
                factors.push((Indices::One(letter), format!("matrix(1, {size}({name}), 1)")));
            }
        }
        let (letters, factors): (Vec<String>, Vec<_>) =
            factors.into_iter().map(|(indices, factor)| (indices.letters().collect(), factor)).unzip();
        let (letters, factors, wanted) = (letters.join(","), factors.join(", "), String::from_iter(kept.letters()));
        let scale = if result == Indices::None { "d_result * " } else { "" };
        let product = format!("{scale}einsum('{letters}->{wanted}', {factors})");
        match kept == own {
            true => format!("d_{name} = matrix({product}, nrow({name}), ncol({name}))\n"),
            false => format!("d_{name} = diag({product})\n"),
        }
    });
    Some(rule(statements.collect::<String>()))
}

fn run(call: &mut Call) -> Result<Results> {
    let equation = Equation::parse(call.text(0)?)?;
    let operands = (1..call.args.len()).map(|position| call.take_matrix(position)).collect::<Result<Vec<_>>>()?;
    equation.check(&operands)?;
    let result = contraction::evaluate(call.pool, &equation, operands)?;
    Ok(one(if equation.result == Indices::None { Value::from(result.get(0, 0)) } else { result.into() }))
}
