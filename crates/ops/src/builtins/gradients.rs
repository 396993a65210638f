//! What a backward pass needs besides the operators of scripts: the gradients of lists, and what a loop saves.

use std::sync::Arc;

use ferrodml_error::{Result, bail};
use ferrodml_kernels::{BinaryOp, Shape};
use smallvec::smallvec;

use crate::derivative::spread_rule;
use crate::indexing::{self, Selection};
use crate::{
    Builtin, Call, Declaration, Effects, Facts, List, Maker, Param, Results, Signature, Type, Value, arithmetic, one,
};

/// Before the name of a function, it names one that gives that function's value and its gradient by the first argument.
pub const GRADIENT_PREFIX: &str = "grad of ";

const DEEPEST_LIST: usize = 200;
const ZERO: Value = Value::Double(0.0);

pub const BUILTINS: &[Declaration] = &[Declaration {
    id: Builtin::StopGradient,
    signature: Signature::new(
        "stopGradient",
        &[Param::required("x")],
        "Its argument, which `grad` takes for a constant.",
    )
    .taking_handles(|_| true)
    .constant(),
    effects: Effects::pure,
    facts: |args| one(args[0].clone()),
    run: |call| Ok(one(call.take(0))),
}];

pub const INTERNAL: &[Declaration] = &[
    // `grad` makes it true where x may depend on a variable. It guards shortcuts that keep a value but lose its slope.
    Declaration {
        id: Builtin::IsVaried,
        signature: Signature::new("is_varied", &[Param::required("x")], "").taking_handles(|_| true).constant(),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::BOOL)),
        run: |_| Ok(one(Value::Bool(false))),
    },
    // What a list lacks, and each item of a number, is 0.
    Declaration {
        id: Builtin::Item,
        signature: Signature::new("item", &[Param::required("L"), Param::required("i")], "")
            .taking_handles(|_| true)
            .deriving(|_| {
                spread_rule(
                    "whole = broadcast(d_result, shape_code(result))
                     d_L = with_item(earlier, i, add_gradients(item(earlier, i), whole))",
                )
            }),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::ANY | Type::UNSET)),
        run: |call| Ok(one(item(&call.args[0], position(call)?).clone())),
    },
    Declaration {
        id: Builtin::WithItem,
        signature: Signature::new("with_item", &[Param::required("L"), Param::required("i"), Param::required("value")], "")
            .taking_handles(|_| true)
            .deriving(|_| spread_rule("d_value = item(d_result, i); d_L = with_item(d_result, i, 0.0)")),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::LIST)),
        run: with_item,
    },
    // It cannot fail, since it runs before the indexing whose error the user should see.
    Declaration {
        id: Builtin::ItemPosition,
        signature: Signature::new("item_position", &[Param::required("L"), Param::required("i")], "")
            .taking_handles(|_| true)
            .constant(),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::INT)),
        run: |call| {
            let Value::List(list) = &call.args[0] else { return Ok(one(0)) };
            let found = indexing::resolve_in_list(list, Selection::One(&call.args[1]), Selection::All);
            Ok(one(found.map_or(0, |range| range.end as i64)))
        },
    },
    Declaration {
        id: Builtin::AddGradients,
        signature: Signature::new("add_gradients", &[Param::required("a"), Param::required("b")], "")
            .taking_handles(|_| true)
            .deriving(|_| {
                spread_rule(
                    "code = shape_code(result)
                     d_a = unbroadcast(d_result, code, shape_code(a)); d_b = unbroadcast(d_result, code, shape_code(b))",
                )
            }),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::NUMBER | Type::MATRIX | Type::LIST)),
        run: |call| sum(call, &call.args[0], &call.args[1], 0).map(one),
    },
    Declaration {
        id: Builtin::GradientLike,
        signature: Signature::new("gradient_like", &[Param::required("gradient"), Param::required("variable")], "")
            .taking_handles(|_| true)
            .deriving(|_| spread_rule("d_gradient = unbroadcast(d_result, shape_code(result), shape_code(gradient))")),
        effects: Effects::pure,
        facts: |args| {
            let (known, any) = (Type::MATRIX | Type::LIST, Type::DOUBLE | Type::MATRIX | Type::LIST);
            one(Facts::of_type(if args[1].is(known) { args[1].types } else { any }))
        },
        run: |call| match &call.args[1] {
            variable if variable.type_of().is(Type::NUMBER | Type::MATRIX | Type::LIST) => {
                shaped_like(call, &call.args[0], variable, 0).map(one)
            }
            other => bail!(Type, "a variable of `grad` must be a number, a matrix or a list, not {}", other.describe()),
        },
    },
    Declaration {
        id: Builtin::ValueAndGradient,
        signature: Signature::new(
            "value_and_gradient",
            &[Param::required("fname"), Param::required("first"), Param::required("others")],
            "",
        )
        .returning(&["value", "gradient"])
        .taking_handles(|_| true),
        effects: |_| Effects::ALL,
        facts: |_| smallvec![Facts::of_type(Type::DOUBLE), Facts::of_type(Type::ANY)],
        run: |call| {
            let others = call.list(2)?;
            let names = others.names.iter().flatten().cloned().map(Some).chain(std::iter::repeat(None));
            let arguments = [(None, call.args[1].clone())].into_iter().chain(names.zip(others.items.iter().cloned()));
            let name = format!("{GRADIENT_PREFIX}{}", call.text(0)?);
            Ok(call.host.call_function(&name, arguments.collect(), false)?.items.iter().cloned().collect())
        },
    },
];

