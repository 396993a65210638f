//! R's functions of text, on a scalar or on each cell of a frame.

use std::borrow::Cow;

use ferrodml_error::{Result, bail, error};
use ferrodml_frames::{Frame, strings};
use regex::{Regex, RegexBuilder};

use crate::split::{Split, Steps, map_shown_frame};
use crate::{Builtin, Call, Declaration, Effects, Facts, Param, Results, Signature, Type, Value, one, text};

const X: &[Param] = &[Param::required("x")];
const PATTERN: Param = Param::required("pattern");
const IGNORE_CASE: Param = Param::flag("ignore.case", false);
const FIXED: Param = Param::flag("fixed", false);

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Substr,
        signature: Signature::new(
            "substr",
            &[Param::required("x"), Param::required("start"), Param::required("stop")],
            "The characters from `start` to `stop`, counted from 1, that the text has. Like the other functions of \
             text, it takes a scalar or each cell of a frame, in which a gap stays a gap.",
        )
        .splitting(Split::of_frame),
        effects: Effects::pure,
        facts: |args| like(&args[0], Type::STRING, Type::FRAME),
        run: |call| {
            let (skipped, last) = (call.int(1)?.max(1) as usize - 1, call.int(2)?.max(0) as usize);
            rewritten(call, 0, |text, out| out.extend(text.chars().take(last).skip(skipped)))
        },
    },
    Declaration {
        id: Builtin::Nchar,
        signature: Signature::new("nchar", X, "The number of characters. A frame gives a matrix, with NaN for a gap.")
            .splitting(Split::of_frame)
            .constant(),
        effects: Effects::pure,
        facts: |args| like(&args[0], Type::INT, Type::MATRIX),
        run: |call| match &call.args[0] {
            Value::Frame(frame) => {
                let count = |text: Option<&str>| text.map_or(f64::NAN, |text| text.chars().count() as f64);
                strings::measured(call.pool, frame, count).map(one)
            }
            _ => Ok(one(scalar_text(call, 0)?.chars().count() as i64)),
        },
    },
    Declaration {
        id: Builtin::Toupper,
        signature: Signature::new("toupper", X, "The text in capitals.").splitting(Split::of_frame),
        effects: Effects::pure,
        facts: |args| like(&args[0], Type::STRING, Type::FRAME),
        run: |call| rewritten(call, 0, |text, out| out.push_str(&text.to_uppercase())),
    },
    Declaration {
        id: Builtin::Tolower,
        signature: Signature::new("tolower", X, "The text in small letters.").splitting(Split::of_frame),
        effects: Effects::pure,
        facts: |args| like(&args[0], Type::STRING, Type::FRAME),
        run: |call| rewritten(call, 0, |text, out| out.push_str(&text.to_lowercase())),
    },
    Declaration {
        id: Builtin::Trimws,
        signature: Signature::new(
            "trimws",
            &[Param::required("x"), Param::text("which", "both")],
            "The text without white space at `\"both\"` ends, on the `\"left\"` or on the `\"right\"`.",
        )
        .splitting(Split::of_frame),
        effects: Effects::pure,
        facts: |args| like(&args[0], Type::STRING, Type::FRAME),
        run: |call| {
            type Trim = fn(&str) -> &str;
            let ends: [(_, Trim); 3] = [("both", str::trim), ("left", str::trim_start), ("right", str::trim_end)];
            let trim = call.choice(1, &ends)?;
            rewritten(call, 0, |text, out| out.push_str(trim(text)))
        },
    },
    Declaration {
        id: Builtin::Paste,
        signature: Signature::new(
            "paste",
            &[Param::rest()],
            "The texts of its arguments, with `sep=\" \"` between them. Frames of one shape are joined cell by cell, \
             with each scalar in every cell. `collapse=` joins the cells into one string, column by column and without \
             the gaps.",
        )
        .named_after(usize::MAX),
        effects: Effects::pure,
        facts: |args| {
            let has_frame = args.iter().any(|arg| arg.types.may_be(Type::FRAME));
            one(Facts::of_type(if has_frame { Type::STRING | Type::FRAME } else { Type::STRING }))
        },
        run: paste,
    },
    Declaration {
        id: Builtin::Grepl,
        signature: Signature::new(
            "grepl",
            &[PATTERN, Param::required("x"), IGNORE_CASE, FIXED],
            "Whether the regular expression matches some of the text. A frame gives a matrix of 0 and 1, with 0 for a \
             gap. As in R, `\"\\\\d\"` is a digit, and with `fixed=TRUE` the pattern is plain text. A pattern cannot \
             look around or refer back, so matching takes linear time.",
        )
        .splitting(|call| split(call, 1, |call, parts| map_shown_frame(call, parts, &[1])))
        .constant(),
        effects: Effects::pure,
        facts: |args| like(&args[1], Type::BOOL, Type::MATRIX),
        run: |call| match (pattern(call, 2)?, &call.args[1]) {
            (pattern, Value::Frame(frame)) => {
                let matches = |text: Option<&str>| text.is_some_and(|text| pattern.is_match(text)).into();
                strings::measured(call.pool, frame, matches).map(one)
            }
            (pattern, _) => Ok(one(pattern.is_match(&scalar_text(call, 1)?))),
        },
    },
    Declaration {
        id: Builtin::Gsub,
        signature: Signature::new(
            "gsub",
            &[PATTERN, Param::required("replacement"), Param::required("x"), IGNORE_CASE, FIXED],
            "The text with each match of a pattern, as for `grepl`, replaced. In the replacement, `\"\\\\1\"` is what \
             the first group matched.",
        )
        .splitting(|call| split(call, 2, |call, parts| map_shown_frame(call, parts, &[2]))),
        effects: Effects::pure,
        facts: |args| like(&args[2], Type::STRING, Type::FRAME),
        run: gsub,
    },
];

