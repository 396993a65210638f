//! Sorting rows, dropping lines and searching.

use ferrodml_error::{Result, bail};
use ferrodml_kernels::aggregate::Aggregate;
use ferrodml_kernels::block::{BlockProgram, BlockStep, InputId, Output, Source, StepId, StepOp};
use ferrodml_kernels::{BinaryOp, Matrix, Shape, as_index, select, sort};
use smallvec::smallvec;

use super::cells::table_types;
use super::gathers::frame_columns_in_parts;
use super::reshaping::rearranged;
use super::sorting;
use crate::derivative::{rule, rule_but_for, spread_rule};
use crate::indexing::Axis;
use crate::split::{Kernel, Map, Move, Parts, Split, Yield};
use crate::{
    Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Size, Type, Value, frame_access, one,
};

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Order,
        signature: Signature::new(
            "order",
            &[
                Param::required("target"),
                Param::int("by", 1),
                Param::flag("decreasing", false),
                Param::flag("index.return", false),
            ],
            "The rows sorted by the column `by`, or by a vector of columns of which the first counts most. In both \
             directions ties keep their order, and NaN comes last. `index.return=TRUE` gives the column of the \
             rows' old numbers instead.",
        )
        .named_after(1)
        .splitting(|call| {
            let survey =
                Split::Survey { builtin: call.builtin, steps: order_in_parts, result_bytes: call.args[0].bytes() };
            Ok((call.shape(0)?.cells() > 0).then_some(survey))
        })
        .deriving(|_| {
            spread_rule(
                "if (index.return) d_target = 0.0
                 else {
                 places = order(target, by=by, decreasing=decreasing, index.return=TRUE)
                 d_target = t(selection(places, nrow(target))) %*% broadcast(d_result, shape_code(result))
                 }",
            )
        }),
        effects: Effects::pure,
        facts: |args| {
            one(match args[3].number() {
                Some(0.0) => rearranged(&args[0]),
                Some(_) => Facts::matrix(args[0].rows, Size::ONE),
                None => Facts::matrix(args[0].rows, Size::Unknown),
            })
        },
        run: |call| {
            let kernel = if call.flag(3)? { sort::row_order } else { sort::order_rows };
            Ok(one(kernel(call.pool, call.matrix(0)?, &sort_columns(call)?, call.flag(2)?)?))
        },
    },
    Declaration {
        id: Builtin::OrderFrame,
        signature: Signature::new(
            "orderFrame",
            &[Param::required("target"), Param::int("by", 1), Param::flag("decreasing", false)],
            "The rows of a frame sorted by the column `by`, a number or a name: numbers by size, and text as `<` compares it. In both \
             directions ties keep their order, and missing cells come last.",
        )
        .named_after(3)
        .splitting(|call| match call.args[0].shape().filter(|_| call.args[0].type_of() == Type::FRAME) {
            Some(shape) => Ok(Some(Split::Move(Move::SortFrame(frame_key(call, shape)?, call.flag(2)?)))),
            None => Ok(None),
        }),
        effects: Effects::pure,
        facts: |args| one(Facts::frame(args[0].rows, args[0].cols)),
        run: |call| {
            let frame = call.frame(0)?;
            Ok(one(ferrodml_frames::sort::by_column(frame, frame_key(call, frame.shape())?, call.flag(2)?)?))
        },
    },
    Declaration {
        id: Builtin::NonzeroCells,
        signature: Signature::new(
            "nonzeroCells",
            &[Param::required("X")],
            "Three columns with the row number, the column number and the value of each cell that is not zero, row by \
             row. It turns an adjacency matrix into a list of edges, and `table` turns that back.",
        )
        .returning(&["rows", "cols", "values"])
        .deriving(|_| rule_but_for(&[0, 1], "d_X = table(rows, cols, d_values, nrow(X), ncol(X))")),
        effects: Effects::pure,
        facts: |_| smallvec![Facts::matrix(Size::Unknown, Size::ONE); 3],
        run: |call| Ok(select::nonzero_cells(call.pool, call.matrix(0)?)?.into_iter().map(Value::from).collect()),
    },
    Declaration {
        id: Builtin::RemoveEmpty,
        signature: Signature::new(
            "removeEmpty",
            &[
                Param::required("target"),
                Param::required("margin"),
                Param::optional("select"),
                Param::flag("empty.return", true),
            ],
            "A matrix or frame without its rows or columns of zeros, as `margin` is `\"rows\"` or `\"cols\"`. With the \
             vector `select`, it keeps exactly those whose entry is not zero. If none is kept, the result is one line \
             of zeros, or has no line with `empty.return=FALSE`.",
        )
        .named_after(1)
        .splitting(split_remove_empty)
        .deriving(|_| {
            rule(
                "by_rows = tolower(margin) == 'rows'
                 if (exists(select)) kept = select
                 else if (by_rows) kept = rowSums(target != 0) else kept = colSums(target != 0)
                 picked = selection(which(kept != 0), length(kept))
                 if (by_rows) d_target = t(picked) %*% rows_after(d_result, 0, nrow(picked))
                 else d_target = columns_after(d_result, 0, nrow(picked)) %*% picked",
            )
        }),
        effects: Effects::pure,
        facts: |args| {
            let (rows, cols) = match args[1].text() {
                Some("rows") => (Size::Unknown, args[0].cols),
                Some("cols") => (args[0].rows, Size::Unknown),
                _ => (Size::Unknown, Size::Unknown),
            };
            one(Facts { types: table_types(&args[0]), ..Facts::matrix(rows, cols) }
                .with_most_nonzeros(args[0].most_nonzeros))
        },
        run: remove_empty,
    },
    Declaration {
        id: Builtin::Contains,
        signature: Signature::new(
            "contains",
            &[Param::required("target"), Param::required("pattern")],
            "Whether any cell of a matrix equals a scalar `pattern`, or any row equals a row vector. NaN equals NaN.",
        )
        .named_after(1)
        .splitting(|call| {
            let survey = Split::Survey { builtin: call.builtin, steps: contains_in_parts, result_bytes: 0 };
            Ok((call.shape(0)?.cells() > 0 && call.args[1].number().is_some()).then_some(survey))
        }),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::BOOL)),
        run: |call| match &call.args[1] {
            Value::Matrix(row) => Ok(one(select::contains_row(call.pool, call.matrix(0)?, row)?)),
            _ => {
                let pattern = call.number(1).map_err(|_| call.mismatch(1, "a number or a row vector"))?;
                Ok(one(select::contains_value(call.matrix(0)?, pattern)))
            }
        },
    },
];

