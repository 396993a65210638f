//! Making frames, and the builtins that take nothing else.

use std::sync::Arc;

use ferrodml_error::{Result, bail, error};
use ferrodml_frames::map::{self, Margin};
use ferrodml_frames::{Cell, Column, ColumnType, Frame, clean, convert, detect, schema, select, tokenize};
use ferrodml_kernels::{Shape, Share};

use crate::frame_access::cell_of;
use crate::split::{Move, Parts, Split, map_shown_frame};
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Size, Type, Value, one};

const FRAME_ALONE: &[Param] = &[Param::required("F")];
const FRAME_AND_SCHEMA: &[Param] = &[Param::required("F"), Param::required("schema")];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Frame,
        signature: Signature::new(
            "frame",
            &[
                Param::required("data"),
                Param::required("rows"),
                Param::required("cols"),
                Param::text("schema", "STRING"),
            ],
            "A frame of the given shape. `data` is one value for every cell, or `[a, b, ...]` with the values of one \
             row, which is repeated, or of all rows in turn. `schema` is one column type, or `[t1, t2, ...]`. \
             The data `\"\"` gives random cells.",
        )
        .named_after(1),
        effects: |args| {
            let may_be_empty = args[0].types.may_be(Type::STRING) && args[0].text().is_none_or(str::is_empty);
            if may_be_empty { Effects::DRAWS } else { Effects::NONE }
        },
        facts: |args| one(Facts::frame(args[1].as_size(), args[2].as_size())),
        run: |call| Ok(one(make_frame(call)?)),
    },
    Declaration {
        id: Builtin::AsFrame,
        signature: Signature::new(
            "as.frame",
            &[Param::required("x"), Param::optional("names")],
            "A scalar, a matrix or the one element of a list as a frame, with the column names in the list `names`. \
             Each column of a matrix gets the narrowest type that suits it, and `as.matrix` gives the same cells back. \
             Such a column widens when it is assigned a cell that does not fit.",
        )
        .taking_handles(|args| held_frame(args).is_some())
        .splitting(|call| {
            Ok(call.args[0].type_of().is(Type::MATRIX | Type::FRAME).then_some(Split::FrameMap(call.builtin)))
        }),
        effects: Effects::pure,
        facts: |args| match &args[0] {
            x if x.is(Type::SCALAR) => one(Facts::frame(Size::ONE, Size::ONE)),
            x if x.is(Type::MATRIX | Type::FRAME) => same_shape(args),
            _ => one(Facts::of_type(Type::FRAME)),
        },
        run: |call| Ok(one(as_frame(call)?)),
    },
    Declaration {
        id: Builtin::Colnames,
        signature: Signature::new("colnames", FRAME_ALONE, "The names of the columns, as a frame of one row.")
            .taking_handles(|args| args[0].type_of() == Type::FRAME),
        effects: Effects::pure,
        facts: one_row,
        run: |call| Ok(one(Frame::of_texts(call.pool, head(call)?.names())?)),
    },
    Declaration {
        id: Builtin::Typeof,
        signature: Signature::new("typeof", FRAME_ALONE, "The types of the columns, as a frame of one row.")
            .taking_handles(|args| args[0].type_of() == Type::FRAME),
        effects: Effects::pure,
        facts: one_row,
        run: |call| Ok(one(Frame::of_texts(call.pool, head(call)?.columns().iter().map(|col| col.kind().name()))?)),
    },
    Declaration {
        id: Builtin::DetectSchema,
        signature: Signature::new(
            "detectSchema",
            FRAME_ALONE,
            "The narrowest type that suits all cells of each column and keeps them distinct, as a frame of one row. \
             A type other than `STRING` ends in `·n` if its column has missing cells.",
        )
        .splitting(|call| Ok(Split::survey_of_frame(call, detect_in_parts))),
        effects: Effects::pure,
        facts: one_row,
        run: |call| Ok(one(detect::detect(call.pool, call.frame(0)?)?)),
    },
    Declaration {
        id: Builtin::ApplySchema,
        signature: Signature::new(
            "applySchema",
            FRAME_AND_SCHEMA,
            "Converts the columns to the types in the one-row frame `schema`. Names and nulls stay, and text that \
             does not fit its type is an error.",
        )
        .splitting(Split::of_frame),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| Ok(one(schema::apply(call.frame(0)?, call.frame(1)?)?)),
    },
    Declaration {
        id: Builtin::DropInvalidType,
        signature: Signature::new(
            "dropInvalidType",
            FRAME_AND_SCHEMA,
            "Makes null each cell whose text is not of the type in the one-row frame `schema`. Integer types take \
             integers and booleans. Decimal types take decimals too.",
        )
        .splitting(Split::of_frame),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| Ok(one(clean::drop_invalid_type(call.frame(0)?, call.frame(1)?)?)),
    },
    Declaration {
        id: Builtin::DropInvalidLength,
        signature: Signature::new(
            "dropInvalidLength",
            &[Param::required("F"), Param::required("lengths")],
            "Makes null each cell whose text is longer than its column's entry in the matrix `lengths`. \
             An entry of -1 leaves the column alone.",
        )
        .splitting(Split::of_frame),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| Ok(one(clean::drop_invalid_length(call.frame(0)?, call.dense(1)?.cells())?)),
    },
    Declaration {
        id: Builtin::ValueSwap,
        signature: Signature::new(
            "valueSwap",
            FRAME_AND_SCHEMA,
            "Swaps each cell that does not fit its type in the one-row frame `schema` with a cell of the same row, \
             in a column where it does fit.",
        ),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| Ok(one(clean::swap_misplaced(call.frame(0)?, call.frame(1)?)?)),
    },
    Declaration {
        id: Builtin::Freplicate,
        signature: Signature::new(
            "freplicate",
            &[Param::required("F"), Param::required("row")],
            "A frame with the shape, names and types of `F`, in which every row is the one-row frame `row`.",
        ),
        effects: Effects::pure,
        facts: same_shape,
        run: |call| Ok(one(select::repeat_row(call.frame(0)?, call.frame(1)?)?)),
    },
    Declaration {
        id: Builtin::Map,
        signature: Signature::new(
            "map",
            &[Param::required("F"), Param::required("expression"), Param::int("margin", 0)],
            "Applies a lambda in a subset of Java, such as `\"x -> x.toLowerCase()\"`, and gives `STRING` columns. \
             With `margin` 0, 1 or 2, `x` is each cell as a string, each row as an array, or each column as an array. \
             A lambda of `(x, y)` gets each pair of cells in column 1, and gives a square frame.",
        )
        .named_after(usize::MAX)
        .splitting(split_map),
        effects: |args| {
            let may_ask = args[1].text().is_none_or(|lambda| lambda.contains("toMillis"));
            if may_ask { Effects::TIME_ZONE } else { Effects::NONE }
        },
        facts: |args| {
            one(Facts::frame(
                args[0].rows,
                if args[1].text().is_some_and(has_one_parameter) { args[0].cols } else { Size::Unknown },
            ))
        },
        run: |call| {
            let margin = match call.int(2)? {
                0 => Margin::Cells,
                1 => Margin::Rows,
                2 => Margin::Columns,
                other => bail!(Value, "{} must be 0 (cells), 1 (rows) or 2 (columns), but is {other}", call.label(2)),
            };
            Ok(one(map::map(call.pool, call.frame(0)?, call.text(1)?, margin)?))
        },
    },
    Declaration {
        id: Builtin::Tokenize,
        signature: Signature::new(
            "tokenize",
            &[Param::required("target"), Param::required("spec"), Param::required("max_tokens")],
            "Cuts a column of text into words or n-grams, and lists, counts or hashes them, as the JSON text `spec` \
             says. Each row of `target` gives at most `max_tokens` entries.",
        )
        .named_after(0)
        .splitting(Split::of_frame),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::FRAME)),
        run: |call| Ok(one(tokenize::tokenize(call.pool, call.frame(0)?, call.text(1)?, call.size(2)?)?)),
    },
];

