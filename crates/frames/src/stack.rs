//! Frames that are the parts of one, from the top down. Each may have found narrower types than the whole needs.

use ferrodml_error::Result;

use crate::convert::fits_exactly;
use crate::{Cell, Column, ColumnType, Frame};

/// What the types of the whole depend on.
#[derive(Clone, Debug)]
pub struct Heading {
    /// It has no rows.
    pub head: Frame,
    /// For each column, whether it has an int that `FP32` would not hold.
    pub has_long_int: Vec<bool>,
}

impl Heading {
    pub fn of(part: &Frame) -> Self {
        let is_long = |cell: Cell| {
            matches!(cell, Cell::Int(int) if int.unsigned_abs() > 1 << f32::MANTISSA_DIGITS)
                && !fits_exactly(cell, ColumnType::Fp32)
        };
        let has_long_int = |column: &Column| column.kind().is_integer() && column.cells().any(is_long);
        Self { head: part.head(), has_long_int: part.columns().iter().map(has_long_int).collect() }
    }

    /// Nothing if the part below has another number of columns.
    pub fn above(mut self, below: &Self) -> Option<Self> {
        (self.head.cols() == below.head.cols()).then_some(())?;
        for (col, has_long_int) in self.has_long_int.iter_mut().enumerate() {
            *has_long_int |= below.has_long_int[col];
            let own = self.head.column(col);
            let kind = own.kind().widen(below.head.column(col).kind());
            let kind = if kind == ColumnType::Fp32 && *has_long_int { ColumnType::Fp64 } else { kind };
            self.head.replace_column(col, Column::empty(own.pool(), kind));
        }
        Some(self)
    }
}

/// The cells in the type of `head`. A type that nobody chose is one for the numbers of a matrix.
pub(crate) fn recast(column: Column, head: &Column) -> Result<Column> {
    if column.kind() == head.kind() || !head.metadata.is_inferred || !head.kind().is_decimal() {
        return column.converted(head.kind());
    }
    Column::from_cells(column.pool(), head.kind(), column.cells().map(|cell| cell.number().map_or(cell, Cell::Float)))
}

/// The rows of the parts, under the names and in the types of `head`.
pub fn under(head: &Frame, parts: &[Frame]) -> Result<Frame> {
    head.map_columns(parts.iter().map(Frame::rows).sum(), |col, head| {
        let runs = parts.iter().map(|part| recast(part.column(col).clone(), head)).collect::<Result<Vec<_>>>()?;
        let mut column = Column::concatenate(head.pool(), head.kind(), runs)?;
        column.metadata = head.metadata.clone();
        Ok(column)
    })
}
