//! The format `text`: a line with row, column and value for each cell that is not zero.

use ferrodml_error::{Error, Result, bail, error};
use ferrodml_frames::{Cell, Column, ColumnBuilder};
use ferrodml_kernels::Shape;
use ferrodml_kernels::number_text::write_double;

use crate::collect::{Cells, Claim, Table};
use crate::fault::{not_utf8, shown};
use crate::frame_view::FrameView;
use crate::input::Source;
use crate::output::{NUMBER_BYTES, Output, visit_stored};
use crate::text::{self, Chunk, Chunks, is_blank, position, trim, write_count};
use crate::view::View;
use crate::{Context, Data, Format, ReadOptions, column_metadata};

/// The one line of a matrix of zeros.
const NO_CELLS: &str = "0 0 0\n";
/// No line is shorter, which bounds the cells that a file can hold.
pub const LEAST_LINE_BYTES: usize = 4;
/// What a row and a column take in a line, at most.
const POSITION_BYTES: usize = 22;
const DISTINCT_ROW: &[u8] = b"-1";
const REPLACEMENT_ROW: &[u8] = b"-2";

pub fn read_matrix(source: Source, options: &ReadOptions, context: Context) -> Result<Data> {
    let shape = options.required_shape(Format::Text)?;
    let mut cells = Cells::new(context, shape, options.nnz.unwrap_or(0).min(source.bytes() / LEAST_LINE_BYTES))?;
    let mut lines = 0;
    source.for_each_part(|input| {
        let absorb = |entries: Vec<Entry>, _| {
            lines += entries.len();
            entries.into_iter().try_for_each(|(row, col, value)| cells.put(row as usize, col as usize, value))
        };
        Chunks::of_lines(input, context).parse_all(|chunk| parse_entries(chunk, shape, Dialect::Text), absorb)
    })?;
    if let Some(declared) = options.nnz.filter(|&declared| declared > lines) {
        (context.warn)(&format!("`nnz` is {declared}, but the file has only {lines} cells: it may be cut short"));
    }
    cells.finish()
}

/// A row and a column from 0, and a value.
pub type Entry = (u32, u32, f64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Text,
    /// Lines that start with `%` are comments.
    MatrixMarket,
    /// As Matrix Market, with no values: they are 1.
    Pattern,
}

pub fn parse_entries(chunk: &Chunk, shape: Shape, dialect: Dialect) -> Result<Vec<Entry>> {
    let mut entries = Vec::with_capacity(chunk.bytes().len() / 16);
    chunk.for_each_line(|line| {
        let (row, col, value) = split(line);
        match (row, col, value) {
            ([b'%', ..], ..) if dialect != Dialect::Text => {}
            (b"0", b"0", _) if text::number(value) == Some(0.0) => {}
            _ if col.is_empty() || value.is_empty() != (dialect == Dialect::Pattern) => {
                return Err(malformed(line, dialect));
            }
            _ => entries.push((
                position(row, "row", shape.rows)?,
                position(col, "column", shape.cols)?,
                if dialect == Dialect::Pattern { 1.0 } else { text::expect_number(value)? },
            )),
        }
        Ok(())
    })?;
    Ok(entries)
}

/// The first two words of a trimmed line, and the rest.
#[inline]
fn split(line: &[u8]) -> (&[u8], &[u8], &[u8]) {
    fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
        let (word, rest) = text.split_at(text.iter().position(|&byte| is_blank(byte)).unwrap_or(text.len()));
        (word, trim(rest))
    }
    let (row, rest) = first_word(line);
    let (col, value) = first_word(rest);
    (row, col, value)
}

#[cold]
fn malformed(line: &[u8], dialect: Dialect) -> Error {
    let expected = if dialect == Dialect::Pattern { "a row and a column" } else { "a row, a column and a value" };
    let error = error!(File, "expected {expected}, found {}", shown(line));
    if dialect == Dialect::Text && line.contains(&b',') {
        error.with_help("for CSV, pass `format=\"csv\"`")
    } else {
        error
    }
}

pub fn write_matrix(matrix: View, out: &mut Output) -> Result<()> {
    if write_entries(matrix, out)? { Ok(()) } else { out.put(NO_CELLS) }
}

/// Tells whether there was any.
pub fn write_entries(matrix: View, out: &mut Output) -> Result<bool> {
    let mut has_entries = false;
    matrix.for_each_band(out.context, |top, band| {
        has_entries = has_entries || band.stored().iter().any(|&cell| cell != 0.0);
        out.put_pieces(band.stored().len(), POSITION_BYTES + NUMBER_BYTES, |range| {
            let mut text = String::with_capacity(32 * range.len());
            visit_stored(band, range, |row, col, value| {
                write_position(&mut text, top + row, col);
                write_double(&mut text, value);
                text.push('\n');
            });
            Ok(text)
        })
    })?;
    Ok(has_entries)
}

#[inline]
fn write_position(text: &mut String, row: usize, col: usize) {
    for index in [row, col] {
        write_count(text, index + 1);
        text.push(' ');
    }
}

