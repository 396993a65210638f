//! Reading the blocks of a frame.

use std::collections::BTreeMap;
use std::sync::Arc;

use ferrodml_error::{Result, bail, error};
use ferrodml_frames::{Cell, Column, ColumnBuilder, ColumnType, Metadata};
use ferrodml_kernels::{Pool, Shape};

use super::container::read_records;
use super::fields::Fields;
use super::{FRAME, TYPE_CODES, tag};
use crate::collect::Table;
use crate::fault::counted;
use crate::input::Source;
use crate::{Context, Data, Format, ReadOptions};

/// A ragged array may hold one with nulls, which holds a plain one.
const DEEPEST_ARRAY: usize = 2;

struct Block {
    rows: usize,
    columns: Vec<Column>,
    /// Each column's name and metadata, or nothing if all have the defaults.
    labels: Vec<(Arc<str>, Metadata)>,
}

pub fn read_frame(source: Source, options: &ReadOptions, context: Context) -> Result<Data> {
    let (shape, pool) = (options.required_shape(Format::Binary)?, context.pool);
    Table::check_room(pool, shape)?;
    let mut blocks = BTreeMap::new();
    let mut rows_left = shape.rows;
    let mut add_block = |[first_row]: [i64; 1], fields: &mut Fields| {
        let block = read_block(fields, Shape::new(rows_left, shape.cols), pool)?;
        rows_left -= block.rows;
        if block.rows == 0 && (shape.rows > 0 || first_row != 1) {
            return Ok(());
        }
        blocks.insert(first_row, block).map_or(Ok(()), |_| bail!(File, "two blocks start at row {first_row}"))
    };
    source.for_each_part(|input| read_records(input, &FRAME, context, &mut add_block))?;
    let mut table = Table::of_width(pool, shape.cols, options)?;
    for (first_row, block) in blocks {
        if first_row != table.rows as i64 + 1 {
            bail!(File, "the block after row {} starts at row {first_row}: data is missing", table.rows);
        }
        if first_row == 1 && !block.labels.is_empty() {
            (table.names, table.metadata) = block.labels.into_iter().unzip();
        }
        if options.schema.is_none() {
            let widened = |(col, column): (usize, &Column)| {
                if first_row == 1 { column.kind() } else { column.kind().widen(table.kinds[col]) }
            };
            table.kinds = block.columns.iter().enumerate().map(widened).collect();
        }
        table.push(block.rows, block.columns)?;
    }
    table.finish()
}

/// `room` has the columns of the frame, and the rows that earlier blocks have left.
fn read_block(fields: &mut Fields, room: Shape, pool: &Pool) -> Result<Block> {
    let (rows, cols) = (fields.count("rows", room.rows)?, fields.count("columns", usize::MAX)?);
    if cols != room.cols {
        bail!(File, "the block has {}, but the call or the .mtd file says {}", counted(cols, "column"), room.cols);
    }
    let is_plain = fields.byte()? != 0;
    let mut block = Block { rows, columns: Vec::new(), labels: Vec::new() };
    for col in 0..cols {
        block.read_column(fields, is_plain, pool).map_err(|error| error.within(format_args!("column {}", col + 1)))?;
    }
    Ok(block)
}

impl Block {
    fn read_column(&mut self, fields: &mut Fields, is_plain: bool, pool: &Pool) -> Result<()> {
        let code = i8::from_be_bytes(fields.bytes()?);
        let Some(&(_, kind)) = TYPE_CODES.iter().find(|(known, _)| *known == code.unsigned_abs()) else {
            bail!(File, "{code} is not the code of a type");
        };
        if !is_plain {
            let name = fields.text()?.into();
            let distinct = usize::try_from(fields.long()?).ok();
            let replacement = Some(fields.text()?).filter(|text| !text.is_empty()).map(Arc::from);
            self.labels.push((name, Metadata { distinct, replacement, is_inferred: false }));
        }
        self.columns.push(if code > 0 && self.rows > 0 {
            read_array(fields, self.rows, kind, pool, 0)?
        } else {
            Column::repeated(pool, kind, Cell::zero(kind), self.rows)?
        });
        Ok(())
    }
}

fn read_array(fields: &mut Fields, len: usize, kind: ColumnType, pool: &Pool, depth: usize) -> Result<Column> {
    let mut column = ColumnBuilder::new(pool, kind);
    match fields.byte()? {
        tag::STRINGS => {
            let _memory_hint = fields.long()?;
            for _ in 0..len {
                column.push(Some(&*fields.text()?).filter(|text| !text.is_empty()).into())?;
            }
        }
        tag::BOOLEANS => read_cells(fields, len, &mut column, |[byte]| Cell::Bool(byte != 0))?,
        tag::BITS => read_bits(fields, len, &mut column)?,
        tag::INT32 => read_cells(fields, len, &mut column, |bytes| Cell::Int(i32::from_be_bytes(bytes).into()))?,
        tag::INT64 => read_cells(fields, len, &mut column, |bytes| Cell::Int(i64::from_be_bytes(bytes)))?,
        tag::FP32 => read_cells(fields, len, &mut column, |bytes| Cell::Float(f32::from_be_bytes(bytes).into()))?,
        tag::FP64 => read_cells(fields, len, &mut column, |bytes| Cell::Double(f64::from_be_bytes(bytes)))?,
        tag::HASH32 => read_cells(fields, len, &mut column, |bytes| Cell::Hash(u32::from_be_bytes(bytes).into()))?,
        tag::HASH64 => read_cells(fields, len, &mut column, |bytes| Cell::Hash(u64::from_be_bytes(bytes)))?,
        tag::CHARACTERS => read_cells(fields, len, &mut column, |bytes| {
            Cell::Char(char::from_u32(u16::from_be_bytes(bytes).into()).unwrap_or(char::REPLACEMENT_CHARACTER))
        })?,
        tag::RAGGED if depth < DEEPEST_ARRAY => {
            fields.count("cells", len)?;
            let filled = fields.count("cells", len)?;
            let values = read_array(fields, filled, kind, pool, depth + 1)?;
            return Column::concatenate(pool, kind, [values, Column::repeated(pool, kind, Cell::Null, len - filled)?]);
        }
        tag::OPTIONAL if depth < DEEPEST_ARRAY => {
            let values = read_array(fields, len, kind, pool, depth + 1)?;
            let present = read_array(fields, len, ColumnType::Boolean, pool, DEEPEST_ARRAY)?;
            let cell = |(value, is_present)| if is_present == Cell::Bool(true) { value } else { Cell::Null };
            return Column::from_cells(pool, kind, values.cells().zip(present.cells()).map(cell));
        }
        other => return Err(error!(Unsupported, "an array with tag {other} is not supported here")),
    }
    column.finish()
}

fn read_cells<const N: usize>(
    fields: &mut Fields,
    len: usize,
    column: &mut ColumnBuilder,
    decode: impl Fn([u8; N]) -> Cell<'static>,
) -> Result<()> {
    fields.items(len, |items| items.iter().try_for_each(|&bytes| column.push(decode(bytes))))
}

fn read_bits(fields: &mut Fields, len: usize, column: &mut ColumnBuilder) -> Result<()> {
    fields.count("bits", usize::MAX)?;
    for _ in 0..fields.count("words of bits", usize::MAX)? {
        let word = u64::from_be_bytes(fields.bytes()?);
        (0..(len - column.len()).min(64)).try_for_each(|bit| column.push(Cell::Bool(word >> bit & 1 == 1)))?;
    }
    if column.len() < len {
        bail!(File, "it has bits for {} of {len} rows", column.len());
    }
    Ok(())
}
