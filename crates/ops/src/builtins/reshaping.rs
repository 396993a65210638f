//! Reordering rows, and joining values.

use std::sync::Arc;

use ferrodml_error::{Result, bail, error};
use ferrodml_frames::{Column, Frame};
use ferrodml_kernels::{Matrix, Shape, reshape};

use crate::derivative::{Derivative, rule, spread_rule};
use crate::indexing::Axis;
use crate::split::{Map, Move, Parts, Split, Steps, map_shown_frame, spread};
use crate::{
    Builtin, Call, Declaration, Effects, Facts, List, Param, Results, Signature, Size, Type, Value, frame_access, one,
    text,
};

const PARTS: &[Param] = &[Param::required("X"), Param::rest()];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Rev,
        signature: Signature::new(
            "rev",
            &[Param::required("X")],
            "The rows in reverse order. A row vector is unchanged.",
        )
        .splitting(|call| Ok((call.shape(0)?.cells() > 0).then_some(Split::Move(Move::Reverse))))
        .deriving(|_| rule("d_X = rev(d_result)")),
        effects: Effects::pure,
        facts: |args| one(rearranged(&args[0])),
        run: |call| Ok(one(reshape::reverse_rows(call.pool, call.matrix(0)?)?)),
    },
    Declaration {
        id: Builtin::Roll,
        signature: Signature::new(
            "roll",
            &[Param::required("X"), Param::required("shift")],
            "The rows moved down by `shift`, or up if it is negative. Rows that leave at one end come in at the other.",
        )
        .splitting(|call| {
            let survey = Split::Survey { builtin: call.builtin, steps: roll_in_parts, result_bytes: call.args[0].bytes() };
            Ok((call.shape(0)?.cells() > 0).then_some(survey))
        })
        .deriving(|_| rule("d_X = roll(d_result, -shift)")),
        effects: Effects::pure,
        facts: |args| one(rearranged(&args[0])),
        run: |call| Ok(one(reshape::roll_rows(call.pool, call.matrix(0)?, call.int(1)?)?)),
    },
    Declaration {
        id: Builtin::Cbind,
        signature: Signature::new(
            "cbind",
            PARTS,
            "Matrices side by side, or frames. All must have equally many rows. They may also come in one list.",
        )
        .taking_handles(adds_to_list)
        .splitting(split_columns)
        .deriving(|args| joined_derivative(args.len(), Axis::Cols)),
        effects: Effects::pure,
        facts: |args| one(joined_facts(args, Axis::Cols)),
        run: |call| join(call, Axis::Cols).map(one),
    },
    Declaration {
        id: Builtin::Rbind,
        signature: Signature::new(
            "rbind",
            PARTS,
            "Matrices one below another, or frames. All must have equally many columns. They may also come in one list.",
        )
        .taking_handles(adds_to_list)
        .splitting(split_rows)
        .deriving(|args| joined_derivative(args.len(), Axis::Rows)),
        effects: Effects::pure,
        facts: |args| one(joined_facts(args, Axis::Rows)),
        run: |call| join(call, Axis::Rows).map(one),
    },
    Declaration {
        id: Builtin::Append,
        signature: Signature::new(
            "append",
            PARTS,
            "A list with a further element, strings joined by a newline, or what `cbind` gives for matrices and frames. \
             A list of one element adds that element, with its name; any other list becomes one element. What is \
             added to a named list must have a name, and an unnamed list, `list()` included, stays unnamed.",
        )
        .taking_handles(adds_to_list)
        .splitting(split_columns)
        .deriving(|args| joined_derivative(args.len(), Axis::Cols)),
        effects: Effects::pure,
        facts: |args| one(joined_facts(args, Axis::Cols)),
        run: |call| join(call, Axis::Cols).map(one),
    },
];

/// A matrix with the cells of `source` in other places.
pub(super) fn rearranged(source: &Facts) -> Facts {
    Facts { density: source.density, ..source.matrix_of_same_shape().with_most_nonzeros(source.most_nonzeros) }
}

fn roll_in_parts(call: &Call, parts: &dyn Parts) -> Result<Option<Results>> {
    let Shape { rows, cols } = call.shape(0)?;
    let cut = rows - call.int(1)?.rem_euclid(rows as i64) as usize;
    if cut == rows {
        return Ok(Some(one(call.args[0].clone())));
    }
    let slice = |rows| parts.rearrange(Move::Slice(rows, 0..cols), &call.args[..1]);
    let Some((lower, upper)) = slice(cut..rows)?.zip(slice(0..cut)?) else { return Ok(None) };
    Ok(parts.rearrange(Move::Stack, &[lower, upper])?.map(one))
}

/// That reads no element.
fn adds_to_list(args: &[Value]) -> bool {
    matches!(args, [Value::List(_), _, ..])
}

