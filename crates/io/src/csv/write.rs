//! Writing CSV.

use ferrodml_error::{Result, error};
use ferrodml_frames::Cell;
use ferrodml_kernels::Matrix;
use ferrodml_kernels::number_text::write_double;

use super::{DISTINCT_COUNTS, REPLACEMENTS, metadata_tag};
use crate::frame_view::FrameView;
use crate::output::{NUMBER_BYTES, Output, cell_run};
use crate::text::{check_number_separator, check_separator};
use crate::view::View;
use crate::{WriteOptions, column_metadata};

pub fn write_matrix(matrix: View, options: &WriteOptions, out: &mut Output) -> Result<()> {
    let (shape, sep) = (matrix.shape(), check_number_separator("sep", &options.sep)?);
    if shape.cells() == 0 {
        return Err(
            error!(Shape, "a {shape} matrix has no cells to write as csv").with_help("`format=\"binary\"` keeps it")
        );
    }
    if options.header {
        for col in 1..=shape.cols {
            out.put(format!("C{col}{}", if col == shape.cols { "\n" } else { sep }))?;
        }
    }
    matrix.for_each_band(out.context, |_, band| write_rows(band, sep, options, out))
}

fn write_rows(matrix: &Matrix, sep: &str, options: &WriteOptions, out: &mut Output) -> Result<()> {
    let shape = matrix.shape();
    out.put_pieces(shape.cells(), NUMBER_BYTES + sep.len(), |range| {
        let mut text = String::with_capacity(20 * range.len());
        let mut left = shape.cols - range.start % shape.cols;
        for &cell in cell_run(matrix, range).iter() {
            if cell != 0.0 {
                write_double(&mut text, cell);
            } else if !options.sparse {
                text.push('0');
            }
            left -= 1;
            match (left, sep.as_bytes()) {
                (0, _) => {
                    text.push('\n');
                    left = shape.cols;
                }
                (_, &[byte]) => text.push(char::from(byte)),
                _ => text.push_str(sep),
            }
        }
        Ok(text)
    })
}

pub fn write_frame(view: FrameView, options: &WriteOptions, out: &mut Output) -> Result<()> {
    let (frame, pool) = (view.head(), out.context.pool);
    let sep = check_separator("sep", &options.sep)?;
    if frame.cols() == 0 {
        return Err(
            error!(Shape, "a frame with no columns cannot be written as csv").with_help("`format=\"binary\"` keeps it")
        );
    }
    let mut head = Lines::new(sep);
    match frame.names() {
        // A blank line would not be taken for the header.
        [name] if options.header && name.trim().is_empty() => head.text = format!("\"{name}\"\n"),
        names if options.header => head.push(names.iter().map(|name| Cell::Text(name))),
        _ => {}
    }
    if column_metadata::is_in(frame) {
        let metadata = || frame.columns().iter().map(|column| &column.metadata);
        head.text.extend([REPLACEMENTS, sep]);
        head.push(metadata().map(|metadata| Cell::Text(column_metadata::replacement(metadata))));
        head.text.extend([DISTINCT_COUNTS, sep]);
        head.push(metadata().map(|metadata| Cell::Int(column_metadata::distinct(metadata))));
    }
    out.put(head.text)?;
    out.put_pieces(view.shape().rows, view.row_bytes() + frame.cols() * sep.len(), |rows| {
        let (frame, rows) = view.rows(pool, rows)?;
        let mut columns: Vec<_> = frame.columns().iter().map(|column| column.cells_in(rows.clone())).collect();
        let mut lines = Lines::new(sep);
        rows.for_each(|_| lines.push(columns.iter_mut().filter_map(Iterator::next)));
        Ok(lines.text)
    })
}

struct Lines<'a> {
    text: String,
    sep: &'a str,
}

impl<'a> Lines<'a> {
    fn new(sep: &'a str) -> Self {
        Self { text: String::new(), sep }
    }

    /// Adds a line of at least one cell.
    fn push<'c>(&mut self, cells: impl Iterator<Item = Cell<'c>>) {
        for cell in cells {
            let start = self.text.len();
            cell.write(&mut self.text);
            let end = self.text.len();
            self.text.push_str(self.sep);
            if self.needs_quotes(start, end) {
                let quoted = format!("\"{}\"", self.text[start..end].replace('"', "\"\""));
                self.text.replace_range(start..end, &quoted);
            }
        }
        self.text.truncate(self.text.len() - self.sep.len());
        self.text.push('\n');
    }

    /// The separator follows the cell already, so that one which starts inside the cell is found too.
    /// A reader would take a leading byte-order mark or metadata tag for what it is, and drop space at the ends.
    #[inline]
    fn needs_quotes(&self, start: usize, end: usize) -> bool {
        let (bytes, sep) = (self.text.as_bytes(), self.sep.as_bytes());
        let is_syntax = |at: usize| match bytes[at] {
            b'"' | b'\n' | b'\r' => true,
            byte => byte == sep[0] && bytes[at..].starts_with(sep),
        };
        let (cell, starts_line) = (&self.text[start..end], start == 0 || bytes[start - 1] == b'\n');
        (start..end).any(is_syntax)
            || crate::text::trim(cell.as_bytes()).len() < cell.len()
            || (starts_line && (cell.starts_with('\u{feff}') || metadata_tag(cell.as_bytes()).is_some()))
    }
}