fn has_one_parameter(lambda: &str) -> bool {
    lambda.split_once("->").is_some_and(|(head, _)| !head.contains(','))
}

/// An executor may be in another time zone.
fn split_map(call: &Call) -> Result<Option<Split>> {
    let lambda = call.text(1)?;
    let is_by_rows = has_one_parameter(lambda) && !lambda.contains("toMillis") && matches!(call.int(2)?, 0 | 1);
    Ok(Split::survey_of_frame(call, |call, parts| map_shown_frame(call, parts, &[0])).filter(|_| is_by_rows))
}

/// A type depends on the order of the cells, so the parts come to one place in turn.
fn detect_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let (rows, budget) = (call.args[0].shape().map_or(0, |shape| shape.rows), call.pool.budget());
    let pass = |cols: &[usize], read: &dyn Fn(&Frame) -> Result<()>| {
        let mut bands = Vec::from_iter(std::iter::once(0..rows));
        while let Some(band) = bands.pop() {
            call.host.check_cancelled()?;
            let how = Move::FramePart(band.clone(), cols.into());
            let Some(part) = parts.rearrange(how, &call.args[..1])? else { return Ok(None) };
            if band.len() > 1 && part.bytes() > Share::AT_EASE.of(budget) {
                let middle = band.start.midpoint(band.end);
                bands.extend([middle..band.end, band.start..middle]);
            } else {
                read(&call.host.fetch(part)?.head().expect("it is a frame"))?;
            }
        }
        Ok(Some(()))
    };
    Ok(detect::detect_in_parts(call.pool, &*head(call)?, pass)?.map(one))
}

