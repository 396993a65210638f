//! Making lists and taking them apart.

use std::collections::HashSet;
use std::sync::Arc;

use ferrodml_error::{Result, bail, error};
use smallvec::smallvec;

use super::tables::columns;
use crate::derivative::spread_rule;
use crate::frame_access;
use crate::indexing::{self, Selection};
use crate::{Builtin, Call, Declaration, Effects, Facts, List, Param, Results, Signature, Size, Type, Value, one};

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::List,
        signature: Signature::new(
            "list",
            &[Param::rest()],
            "A list of any values. Either every element has a name, as in `list(a=1, b=X)`, or none has.",
        )
        .named_after(usize::MAX)
        .taking_handles(|_| true)
        .deriving(|args| {
            spread_rule((1..=args.len()).map(|at| format!("d_x{at} = item(d_result, {at})\n")).collect::<String>())
        }),
        effects: Effects::pure,
        facts: |args| one(list_facts(Size::Known(args.len()))),
        run: list,
    },
    Declaration {
        id: Builtin::AsList,
        signature: Signature::new(
            "as.list",
            &[Param::required("L")],
            "The inner list if `L` holds exactly one list, as `L[i]` may; otherwise `L` itself.",
        )
        .taking_handles(|_| true)
        .deriving(|_| spread_rule("d_L = d_result; if (length(L) == 1 & is_list(item(L, 1))) d_L = list(d_result)")),
        effects: Effects::pure,
        facts: |args| one(list_facts(args[0].rows.known().filter(|&length| length != 1).into())),
        run: |call| match &call.list(0)?.items[..] {
            [inner @ Value::List(_)] => Ok(one(inner.clone())),
            _ => Ok(one(call.take(0))),
        },
    },
    Declaration {
        id: Builtin::Remove,
        signature: Signature::new(
            "remove",
            &[Param::required("L"), Param::required("i")],
            "The list without the element at a position or of a name, and a list of that element alone.",
        )
        .returning(&["rest", "removed"])
        .taking_handles(|_| true)
        .deriving(|_| {
            spread_rule(
                "place = item_position(L, i); d_L = with_item(0.0, place, item(d_removed, 1))
                 for (k in seq(2, length(L), 1)) d_L = with_item(d_L, k - as.integer(k <= place), item(d_rest, k - 1))",
            )
        }),
        effects: Effects::pure,
        facts: |args| {
            let left = args[0].rows.known().and_then(|length| length.checked_sub(1));
            smallvec![list_facts(left.into()), list_facts(Size::ONE)]
        },
        run: remove,
    },
];

/// `L$name`, and assigning to it. Of a frame it is the column.
pub const INTERNAL: &[Declaration] = &[
    Declaration {
        id: Builtin::ListElement,
        signature: Signature::new("list_element", &[Param::required("L"), Param::required("name")], "")
            .taking_handles(|args| args[0].type_of() != Type::FRAME)
            .splitting(|call| columns::split_taking(call.args))
            .deriving(|_| {
                spread_rule(
                    "place = item_position(L, name); whole = broadcast(d_result, shape_code(result))
                     d_L = with_item(earlier, place, add_gradients(item(earlier, place), whole))",
                )
            }),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::ANY)),
        run: |call| match (&call.args[0], Selection::One(&call.args[1])) {
            (Value::List(list), name) => {
                Ok(one(list.items[indexing::resolve_in_list(list, name, Selection::All)?.start].clone()))
            }
            (Value::Frame(frame), name) => frame_access::get(frame, Selection::All, name).map(one),
            (other, _) => Err(has_no_elements(other)),
        },
    },
    Declaration {
        id: Builtin::WithListElement,
        signature: Signature::new(
            "with_list_element",
            &[Param::required("L"), Param::required("name"), Param::required("value")],
            "",
        )
        .taking_handles(|args| args[0].type_of() != Type::FRAME || matches!(args[2], Value::Unset))
        .splitting(|call| Ok(columns::split_assigning(call.args)))
        .deriving(|_| {
            spread_rule(
                "place = item_position(result, name)
                 d_value = item(d_result, place); d_L = with_item(d_result, place, 0.0)",
            )
        }),
        effects: Effects::pure,
        facts: |args| one(Facts::of_type(if args[0].is(Type::LIST) { Type::LIST } else { Type::LIST | Type::FRAME })),
        run: with_element,
    },
];

fn has_no_elements(value: &Value) -> ferrodml_error::Error {
    error!(Type, "`$` needs a list or a frame, but this is {}", value.describe())
}

fn with_element(call: &mut Call) -> Result<Results> {
    let (name, value) = (Arc::<str>::from(call.text(1)?), call.take(2));
    let mut shared = match call.take(0) {
        Value::List(list) => list,
        // The compiler empties an element that it is about to change in place.
        frame if frame.type_of() == Type::FRAME && matches!(value, Value::Unset) => return Ok(one(frame)),
        Value::Frame(frame) => {
            return frame_access::set(call.pool, frame, Selection::All, Selection::One(&call.args[1]), value).map(one);
        }
        other => return Err(has_no_elements(&other)),
    };
    if shared.names.is_none() && !shared.items.is_empty() {
        let error = error!(Name, "cannot add the element `{name}` to a list whose elements have no names");
        return Err(error.with_help("name all elements or none"));
    }
    let list = Arc::make_mut(&mut shared);
    let names = list.names.get_or_insert_default();
    match names.iter().position(|own| *own == name) {
        Some(at) => list.replace(at..at + 1, &[value]),
        None => {
            names.push(name);
            list.items.push(value);
        }
    }
    Ok(one(Value::List(shared)))
}

fn list_facts(length: Size) -> Facts {
    Facts { rows: length, cols: Size::ONE, ..Facts::of_type(Type::LIST) }
}

fn list(call: &mut Call) -> Result<Results> {
    let names = call.rest_names.iter().any(Option::is_some).then(|| all_names(call.rest_names)).transpose()?;
    Ok(one(List::new(call.args.iter_mut().map(std::mem::take).collect(), names)))
}

fn all_names(given: &[Option<Arc<str>>]) -> Result<Vec<Arc<str>>> {
    let mut seen = HashSet::new();
    let checked = given.iter().zip(1..).map(|(name, position)| match name {
        Some(name) if seen.insert(name) => Ok(name.clone()),
        Some(name) => bail!(Name, "the list has two elements named `{name}`"),
        None => Err(error!(Name, "element {position} of the list has no name, but others have")
            .with_help("name all elements or none")),
    });
    checked.collect()
}

fn remove(call: &mut Call) -> Result<Results> {
    let mut rest = call.list(0)?.clone();
    let position = indexing::resolve_in_list(&rest, Selection::One(&call.args[1]), Selection::All)?.start;
    call.take(0);
    let removed = Arc::make_mut(&mut rest).remove(position);
    Ok(smallvec![Value::List(rest), removed.into()])
}
