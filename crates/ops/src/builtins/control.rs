//! Stopping, timing and calling by name.

use std::sync::Arc;

use ferrodml_error::{Result, bail};
use ferrodml_kernels::Matrix;

use crate::{Builtin, Call, Declaration, Effects, Facts, List, Param, Range, Results, Signature, Type, Value, one};

const EVAL_PARAMS: &[Param] = &[Param::required("fname"), Param::rest()];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Assert,
        signature: Signature::new(
            "assert",
            &[Param::required("condition"), Param::optional("message")],
            "Ends the script with an error if the condition is false. The error has the message.",
        )
        .returning(&[]),
        effects: |_| Effects::STOPS,
        facts: |_| Results::new(),
        run: |call| match call.optional(1, Call::text)? {
            _ if call.flag(0)? => Ok(Results::new()),
            Some(message) => bail!(Stopped, "assertion failed: {message}"),
            None => bail!(Stopped, "assertion failed"),
        },
    },
    Declaration {
        id: Builtin::Time,
        signature: Signature::new(
            "time",
            &[],
            "Nanoseconds as an int. Only differences mean anything. No work moves across a call.",
        ),
        effects: |_| Effects::CLOCK,
        facts: |_| one(Facts::of_type(Type::INT)),
        run: |call| Ok(one(call.host.clock())),
    },
    Declaration {
        id: Builtin::Eval,
        signature: Signature::new(
            "eval",
            EVAL_PARAMS,
            "Calls the DML function that a string names, and gives its first result; a number becomes a 1 x 1 matrix. \
             The name is that of a function of the script or the library, or `\"./path.dml::name\"` for a module's. \
             A single list argument is spread, by position or by name.",
        )
        .named_after(usize::MAX)
        .taking_handles(|_| true),
        effects: |_| Effects::ALL,
        facts: |_| one(Facts::of_type(Type::ANY)),
        run: |call| match call_by_name(call)?.items.first() {
            Some(first) => Ok(one(first.number().map_or_else(|| first.clone(), |cell| Matrix::one_cell(cell).into()))),
            None if call.wanted == 0 => Ok(Results::new()),
            None => bail!(Value, "`{}` has no result for `eval` to give", call.text(0)?),
        },
    },
    Declaration {
        id: Builtin::EvalList,
        signature: Signature::new(
            "evalList",
            EVAL_PARAMS,
            "As `eval`, but gives all results, unconverted, in a list named after them.",
        )
        .named_after(usize::MAX)
        .taking_handles(|_| true),
        effects: |_| Effects::ALL,
        facts: |_| one(Facts::of_type(Type::LIST)),
        run: |call| Ok(one(call_by_name(call)?)),
    },
];

/// The [`Range`] of a `for` that may be left early, and so runs as a `while`.
pub const INTERNAL: &[Declaration] = &[Declaration {
    id: Builtin::LoopRange,
    signature: Signature::new(
        "loop_range",
        &[Param::required("from"), Param::required("to"), Param::optional("by")],
        "",
    )
    .returning(&["first", "step", "rounds"])
    .constant(),
    effects: Effects::pure,
    facts: |_| smallvec::smallvec![Facts::of_type(Type::INT); 3],
    run: |call| {
        let range = Range::between(&call.args[0], &call.args[1], &call.args[2])?;
        Ok(Vec::from(Range { rounds: range.rounds.min(i64::MAX as u64), ..range }).into())
    },
}];

fn call_by_name(call: &mut Call) -> Result<List> {
    let names = call.rest_names.iter().cloned().chain(std::iter::repeat(None::<Arc<str>>));
    let arguments: Vec<(_, Value)> = names.zip(call.args[1..].iter_mut().map(std::mem::take)).collect();
    call.host.call_function(call.text(0)?, arguments, true)
}
