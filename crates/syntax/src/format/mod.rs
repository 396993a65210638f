//! Laying a script out in the one style.
//!
//! The text becomes a row of pieces, which are its tokens and comments, and the pieces are put on lines. A line break
//! within a statement stays where the author or an earlier run put it, which is why a second run changes nothing.

mod gaps;
mod lines;
mod pieces;
mod spacing;

use crate::{FileId, Problem, Span};

/// The script in the one style, with the byte order mark and the kind of line end that it has. Fails with its syntax
/// errors, if it has any.
pub fn format(text: &str) -> Result<String, Vec<Problem>> {
    let row = pieces::of(text)?;
    let mark = if text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let formatted = mark.to_owned() + &lines::lay_out(&row.pieces, row.line_end.unwrap_or("\n"));
    // The result replaces someone's work, so a fault of the formatter must not get that far.
    if formatted == text || pieces::of(&formatted).is_ok_and(|again| again.meaning().eq(row.meaning())) {
        return Ok(formatted);
    }
    let problem = Problem::new(Span { file: FileId(0), start: 0, end: 0 }, "formatting would change what this means");
    Err(vec![*problem.with_help("this is a fault of ferrodml: please report it")])
}
