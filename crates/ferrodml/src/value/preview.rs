//! Previews of values for people: the shape, and the corners of what is too large to show.

use std::fmt::{self, Display, Formatter};

use ferrodml_frames::Cell;
use ferrodml_kernels::number_text;
use ferrodml_ops::{Value as Inner, text};

use super::{Frame, List, Matrix, Value, callers_pool};

/// The width in characters, unless the format gives one: `{:120}`.
const DEFAULT_WIDTH: usize = 100;
/// More rows than this are shown by half as many from each end.
const MOST_ROWS: usize = 12;
const MOST_ITEMS: usize = 20;
const LONGEST_TEXT: usize = 24;
const GAP: &str = "...";
const SEPARATOR: &str = "  ";

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Matrix(matrix) => matrix.fmt(f),
            Self::Frame(frame) => frame.fmt(f),
            Self::List(list) => list.fmt(f),
            other => {
                let (value, layout) =
                    (other.clone().into_inner(), text::Layout { rows: 10, cols: 10, ..text::Layout::DEFAULT });
                match text::to_text(&callers_pool(), &value, &layout) {
                    Ok(text) => f.write_str(&text),
                    Err(_) => f.write_str(&value.describe()),
                }
            }
        }
    }
}

impl Display for Matrix {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} matrix", self.0.shape())?;
        if let Some((.., values)) = self.as_sparse() {
            write!(f, ", sparse with {} non-zero{}", values.len(), if values.len() == 1 { "" } else { "s" })?;
        }
        let rows = ends(self.rows(), MOST_ROWS);
        write_table(f, &rows, self.cols(), |col| {
            let cells: Vec<_> = rows.iter().flatten().map(|&row| self.0.get(row, col)).collect();
            (vec![format!("[,{}]", col + 1)], numbers(&cells))
        })
    }
}

impl Display for Frame {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} frame", self.0.shape())?;
        let rows = ends(self.rows(), MOST_ROWS);
        write_table(f, &rows, self.cols(), |col| {
            let column = self.0.column(col);
            let cells: Vec<_> = rows.iter().flatten().map(|&row| column.get(row)).collect();
            let decimals: Vec<_> = cells.iter().map(|cell| cell.number().unwrap_or_default()).collect();
            let shown = cells.iter().zip(numbers(&decimals)).map(|(&cell, decimal)| match cell {
                Cell::Double(_) | Cell::Float(_) => decimal,
                Cell::Bool(truth) => Value::Bool(truth).to_string(),
                Cell::Text(text) => shortened(text),
                other => shortened(&other.to_string()),
            });
            (vec![shortened(&self.0.names()[col]), column.kind().name().into()], shown.collect())
        })
    }
}

impl Display for List {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "list of {}", self.len())?;
        for position in ends(self.len(), MOST_ITEMS) {
            let Some(position) = position else {
                write!(f, "\n  {GAP}")?;
                continue;
            };
            let label =
                self.0.names.as_ref().map_or(format!("[{}]", position + 1), |names| shortened(&names[position]));
            write!(f, "\n  {label}: {}", summary(&self.0.items[position]))?;
        }
        Ok(())
    }
}

fn summary(item: &Inner) -> String {
    match item {
        Inner::String(text) => format!("\"{}\"", shortened(text)),
        _ if let Some(text) = text::scalar(item) => text.into(),
        _ => item.describe(),
    }
}

/// The positions below `count`, or `most` of them from its ends with nothing in place of the others.
fn ends(count: usize, most: usize) -> Vec<Option<usize>> {
    if count <= most {
        return (0..count).map(Some).collect();
    }
    (0..most / 2).map(Some).chain([None]).chain((count - most / 2..count).map(Some)).collect()
}

/// Writes as many columns from both sides as fit. `column` gives the heading lines and the cells of `rows`.
fn write_table(
    f: &mut Formatter<'_>,
    rows: &[Option<usize>],
    cols: usize,
    column: impl Fn(usize) -> (Vec<String>, Vec<String>),
) -> fmt::Result {
    if cols == 0 {
        return Ok(());
    }
    let lines = |(mut heading, cells): (Vec<String>, Vec<String>)| {
        let mut cells = cells.into_iter();
        heading.extend(rows.iter().map(|row| row.and_then(|_| cells.next()).unwrap_or_else(|| GAP.into())));
        heading
    };
    let width = |lines: &[String]| lines.iter().map(|line| line.chars().count()).max().unwrap_or(0);
    let first = lines(column(0));
    let blank_heading = vec![String::new(); first.len() - rows.len()];
    let labels = lines((blank_heading, rows.iter().flatten().map(|row| format!("[{},]", row + 1)).collect()));
    let gap = vec![GAP.to_owned(); first.len()];

    let taken = width(&labels) + width(&first) + GAP.len() + 2 * SEPARATOR.len();
    let mut room = f.width().unwrap_or(DEFAULT_WIDTH).saturating_sub(taken);
    let (mut left, mut right, mut unshown) = (vec![labels, first], Vec::new(), 1..cols);
    while !unshown.is_empty() {
        let is_left = left.len() <= right.len() + 1;
        let next = lines(column(if is_left { unshown.start } else { unshown.end - 1 }));
        let Some(rest) = room.checked_sub(width(&next) + SEPARATOR.len()) else { break };
        room = rest;
        unshown = if is_left { unshown.start + 1..unshown.end } else { unshown.start..unshown.end - 1 };
        if is_left { &mut left } else { &mut right }.push(next);
    }
    let shown: Vec<_> = left.iter().chain((!unshown.is_empty()).then_some(&gap)).chain(right.iter().rev()).collect();
    for line in 0..gap.len() {
        let cells: Vec<_> = shown.iter().map(|lines| format!("{:>1$}", lines[line], width(lines))).collect();
        write!(f, "\n{}", cells.join(SEPARATOR))?;
    }
    Ok(())
}

/// The numbers of one column in one form: as few decimals as show them to about four digits, or else with exponents.
fn numbers(cells: &[f64]) -> Vec<String> {
    const MOST_DECIMALS: usize = 4;
    let sizes = || cells.iter().filter(|cell| cell.is_finite() && **cell != 0.0).map(|cell| cell.abs());
    let is_plain = sizes().all(|size| (1e-4..1e10).contains(&size));
    let most = if sizes().all(|size| size < 0.1) { MOST_DECIMALS + 3 } else { MOST_DECIMALS };
    let is_exact = |&decimals: &usize| sizes().all(|size| format!("{size:.decimals$}").parse() == Ok(size));
    let decimals = (0..most).find(is_exact).unwrap_or(most);
    let text = |&cell: &f64| match cell {
        _ if !cell.is_finite() => number_text::double(cell),
        _ if is_plain => format!("{:.decimals$}", cell + 0.0),
        0.0 => "0".into(),
        _ => format!("{cell:.3e}"),
    };
    cells.iter().map(text).collect()
}

/// On one line, and with nothing that a terminal would obey.
fn shortened(text: &str) -> String {
    let is_long = text.chars().nth(LONGEST_TEXT).is_some();
    let mut shown = String::new();
    for character in text.chars().take(if is_long { LONGEST_TEXT - GAP.len() } else { LONGEST_TEXT }) {
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    if is_long { shown + GAP } else { shown }
}
