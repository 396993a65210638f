//! Short ways for tests to write and read frames.

use ferrodml_kernels::Pool;

use crate::{Cell, Column, ColumnType, Frame};

/// A `STRING` frame. The text `null` stands for null.
pub fn frame<const COLS: usize>(rows: &[[&str; COLS]]) -> Frame {
    let column = |col: usize| {
        let cells = rows.iter().map(|row| Cell::from(Some(row[col]).filter(|&text| text != "null")));
        Column::from_cells(&Pool::for_tests(), ColumnType::String, cells).unwrap()
    };
    Frame::new(rows.len(), (0..COLS).map(column).collect()).unwrap()
}

/// As [`frame`], with the columns converted.
pub fn typed<const COLS: usize>(kinds: [ColumnType; COLS], rows: &[[&str; COLS]]) -> Frame {
    frame(rows).map_columns(rows.len(), |col, column| column.clone().converted(kinds[col])).unwrap()
}

/// Each row as its cells with `|` between them.
pub fn lines(frame: &Frame) -> Vec<String> {
    let cells = |row| frame.columns().iter().map(|column| column.get(row).to_string()).collect::<Vec<_>>();
    (0..frame.rows()).map(|row| cells(row).join("|")).collect()
}

pub fn kinds(frame: &Frame) -> Vec<ColumnType> {
    frame.columns().iter().map(Column::kind).collect()
}
