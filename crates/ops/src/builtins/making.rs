//! Matrices from numbers, text and patterns.

use ferrodml_error::{Result, bail, error};
use ferrodml_kernels::number_text::parse_double;
use ferrodml_kernels::reshape::{self, Sequence, Triangle};
use ferrodml_kernels::{Dense, Pool, Shape};

use crate::derivative::{rule, spread_rule};
use crate::split::{Move, Split};
use crate::{Builtin, Call, Declaration, Effects, Facts, Maker, Param, Results, Signature, Size, Type, Value, one};

const TRIANGLE_PARAMS: &[Param] =
    &[Param::required("target"), Param::flag("diag", false), Param::flag("values", false)];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Matrix,
        signature: Signature::new(
            "matrix",
            &[Param::required("data"), Param::required("rows"), Param::required("cols"), Param::flag("byrow", true)],
            "A matrix of the given size. A number fills every cell. A string holds a number for each cell, row by row, \
             with blanks between. A matrix or a list of numbers with as many cells is reshaped: it is read and filled \
             row by row, or column by column with `byrow=FALSE`. A string of one number that is known only at run \
             time, such as a cell of a frame, fills every cell.",
        )
        .named_after(4)
        .splitting(split_matrix)
        .deriving(|_| {
            spread_rule(
                "code = shape_code(result)
                 if (is_matrix(data)) d_data = matrix(broadcast(d_result, code), nrow(data), ncol(data), byrow)
                 else if (is_list(data))
                 d_data = gradient_of_items(data, matrix(broadcast(d_result, code), length(data), 1, byrow))
                 else d_data = unbroadcast(d_result, code, 0)",
            )
        }),
        effects: Effects::pure,
        facts: |args| one(matrix_facts(&args[0], Facts::matrix(args[1].as_size(), args[2].as_size()))),
        run: |call| make_matrix(call).map(one),
    },
    Declaration {
        id: Builtin::Seq,
        signature: Signature::new(
            "seq",
            &[Param::required("from"), Param::required("to"), Param::optional("by")],
            "The column of numbers from `from` in steps of `by` that are not past `to`. If `by` is left out or is 1, \
             it counts down when `from` is greater, so `seq(1, 0)` has two rows. Any other step must lead to `to`.",
        )
        .deriving(|_| {
            rule(
                "d_from = sum(d_result); steps = seq(1, nrow(result)) - 1
                 d_by = sum(d_result * steps)",
            )
        }),
        effects: Effects::pure,
        facts: |args| one(Facts::matrix(sequence_length(args).into(), Size::ONE)),
        run: |call| {
            let step = call.optional(2, Call::number)?.unwrap_or(1.0);
            call.host.make(Maker::Sequence(sequence(call.number(0)?, call.number(1)?, step)?)).map(one)
        },
    },
    Declaration {
        id: Builtin::Diag,
        signature: Signature::new(
            "diag",
            &[Param::required("X")],
            "For a column, the square matrix that has it as its diagonal; for a square matrix, its diagonal as a column.",
        )
        .deriving(|_| rule("d_X = diag(d_result)")),
        effects: Effects::pure,
        facts: |args| one(diagonal_facts(&args[0])),
        run: |call| match call.matrix(0)? {
            column if column.cols() == 1 => Ok(one(reshape::diagonal_matrix(call.pool, call.dense(0)?.cells())?)),
            square if square.rows() == square.cols() => Ok(one(reshape::diagonal(call.pool, square)?)),
            other => {
                let error =
                    error!(Shape, "`diag` needs a column or a square matrix, but got a {} matrix", other.shape());
                Err(if other.rows() == 1 { error.with_help("`t(x)` turns a row into a column") } else { error })
            }
        },
    },
    Declaration {
        id: Builtin::LowerTri,
        signature: Signature::new(
            "lower.tri",
            TRIANGLE_PARAMS,
            "A matrix of the target's shape with ones below the diagonal and zeros elsewhere. `diag=TRUE` includes the \
             diagonal, and `values=TRUE` gives the target's cells in place of ones.",
        )
        .named_after(1)
        .deriving(|_| rule("d_target = term(lower.tri(d_result, diag=diag, values=TRUE), values != 0)")),
        effects: Effects::pure,
        facts: triangle_facts,
        run: |call| triangle(call, false),
    },
    Declaration {
        id: Builtin::UpperTri,
        signature: Signature::new("upper.tri", TRIANGLE_PARAMS, "As `lower.tri`, for the cells above the diagonal.")
            .named_after(1)
        .deriving(|_| rule("d_target = term(upper.tri(d_result, diag=diag, values=TRUE), values != 0)")),
        effects: Effects::pure,
        facts: triangle_facts,
        run: |call| triangle(call, true),
    },
];

