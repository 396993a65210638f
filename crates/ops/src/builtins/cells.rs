//! Functions that work cell by cell, or that carry a result from one cell to the next.

use ferrodml_error::Result;
use ferrodml_kernels::cellwise::Operand;
use ferrodml_kernels::cumulative::{self, Running};
use ferrodml_kernels::{BinaryOp, Matrix, Shape, Share, cellwise, select};

use crate::derivative::{Derivative, rule, rule_of_formula, spread_rule};
use crate::split::{Map, Split};
use crate::{
    Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Size, Type, Value, frame_access, one,
};

const MATRIX: &[Param] = &[Param::required("X")];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Outer,
        signature: Signature::new(
            "outer",
            &[Param::required("x"), Param::required("r"), Param::required("op")],
            "The matrix of `x[i] op r[j]`, for a column `x` and a row `r`. `op` is a string: an arithmetic operator or a \
             comparison, `\"&&\"`, `\"||\"`, `\"xor\"`, `\"min\"`, `\"max\"`, `\"log\"` or the name of a bitwise function. \
             As in SystemDS, if the shapes are known only at run time, `r` may have a row for each row of `x`, and `x` \
             may then also have the shape of `r`.",
        )
        .splitting(|call| if call.shape(1)?.rows > 1 { Ok(None) } else { Map::of_call(call, |position| position == 0) })
        .deriving(outer_derivative),
        effects: Effects::pure,
        facts: |args| {
            let result = Facts::matrix(args[0].rows, args[1].cols);
            one(if args[2].text() == Some(BinaryOp::Equal.name()) { result.with_one_per_row() } else { result })
        },
        run: outer,
    },
    Declaration {
        id: Builtin::Replace,
        signature: Signature::new(
            "replace",
            &[Param::required("target"), Param::required("pattern"), Param::required("replacement")],
            "A matrix or frame with `replacement` in each cell that equals `pattern`. Both are scalars. NaN equals NaN.",
        )
        .named_after(1)
        .splitting(|call| Split::of_frame(call)?.map_or_else(|| Map::of_call(call, |position| position == 0), |own| Ok(Some(own))))
        .deriving(|_| {
            spread_rule(
                "if (is.nan(pattern)) hits = is.nan(target) else hits = target == pattern
                 d_target = term(d_result, !hits); d_replacement = sum(term(d_result, hits))",
            )
        }),
        effects: Effects::pure,
        facts: |args| {
            let keeps_zeros = args[1].number().is_some_and(|pattern| pattern != 0.0);
            let facts = Facts { types: table_types(&args[0]), ..args[0].matrix_of_same_shape() };
            one(facts.with_most_nonzeros(args[0].most_nonzeros.filter(|_| keeps_zeros)))
        },
        run: |call| {
            if let [Value::Frame(frame), pattern, replacement] = &*call.args {
                return frame_access::replace(frame, pattern, replacement).map(one);
            }
            Ok(one(select::replace(call.pool, call.take_matrix(0)?, call.number(1)?, call.number(2)?)?))
        },
    },
    Declaration {
        id: Builtin::Cumsum,
        signature: Signature::new("cumsum", MATRIX, "The running sum down each column, compensated for rounding.")
            .splitting(|call| scan(call, Running::Sum))
        .deriving(|_| rule("d_X = rev(cumsum(rev(d_result)))")),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| down_columns(call, Running::Sum),
    },
    Declaration {
        id: Builtin::Cumprod,
        signature: Signature::new("cumprod", MATRIX, "The running product down each column. A cell overflows or vanishes only if its own product does.")
            .splitting(|call| scan(call, Running::Product))
        .deriving(|_| rule("d_X = term(row_above(result, 1), carried_up(d_result, X))")),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| down_columns(call, Running::Product),
    },
    Declaration {
        id: Builtin::Cummin,
        signature: Signature::new("cummin", MATRIX, "The running minimum down each column. Below a NaN all is NaN.")
            .splitting(|call| scan(call, Running::Min))
        .deriving(|_| rule("d_X = gradient_of_running_extreme(X, result, d_result)")),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| down_columns(call, Running::Min),
    },
    Declaration {
        id: Builtin::Cummax,
        signature: Signature::new("cummax", MATRIX, "The running maximum down each column. Below a NaN all is NaN.")
            .splitting(|call| scan(call, Running::Max))
        .deriving(|_| rule("d_X = gradient_of_running_extreme(X, result, d_result)")),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| down_columns(call, Running::Max),
    },
    Declaration {
        id: Builtin::Rowcumsum,
        signature: Signature::new("rowcumsum", MATRIX, "The running sum along each row, compensated for rounding.").splitting(|call| Map::of_call(call, |position| position == 0))
        .deriving(|_| rule("d_X = d_result
            if (ncol(X) > 1) { back = seq(ncol(X), 1); sums = rowcumsum(d_result[, back]); d_X = sums[, back] }")),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| Ok(one(cumulative::sums_along_rows(call.pool, call.matrix(0)?)?)),
    },
    Declaration {
        id: Builtin::Cumsumprod,
        signature: Signature::new(
            "cumsumprod",
            MATRIX,
            "For a matrix of two columns, the column `z` with `z[1] = X[1, 1]` and `z[i] = X[i, 1] + X[i, 2] * z[i - 1]`.",
        )
        .deriving(|_| {
            rule(
                "carried = carried_up(d_result, X[, 2])
                 d_X = cbind(carried, term(carried, row_above(result, 0)))",
            )
        }),
        effects: Effects::pure,
        facts: |args| one(Facts::matrix(args[0].rows, Size::ONE)),
        run: |call| Ok(one(cumulative::linear_recurrence(call.pool, call.matrix(0)?)?)),
    },
];

/// The types of a result that is a matrix or a frame, as `target` is.
pub(super) fn table_types(target: &Facts) -> Type {
    let tables = Type::MATRIX | Type::FRAME;
    if target.is(tables) { target.types } else { tables }
}

fn same_shape(args: &[Facts]) -> Results<Facts> {
    one(args[0].matrix_of_same_shape())
}

fn scan(call: &Call, running: Running) -> Result<Option<Split>> {
    // Parts are scanned dense. In memory, a product takes no more room or time than its non-zeros.
    let stays_sparse = running == Running::Product
        && call.args[0].sparse_nonzeros().is_some()
        && call.args[0].bytes() <= Share::RESIDENT.of(call.pool.budget());
    Ok((call.shape(0)?.cells() > 0 && !stays_sparse).then_some(Split::Scan(running)))
}

fn down_columns(call: &Call, running: Running) -> Result<Results> {
    Ok(one(cumulative::down_columns(call.pool, call.matrix(0)?, running)?))
}

fn outer_derivative(args: &[Facts]) -> Derivative {
    let is_named = |op: &BinaryOp| args[2].text().is_some_and(|name| outer_name(*op).eq_ignore_ascii_case(name));
    match BinaryOp::ALL.into_iter().find(is_named).map(BinaryOp::declaration) {
        None => Derivative::Missing,
        Some(op) if op.slopes.is_empty() => Derivative::Zero,
        Some(op) if op.is_symbol() => rule_of_formula(&format!("x {} r", op.names[0]), &["x", "r"]),
        Some(op) => rule_of_formula(&format!("{}(x, r)", op.names[0]), &["x", "r"]),
    }
}

fn outer_name(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::And => "&&",
        BinaryOp::Or => "||",
        _ => op.name(),
    }
}

fn outer(call: &mut Call) -> Result<Results> {
    use BinaryOp::*;
    let (pool, left, right) = (call.pool, call.matrix(0)?, call.matrix(1)?);
    let public = BinaryOp::ALL.into_iter().filter(|&op| op != Term);
    let op = call.choice(2, &public.map(|op| (outer_name(op), op)).collect::<Vec<_>>())?;
    let has_same_rows = left.rows() == right.rows() && right.rows() > 1 && right.cols() > 1;
    let cell_by_cell = |left: &Matrix| cellwise::binary(pool, op, Operand::Matrix(left), Operand::Matrix(right));
    Ok(one(match op {
        _ if has_same_rows && left.cols() == right.cols() => cell_by_cell(left)?,
        _ if has_same_rows && left.cols() == 1 => {
            let ones = Matrix::filled(pool, Shape::new(1, right.cols()), 1.0)?;
            cell_by_cell(&cellwise::outer(pool, Multiply, left, &ones)?)?
        }
        Equal => select::outer_equal(pool, left, right)?,
        _ => cellwise::outer(pool, op, left, right)?,
    }))
}