/// A frame with the names and types of the first argument.
fn head(call: &Call) -> Result<Arc<Frame>> {
    call.args[0].head().map_or_else(|| call.frame(0).cloned(), Ok)
}

fn same_shape(args: &[Facts]) -> Results<Facts> {
    one(Facts::frame(args[0].rows, args[0].cols))
}

fn one_row(args: &[Facts]) -> Results<Facts> {
    one(Facts::frame(Size::ONE, args[0].cols))
}

/// The argument's items if it is a list, or else the argument alone.
fn one_or_several<'a, T>(
    call: &'a Call,
    position: usize,
    expected: &str,
    convert: impl Fn(&'a Value) -> Option<T>,
) -> Result<Vec<T>> {
    let items = match &call.args[position] {
        Value::List(list) => &list.items[..],
        single => std::slice::from_ref(single),
    };
    let mismatch = |item: &Value| error!(Type, "{} takes {expected}, not {}", call.label(position), item.describe());
    items.iter().map(|item| convert(item).ok_or_else(|| mismatch(item))).collect()
}

fn texts(call: &Call, position: usize) -> Result<Vec<Arc<str>>> {
    one_or_several(
        call,
        position,
        "strings",
        |item| if let Value::String(text) = item { Some(text.into()) } else { None },
    )
}

fn make_frame(call: &Call) -> Result<Frame> {
    let shape @ Shape { rows, cols } = Shape::new(call.size(1)?, call.size(2)?);
    if shape.cells() == 0 {
        bail!(Shape, "`frame` needs at least one row and one column, but the shape is {shape}");
    }
    Frame::check_room(call.pool, shape)?;
    let kinds = texts(call, 3)?.iter().map(|name| name.parse()).collect::<Result<Vec<ColumnType>>>()?;
    if kinds.len() != 1 && kinds.len() != cols {
        bail!(Shape, "{} has {} types for {cols} columns", call.label(3), kinds.len());
    }
    let data = one_or_several(call, 0, "scalars", cell_of)?;
    if ![1, cols, shape.cells()].contains(&data.len()) {
        bail!(Shape, "a {shape} frame takes 1, {cols} or {} values, but `data` has {}", shape.cells(), data.len());
    }
    let seed = (cell_of(&call.args[0]) == Some(Cell::Text(""))).then(|| call.host.fresh_seed() as u64);
    let columns = (0..cols).map(|col| {
        let kind = kinds[col % kinds.len()];
        let column = match seed {
            Some(seed) => Column::random(call.pool, kind, rows, seed.wrapping_add(col as u64)),
            None if data.len() <= cols => Column::repeated(call.pool, kind, data[col % data.len()], rows),
            None => Column::from_cells(call.pool, kind, data[col..].iter().step_by(cols).copied()),
        };
        column.map_err(|error| error.within(format_args!("column {}", col + 1)))
    });
    Frame::new(rows, columns.collect::<Result<_>>()?)
}

/// What `as.frame` only takes out of a list.
fn held_frame(args: &[Value]) -> Option<&Value> {
    super::casts::held_element(&args[0], Type::FRAME).filter(|_| matches!(args[1], Value::Unset))
}

fn as_frame(call: &Call) -> Result<Value> {
    if let Some(held) = held_frame(call.args) {
        return Ok(held.clone());
    }
    let value = match &call.args[0] {
        Value::List(list) if list.items.len() == 1 => &list.items[0],
        other => other,
    };
    let one_cell = |kind| {
        let mut column = Column::from_cells(call.pool, kind, cell_of(value))?;
        column.metadata.is_inferred = true;
        Frame::new(1, vec![column]).map(Arc::new)
    };
    let frame = match value {
        Value::Frame(frame) => frame.clone(),
        Value::Matrix(matrix) => convert::from_matrix(call.pool, matrix)?.into(),
        Value::Int(_) => one_cell(ColumnType::Int64)?,
        Value::Double(_) => one_cell(ColumnType::Fp64)?,
        Value::Bool(_) => one_cell(ColumnType::Boolean)?,
        Value::String(_) => one_cell(ColumnType::String)?,
        _ => bail!(Type, "{} must be a scalar, a matrix or a list of one, but is {}", call.label(0), value.describe()),
    };
    Ok(match call.optional(1, texts)? {
        Some(names) => Frame::named(frame.rows(), names, frame.columns().to_vec())?.into(),
        None => Value::Frame(frame),
    })
}
