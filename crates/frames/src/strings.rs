//! Functions of text, cell by cell. A cell of another type is taken as its text, and a gap stays a gap.

use ferrodml_error::Result;
use ferrodml_kernels::{Dense, Pool};

use crate::tasks::{build_rows, each_run};
use crate::{Cell, ColumnType, Frame};

/// The text of a cell, unless it is a gap.
pub fn text_at<'a>(frame: &'a Frame, row: usize, col: usize, scratch: &'a mut String) -> Option<&'a str> {
    Some(frame.get(row, col)).filter(|cell| !cell.is_missing())?.text_in(scratch)
}

/// A frame of text with the shape and names of `model`. `write` gets a row, a column and an empty text, and tells
/// whether the cell has one.
pub fn written(
    pool: &Pool,
    model: &Frame,
    write: impl Fn(usize, usize, &mut String) -> Result<bool> + Sync,
) -> Result<Frame> {
    let built = build_rows(pool, &vec![ColumnType::String; model.cols()], model.rows(), |rows, builders| {
        let mut text = String::new();
        for (col, builder) in builders.iter_mut().enumerate() {
            for row in rows.clone() {
                text.clear();
                builder.push(if write(row, col, &mut text)? { Cell::Text(&text) } else { Cell::Null })?;
            }
        }
        Ok(())
    })?;
    Frame::named(model.rows(), model.names().to_vec(), built.columns().to_vec())
}

/// A number for each cell.
pub fn measured(pool: &Pool, frame: &Frame, measure: impl Fn(Option<&str>) -> f64 + Sync) -> Result<Dense> {
    const RUN: usize = 4096;
    let (cols, mut outcome) = (frame.cols(), Ok(()));
    let numbers = Dense::written(pool, frame.shape(), |out| {
        outcome = each_run(out, cols, RUN, |top, out| {
            let mut scratch = String::new();
            for (at, out) in out.iter_mut().enumerate() {
                *out = measure(text_at(frame, top + at / cols, at % cols, &mut scratch));
            }
            Ok(())
        });
    })?;
    outcome.map(|()| numbers)
}