/// Nothing unless the parts are matrices, and several or in a list.
fn shapes_of_parts(args: &[Value]) -> Option<Vec<Shape>> {
    let shapes: Vec<_> = spread(args).iter().map(Value::matrix_shape).collect::<Option<_>>()?;
    (shapes.len() > usize::from(args[0].type_of() != Type::LIST)).then_some(shapes)
}

fn split_columns(call: &Call) -> Result<Option<Split>> {
    let rows_of = |arg: &Value| arg.head().and(arg.shape()).filter(|shape| shape.cols > 0).map(|shape| shape.rows);
    if call.args.len() > 1
        && call.args.iter().all(|arg| rows_of(arg).is_some() && rows_of(arg) == rows_of(&call.args[0]))
    {
        let steps: Steps = |call, parts| map_shown_frame(call, parts, &(0..call.args.len()).collect::<Vec<_>>());
        return Ok(Split::survey_of_frame(call, steps));
    }
    let Some(shapes) = shapes_of_parts(call.args) else { return Ok(None) };
    reshape::adjoined_shape(&shapes)?;
    let mut parts = spread(call.args).to_vec();
    if parts.len() == 1 {
        Ok(None)
    } else {
        Map::of_call(&Call::new(call.builtin, call.host, &mut parts, &[], 1), |_| true)
    }
}

fn split_rows(call: &Call) -> Result<Option<Split>> {
    if let (Some(first), [_, rest @ ..]) = (call.args[0].head(), &*call.args) {
        let kinds = |frame: &Frame| frame.columns().iter().map(Column::kind).collect::<Vec<_>>();
        let is_alike =
            |arg: &Value| arg.head().is_some_and(|own| own.names() == first.names() && kinds(&own) == kinds(&first));
        return Ok((!rest.is_empty() && rest.iter().all(is_alike)).then_some(Split::Move(Move::StackFrames)));
    }
    shapes_of_parts(call.args)
        .map(|shapes| reshape::stacked_shape(&shapes).map(|_| Split::Move(Move::Stack)))
        .transpose()
}

/// `axis` is the one that grows.
fn join(call: &mut Call, axis: Axis) -> Result<Value> {
    match &*call.args {
        [Value::List(list)] => bind_elements(call, list, axis),
        [_] => Err(call.mismatch(0, "a list, if it is the only argument")),
        [Value::List(_), ..] => append_to_list(call),
        [Value::String(_), ..] => {
            text::joined_in_place(call.pool, call.args, "\n").map_or_else(|| join_lines(call), Ok)
        }
        [Value::Frame(_), ..] if axis == Axis::Cols => frame_access::add_columns(call.args),
        [Value::Frame(_), ..] => bind_frames(call.args, axis),
        _ => {
            let count = call.args.len();
            if let Some(position) = call.args.iter().position(|part| part.number().is_some()) {
                return Err(call.mismatch(position, "a matrix").with_help("`matrix(x, rows, cols)` repeats a number"));
            }
            let mut parts: Vec<_> = (0..count).map(|position| call.matrix(position).cloned()).collect::<Result<_>>()?;
            // Once the first part is taken, a lack of memory can no longer be mended on disk.
            let has_room = match axis {
                Axis::Rows => {
                    reshape::growth_in_place(&parts).is_some_and(|bytes| call.pool.reserve::<u8>(bytes).is_ok())
                }
                Axis::Cols => reshape::may_widen_in_place(call.pool, &parts),
            };
            if has_room {
                parts[0] = call.take_matrix(0)?;
            }
            bind_matrices(call, parts, axis)
        }
    }
}

fn bind_matrices(call: &Call, parts: Vec<Matrix>, axis: Axis) -> Result<Value> {
    Ok(match axis {
        Axis::Rows => reshape::bind_rows(call.pool, parts)?.into(),
        Axis::Cols => reshape::bind_columns(call.pool, parts)?.into(),
    })
}

fn bind_frames(parts: &[Value], axis: Axis) -> Result<Value> {
    match axis {
        Axis::Rows => frame_access::bind_rows(parts),
        Axis::Cols => frame_access::bind_columns(parts),
    }
}

fn bind_elements(call: &Call, list: &List, axis: Axis) -> Result<Value> {
    let matrix = |(position, item): (usize, &Value)| match item {
        Value::Matrix(matrix) => Ok(matrix.clone()),
        _ => bail!(
            Type,
            "`{}` needs a list of matrices, but element {} is {}",
            call.name(),
            position + 1,
            item.describe()
        ),
    };
    match list.items.first() {
        None => bail!(Value, "`{}` needs a list of matrices, but the list is empty", call.name()),
        Some(Value::Frame(_)) => bind_frames(&list.items, axis),
        Some(_) => bind_matrices(call, list.items.iter().enumerate().map(matrix).collect::<Result<_>>()?, axis),
    }
}

