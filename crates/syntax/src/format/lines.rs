//! Putting pieces on lines: indenting them, and breaking those that are too long.

use super::pieces::{Piece, Role, Start};
use super::spacing::Seam;

const WIDTH: usize = 120;
const STEP: usize = 2;
/// A break within an expression should leave at least this much on the line.
const SHORTEST_LINE: usize = 32;

pub(super) fn lay_out(pieces: &[Piece], line_end: &str) -> String {
    let mut text = String::new();
    // For a piece, the indentation of its line. For a statement that starts within a line, that of its parent.
    let mut indents: Vec<usize> = Vec::with_capacity(pieces.len());
    while let Some(head) = pieces.get(indents.len()) {
        let (first, indent) = (indents.len(), indentation(head.role, &indents));
        if head.start == Start::AfterBlankLine && first > 0 {
            text += line_end;
        }
        text.extend(std::iter::repeat_n(' ', indent));
        for piece in &pieces[first..end_of_line(pieces, first, indent)] {
            let is_later = indents.len() > first;
            text.extend([if is_later && piece.is_spaced { " " } else { "" }, piece.text]);
            indents.push(match piece.role {
                Role::Statement { parent: Some(parent) } if is_later && !piece.is_comment => indents[parent],
                _ => indent,
            });
        }
        text += line_end;
    }
    text
}

fn indentation(role: Role, indents: &[usize]) -> usize {
    match role {
        Role::Statement { parent } => parent.map_or(0, |parent| indents[parent] + STEP),
        Role::Aligned(with) | Role::Closer(with) => indents[with],
        Role::Continuation { statement, opener, in_header } => {
            // A header goes on further in than its body.
            let least = indents[statement] + if in_header { 2 * STEP } else { STEP };
            opener.map_or(least, |opener| least.max(indents[opener] + STEP))
        }
    }
}

/// The pieces of the line that starts with `first`, however long that is, each with the column at which it ends.
fn unbroken<'p>(pieces: &'p [Piece], first: usize, indent: usize) -> impl Iterator<Item = (usize, usize)> + 'p {
    let stays = move |&at: &usize| match pieces[at].start {
        _ if at == first => true,
        Start::SameLine => true,
        Start::WithPiece(leader) => leader >= first,
        Start::NewLine | Start::AfterBlankLine => false,
    };
    (first..pieces.len()).take_while(stays).scan(indent, move |column, at| {
        let Piece { text, is_spaced, .. } = pieces[at];
        *column = match text.rsplit_once(['\n', '\r']) {
            Some((_, last_line)) => last_line.chars().count(),
            None => *column + usize::from(is_spaced && at > first) + text.chars().count(),
        };
        Some((at, *column))
    })
}

/// The first piece of the next line.
fn end_of_line(pieces: &[Piece], first: usize, indent: usize) -> usize {
    // A comment at the end of a line never makes it too long.
    let overflows = |&(at, column): &(usize, usize)| column > WIDTH && !pieces[at].is_comment;
    let (mut seams, mut is_too_long, mut end, mut column) = (Vec::new(), false, first, indent);
    for placed @ (at, next_column) in unbroken(pieces, first, indent) {
        seams.extend(pieces[at].seam.filter(|_| at > first).map(|seam| (seam, at, column)));
        is_too_long |= overflows(&placed);
        if is_too_long && !seams.is_empty() {
            let cost = |&(seam, at, column): &(Seam, usize, usize)| {
                let is_poor = match seam {
                    Seam::Else | Seam::Clause => false,
                    Seam::Assignment => {
                        unbroken(pieces, at, indent + STEP).take(WIDTH).any(|placed| overflows(&placed))
                    }
                    Seam::Within(..) => column < indent + SHORTEST_LINE,
                };
                // The first `else` of a ladder takes the others with it; of other seams, the last fills the line.
                (is_poor, seam, if seam <= Seam::Clause { at } else { usize::MAX - at })
            };
            return seams.into_iter().min_by_key(cost).map_or(at, |(_, at, _)| at);
        }
        (end, column) = (at + 1, next_column);
    }
    end
}
