//! Taking and replacing rows and columns. Positions must be in range.

use std::ops::Range;

use ferrodml_error::{Result, bail};
use ferrodml_kernels::Shape;

use crate::gather::gather;
use crate::{Cell, Column, ColumnType, Frame, convert};

/// Some rows of the listed columns, with their names, types and metadata.
pub fn part(frame: &Frame, rows: Range<usize>, cols: &[usize]) -> Result<Frame> {
    let names = cols.iter().map(|&col| frame.names()[col].clone()).collect();
    let columns = cols.iter().map(|&col| frame.column(col).slice(rows.clone())).collect::<Result<_>>()?;
    Frame::named(rows.len(), names, columns)
}

/// The listed rows, which may repeat.
pub fn rows_at(frame: &Frame, rows: &[u32]) -> Result<Frame> {
    frame.map_columns(rows.len(), |_, column| gather(column, rows))
}

/// Writes `source` over some rows of the listed columns, which keep the types that were chosen for them.
pub fn assign(frame: &mut Frame, rows: Range<usize>, cols: &[usize], source: &Frame) -> Result<()> {
    let shape = Shape::new(rows.len(), cols.len());
    if source.shape() != shape {
        bail!(Shape, "cannot assign a {} frame to {shape} cells", source.shape());
    }
    for (&col, from) in cols.iter().zip(source.columns()) {
        let target = frame.column(col);
        if rows.len() == frame.rows() && from.kind() == target.kind() {
            frame.replace_column(col, from.clone());
            continue;
        }
        for (row, cell) in rows.clone().zip(from.cells()) {
            frame.set(row, col, cell)?;
        }
    }
    Ok(())
}

/// Makes `column`, with its own type, the one of this name. If there is none, it goes last.
pub fn put_column(frame: &mut Frame, name: &str, column: Column) -> Result<()> {
    if column.len() != frame.rows() {
        bail!(Shape, "the column `{name}` needs {} rows, but is given {}", frame.rows(), column.len());
    }
    match frame.names().iter().position(|own| **own == *name) {
        Some(col) => {
            let metadata = column.metadata.clone();
            frame.replace_column(col, column);
            *frame.metadata_mut(col) = metadata;
        }
        None => frame.extend([column].into_iter(), Some(vec![name.into()])),
    }
    Ok(())
}

/// `frame` with every row set to the one row of `row`.
pub fn repeat_row(frame: &Frame, row: &Frame) -> Result<Frame> {
    if row.shape() != Shape::new(1, frame.cols()) {
        bail!(Shape, "the row for a {} frame must be 1 x {}, but is {}", frame.shape(), frame.cols(), row.shape());
    }
    frame.map_columns(frame.rows(), |col, column| {
        let cell = row.get(0, col);
        let kind = if column.metadata.is_inferred {
            convert::exact_type(column.kind(), [cell].into_iter())
        } else {
            column.kind()
        };
        let exact =
            if kind == ColumnType::Fp32 && column.metadata.is_inferred { Cell::Float(cell.number()?) } else { cell };
        Column::repeated(column.pool(), kind, exact, frame.rows())
    })
}

/// The rows whose entry in `keep` is true.
pub fn rows_where(frame: &Frame, keep: &[bool]) -> Result<Frame> {
    let rows = keep.iter().filter(|&&kept| kept).count();
    if rows == frame.rows() {
        return Ok(frame.clone());
    }
    frame.map_columns(rows, |_, column| {
        column.with_cells(column.cells().zip(keep).filter_map(|(cell, &kept)| kept.then_some(cell)))
    })
}

/// For each row, whether `test` holds of any of its cells in `columns`.
pub fn rows_with_any<'a>(
    rows: usize,
    columns: impl IntoIterator<Item = &'a Column>,
    test: impl Fn(Cell) -> bool,
) -> Vec<bool> {
    let mut found = vec![false; rows];
    for column in columns {
        column.cells().zip(&mut found).for_each(|(cell, found)| *found |= test(cell));
    }
    found
}

/// Whether a cell is other than null, 0, false or the text `0`.
pub fn is_filled(cell: Cell) -> bool {
    match cell {
        Cell::Null => false,
        Cell::Text(text) => text != "0",
        _ => cell.number() != Ok(0.0),
    }
}

/// One row of zeros, or of nulls for text, with the names and types of `frame`.
pub fn blank_row(frame: &Frame) -> Result<Frame> {
    frame.map_columns(1, |_, column| column.with_cells([Cell::zero(column.kind())]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ColumnType::*;
    use crate::testing::{frame, kinds, lines, typed};

    #[test]
    fn a_part_keeps_names_in_the_order_asked() {
        let part = part(&frame(&[["a", "b", "c"], ["d", "e", "f"]]), 1..2, &[2, 0]).unwrap();
        assert_eq!(lines(&part), ["f|d"]);
        assert_eq!(part.names(), ["C3".into(), "C1".into()]);
    }

    #[test]
    fn assigned_cells_take_the_type_of_their_column() {
        let mut target = typed([Int64, String], &[["1", "a"], ["2", "b"]]);
        assign(&mut target, 0..2, &[0, 1], &frame(&[["7.0", "null"], ["null", "x"]])).unwrap();
        assert_eq!((lines(&target), kinds(&target)), (vec!["7|null".into(), "null|x".into()], vec![Int64, String]));
        assert!(assign(&mut target, 0..2, &[0], &frame(&[["1"]])).is_err());
        let error = assign(&mut target, 0..1, &[0], &frame(&[["abc"]])).unwrap_err();
        assert_eq!(error.message(), "column 1: \"abc\" is not a number");
    }

    #[test]
    fn only_null_zero_and_false_are_empty() {
        let table = typed([String, Boolean], &[["0", "f"], ["0.0", "f"], ["null", "t"], ["null", "null"]]);
        let keep = rows_with_any(4, table.columns(), is_filled);
        assert_eq!(lines(&rows_where(&table, &keep).unwrap()), ["0.0|false", "null|true"]);
    }
}