fn append_to_list(call: &mut Call) -> Result<Value> {
    let mut shared = call.list(0)?.clone();
    call.take(0);
    let list = Arc::make_mut(&mut shared);
    for value in call.args[1..].iter_mut().map(std::mem::take) {
        let (item, name) = match value {
            Value::List(single) if single.items.len() == 1 => {
                (single.items[0].clone(), single.names.as_ref().map(|names| names[0].clone()))
            }
            _ => (value, None),
        };
        match (&mut list.names, name) {
            (Some(names), Some(name)) => names.push(name),
            (Some(_), None) => {
                let error = error!(Value, "cannot append {} to a named list: it has no name", item.describe());
                return Err(error.with_help("`append(L, list(name=value))` gives it one"));
            }
            (None, _) => {}
        }
        list.items.push(item);
    }
    Ok(Value::List(shared))
}

fn join_lines(call: &Call) -> Result<Value> {
    let line = |position| text::scalar(&call.args[position]).ok_or_else(|| call.mismatch(position, "a string"));
    let lines = (0..call.args.len()).map(line).collect::<Result<Vec<_>>>()?;
    let parts: Vec<_> = lines.iter().flat_map(|line| ["\n", line]).skip(1).collect();
    Ok(text::joined(call.pool, &parts)?.into())
}

/// Each part gets its lines of the gradient, or in a list its item.
fn joined_derivative(count: usize, axis: Axis) -> Derivative {
    let (size, lines) = if axis == Axis::Rows { ("nrow", "rows_after") } else { ("ncol", "columns_after") };
    let whole = "broadcast(d_result, shape_code(result))";
    if count == 1 {
        return spread_rule(format!(
            "whole = {whole}; d_X = 0.0; before = 0
             for (i in 1:length(X)) {{
               part = item(X, i); d_X = with_item(d_X, i, {lines}(whole, before, {size}(part))); before += {size}(part)
             }}"
        ));
    }
    let (mut of_list, mut of_matrices) = (String::new(), String::new());
    for part in (1..count).map(|number| format!("x{number}")) {
        of_list += &format!(
            "last += 1; d_{part} = item(d_X, last); d_X = with_item(d_X, last, 0.0)
             if (is_list({part})) {{ if (length({part}) == 1) d_{part} = list(d_{part}) }}\n"
        );
        of_matrices += &format!("d_{part} = {lines}(whole, before, {size}({part})); before += {size}({part})\n");
    }
    spread_rule(format!(
        "if (is_list(X)) {{ d_X = d_result; last = length(X); {of_list} }}
         else {{ whole = {whole}; before = {size}(X); d_X = {lines}(whole, 0, before); {of_matrices} }}"
    ))
}

fn joined_facts(args: &[Facts], axis: Axis) -> Facts {
    let tables = Type::MATRIX | Type::FRAME;
    match args {
        [] | [_] => Facts::of_type(tables),
        [first, rest @ ..] if first.is(Type::LIST) => {
            Facts { rows: first.rows.plus(Size::Known(rest.len())), cols: Size::ONE, ..Facts::of_type(Type::LIST) }
        }
        [first, ..] if first.is(tables) => {
            let total = |size: fn(&Facts) -> Size| args.iter().map(size).fold(Size::Known(0), Size::plus);
            let common = |size: fn(&Facts) -> Size| {
                let sizes = || args.iter().map(size);
                sizes()
                    .find(|size| size.known().is_some())
                    .or(sizes().find(|&size| size != Size::Unknown))
                    .unwrap_or_default()
            };
            let (rows, cols) = match axis {
                Axis::Rows => (total(|part| part.rows), common(|part| part.cols)),
                Axis::Cols => (common(|part| part.rows), total(|part| part.cols)),
            };
            let has_sparse_part = first.is(Type::MATRIX) && args.iter().any(|part| part.most_nonzeros.is_some());
            let bound = args.iter().try_fold(0, |total, part| part.nonzero_bound()?.checked_add(total));
            Facts { rows, cols, ..Facts::of_type(first.types) }.with_most_nonzeros(bound.filter(|_| has_sparse_part))
        }
        [first, ..] => Facts::of_type(first.types.without(Type::NUMBER | Type::UNSET)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bound_sizes_add_up_and_the_common_one_passes_through() {
        let parts = [Facts::matrix(Size::Unknown, Size::Known(3)), Facts::matrix(Size::Symbol(7), Size::ONE)];
        let bound = joined_facts(&parts, Axis::Cols);
        assert_eq!((bound.types, bound.rows, bound.cols), (Type::MATRIX, Size::Symbol(7), Size::Known(4)));
    }

    #[test]
    fn what_may_be_a_list_or_a_string_promises_no_size() {
        let first = Facts { types: Type::MATRIX | Type::LIST | Type::STRING, ..Facts::matrix(Size::ONE, Size::ONE) };
        let joined = joined_facts(&[first, Facts::matrix(Size::ONE, Size::ONE)], Axis::Cols);
        assert!(joined.admit(&List::unnamed(vec![1.into(), 2.into()]).into()) && joined.admit(&"a\nb".into()));
    }
}
