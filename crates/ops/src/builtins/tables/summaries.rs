//! A first look at a frame or matrix.

use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_frames::tables::{Grouping, Statistic, Summary};
use ferrodml_frames::{Column, ColumnType, Frame, convert, select};
use ferrodml_kernels::{Shape, index};

use super::{fetched, groups};
use crate::builtins::cells::table_types;
use crate::derivative::rule;
use crate::split::{Move, Split, dense_of};
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Size, Type, Value, one};

pub const HEAD: Declaration = Declaration {
    id: Builtin::Head,
    signature: Signature::new(
        "head",
        &[Param::required("x"), Param::int("n", 6)],
        "The first `n` rows of a frame or matrix, or all if it has fewer. A negative `n` leaves out so many at the end.",
    )
    .named_after(2)
    .splitting(|call| {
        let (rows, cols) = (first_rows(call)?, 0..shape(call)?.cols);
        Ok(match call.args[0].type_of() {
            Type::FRAME => Some(Split::Move(Move::FramePart(rows, cols.collect()))),
            _ => (!rows.is_empty() && !cols.is_empty()).then_some(Split::Move(Move::Slice(rows, cols))),
        })
    })
    .deriving(|_| rule("d_x = rbind(d_result, matrix(0, nrow(x) - nrow(result), ncol(x)))")),
    effects: Effects::pure,
    facts: |args| one(Facts { types: table_types(&args[0]), ..Facts::matrix(Size::Unknown, args[0].cols) }),
    run: |call| {
        let (rows, cols) = (first_rows(call)?, 0..shape(call)?.cols);
        match &call.args[0] {
            Value::Frame(frame) => select::part(frame, rows, &Vec::from_iter(cols)).map(one),
            _ => index::slice(call.pool, call.matrix(0)?, rows, cols).map(one),
        }
    },
};

pub const SUMMARY: Declaration = Declaration {
    id: Builtin::Summary,
    signature: Signature::new(
        "summary",
        &[Param::required("x")],
        "A frame with a row for each `column` of a frame or matrix: its `type`, its number of `gaps` and of `distinct` \
         values, and their `min` and `max`. The type of a column of text is the one that `detectSchema` finds.",
    )
    .taking_handles(|_| true)
    .constant(),
    effects: Effects::pure,
    facts: |args| one(Facts::frame(args[0].cols, Size::Known(Summary::WIDTH))),
    run: summary,
};

fn shape(call: &Call) -> Result<Shape> {
    let is_table = call.args[0].type_of().is(Type::MATRIX | Type::FRAME);
    call.args[0].shape().filter(|_| is_table).ok_or_else(|| call.mismatch(0, "a frame or a matrix"))
}

fn first_rows(call: &Call) -> Result<Range<usize>> {
    let (rows, count) = (shape(call)?.rows, call.int(1)?);
    let size = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX).min(rows);
    Ok(0..if count < 0 { rows - size } else { size })
}

/// All that it tells of a column follows from the groups of that, which are found wherever the table is.
fn summary(call: &mut Call) -> Result<Results> {
    let (Shape { rows, cols }, mut summary) = (shape(call)?, Summary::new(call.pool));
    let names = call.args[0].head().map(|head| head.names().to_vec());
    Frame::check_room(call.pool, Shape::new(cols, Summary::WIDTH))?;
    for col in 0..cols {
        call.host.check_cancelled()?;
        let (name, frame, key) = match &names {
            Some(names) => (names[col].clone(), call.args[0].clone(), col),
            None => (Frame::default_name(col), column_of_matrix(call, rows, col)?.into(), 0),
        };
        let groups =
            groups::anywhere(call, frame, &Grouping { keys: vec![key], statistics: vec![(Statistic::Count, key)] })?;
        summary.add(&name, &type_name(call, &groups)?, rows, [groups.column(0), groups.column(1)])?;
    }
    summary.finish().map(one)
}

fn column_of_matrix(call: &Call, rows: usize, col: usize) -> Result<Frame> {
    if rows == 0 {
        return Frame::new(0, vec![Column::empty(call.pool, ColumnType::Fp64)]);
    }
    let cells = dense_of(call.host, call.host.part(&call.args[0], 0..rows, col..col + 1)?)?;
    Frame::new(rows, vec![convert::doubles(call.pool, &cells)?])
}

/// Of the first column, which has no gaps.
fn type_name(call: &Call, groups: &Frame) -> Result<String> {
    if groups.column(0).kind() != ColumnType::String {
        return Ok(groups.column(0).kind().name().into());
    }
    let values = select::part(groups, 0..groups.rows(), &[0])?;
    Ok(fetched(call, call.host.perform(Builtin::DetectSchema, &mut [values.into()])?)?.get(0, 0).to_string())
}