pub fn read_frame(source: Source, options: &ReadOptions, context: Context) -> Result<Data> {
    let (shape, pool) = (options.required_shape(Format::Text)?, context.pool);
    Table::check_room(pool, shape)?;
    let mut table = Table::of_width(pool, shape.cols, options)?;
    // For each column, the cells as they come and the row of each.
    let mut found: Vec<_> = table.kinds.iter().map(|&kind| (ColumnBuilder::new(pool, kind), Vec::new())).collect();
    let (mut claim, mut count) = (Claim::new(pool), 0);
    let mut parse_line = |line: &[u8]| {
        let (row, col, value) = split(line);
        if line == trim(NO_CELLS.as_bytes()) {
            return Ok(());
        } else if col.is_empty() {
            return Err(malformed(line, Dialect::Text));
        }
        let col = position(col, "column", shape.cols)? as usize;
        let value = str::from_utf8(value).map_err(|_| not_utf8(value))?;
        match row {
            DISTINCT_ROW => column_metadata::set_distinct(&mut table.metadata[col], value),
            REPLACEMENT_ROW => column_metadata::set_replacement(&mut table.metadata[col], value),
            _ => {
                count += 1;
                claim.cover(count * size_of::<u32>())?;
                let (cells, rows) = &mut found[col];
                rows.push(position(row, "row", shape.rows)?);
                cells.push(Some(value).filter(|value| !value.is_empty()).into())
            }
        }
    };
    source.for_each_part(|input| {
        let mut chunks = Chunks::of_lines(input, context);
        while let Some(chunk) = chunks.next()? {
            chunk.for_each_line(&mut parse_line)?;
        }
        Ok(())
    })?;
    let columns = found.into_iter().map(|(cells, rows)| arrange(cells.finish()?, &rows, shape.rows));
    table.push(shape.rows, columns.collect::<Result<_>>()?)?;
    table.finish()
}

/// A column of `len` cells that has each of `cells` at its row. Of two for one row the later wins.
fn arrange(cells: Column, rows: &[u32], len: usize) -> Result<Column> {
    if rows.iter().map(|&row| row as usize).eq(0..len) {
        return Ok(cells);
    }
    let _room = cells.pool().reserve::<usize>(len)?;
    let mut sources = vec![usize::MAX; len];
    rows.iter().enumerate().for_each(|(source, &row)| sources[row as usize] = source);
    let cell = |source| if source == usize::MAX { Cell::zero(cells.kind()) } else { cells.get(source) };
    Column::from_cells(cells.pool(), cells.kind(), sources.into_iter().map(cell))
}

pub fn write_frame(view: FrameView, out: &mut Output) -> Result<()> {
    let (frame, pool) = (view.head(), out.context.pool);
    let has_no_line = |column: &Column, rows| column.cells_in(rows).all(|cell| is_left_out(cell, column));
    let is_blank = || -> Result<bool> {
        for job in out.cut(view.shape().rows, view.row_bytes()) {
            let (frame, rows) = view.rows(pool, job?.0)?;
            if !frame.columns().iter().all(|column| has_no_line(column, rows.clone())) {
                return Ok(false);
            }
        }
        Ok(true)
    };
    // SystemDS refuses an empty file, so a frame with no cell to write says that it has no metadata.
    if column_metadata::is_in(frame) || is_blank()? {
        for (col, column) in (1..).zip(frame.columns()) {
            let replacement = column_metadata::replacement(&column.metadata);
            check_one_line(replacement)?;
            out.put(format!("-1 {col} {}\n-2 {col} {replacement}\n", column_metadata::distinct(&column.metadata)))?;
        }
    }
    out.put_pieces(view.shape().rows, view.row_bytes() + frame.cols() * POSITION_BYTES, |rows| {
        let (frame, own) = view.rows(pool, rows.clone())?;
        let mut columns: Vec<_> = frame.columns().iter().map(|column| column.cells_in(own.clone())).collect();
        let mut text = String::new();
        for row in rows {
            for (col, cell) in columns.iter_mut().filter_map(Iterator::next).enumerate() {
                if !is_left_out(cell, frame.column(col)) {
                    write_position(&mut text, row, col);
                    let start = text.len();
                    cell.write(&mut text);
                    check_one_line(&text[start..])
                        .map_err(|error| error.within(format_args!("row {}, {}", row + 1, frame.column_label(col))))?;
                    text.push('\n');
                }
            }
        }
        Ok(text)
    })
}

/// A null in a typed column has a line without a value.
fn is_left_out(cell: Cell, column: &Column) -> bool {
    cell == Cell::Text("") || cell == Cell::zero(column.kind())
}

fn check_one_line(value: &str) -> Result<()> {
    let fault = match value.as_bytes() {
        bytes if bytes.contains(&b'\n') || bytes.contains(&b'\r') => "a line break",
        bytes if trim(bytes) != bytes => "space at an end",
        _ => return Ok(()),
    };
    bail!(Value, "{} has {fault}, which the format text cannot hold, but csv and binary can", shown(value.as_bytes()))
}