fn like(text: &Facts, of_scalar: Type, of_frame: Type) -> Results<Facts> {
    one(match text.types {
        Type::FRAME => Facts { types: of_frame, ..text.matrix_of_same_shape() },
        types if types.may_be(Type::FRAME) => Facts::of_type(of_scalar | of_frame),
        _ => Facts::of_type(of_scalar),
    })
}

fn split(call: &Call, position: usize, steps: Steps) -> Result<Option<Split>> {
    let text = &call.args[position];
    let has_cells = text.type_of() == Type::FRAME && text.shape().is_some_and(|shape| shape.cells() > 0);
    Ok(has_cells.then_some(Split::Survey { builtin: call.builtin, steps, result_bytes: text.bytes() }))
}

fn scalar_text<'c>(call: &'c Call, position: usize) -> Result<Cow<'c, str>> {
    text::scalar(&call.args[position]).ok_or_else(|| match call.mismatch(position, "a string or a frame") {
        error if call.args[position].type_of() == Type::MATRIX => error.with_help("`as.frame(X)` converts it"),
        error => error,
    })
}

fn rewritten(call: &Call, position: usize, rewrite: impl Fn(&str, &mut String) + Sync) -> Result<Results> {
    rewritten_or_refused(call, position, |text, out| {
        rewrite(text, out);
        Ok(())
    })
}

fn rewritten_or_refused(
    call: &Call,
    position: usize,
    rewrite: impl Fn(&str, &mut String) -> Result<()> + Sync,
) -> Result<Results> {
    let Value::Frame(frame) = &call.args[position] else {
        let mut out = String::new();
        return rewrite(&scalar_text(call, position)?, &mut out).map(|()| one(out));
    };
    let write = |row, col, out: &mut String| {
        let rewritten = strings::text_at(frame, row, col, &mut String::new()).map(|text| rewrite(text, out));
        Ok(rewritten.transpose()?.is_some())
    };
    strings::written(call.pool, frame, write).map(one)
}

