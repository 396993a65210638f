//! Showing values and warnings, and ending the script with a message.

use std::borrow::Cow;

use ferrodml_error::{Error, ErrorKind, Result};
use ferrodml_frames::display::corner_to_text;
use ferrodml_kernels::Shape;

use crate::text::{self, Layout};
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Type, Value, one};

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Print,
        signature: Signature::new(
            "print",
            &[Param::required("x"), Param::rest()],
            "Writes a value and a newline; a matrix, frame or list looks as `toString` makes it. With more arguments, \
             which must be scalars, the first is a format as in Java: `%d`, `%x` and `%o` take an int, `%f`, `%e` and \
             `%g` a double, `%s` and `%b` any scalar; `%n` is a newline and `%%` a percent sign. Between `%` and the \
             letter may stand a position such as `2$`, the flags `-`, `+`, `0`, `,` and space, a width and a precision.",
        )
        .returning(&[])
        .taking_handles(is_shown_in_place),
        effects: |_| Effects::PRINTS,
        facts: |_| Results::new(),
        run: print,
    },
    Declaration {
        id: Builtin::ToString,
        signature: Signature::new(
            "toString",
            &[
                Param::required("target"),
                Param::int("rows", Layout::DEFAULT.rows as i64),
                Param::int("cols", Layout::DEFAULT.cols as i64),
                Param::int("decimal", Layout::DEFAULT.decimals as i64),
                Param::flag("sparse", Layout::DEFAULT.sparse),
                Param::text("sep", Layout::DEFAULT.separator),
                Param::text("linesep", Layout::DEFAULT.line_end),
            ],
            "A value as text. Cells have `decimal` places and are joined by `sep`, and `linesep` ends every row. Rows \
             and columns beyond `rows` and `cols` are left out without a mark; a negative limit shows all. \
             `sparse=TRUE` gives a line of row, column and value for each non-zero cell. A scalar ignores the options.",
        )
        .named_after(1)
        .taking_handles(is_shown_in_place),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::STRING)),
        run: to_string,
    },
    Declaration {
        id: Builtin::Stop,
        signature: Signature::new(
            "stop",
            &[Param::required("message")],
            "Ends the script with an error, whose message is the given scalar.",
        )
        .returning(&[]),
        effects: |_| Effects::STOPS,
        facts: |_| Results::new(),
        run: |call| match text::scalar(&call.args[0]) {
            Some(message) => Err(Error::new(ErrorKind::Stopped, message)),
            None => Err(call.mismatch(0, "a scalar")),
        },
    },
    Declaration {
        id: Builtin::Warning,
        signature: Signature::new(
            "warning",
            &[Param::required("message")],
            "Writes a warning on standard error, and goes on. A run shows each message once.",
        )
        .returning(&[]),
        effects: |_| Effects::WARNS,
        facts: |_| Results::new(),
        run: |call| {
            call.host.warn(&text::scalar(&call.args[0]).ok_or_else(|| call.mismatch(0, "a scalar"))?);
            Ok(Results::new())
        },
    },
];

/// Of a matrix or frame, only the corner that shows is fetched. A list is needed whole.
fn is_shown_in_place(args: &[Value]) -> bool {
    args[0].type_of() != Type::LIST
}

fn shown<'c>(call: &'c Call, layout: &Layout) -> Result<Cow<'c, str>> {
    let Value::Held(held) = &call.args[0] else { return text::to_text(call.pool, &call.args[0], layout) };
    let whole @ Shape { rows, cols } = held.shape();
    let corner = Shape::new(layout.rows.max(1).min(rows), layout.cols.max(1).min(cols));
    let part = if corner == whole || corner.cells() == 0 || held.here().is_some() {
        call.args[0].clone()
    } else {
        call.host.part(&call.args[0], 0..corner.rows, 0..corner.cols)?
    };
    Ok(Cow::Owned(match call.host.fetch(part)? {
        Value::Frame(frame) => corner_to_text(&frame, whole, layout)?,
        matrix => text::to_text(call.pool, &matrix, layout)?.into_owned(),
    }))
}

fn print(call: &mut Call) -> Result<Results> {
    if call.args.len() == 1 {
        call.host.print(&shown(call, &Layout::DEFAULT)?)?;
    } else if let Some(position) = (1..call.args.len()).find(|&position| !call.args[position].is_scalar()) {
        return Err(call.mismatch(position, "a scalar"));
    } else {
        let template = call.text(0).map_err(|error| error.with_help("of several arguments, the first is a format"))?;
        call.host.print(&text::format(call.pool, template, &call.args[1..])?)?;
    }
    Ok(Results::new())
}

fn to_string(call: &mut Call) -> Result<Results> {
    let limit = |position| call.int(position).map(|count| usize::try_from(count).unwrap_or(usize::MAX));
    let layout = Layout {
        rows: limit(1)?,
        cols: limit(2)?,
        decimals: call.size(3)?,
        sparse: call.flag(4)?,
        separator: call.text(5)?,
        line_end: call.text(6)?,
    };
    Ok(one(&*shown(call, &layout)?))
}
