//! Reading a Parquet file, or a folder of them, column by column.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{ErrorKind, Result, bail, error};
use ferrodml_frames::{Cell, Column, ColumnBuilder, ColumnType};
use ferrodml_kernels::parallel::{TASK_CELLS, map_ranges};
use ferrodml_kernels::{Matrix, Pool, Shape};

use super::fields::Field;
use super::guard::{SharedFile, chunk_range};
use super::layout::{Layout, Slot};
use super::part::Part;
use crate::collect::{Cells, Table};
use crate::input::{Input, Source};
use crate::{Context, Data, Format, ReadOptions};

/// Doubles in a cache line. A matrix is filled this many columns at a time.
const BAND_COLUMNS: usize = 8;
/// A larger band must be a small share of the matrix.
const MODEST_BAND_CELLS: usize = 1 << 22;

/// Fills a range of a file that has holes.
type Fetch<'a> = &'a dyn Fn(Range<u64>) -> Result<()>;

/// The columns and the shape. The parts are opened again later, since they may be more than a process can keep open.
fn survey(source: &Source, options: &ReadOptions, pool: &Pool) -> Result<(Layout, Shape)> {
    let (mut layout, mut rows) = (None, 0usize);
    source.try_clone()?.for_each_part(|input| {
        let part = Part::open(input, pool)?;
        rows = rows.saturating_add(part.group_rows.iter().sum());
        match &mut layout {
            Some(layout) => layout,
            None => layout.insert(Layout::of(&part, options)?),
        }
        .survey(&part, 0..part.group_rows.len())
    })?;
    let layout: Layout = layout.ok_or_else(|| error!(File, "there is no table"))?;
    let shape = options.check_shape(Shape::new(rows, layout.width()?))?;
    Ok((layout, shape))
}

pub fn read_frame(source: Source, options: &ReadOptions, context: Context) -> Result<Data> {
    let (pool, (layout, shape)) = (context.pool, survey(&source, options, context.pool)?);
    let mut table = Table::of_width(pool, shape.cols, &layout.options)?.overflowing(context);
    let of_columns = || layout.slots.iter().flat_map(|slot| std::iter::repeat_n(slot, slot.width()));
    table.names = layout.slots.iter().flat_map(Slot::column_names).collect();
    table.metadata = of_columns().map(|slot| slot.metadata.clone()).collect();
    if layout.options.schema.is_none() {
        table.kinds = of_columns().map(|slot| slot.kind.unwrap_or(ColumnType::String)).collect();
    }
    let lefts = lefts(&layout);
    source.for_each_part(|input| {
        let part = Part::open(input, pool)?;
        let fields = layout.fields_in(&part)?;
        for (group, &rows) in part.group_rows.iter().enumerate() {
            (context.check_cancelled)()?;
            let read = |at: usize| read_columns(&part, group, fields[at], &table.kinds[lefts[at]..lefts[at + 1]], pool);
            let columns = map_fields(0..fields.len(), rows, read)?;
            table.push(rows, columns.into_iter().flatten().collect())?;
        }
        Ok(())
    })?;
    table.finish()
}

/// The first column of each slot, and then the end.
fn lefts(layout: &Layout) -> Vec<usize> {
    let mut lefts = vec![0];
    layout.slots.iter().for_each(|slot| lefts.push(lefts[lefts.len() - 1] + slot.width()));
    lefts
}

fn read_columns(part: &Part, group: usize, field: &Field, kinds: &[ColumnType], pool: &Pool) -> Result<Vec<Column>> {
    let rows = part.group_rows[group];
    Table::check_room(pool, Shape::new(rows, kinds.len()))?;
    let mut columns: Vec<_> = kinds.iter().map(|&kind| ColumnBuilder::new(pool, kind)).collect();
    let left_out = if field.kind.is_some() { Cell::Double(0.0) } else { Cell::Null };
    let fill_to =
        |column: &mut ColumnBuilder, rows: usize| (column.len()..rows).try_for_each(|_| column.push(left_out));
    if field.kind.is_some() {
        part.read_field(group, field, kinds.len(), |row, offset, cell| {
            fill_to(&mut columns[offset], row).and_then(|()| columns[offset].push(cell))
        })?;
    }
    columns.into_iter().map(|mut column| fill_to(&mut column, rows).and_then(|()| column.finish())).collect()
}

pub fn read_matrix(source: Source, options: &ReadOptions, context: Context) -> Result<Data> {
    let (layout, shape) = survey(&source, options, context.pool)?;
    // A sparse matrix compresses to no less than its non-zeros would take as doubles, and a few bytes for each page.
    let expected = if options.columns.is_some() { 0 } else { source.bytes() / 16 };
    let (mut cells, mut top) = (Cells::new(context, shape, expected)?, 0);
    source.for_each_part(|input| {
        let part = Part::open(input, context.pool)?;
        if top + part.group_rows.iter().sum::<usize>() > shape.rows {
            bail!(File, "the file changed while it was read");
        }
        read_rows(&part, 0..part.group_rows.len(), &layout, &mut top, &mut cells, context)
    })?;
    cells.finish()
}

fn open_with_holes(input: Input, fetch: Fetch, pool: &Pool) -> Result<(Part, u64)> {
    let (file, len) = input.into_seekable(Format::Parquet)?;
    let file = SharedFile::new(file, len, pool);
    fetch(len.saturating_sub(8)..len).and_then(|()| fetch(file.footer()?))?;
    Ok((Part::of(file, &[], pool)?, len))
}

