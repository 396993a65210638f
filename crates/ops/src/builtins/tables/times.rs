//! Times from text, and their parts.

use ferrodml_frames::times::{Format, Part};

use crate::split::{Map, Split, map_shown_frame};
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Type, Value, frame_access, one};

const PARTS: &[(&str, Part)] = &[
    ("year", Part::Year),
    ("month", Part::Month),
    ("day", Part::Day),
    ("hour", Part::Hour),
    ("minute", Part::Minute),
    ("second", Part::Second),
    ("weekday", Part::Weekday),
];

pub const PARSE_TIME: Declaration = Declaration {
    id: Builtin::ParseTime,
    signature: Signature::new(
        "parseTime",
        &[Param::required("F"), Param::optional("pattern")],
        "Seconds since 1970 for each cell of a frame, as a matrix with NaN for a gap, or for one string. The text is in \
         ISO 8601, or follows a `pattern` of `strptime` such as `\"%d/%m/%Y %H:%M\"`. It is in UTC unless it has an \
         offset.",
    )
    .named_after(2)
    .splitting(|call| Ok(split_frame(call)))
    .constant(),
    effects: Effects::pure,
    facts: number_for_each,
    run: |call| {
        let format = call.optional(1, Call::text)?.map_or_else(Format::iso, Format::of_pattern)?;
        match (&call.args[0], frame_access::cell_of(&call.args[0])) {
            (Value::Frame(frame), _) => format.parse(call.pool, frame).map(one),
            (_, Some(cell)) => format.seconds(cell).map(one),
            _ => Err(call.mismatch(0, "a frame or a string")),
        }
    },
};

pub const TIME_PART: Declaration = Declaration {
    id: Builtin::TimePart,
    signature: Signature::new(
        "timePart",
        &[Param::required("T"), Param::required("part")],
        "The `\"year\"`, `\"month\"`, `\"day\"`, `\"hour\"`, `\"minute\"`, `\"second\"` or `\"weekday\"` in UTC of each \
         time, which is in seconds since 1970. Monday is 1, and NaN stays NaN.",
    )
    .splitting(|call| match call.choice(1, PARTS).map(|_| split_frame(call))? {
        None => Map::of_call(call, |position| position == 0),
        split => Ok(split),
    })
    .constant(),
    effects: Effects::pure,
    facts: number_for_each,
    run: |call| {
        let part = call.choice(1, PARTS)?;
        let times = match (&call.args[0], call.args[0].number()) {
            (_, Some(seconds)) => return part.of(seconds).map(one),
            (Value::Matrix(times), _) => times.clone(),
            (Value::Frame(frame), _) => frame_access::to_matrix(call.pool, frame).map_err(|own| own.with_help(PARSE))?,
            _ => return Err(call.mismatch(0, "a matrix or a number").with_help(PARSE)),
        };
        part.of_each(call.pool, &times.to_dense(call.pool)?).map(one)
    },
};

const PARSE: &str = "`parseTime` turns text into seconds";

fn split_frame(call: &Call) -> Option<Split> {
    Split::survey_of_frame(call, |call, parts| map_shown_frame(call, parts, &[0]))
}

fn number_for_each(args: &[Facts]) -> Results<Facts> {
    one(match &args[0] {
        table if table.is(Type::MATRIX | Type::FRAME) => table.matrix_of_same_shape(),
        scalar if scalar.is(Type::SCALAR) => Facts::of_type(Type::DOUBLE),
        _ => Facts::of_type(Type::DOUBLE | Type::MATRIX),
    })
}
