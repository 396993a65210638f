//! Reading CSV as a matrix.

use ferrodml_kernels::{Error, Matrix, Pool, Result, Shape, error};

use super::layout::{Layout, Separator, locate_cell, width_of_empty_file};
use super::scan::{Records, unquote};
use crate::collect::{Rows, Run};
use crate::input::Source;
use crate::text::{self, Chunk, Chunks, after_line_end, not_a_number, trim};
use crate::{Context, Data, ReadOptions};

pub fn read_matrix(source: Source, options: &ReadOptions, context: Context) -> Result<Data> {
    let (sep, pool) = (Separator::of(options)?, context.pool);
    let cut = sep.cut();
    let mut begun = None;
    source.for_each_part(|input| {
        let mut chunks = Chunks::new(input, context, &cut);
        let Some(first) = chunks.peek()? else { return Ok(()) };
        let (parser, rows) = match &mut begun {
            Some(begun) => begun,
            None => {
                let layout = Layout::find(first, sep, options.cols)?;
                if options.header == Some(true) {
                    first.consume(layout.header(first)?.1);
                }
                begun.insert((Parser::new(layout, options, pool), Rows::new(context, layout.width)))
            }
        };
        chunks.parse_all(|chunk| parser.parse(chunk), |run, share| rows.push(run, share))
    })?;
    match begun {
        Some((_, rows)) => rows.finish(),
        None => Matrix::zeros(pool, Shape::new(0, width_of_empty_file(options)?)).map(Data::Matrix),
    }
}

struct Parser<'a> {
    layout: Layout<'a>,
    pool: &'a Pool,
    has_header: bool,
    na_strings: &'a [String],
    /// The value of an empty cell, if it may be empty.
    empty: Option<f64>,
    /// The separator, if a number can be read up to it with no look at the rest of the line.
    plain_sep: Option<u8>,
}

impl<'a> Parser<'a> {
    fn new(layout: Layout<'a>, options: &'a ReadOptions, pool: &'a Pool) -> Self {
        let na_strings = options.na_strings.as_deref().unwrap_or_default();
        let is_a_number_missing =
            na_strings.iter().any(|na| text::number(na.as_bytes()).is_some_and(|na| !na.is_nan()));
        let plain_sep = match *layout.sep.bytes {
            [sep] if !is_a_number_missing && !sep.is_ascii_alphanumeric() && !b"+-.".contains(&sep) => Some(sep),
            _ => None,
        };
        let filler = options.fill.unwrap_or(true).then(|| options.default.unwrap_or(0.0));
        let empty = if na_strings.iter().any(String::is_empty) { Some(f64::NAN) } else { filler };
        Self { layout, pool, has_header: options.header == Some(true), na_strings, empty, plain_sep }
    }

    fn parse(&self, chunk: &Chunk) -> Result<Run> {
        let (text, width) = (chunk.bytes(), self.layout.width);
        let _room = self.layout.sep.reserve_cells(text, self.pool)?;
        let mut records = Records::new(text, self.layout.sep.bytes);
        let mut cells = Vec::with_capacity(text.len() / 8);
        let mut spans = Vec::new();
        let mut at = 0;
        while at < text.len() {
            let before = cells.len();
            if let Some(next) = self.plain_sep.and_then(|sep| self.parse_plain_row(text, at, sep, &mut cells)) {
                at = next;
                continue;
            }
            cells.truncate(before);
            spans.clear();
            records.seek(at);
            let count = self.layout.next_row(&mut records, chunk, &mut spans)?;
            if count != 0 && count != width {
                return Err(self.layout.misfit(chunk, at, count));
            }
            for (col, &span) in spans.iter().enumerate() {
                let value = self.parse_cell(&text[span.trimmed(text)]);
                cells.push(
                    value.map_err(|cell| locate_cell(chunk, span, col, self.refusal(&cell, chunk.line_at(at), col)))?,
                );
            }
            at = records.at;
        }
        Ok(Run::of_cells(cells, width))
    }

    /// Reads a row of bare numbers and empty cells in one pass, and gives the start of the next.
    #[inline]
    fn parse_plain_row(&self, text: &[u8], mut at: usize, sep: u8, cells: &mut Vec<f64>) -> Option<usize> {
        for left in (0..self.layout.width).rev() {
            let (value, len) = match text[at..] {
                [b'0', next, ..] if next == sep => (0.0, 1),
                [first, ..] if first == sep || first == b'\n' || first == b'\r' => (self.empty?, 0),
                _ => fast_float2::parse_partial(&text[at..]).ok()?,
            };
            cells.push(value);
            at += len;
            match *text.get(at)? {
                byte if byte == sep && left > 0 => at += 1,
                b'\n' | b'\r' if left == 0 => at = after_line_end(text, at),
                _ => return None,
            }
        }
        Some(at)
    }

    /// The value of a trimmed cell, or its text if it has none.
    fn parse_cell(&self, cell: &[u8]) -> std::result::Result<f64, Vec<u8>> {
        let is_missing = |cell: &[u8]| self.na_strings.iter().any(|na| na.as_bytes() == cell);
        let mut scratch = String::new();
        let content = match cell {
            [b'"', ..] => str::from_utf8(cell).map_or(cell, |cell| trim(unquote(cell, &mut scratch).as_bytes())),
            _ => cell,
        };
        let value = match content {
            [] => self.empty,
            _ if is_missing(content) || is_missing(cell) => Some(f64::NAN),
            _ => text::number(content),
        };
        value.ok_or_else(|| content.to_vec())
    }

    #[cold]
    fn refusal(&self, cell: &[u8], line: usize, col: usize) -> Error {
        if cell.is_empty() {
            return error!(File, "the cell is empty").with_help("with `fill=TRUE` an empty cell is `default`");
        }
        let text = String::from_utf8_lossy(cell);
        let looks_missing = ["na", "n/a", "#n/a", "null", "none", "?", "-", "."].contains(&&*text.to_lowercase());
        let has_commas = text.contains(',') && text::number(text.replace(',', "").as_bytes()).is_some();
        let other_sep = self.layout.sep.suggest_other(cell).filter(|_| self.layout.width == 1 || !text.contains(','));
        not_a_number(cell).with_help(if let Some(advice) = other_sep {
            advice
        } else if looks_missing {
            format!("if it stands for a missing value, pass `naStrings=[{text:?}]`")
        } else if has_commas {
            "numbers must have a decimal point, and no commas".into()
        } else if line == 1 && !self.has_header {
            "if the first line holds the names of the columns, pass `header=TRUE`".into()
        } else if col == 0 && text.starts_with(char::is_alphabetic) {
            "if the line is a title, a second header or a total, remove it; `data_type=\"frame\"` reads text".into()
        } else if text.contains(char::is_numeric) {
            "a number has the digits 0 to 9, perhaps a `-` before them, and no unit, brackets or other marks".into()
        } else {
            "`data_type=\"frame\"` reads text, and `naStrings` names the cells that mean \"missing\"".into()
        })
    }
}
