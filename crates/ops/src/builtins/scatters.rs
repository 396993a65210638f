//! Assigning at vectors of positions. A mask has become its positions by then.

use ferrodml_error::{Error, Result, error};
use ferrodml_kernels::cellwise::Operand;
use ferrodml_kernels::reshape::Sequence;
use ferrodml_kernels::select::nonempty_rows;
use ferrodml_kernels::{Matrix, Pool, Shape, Share, Sparse, index};

use super::gathers::{columns_of, mask_of, numbers, takes_no_vector};
use crate::derivative::{Derivative, spread_rule};
use crate::indexing::{Axis, Selection};
use crate::primitive::Primitive;
use crate::split::{Kernel, Map, Parts, Split, Yield, shape_of};
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Value, frame_access, one};

pub const INTERNAL: &[Declaration] = &[
    // Each side is left out, or has one index, or the two ends of a range.
    Declaration {
        id: Builtin::Scatter,
        signature: Signature::new(
            "scatter",
            &[
                Param::required("X"),
                Param::optional("rows"),
                Param::optional("last_row"),
                Param::optional("cols"),
                Param::optional("last_col"),
                Param::required("value"),
            ],
            "",
        )
        .splitting(|call| {
            let survey = Split::Survey { builtin: call.builtin, steps: scatter_in_parts, result_bytes: 0 };
            Ok(call.args[0].matrix_shape().map(|_| survey))
        })
        .deriving(scatter_derivative),
        effects: Effects::pure,
        facts: |args| one(Facts { types: super::cells::table_types(&args[0]), ..args[0].matrix_of_same_shape() }),
        run: |call| match call.args[0].matrix_shape() {
            Some(shape) => scatter_in(call.pool, call.args, 0, shape.rows).map(one),
            None => scatter_in_frame(call).map(one),
        },
    },
];

fn side(ends: &[Value]) -> Selection<'_> {
    match ends {
        [Value::Unset, ..] => Selection::All,
        [one, Value::Unset, ..] => Selection::One(one),
        _ => Selection::Range(&ends[0], &ends[1]),
    }
}

fn unfit(value: &Value, part: Shape, target: &str) -> Error {
    let error = error!(Shape, "cannot assign {} to {part} cells of a {target}", value.describe());
    if value.shape() == Some(part.transposed()) { error.with_help("`t(X)` swaps rows and columns") } else { error }
}

/// The target has the rows from `top` on of a matrix of `height`. If all rows are assigned, so has the value.
pub(crate) fn scatter_in(pool: &Pool, args: &mut [Value], top: usize, height: usize) -> Result<Value> {
    let (shape, value) = (Kernel::matrix(&args[0])?.shape(), args[5].clone());
    let cols = numbers(pool, side(&args[3..]), shape.cols, Axis::Cols)?;
    let rows = match side(&args[1..]) {
        Selection::All => numbers(pool, Selection::All, shape.rows, Axis::Rows)?,
        some => numbers(pool, some, height, Axis::Rows)?.into_iter().map(|row| row.wrapping_sub(top as u32)).collect(),
    };
    let part = Shape::new(rows.len(), cols.len());
    let source = match &value {
        Value::Matrix(matrix) if matrix.shape() == part => Operand::Matrix(matrix),
        other => Operand::Scalar(other.number().ok_or_else(|| unfit(other, part, "matrix"))?),
    };
    let target = Kernel::matrix(&args[0])?.clone();
    // Once the target is taken, a lack of memory can no longer be mended on disk.
    if !target.is_sparse() && target.owners() <= 2 {
        args[0] = Value::Unset;
    }
    Ok(index::scatter(pool, target, &rows, &cols, source)?.into())
}

fn scatter_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (mut args, mut outline) = (call.args.to_vec(), call.args[0].outline().expect("it is a matrix"));
    let added = args[5].outline().map_or(outline.shape.rows, |own| own.nonzeros.unwrap_or(own.shape.cells()));
    outline.nonzeros = outline.nonzeros.map(|count| count + added);
    if !parts.shows_rows() {
        return Ok(None);
    }
    let (rows, is_matrix) = (outline.shape.rows, args[5].matrix_shape().is_some());
    let is_aligned = call.is_given(1) && is_matrix && args[5].bytes() > Share::AT_EASE.of(call.pool.budget());
    if is_aligned {
        let Some([mask, value]) = aligned(call, parts)? else { return Ok(None) };
        (args[1], args[2], args[5]) = (mask, Value::Unset, value);
    }
    let cuts_value = is_matrix && (is_aligned || !call.is_given(1));
    let is_cut = |position| position == 0 || (position == 1 && is_aligned) || (position == 5 && cuts_value);
    let map = Map::new(Kernel::Scatter { rows, is_aligned }, &args, is_cut, vec![Yield::Rows(outline)]);
    map.map_or(Ok(None), |map| parts.map(&map, &mut args))
}