fn paste(call: &mut Call) -> Result<Results> {
    let (call, mut separator, mut collapse, mut parts) = (&*call, " ", None, Vec::new());
    for position in 0..call.args.len() {
        match call.rest_names.get(position).and_then(Option::as_deref) {
            Some("sep") => separator = call.text(position)?,
            Some("collapse") => collapse = Some(call.text(position)?),
            Some(other) => bail!(Name, "`paste` has no parameter `{other}`, only `sep` and `collapse`"),
            None if let Value::Frame(frame) = &call.args[position] => parts.push(Part::Cells(frame)),
            None => parts.push(Part::Text(scalar_text(call, position)?)),
        }
    }
    let joined = |row, col| {
        let texts: Option<Vec<_>> = parts.iter().map(|part| part.at(row, col)).collect();
        texts.map(|texts| between(call, &texts, separator)).transpose()
    };
    let mut frames = parts.iter().filter_map(|part| if let Part::Cells(frame) = part { Some(*frame) } else { None });
    let Some(first) = frames.next() else { return Ok(one(joined(0, 0)?.unwrap_or_default())) };
    if let Some(other) = frames.find(|other| other.shape() != first.shape()) {
        bail!(Shape, "the frames of `paste` must have one shape, but they are {} and {}", first.shape(), other.shape());
    }
    let pasted =
        strings::written(call.pool, first, |row, col, out| Ok(joined(row, col)?.map(|own| *out = own).is_some()))?;
    let Some(separator) = collapse else { return Ok(one(pasted)) };
    let cells = pasted.columns().iter().flat_map(|column| column.cells().filter_map(|cell| cell.text()));
    between(call, &cells.collect::<Vec<_>>(), separator).map(one)
}

enum Part<'a> {
    Text(Cow<'a, str>),
    Cells(&'a Frame),
}

impl Part<'_> {
    fn at(&self, row: usize, col: usize) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Cells(frame) => Some(frame.get(row, col)).filter(|cell| !cell.is_missing())?.text(),
        }
    }
}

fn between(call: &Call, texts: &[Cow<str>], separator: &str) -> Result<String> {
    text::joined(call.pool, &texts.iter().flat_map(|text| [separator, text]).skip(1).collect::<Vec<_>>())
}

/// What R makes of the same literal. DML keeps a doubled backslash, and takes its second half for an escape if it can.
fn as_in_r(literal: &str) -> String {
    const LETTERS: [(char, char); 5] = [('\u{8}', 'b'), ('\t', 't'), ('\n', 'n'), ('\u{c}', 'f'), ('\r', 'r')];
    let unescaped = |piece: &str| {
        LETTERS
            .iter()
            .fold(piece.to_owned(), |text, (made, letter)| text.replace(&format!("\\{made}"), &format!("\\{letter}")))
    };
    literal.split("\\\\").map(unescaped).collect::<Vec<_>>().join("\\")
}

/// The first argument, with the two flags from `flags` on.
fn pattern(call: &Call, flags: usize) -> Result<Regex> {
    let written = as_in_r(call.text(0)?);
    let source = if call.flag(flags + 1)? { regex::escape(&written) } else { written };
    RegexBuilder::new(&source).case_insensitive(call.flag(flags)?).build().map_err(|cause| {
        let cause = cause.to_string();
        let reason = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        error!(Value, "{} is no regular expression: {reason}", call.label(0))
            .with_help("with `fixed=TRUE`, it is plain text")
    })
}

fn gsub(call: &mut Call) -> Result<Results> {
    let (call, pattern, is_fixed) = (&*call, pattern(call, 3)?, call.flag(4)?);
    let (replacement, mut template) = (as_in_r(call.text(1)?), String::new());
    let mut characters = replacement.chars();
    while let Some(character) = characters.next() {
        let escaped = (character == '\\' && !is_fixed).then(|| characters.next()).flatten();
        match escaped.unwrap_or(character) {
            digit @ '0'..='9' if escaped.is_some() => template.extend(['$', '{', digit, '}']),
            '$' => template.push_str("$$"),
            other => template.push(other),
        }
    }
    rewritten_or_refused(call, 2, |text, out| {
        let mut done = 0;
        for found in pattern.captures_iter(text) {
            out.push_str(&text[done..found.get_match().start()]);
            found.expand(&template, out);
            done = found.get_match().end();
            if out.len() > call.pool.budget() / 4 {
                bail!(Memory, "the result of `gsub` is too long for the memory budget");
            }
        }
        out.push_str(&text[done..]);
        Ok(())
    })
}