fn make_matrix(call: &mut Call) -> Result<Value> {
    const EXPECTED: &str = "a number, a string, a matrix or a list of numbers";
    let (pool, shape, by_row) = (call.pool, Shape::new(call.size(1)?, call.size(2)?), call.flag(3)?);
    let source = match &call.args[0] {
        Value::Int(_) | Value::Double(_) => return call.host.make(Maker::Filled(shape, call.number(0)?)),
        Value::String(text) => {
            return match parse_double(text) {
                Some(fill) => call.host.make(Maker::Filled(shape, fill)),
                None => Ok(parse_cells(pool, text, shape)?.into()),
            };
        }
        Value::Matrix(_) => call.take_matrix(0)?,
        Value::List(list) => match list.items.iter().map(Value::number).collect() {
            Some(cells) => Dense::from_vec(pool, Shape::new(list.items.len(), 1), cells)?.into(),
            None => return Err(call.mismatch(0, EXPECTED)),
        },
        Value::Bool(_) => return Err(call.mismatch(0, EXPECTED).with_help("`as.double(b)` gives 1 or 0")),
        _ => return Err(call.mismatch(0, EXPECTED)),
    };
    let reshape = if by_row { reshape::reshape } else { reshape::reshape_by_columns };
    Ok(reshape(pool, source, shape)?.into())
}

fn split_matrix(call: &Call) -> Result<Option<Split>> {
    let Some(old) = call.args[0].matrix_shape() else { return Ok(None) };
    let new = Shape::new(call.size(1)?, call.size(2)?);
    Ok((call.flag(3)? && new.cells() == old.cells() && old.cells() > 0).then_some(Split::Move(Move::Reshape(new))))
}

fn parse_cells(pool: &Pool, text: &str, shape: Shape) -> Result<Dense> {
    let parse = |word: &str| {
        parse_double(word).ok_or_else(|| {
            error!(Value, "the cells of a matrix must be numbers, but one is {}", Value::from(word).describe())
                .with_help("separate them by blanks, and write `NaN`, `Infinity` and `-Infinity` in full")
        })
    };
    let cells = text.split_whitespace().map(parse).collect::<Result<Vec<_>>>()?;
    if cells.len() != shape.cells() {
        bail!(Shape, "a {shape} matrix has {} cells, but the string has {} numbers", shape.cells(), cells.len());
    }
    Dense::from_vec(pool, shape, cells)
}

fn matrix_facts(data: &Facts, result: Facts) -> Facts {
    if data.is(Type::MATRIX) {
        Facts { density: data.density, ..result.with_most_nonzeros(data.most_nonzeros) }
    } else if data.number() == Some(0.0) {
        Facts { density: 0.0, ..result.with_most_nonzeros(Some(0)) }
    } else {
        result
    }
}

fn sequence(from: f64, to: f64, step: f64) -> Result<Sequence> {
    Sequence::new(from, to, if step == 1.0 && from > to { -1.0 } else { step })
}

/// No symbol passes through: `seq(1, n)` has two rows if `n` is 0.
fn sequence_length(args: &[Facts]) -> Option<usize> {
    let step = if args[2].is_given() { args[2].number()? } else { 1.0 };
    sequence(args[0].number()?, args[1].number()?, step).ok().map(Sequence::count)
}

fn diagonal_facts(source: &Facts) -> Facts {
    let cols = match source.cols {
        Size::ONE => source.rows,
        Size::Known(_) => Size::ONE,
        // Even if this is a 1 x 1 matrix, which is also a column.
        cols if cols.equals(source.rows) => Size::ONE,
        _ => Size::Unknown,
    };
    let bound = source.nonzero_bound().into_iter().chain(source.rows.known()).min();
    Facts::matrix(source.rows, cols).with_most_nonzeros(bound)
}

fn triangle(call: &Call, is_upper: bool) -> Result<Results> {
    let triangle = Triangle { is_upper, has_diagonal: call.flag(1)? };
    Ok(one(reshape::triangle(call.pool, call.matrix(0)?, triangle, call.flag(2)?)?))
}

fn triangle_facts(args: &[Facts]) -> Results<Facts> {
    let keeps_values = args[2].number().is_some_and(|flag| flag != 0.0);
    one(args[0].matrix_of_same_shape().with_most_nonzeros(args[0].most_nonzeros.filter(|_| keeps_values)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_constants_give_the_length_of_a_sequence() {
        let [one, zero, unset] = [1.into(), 0.into(), Value::Unset].map(|value| Facts::of_value(&value));
        let some_count = Facts { equals_size: Size::Symbol(0), ..Facts::of_type(Type::INT) };
        assert_eq!(sequence_length(&[one.clone(), zero, unset.clone()]), Some(2));
        assert_eq!(sequence_length(&[one, some_count, unset]), None);
    }

    #[test]
    fn a_string_must_hold_a_number_for_each_cell() {
        let parse = |text| parse_cells(&Pool::for_tests(), text, Shape::new(1, 2)).map(|dense| dense.cells().to_vec());
        assert_eq!(parse(" 1e3\n\t-Infinity "), Ok(vec![1000.0, f64::NEG_INFINITY]));
        assert!(["1", "1 2 3", "1, 2", "1 Inf"].into_iter().all(|text| parse(text).is_err()));
    }
}