/// It counts the cells that match.
fn contains_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (Shape { rows, cols }, cells) = (call.shape(0)?, Source::Rows(InputId(0)));
    let (op, mut args) = match call.number(1)? {
        pattern if pattern.is_nan() => (StepOp::Binary(BinaryOp::NotEqual, cells, cells), call.args[..1].to_vec()),
        _ => (StepOp::Binary(BinaryOp::Equal, cells, Source::Side(InputId(1))), call.args.to_vec()),
    };
    let outputs = vec![Output::Total(Aggregate::Sum, Source::Step(StepId(0)))];
    let program = BlockProgram { rows, steps: vec![BlockStep { op, width: cols }], outputs, ..BlockProgram::default() };
    let map = Map::of_block(&program, &args).expect("the target has cells");
    Ok(parts.map(&map, &mut args)?.map(|count| one(count[0].number() != Some(0.0))))
}

fn order_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (by, descending) = (sort_columns(call)?, call.flag(2)?);
    let result = match call.flag(3)? {
        _ if by.is_empty() || !parts.shows_rows() => None,
        true => sorting::old_places(parts, &call.args[0], &by, descending)?,
        false => sorting::sorted(parts, call.args[0].clone(), by, descending)?,
    };
    Ok(result.map(one))
}

/// The columns that `by` names, from 0.
fn sort_columns(call: &Call) -> Result<Vec<usize>> {
    let shape = call.shape(0)?;
    let column = |number: i64| match usize::try_from(number) {
        Ok(number) if (1..=shape.cols).contains(&number) => Ok(number - 1),
        _ => bail!(Index, "cannot sort a {shape} matrix by column {number}"),
    };
    match &call.args[1] {
        by if by.matrix_shape().is_some_and(|shape| shape.rows == 1 || shape.cols == 1) => {
            call.fetched(1)?.cells().iter().map(|&number| column(as_index(number))).collect()
        }
        by => Ok(vec![column(by.whole_number().ok_or_else(|| call.mismatch(1, "a number or a vector"))?)?]),
    }
}

const MARGINS: &[(&str, Axis)] = &[("rows", Axis::Rows), ("cols", Axis::Cols)];

