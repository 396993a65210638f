//! Indexing by vectors of positions and by masks.
//!
//! A gather from a matrix is a product with a one-hot `selection`, and a mask is `removeEmpty`. So both are planned,
//! streamed and differentiated as those are.

use ferrodml_error::{Error, Result, bail, error};
use ferrodml_frames::{Frame, select};
use ferrodml_kernels::{Dense, Matrix, Pool, Shape, Sparse, as_index, reshape};

use super::tables::fetched;
use crate::indexing::{self, Axis, Selection};
use crate::split::{Move, Parts, Split, shape_of};
use crate::{
    Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Size, Type, Value, frame_access, one,
};

const OF_ROWS: Param = Param::flag("of_rows", true);

pub const BUILTINS: &[Declaration] = &[Declaration {
    id: Builtin::Which,
    signature: Signature::new(
        "which",
        &[Param::required("v")],
        "The positions of the cells of a row or a column that are not zero, as a column. NaN is left out. If there are \
         none, it has no rows.",
    )
    .constant(),
    effects: Effects::pure,
    facts: |_| one(Facts::matrix(Size::Unknown, Size::ONE)),
    run: which,
}];

pub const INTERNAL: &[Declaration] = &[
    Declaration {
        id: Builtin::Selection,
        signature: Signature::new("selection", &[Param::required("positions"), Param::required("count"), OF_ROWS], "")
            .constant(),
        effects: Effects::pure,
        facts: |args| {
            let rows = if args[0].is(Type::MATRIX) { args[0].rows.times(args[0].cols) } else { Size::Unknown };
            one(Facts::matrix(rows, args[1].as_size()).with_one_per_row().with_most_nonzeros(rows.known()))
        },
        run: |call| {
            let numbers = numbers(call.pool, Selection::One(&call.args[0]), call.size(1)?, axis(call, 2)?)?;
            Ok(one(Matrix::from(Sparse::one_hot(call.pool, call.size(1)?, numbers)?)))
        },
    },
    // The mask as a column, if it has a cell for each of `count` lines.
    Declaration {
        id: Builtin::Mask,
        signature: Signature::new("mask", &[Param::required("mask"), Param::required("count"), OF_ROWS], "")
            .taking_handles(|args| args[0].matrix_shape().is_some_and(|shape| shape.cols == 1))
            .constant(),
        effects: Effects::pure,
        facts: |args| one(Facts::matrix(args[1].as_size(), Size::ONE)),
        run: |call| match (call.shape(0)?, Shape::new(call.size(1)?, 1)) {
            (shape, column) if shape == column => Ok(one(call.take(0))),
            (shape, column) if shape == column.transposed() => Ok(one(reshape::transpose(call.pool, call.matrix(0)?)?)),
            (shape, Shape { rows: count, .. }) => {
                let noun = axis(call, 2)?.noun();
                let error = error!(Shape, "a mask needs a cell for each of {count} {noun}s, but is a {shape} matrix");
                Err(error.with_help("it picks whole rows or columns; `ifelse(test, a, X)` replaces single cells"))
            }
        },
    },
    // Of anything but a matrix.
    Declaration {
        id: Builtin::Gather,
        signature: Signature::new("gather", &[Param::required("F"), Param::required("positions"), OF_ROWS], "")
            .splitting(|call| Ok(Split::survey_of_frame(call, gather_in_parts))),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::FRAME)),
        run: |call| {
            let Value::Frame(frame) = &call.args[0] else { return Err(takes_no_vector(&call.args[0])) };
            let (axis, positions) = (axis(call, 2)?, Selection::One(&call.args[1]));
            Ok(one(match axis {
                Axis::Rows => select::rows_at(frame, &numbers(call.pool, positions, frame.rows(), axis)?)?,
                Axis::Cols => select::part(frame, 0..frame.rows(), &columns_of(call.pool, frame, positions)?)?,
            }))
        },
    },
];

fn axis(call: &Call, position: usize) -> Result<Axis> {
    Ok(if call.flag(position)? { Axis::Rows } else { Axis::Cols })
}

pub(super) fn takes_no_vector(target: &Value) -> Error {
    error!(Type, "only a matrix or frame can be indexed by a vector, but this is {}", target.describe())
}

fn is_vector(shape: Shape) -> bool {
    shape.rows == 1 || shape.cols == 1 || shape.cells() == 0
}