fn position(call: &Call) -> Result<usize> {
    match call.size(1)? {
        0 => bail!(Index, "{} counts from 1", call.label(1)),
        number => Ok(number - 1),
    }
}

fn item(list: &Value, position: usize) -> &Value {
    static MISSING: Value = ZERO;
    if let Value::List(list) = list { list.items.get(position).unwrap_or(&MISSING) } else { &MISSING }
}

fn with_item(call: &mut Call) -> Result<Results> {
    let position = position(call)?;
    let mut shared = if let Value::List(list) = call.take(0) { list } else { Arc::default() };
    let list = Arc::make_mut(&mut shared);
    drop(call.pool.reserve::<Value>(position.saturating_sub(list.items.len()))?);
    list.names = None;
    if position < list.items.len() {
        list.replace(position..position + 1, &call.args[2..]);
    } else {
        (list.items.len()..position).for_each(|_| list.items.push(ZERO));
        list.items.push(call.take(2));
    }
    Ok(one(Value::List(shared)))
}

fn deeper(depth: usize) -> Result<usize> {
    if depth == DEEPEST_LIST {
        bail!(Limit, "`grad` has met lists that are nested deeper than the limit of {DEEPEST_LIST}");
    }
    Ok(depth + 1)
}

fn sum(call: &Call, a: &Value, b: &Value, depth: usize) -> Result<Value> {
    match (a, b) {
        (zero, other) | (other, zero) if zero.number() == Some(0.0) => Ok(other.clone()),
        (Value::List(first), Value::List(second)) => {
            let sums = (0..first.items.len().max(second.items.len()))
                .map(|position| sum(call, item(a, position), item(b, position), deeper(depth)?));
            Ok(List::unnamed(sums.collect::<Result<_>>()?).into())
        }
        _ => arithmetic::binary(call.pool, BinaryOp::Add, &call.host.fetch(a.clone())?, &call.host.fetch(b.clone())?),
    }
}

/// An element that is no number, matrix or list has the gradient 0.
fn shaped_like(call: &Call, gradient: &Value, variable: &Value, depth: usize) -> Result<Value> {
    let filled = |shape: Shape, number| call.host.make(Maker::Filled(shape, number));
    match (variable, variable.matrix_shape()) {
        (Value::List(list), _) => {
            let items = list.items.iter().enumerate();
            let items = items.map(|(position, own)| shaped_like(call, item(gradient, position), own, deeper(depth)?));
            Ok(List::new(items.collect::<Result<_>>()?, list.names.clone()).into())
        }
        (_, Some(shape)) => gradient.number().map_or_else(|| Ok(gradient.clone()), |number| filled(shape, number)),
        (_, None) => Ok(variable.number().and(gradient.number()).unwrap_or(0.0).into()),
    }
}