fn filter_frame(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let args = [call.args[0].clone(), call.args[1].clone(), call.args[2].clone(), false.into()];
    let cut = if call.is_given(2) { &[0, 2][..] } else { &[0] };
    let kept = if parts.shows_rows() { parts.map_frame(call.builtin, &args, cut)? } else { None };
    Ok(match kept.as_ref().filter(|kept| kept.shape().is_some_and(|shape| shape.rows == 0)).and_then(Value::head) {
        Some(head) if call.flag(3)? => Some(one(ferrodml_frames::select::blank_row(&head)?)),
        _ => kept.map(one),
    })
}

/// The columns that `select` marks.
fn columns_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (target, marks) = (&call.args[0], call.fetched(2)?);
    let cols: Vec<_> = (0..marks.cells().len()).filter(|&col| marks.cells()[col] != 0.0).collect();
    let leaves_a_line = cols.is_empty() && call.flag(3)?;
    if !parts.shows_rows() {
        return Ok(None);
    }
    let Some(whole) = target.outline() else {
        return if leaves_a_line { Ok(None) } else { frame_columns_in_parts(parts, target, cols) };
    };
    if cols.is_empty() {
        return Matrix::zeros(call.pool, Shape::new(whole.shape.rows, leaves_a_line.into())).map(one).map(Some);
    }
    let (kernel, mut args) = (Kernel::Builtin { builtin: call.builtin, wanted: 1 }, call.args.to_vec());
    let map = Map::new(kernel, &args, |position| position == 0, vec![Yield::Rows(whole.of_columns(cols.len()))]);
    map.map_or(Ok(None), |map| parts.map(&map, &mut args))
}

fn split_remove_empty(call: &Call) -> Result<Option<Split>> {
    if let (Some(shape), Some(marks), Axis::Cols) =
        (call.args[0].shape(), call.args[2].matrix_shape(), call.choice(1, MARGINS)?)
    {
        let fits = shape.cells() > 0 && marks.cells() == shape.cols && marks.rows.min(marks.cols) == 1;
        return Ok(fits.then_some(Split::Survey { builtin: call.builtin, steps: columns_in_parts, result_bytes: 0 }));
    }
    if let (Some(shape), Axis::Rows) = (call.args[0].head().and(call.args[0].shape()), call.choice(1, MARGINS)?) {
        let fits = !call.is_given(2) || call.args[2].matrix_shape() == Some(Shape::new(shape.rows, 1));
        return Ok(Split::survey_of_frame(call, filter_frame).filter(|_| fits));
    }
    let (Some(target), Axis::Rows) = (call.args[0].outline(), call.choice(1, MARGINS)?) else { return Ok(None) };
    let (is_selected, least_rows) = (call.is_given(2), call.flag(3)?.into());
    let is_cut = |position| position == 0 || (position == 2 && is_selected);
    let map = Map::new(Kernel::NonemptyRows, call.args, is_cut, vec![Yield::Rows(target)]);
    let fits = target.shape.cells() > 0 && (!is_selected || call.shape(2)?.cols == 1);
    Ok(map.filter(|_| fits).map(|map| Split::Filter { map, least_rows }))
}

fn remove_empty(call: &mut Call) -> Result<Results> {
    let axis = call.choice(1, MARGINS)?;
    let (selection, leaves_a_line) = (call.optional(2, Call::matrix)?, call.flag(3)?);
    if let Value::Frame(frame) = &call.args[0] {
        return frame_access::remove_empty(frame, axis == Axis::Rows, selection, leaves_a_line).map(one);
    }
    let (pool, target) = (call.pool, call.matrix(0)?);
    let (kept, one_line) = match axis {
        Axis::Rows => (select::nonempty_rows(pool, target, selection)?, Shape::new(1, target.cols())),
        Axis::Cols => (select::nonempty_cols(pool, target, selection)?, Shape::new(target.rows(), 1)),
    };
    let lines = if axis == Axis::Rows { kept.rows() } else { kept.cols() };
    Ok(one(if lines == 0 && leaves_a_line { Matrix::zeros(pool, one_line)? } else { kept }))
}

/// The column from 0 by which `orderFrame` sorts a frame of this shape.
fn frame_key(call: &Call, shape: Shape) -> Result<usize> {
    if let (Some(head), name @ Value::String(_)) = (call.args[0].head(), &call.args[1]) {
        return Ok(frame_access::resolve_columns(&head, crate::indexing::Selection::One(name))?[0]);
    }
    let by = call.size(1)?;
    if !(1..=shape.cols).contains(&by) {
        bail!(Index, "cannot sort a {shape} frame by column {by}");
    }
    Ok(by - 1)
}
