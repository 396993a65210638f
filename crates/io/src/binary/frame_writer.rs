//! Writing a frame block by block.

use std::ops::Range;

use ferrodml_error::{Result, bail};
use ferrodml_frames::{Cell, Column, ColumnType, Frame};

use super::container::write_records;
use super::fields::{put_count, put_text};
use super::{FRAME, TYPE_CODES, tag};
use crate::frame_view::FrameView;
use crate::output::Output;
use crate::{WriteOptions, column_metadata};

const BLOCK_ROWS: usize = 1000;

pub fn write_frame(view: FrameView, options: &WriteOptions, out: &mut Output) -> Result<()> {
    let (frame, pool) = (view.head(), out.context.pool);
    let is_plain = frame.has_default_names() && !column_metadata::is_in(frame);
    // A frame with no rows still has a block, for its names.
    let blocks = view.shape().rows.div_ceil(BLOCK_ROWS).max(1);
    let jobs = out.cut(blocks, BLOCK_ROWS.min(view.shape().rows) * view.row_bytes());
    write_records(&FRAME, options.compress, out, jobs, |blocks, records| {
        for top in blocks.map(|block| block * BLOCK_ROWS) {
            let (frame, rows) = view.rows(pool, top..view.shape().rows.min(top + BLOCK_ROWS))?;
            records.push(&[top + 1], |out| encode_block(&frame, rows, is_plain || top > 0, out))?;
        }
        Ok(())
    })
}

fn encode_block(frame: &Frame, rows: Range<usize>, is_plain: bool, out: &mut Vec<u8>) -> Result<()> {
    put_count(out, rows.len());
    put_count(out, frame.cols());
    out.push(is_plain.into());
    for (col, (column, name)) in frame.columns().iter().zip(frame.names()).enumerate() {
        encode_column(column, Some(name).filter(|_| !is_plain).map(|name| &**name), rows.clone(), out)
            .map_err(|error| error.within(frame.column_label(col)))?;
    }
    Ok(())
}

fn encode_column(column: &Column, name: Option<&str>, rows: Range<usize>, out: &mut Vec<u8>) -> Result<()> {
    let kind = column.kind();
    out.extend(TYPE_CODES.iter().find(|(_, known)| *known == kind).map(|&(code, _)| code));
    if let Some(name) = name {
        put_text(out, name)?;
        out.extend(column_metadata::distinct(&column.metadata).to_be_bytes());
        put_text(out, column.metadata.replacement.as_deref().unwrap_or_default())?;
    }
    if rows.is_empty() {
        return Ok(());
    }
    let cells = column.cells_in(rows.clone());
    let is_optional = kind != ColumnType::String && cells.clone().any(Cell::is_null);
    if is_optional {
        out.push(tag::OPTIONAL);
    }
    out.push(tag_of(kind));
    if kind == ColumnType::String {
        out.extend(memory_hint(cells.clone()).to_be_bytes());
    }
    for (row, cell) in rows.zip(cells.clone()) {
        encode_cell(if cell.is_null() { Cell::zero(kind) } else { cell }, kind, out)
            .map_err(|error| error.within(format_args!("row {}", row + 1)))?;
    }
    if is_optional {
        out.push(tag::BOOLEANS);
        out.extend(cells.map(|cell| u8::from(!cell.is_null())));
    }
    Ok(())
}

fn tag_of(kind: ColumnType) -> u8 {
    match kind {
        ColumnType::String => tag::STRINGS,
        ColumnType::Boolean => tag::BOOLEANS,
        ColumnType::Int32 => tag::INT32,
        ColumnType::Int64 => tag::INT64,
        ColumnType::Fp32 => tag::FP32,
        ColumnType::Fp64 => tag::FP64,
        ColumnType::Character => tag::CHARACTERS,
        ColumnType::Hash32 => tag::HASH32,
        ColumnType::Hash64 => tag::HASH64,
    }
}

/// About what the strings take in a JVM, which SystemDS plans its memory by.
fn memory_hint<'a>(cells: impl Iterator<Item = Cell<'a>>) -> u64 {
    cells.map(|cell| if let Cell::Text(text) = cell { 56 + text.len() as u64 } else { 8 }).sum()
}

fn encode_cell(cell: Cell, kind: ColumnType, out: &mut Vec<u8>) -> Result<()> {
    match cell {
        Cell::Null => put_text(out, "")?,
        Cell::Text(text) => put_text(out, text)?,
        Cell::Bool(truth) => out.push(truth.into()),
        Cell::Int(int) if kind == ColumnType::Int32 => out.extend((int as i32).to_be_bytes()),
        Cell::Int(int) => out.extend(int.to_be_bytes()),
        Cell::Float(float) => out.extend((float as f32).to_be_bytes()),
        Cell::Double(double) => out.extend(double.to_be_bytes()),
        Cell::Hash(hash) if kind == ColumnType::Hash32 => out.extend((hash as u32).to_be_bytes()),
        Cell::Hash(hash) => out.extend(hash.to_be_bytes()),
        Cell::Char(character) => match u16::try_from(character) {
            Ok(unit) => out.extend(unit.to_be_bytes()),
            Err(_) => bail!(Value, "{character:?} does not fit the 16 bits of a stored CHARACTER"),
        },
    }
    Ok(())
}