fn which(call: &mut Call) -> Result<Results> {
    let vector = call.matrix(0)?;
    if !is_vector(vector.shape()) {
        let error = error!(Shape, "`which` needs a row or a column, but is given a {} matrix", vector.shape());
        return Err(error.with_help("`nonzeroCells` gives the rows and columns of a matrix's non-zeros"));
    }
    let _room = call.pool.reserve::<f64>(vector.count_nonzeros())?;
    let mut found = Vec::new();
    for row in 0..vector.rows() {
        vector.for_nonzeros_of_row(row, |col, cell| found.extend((!cell.is_nan()).then_some((row + col + 1) as f64)));
    }
    Ok(one(Dense::from_vec(call.pool, Shape::new(found.len(), 1), found)?))
}

/// The lines, from 0, that one side of an index picks of `count`.
pub(super) fn numbers(pool: &Pool, selection: Selection, count: usize, axis: Axis) -> Result<Vec<u32>> {
    let Selection::One(Value::Matrix(positions)) = selection else {
        let range = indexing::resolve(selection, count, axis)?;
        return pool.reserve::<u32>(range.len()).map(|_| range.map(|number| number as u32).collect());
    };
    if !is_vector(positions.shape()) {
        let (noun, shape) = (axis.noun(), positions.shape());
        bail!(Shape, "the positions of {noun}s must be a row or a column, but are a {shape} matrix");
    }
    let number = |&position: &f64| match as_index(position) {
        number @ 1.. if number as usize <= count => Ok(number as u32 - 1),
        _ => {
            let error =
                indexing::resolve(Selection::One(&position.into()), count, axis).expect_err("it is out of range");
            Err(match position {
                0.0 => error.with_help("this vector holds positions; if it is a mask, index by `which(v)` or `v != 0`"),
                ..0.0 => error.with_help("a negative position leaves nothing out: index by a mask"),
                _ => error,
            })
        }
    };
    positions.to_dense(pool)?.cells().iter().map(number).collect()
}

pub(super) fn columns_of(pool: &Pool, frame: &Frame, cols: Selection) -> Result<Vec<usize>> {
    if !matches!(cols, Selection::One(Value::Matrix(_))) {
        return frame_access::resolve_columns(frame, cols);
    }
    Ok(numbers(pool, cols, frame.cols(), Axis::Cols)?.into_iter().map(|col| col as usize).collect())
}

/// A filter picks the rows. Unless the positions ascend, those that it keeps must fit in memory.
fn gather_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (pool, frame, positions) = (call.pool, &call.args[0], call.host.fetch(call.args[1].clone())?);
    let (shape, axis) = (shape_of(frame), axis(call, 2)?);
    let count = if axis == Axis::Rows { shape.rows } else { shape.cols };
    let wanted = numbers(pool, Selection::One(&positions), count, axis)?;
    if !parts.shows_rows() {
        return Ok(None);
    }
    if axis == Axis::Cols {
        return frame_columns_in_parts(parts, frame, wanted.into_iter().map(|col| col as usize).collect());
    }
    if wanted.is_empty() {
        return Ok(Some(one(frame.head().expect("it is a frame").head())));
    }
    let args = [frame.clone(), "rows".into(), mask_of(pool, count, &wanted)?.into(), false.into()];
    let Some(kept) = parts.map_frame(Builtin::RemoveEmpty, &args, &[0, 2])? else { return Ok(None) };
    if wanted.is_sorted_by(|above, below| above < below) {
        return Ok(Some(one(kept)));
    }
    let mut distinct = wanted.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let places: Vec<_> = wanted.iter().map(|row| distinct.partition_point(|own| own < row) as u32).collect();
    select::rows_at(&*fetched(call, kept)?, &places).map(one).map(Some)
}

/// These columns of a frame, which may be none.
pub(super) fn frame_columns_in_parts(parts: &dyn Parts, frame: &Value, cols: Vec<usize>) -> Result<Option<Results>> {
    let rows = shape_of(frame).rows;
    if cols.is_empty() {
        return Frame::new(rows, Vec::new()).map(one).map(Some);
    }
    Ok(parts.rearrange(Move::FramePart(0..rows, cols), std::slice::from_ref(frame))?.map(one))
}

pub(super) fn mask_of(pool: &Pool, count: usize, rows: &[u32]) -> Result<Dense> {
    Dense::written(pool, Shape::new(count, 1), |marks| {
        marks.fill(0.0);
        rows.iter().for_each(|&row| marks[row as usize] = 1.0);
    })
}