/// The names of the fields that a read of a file with holes gives, unless two are the same.
pub fn survey_names(input: Input, fetch: Fetch, options: &ReadOptions, pool: &Pool) -> Result<Option<Vec<Arc<str>>>> {
    let layout = Layout::of(&open_with_holes(input, fetch, pool)?.0, options)?;
    let names: Vec<_> = layout.slots.into_iter().map(|slot| slot.name).collect();
    Ok((names.iter().collect::<std::collections::HashSet<_>>().len() == names.len()).then_some(names))
}

/// The row groups that start in `range` of a file with holes.
pub fn read_groups(
    input: Input,
    range: &Range<u64>,
    fetch: Fetch,
    options: &ReadOptions,
    context: Context,
) -> Result<Matrix> {
    let ((part, len), mut groups) = (open_with_holes(input, fetch, context.pool)?, Vec::new());
    // Shares of the rows, unlike places in the file, are sure to be in order and in range.
    let (total, mut above) = (part.group_rows.iter().sum::<usize>().max(1), 0);
    for (group, &rows) in part.group_rows.iter().enumerate() {
        groups.extend(range.contains(&((above as u128 * u128::from(len) / total as u128) as u64)).then_some(group));
        above += rows;
    }
    let mut layout = Layout::of(&part, options)?;
    let leaves = layout.fields_in(&part)?.into_iter().flat_map(|field| field.content.leaves());
    let chunks = leaves.flat_map(|leaf| groups.iter().map(|&group| part.metadata.row_group(group).column(leaf.number)));
    joined(chunks.map(chunk_range).collect::<Result<_>>()?).into_iter().try_for_each(fetch)?;
    layout.survey(&part, groups.iter().copied())?;
    let shape = Shape::new(groups.iter().map(|&group| part.group_rows[group]).sum(), layout.width()?).checked()?;
    let mut cells = Cells::new(context, shape, (range.end - range.start) as usize / 16)?;
    read_rows(&part, groups.into_iter(), &layout, &mut 0, &mut cells, context)?;
    let Data::Matrix(rows) = cells.finish()? else { unreachable!("a split is read into memory") };
    Ok(rows)
}

/// The ranges in order, with neighbours joined: a request to an object store costs more than the bytes in a small gap.
fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    const WIDEST_GAP: u64 = 1 << 18;
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start.saturating_sub(last.end) <= WIDEST_GAP;
        if is_near {
            last.end = last.end.max(next.end);
        }
        is_near
    });
    ranges
}

/// The results of `read` for fields of `rows` rows each, in parallel if that is worth it.
fn map_fields<T: Send>(fields: Range<usize>, rows: usize, read: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let read_some = |some: Range<usize>| some.map(|at| read(fields.start + at)).collect::<Vec<_>>();
    map_ranges(fields.len(), TASK_CELLS.div_ceil(rows.max(1)), read_some).into_iter().flatten().collect()
}

/// Puts the rows of `groups` into `cells`, from `top` on, and moves `top` below them.
fn read_rows(
    part: &Part,
    groups: impl Iterator<Item = usize>,
    layout: &Layout,
    top: &mut usize,
    cells: &mut Cells,
    context: Context,
) -> Result<()> {
    let (fields, lefts) = (layout.fields_in(part)?, lefts(layout));
    for group in groups {
        let (rows, mut at) = (part.group_rows[group], 0);
        let read = |at: usize, emit: &mut dyn FnMut(usize, usize, f64) -> Result<()>| {
            read_numbers(part, group, fields[at], layout.slots[at].width(), emit)
        };
        let fitting = context.allowance() / Shape::new(rows, 2).bytes(None).max(1);
        let most = (fields.len() / 4).max(MODEST_BAND_CELLS / rows.max(1)).min(fitting).clamp(1, BAND_COLUMNS);
        while at < fields.len() {
            (context.check_cancelled)()?;
            let (left, band) =
                (lefts[at], layout.slots[at..].iter().take(most).take_while(|slot| slot.width() == 1).count());
            match band {
                0 => read(at, &mut |row, offset, number| cells.put_new(*top + row, left + offset, number))?,
                // Not even one column of the group need fit in memory.
                1 => read(at, &mut |row, _, number| cells.put_run(*top + row, left, std::iter::once(number)))?,
                _ => {
                    let columns = map_fields(at..at + band, rows, |at| {
                        let mut numbers = context.pool.zeros(rows)?;
                        let put = |row: usize, _, number| {
                            numbers[row] = number;
                            Ok(())
                        };
                        read_numbers(part, group, fields[at], 1, put).map(|()| numbers)
                    })?;
                    cells.put_columns(*top, left, &columns)?;
                }
            }
            at += band.max(1);
        }
        *top += rows;
    }
    Ok(())
}

/// A null is NaN.
#[inline]
fn read_numbers(
    part: &Part,
    group: usize,
    field: &Field,
    width: usize,
    mut emit: impl FnMut(usize, usize, f64) -> Result<()>,
) -> Result<()> {
    if field.kind.is_none() {
        return (0..part.group_rows[group])
            .try_for_each(|row| (0..width).try_for_each(|offset| emit(row, offset, f64::NAN)));
    }
    let read = part.read_field(group, field, width, |row, offset, cell| emit(row, offset, cell.number()?));
    read.map_err(|error| match error.kind() {
        ErrorKind::Value => error.with_help("`data_type=\"frame\"` reads text, and `columns` picks other columns"),
        _ => error,
    })
}
