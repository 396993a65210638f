//! `map`: applying a lambda, written in a subset of Java, to the cells, rows or columns of a frame.

mod dates;
mod expression;
mod functions;
mod lexer;
mod parser;
mod porter;
#[cfg(test)]
mod tests;
mod text;
mod value;

use ferrodml_error::{Error, Result, bail, error};
use ferrodml_kernels::{Pool, Shape};
use rustc_hash::FxHashMap;

use crate::tasks::{build_rows, each_index};
use crate::{Cell, Column, ColumnBuilder, ColumnType, Frame};
use parser::Lambda;
use value::Value;

/// What a lambda of one parameter is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Margin {
    Cells,
    Rows,
    Columns,
}

/// Gives `STRING` columns with default names. A lambda of two parameters gets each pair of cells in the first column.
pub fn map(pool: &Pool, frame: &Frame, lambda: &str, margin: Margin) -> Result<Frame> {
    let lambda = Lambda::parse(lambda)?;
    let texts = vec![ColumnType::String; frame.cols()];
    match margin {
        _ if lambda.takes_pairs() => map_pairs(pool, frame, &lambda),
        _ if frame.cols() == 0 => Ok(frame.clone()),
        Margin::Cells => build_rows(pool, &texts, frame.rows(), |rows, out| {
            let mut known = Known::default();
            for (col, out) in out.iter_mut().enumerate() {
                for (row, cell) in rows.clone().zip(frame.column(col).cells_in(rows.clone())) {
                    let pushed = known.push_result(&lambda, cell, out);
                    pushed.map_err(|error| error.in_row(row).within(frame.column_label(col)))?;
                }
            }
            Ok(())
        }),
        Margin::Rows => build_rows(pool, &texts, frame.rows(), |mut rows, out| {
            rows.try_for_each(|row| map_row(frame, row, &lambda, out).map_err(|error| error.in_row(row)))
        }),
        Margin::Columns => Frame::new(frame.rows(), frame.each_column(|_, column| map_column(column, &lambda))?),
    }
}

/// The results for the texts that a task has met. Most columns of text are categories, so few are computed.
#[derive(Default)]
struct Known<'a>(FxHashMap<&'a str, Value>);

impl<'a> Known<'a> {
    fn push_result(&mut self, lambda: &Lambda, cell: Cell<'a>, out: &mut ColumnBuilder) -> Result<()> {
        const MOST_TEXTS: usize = 4096;
        const LONGEST_TEXT: usize = 100;
        let text = match cell {
            Cell::Text(text) if self.0.len() < MOST_TEXTS && text.len() <= LONGEST_TEXT => Some(text),
            _ => None,
        };
        if let Some(result) = text.and_then(|text| self.0.get(text)) {
            return out.push(result.cell()?);
        }
        let result = if cell.is_null() { Value::Null } else { lambda.call(&[Value::of_cell(cell)])? };
        out.push(result.cell()?)?;
        self.0.extend(text.map(|text| (text, result)));
        Ok(())
    }
}

fn map_row(frame: &Frame, row: usize, lambda: &Lambda, out: &mut [ColumnBuilder]) -> Result<()> {
    let cells = frame.columns().iter().map(|column| Value::from(column.get(row).to_string()));
    let result = lambda.call(&[Value::Array(cells.collect())])?;
    out.iter_mut()
        .zip(one_for_each(&result, frame.cols(), "columns")?)
        .try_for_each(|(out, item)| out.push(item.cell()?))
}

fn map_column(column: &Column, lambda: &Lambda) -> Result<Column> {
    let _room = column.pool().reserve::<[Value; 4]>(column.len())?;
    let result = lambda.call(&[Value::Array(column.cells().map(Value::of_cell).collect())])?;
    let mut out = ColumnBuilder::new(column.pool(), ColumnType::String);
    one_for_each(&result, column.len(), "rows")?.iter().try_for_each(|item| out.push(item.cell()?))?;
    out.finish()
}

fn one_for_each<'a>(result: &'a Value, count: usize, lines: &str) -> Result<&'a [Value]> {
    match result {
        Value::Array(items) if items.len() == count => Ok(items),
        _ => bail!(Value, "the expression must give an array for {count} {lines}, but gave {}", result.describe()),
    }
}

/// A square frame with the results above the diagonal, and `0.0` elsewhere.
fn map_pairs(pool: &Pool, frame: &Frame, lambda: &Lambda) -> Result<Frame> {
    let Some(first) = frame.columns().first() else { bail!(Shape, "a lambda of two parameters needs a column") };
    let size = first.len();
    Frame::check_room(pool, Shape::new(size, size))?;
    let texts: Vec<_> = first.cells().map(|cell| Value::from(cell.to_string())).collect();
    let columns = each_index(size, size, |col| {
        let mut out = ColumnBuilder::new(pool, ColumnType::String);
        for text in &texts[..col] {
            out.push(lambda.call(&[text.clone(), texts[col].clone()])?.cell()?)?;
        }
        (col..size).try_for_each(|_| out.push(Cell::Double(0.0)))?;
        out.finish()
    })?;
    Frame::new(size, columns)
}

/// The error for a part of Java that is not in the subset.
fn unsupported(part: impl std::fmt::Display) -> Error {
    error!(Unsupported, "`map` does not support {part}")
        .with_help("`map` evaluates a subset of Java expressions, which docs/frames.md lists")
}
