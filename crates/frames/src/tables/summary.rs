//! A row that describes each column of a frame.

use ferrodml_error::Result;
use ferrodml_kernels::Pool;

use crate::datum::{Datum, plain};
use crate::{Cell, Column, ColumnBuilder, ColumnType, Frame};

const COLUMNS: [(&str, ColumnType); Summary::WIDTH] = [
    ("column", ColumnType::String),
    ("type", ColumnType::String),
    ("gaps", ColumnType::Int64),
    ("distinct", ColumnType::Int64),
    ("min", ColumnType::String),
    ("max", ColumnType::String),
];

pub struct Summary([ColumnBuilder; Self::WIDTH]);

impl Summary {
    pub const WIDTH: usize = 6;

    pub fn new(pool: &Pool) -> Self {
        Self(COLUMNS.map(|(_, kind)| ColumnBuilder::new(pool, kind)))
    }

    /// Describes a column of so many rows by its distinct `values`, and the `counts` of each.
    pub fn add(&mut self, name: &str, kind: &str, rows: usize, [values, counts]: [&Column; 2]) -> Result<()> {
        let filled: i64 = counts.cells().map(|count| if let Cell::Int(count) = count { count } else { 0 }).sum();
        let values = plain(values)?;
        let ranked = || values.cells().filter_map(|cell| Some((Datum::ranked(cell)?, cell)));
        let [least, greatest] = [ranked().min_by(|a, b| a.0.compare(b.0)), ranked().max_by(|a, b| a.0.compare(b.0))]
            .map(|extreme| extreme.map_or(Cell::Null, |(_, cell)| cell));
        let [gaps, distinct] = [rows as i64 - filled, values.len() as i64].map(Cell::Int);
        let cells = [Cell::Text(name), Cell::Text(kind), gaps, distinct, least, greatest];
        self.0.iter_mut().zip(cells).try_for_each(|(column, cell)| column.push(cell))
    }

    pub fn finish(self) -> Result<Frame> {
        let (rows, names) = (self.0[0].len(), COLUMNS.map(|(name, _)| name.into()).into());
        Frame::named(rows, names, self.0.into_iter().map(ColumnBuilder::finish).collect::<Result<_>>()?)
    }
}
