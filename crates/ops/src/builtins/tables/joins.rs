//! `merge`. In parts, each part of the left frame meets the whole right one.

use ferrodml_error::{ErrorKind, Result, bail};
use ferrodml_frames::tables::{Grouping, Join, Kind};
use ferrodml_frames::{Cell, Column, Frame, bind};
use ferrodml_kernels::{MAX_EXTENT, Matrix, Shape, Share};

use super::{fetched, groups, head, key_columns, rows_of};
use crate::split::{Parts, Split, dense_of};
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Size, Type, Value, one};

const PARAMS: &[Param] =
    &[Param::required("A"), Param::required("B"), Param::required("by"), Param::text("how", "inner")];
const KINDS: &[(&str, Kind)] = &[("inner", Kind::Inner), ("left", Kind::Left), ("outer", Kind::Outer)];

pub const MERGE: Declaration = Declaration {
    id: Builtin::Merge,
    signature: Signature::new(
        "merge",
        PARAMS,
        "Joins two frames on the columns that `by` names, one or a list. It has the columns of `A` and then the others \
         of `B`, and the rows of `A` in their order, each with its matches in theirs. `how=\"left\"` keeps the rows of \
         `A` that have no match, and `\"outer\"` then adds those of `B`. A gap matches nothing, and 1 matches 1.0. \
         Other names that both have get the endings `.x` and `.y`.",
    )
    .named_after(4)
    .splitting(|call| {
        keys(call).and(call.choice(3, KINDS))?;
        let is_small = call.args[1].bytes() <= Share::AT_EASE.of(call.pool.budget());
        Ok(Split::survey_of_frame(call, merge_in_parts).filter(|_| is_small))
    }),
    effects: Effects::pure,
    facts: |_| one(Facts::of_type(Type::FRAME)),
    run: |call| Ok(one(join(call, &keys(call)?, call.frame(0)?, call.frame(1)?)?.run()?)),
};

/// The number of rows that those of `A` give, as a matrix of one cell.
pub const COUNT_MERGED: Declaration = Declaration {
    id: Builtin::CountMerged,
    signature: Signature::new("count_merged", PARAMS, ""),
    effects: Effects::pure,
    facts: |_| one(Facts::matrix(Size::ONE, Size::ONE)),
    run: |call| {
        let rows = join(call, &keys(call)?, call.frame(0)?, call.frame(1)?)?.rows_from_left()?;
        Ok(one(Matrix::one_cell(rows as f64)))
    },
};

fn keys(call: &Call) -> Result<Vec<(usize, usize)>> {
    let side = |position| {
        let frame = head(call, position)?;
        key_columns(call, 2, &frame).map_err(|error| match error.kind() {
            ErrorKind::Name => error.within(call.label(position)),
            _ => error,
        })
    };
    Ok(side(0)?.into_iter().zip(side(1)?).collect())
}

fn join<'a>(call: &Call<'a>, keys: &'a [(usize, usize)], left: &'a Frame, right: &'a Frame) -> Result<Join<'a>> {
    Ok(Join { pool: call.pool, left, right, keys, kind: call.choice(3, KINDS)? })
}

fn merge_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    if !parts.shows_rows() {
        return Ok(None);
    }
    let (keys, no_rows, right) = (keys(call)?, head(call, 0)?.head(), fetched(call, call.args[1].clone())?);
    let join = join(call, &keys, &no_rows, &right)?;
    let how = if join.kind == Kind::Inner { "inner" } else { "left" };
    let args = [call.args[0].clone(), Value::Frame(right.clone()), call.args[2].clone(), how.into()];
    let count = || -> Result<Option<usize>> {
        let Some(counts) = parts.map_frame(Builtin::CountMerged, &args, &[0])? else { return Ok(None) };
        Ok(Some(dense_of(call.host, counts)?.cells().iter().sum::<f64>() as usize))
    };
    // No part is too large by itself, so too many rows would show only after they had filled the disk.
    let most_matches = join.most_matches()?;
    if most_matches.saturating_mul(rows_of(&args[0])) > MAX_EXTENT {
        let Some(rows) = count()? else { return Ok(None) };
        Shape::new(rows, 1).checked().map_err(|error| join.too_large(rows, error))?;
    }
    let below = match join.kind {
        Kind::Outer if let Some(below) = rows_only_in_right(call, parts, join)? => Some(below),
        Kind::Outer => return Ok(None),
        Kind::Inner | Kind::Left => None,
    };
    let joined = match parts.map_frame(call.builtin, &args, &[0]) {
        // Its own message counts the rows of a part.
        Err(error) if error.kind() == ErrorKind::Memory && most_matches > 1 => {
            let Ok(Some(rows)) = count() else { return Err(error) };
            bail!(Memory, "the join has {rows} rows, since up to {most_matches} rows of `B` have the same key");
        }
        outcome => outcome?,
    };
    let Some(joined) = joined else { return Ok(None) };
    let (Some(below), Some(head)) = (below.filter(|below| below.rows() > 0), joined.head()) else {
        return Ok(Some(one(joined)));
    };
    // Only frames of the same types are stacked in parts.
    let below = bind::rows(&[&head.head(), &below])?;
    call.host.perform(Builtin::Rbind, &mut [joined, below.into()]).map(one).map(Some)
}

/// They follow from the distinct keys of the left frame.
fn rows_only_in_right(call: &Call, parts: &dyn Parts, join: Join) -> Result<Option<Frame>> {
    let grouping = Grouping { keys: join.keys.iter().map(|key| key.0).collect(), statistics: Vec::new() };
    let Some(distinct) = groups::in_parts(call, parts, &call.args[0], &grouping)? else { return Ok(None) };
    let column = |col| match grouping.keys.iter().position(|&key| key == col) {
        Some(key) => Ok(distinct.column(key).clone()),
        None => Column::repeated(call.pool, join.left.column(col).kind(), Cell::Null, distinct.rows()),
    };
    let columns = (0..join.left.cols()).map(column).collect::<Result<_>>()?;
    let left = Frame::named(distinct.rows(), join.left.names().into(), columns)?;
    Join { left: &left, ..join }.rows_only_in_right().map(Some)
}