/// The mask of the assigned rows, and the value with each of its rows moved to where it is assigned.
fn aligned(call: &Call, parts: &dyn Parts) -> Result<Option<[Value; 2]>> {
    let (pool, target, value) = (call.pool, shape_of(&call.args[0]), &call.args[5]);
    let ends = call.args[1..5].iter().map(|end| call.host.fetch(end.clone())).collect::<Result<Vec<_>>>()?;
    let rows = numbers(pool, side(&ends), target.rows, Axis::Rows)?;
    let part = Shape::new(rows.len(), numbers(pool, side(&ends[2..]), target.cols, Axis::Cols)?.len());
    if shape_of(value) != part {
        return Err(unfit(value, part, "matrix"));
    }
    // A row that is not assigned gets the value's first, which the mask then drops.
    let (mask, mut sources) = (mask_of(pool, target.rows, &rows)?, vec![0; target.rows]);
    (0..).zip(rows).for_each(|(source, row)| sources[row as usize] = source);
    let mut factors = [Matrix::from(Sparse::one_hot(pool, part.rows, sources)?).into(), value.clone()];
    let Some(product) = Primitive::Product([false; 2]).split(&factors)? else { return Ok(None) };
    Ok(product.run(parts, &mut factors)?.map(|mut moved| [mask.into(), moved.remove(0)]))
}

/// As [`scatter_in`], for some rows of what [`aligned`] has made.
pub(crate) fn scatter_aligned(pool: &Pool, args: &mut [Value]) -> Result<Value> {
    let (mask, mut own) = (Kernel::matrix(&args[1])?, args.to_vec());
    let places = Sequence::new(1.0, mask.rows() as f64, 1.0)?.rows(pool, 0..mask.rows())?;
    own[1] = nonempty_rows(pool, &places.into(), Some(mask))?.into();
    own[5] = nonempty_rows(pool, Kernel::matrix(&args[5])?, Some(mask))?.into();
    scatter_in(pool, &mut own, 0, mask.rows())
}

fn scatter_in_frame(call: &mut Call) -> Result<Value> {
    let Value::Frame(frame) = &call.args[0] else { return Err(takes_no_vector(&call.args[0])) };
    let rows = numbers(call.pool, side(&call.args[1..]), frame.rows(), Axis::Rows)?;
    let cols = columns_of(call.pool, frame, side(&call.args[3..]))?;
    let (mut shared, part) = (frame.clone(), Shape::new(rows.len(), cols.len()));
    call.take(0);
    let (frame, value) = (std::sync::Arc::make_mut(&mut shared), &call.args[5]);
    let cell = |row, col| match value {
        Value::Frame(source) if source.shape() == part => Ok(source.get(row, col)),
        other => frame_access::cell_of(other).ok_or_else(|| unfit(other, part, "frame")),
    };
    for (from_col, &col) in cols.iter().enumerate() {
        rows.iter().enumerate().try_for_each(|(from, &row)| frame.set(row as usize, col, cell(from, from_col)?))?;
    }
    Ok(Value::Frame(shared))
}

/// The value gets the gradient of the cells that it is the last to write.
fn scatter_derivative(args: &[Facts]) -> Derivative {
    let index = |first: usize, one, last| match (args[first].is_given(), args[first + 1].is_given()) {
        (true, true) => format!("seq(as.integer({one}), as.integer({last}))"),
        (true, false) => String::from(one),
        (false, _) => String::new(),
    };
    let (rows, cols) = (index(1, "rows", "last_row"), index(3, "cols", "last_col"));
    let mut text = String::from("whole = broadcast(d_result, shape_code(result)); part = whole\n");
    if !rows.is_empty() {
        text += &format!("part = last_repeats(selection({rows}, nrow(whole))) %*% part\n");
    }
    if !cols.is_empty() {
        text += &format!("part = part %*% t(last_repeats(selection({cols}, ncol(whole))))\n");
    }
    text += &format!("whole[{rows}, {cols}] = 0.0; d_X = whole\n");
    spread_rule(text + "d_value = unbroadcast(part, shape_code(part), shape_code(value))")
}
