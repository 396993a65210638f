//! Taking the cells of a column at many rows, in parallel.

use ferrodml_error::Result;
use ferrodml_kernels::interrupt;

use crate::chunk::{CHUNK_CELLS, Chunk};
use crate::tasks::each_index;
use crate::{Column, ColumnBuilder};

/// In place of a row or of a key's number: there is none.
pub(crate) const NONE: u32 = u32::MAX;

/// The cells at `rows`, which may repeat, with the column's type and metadata. [`NONE`] gives null.
pub(crate) fn gather(column: &Column, rows: &[u32]) -> Result<Column> {
    let (pool, kind) = (column.pool(), column.kind());
    // Where each cell is taken several times, it pays to lay them all out in one piece first.
    let is_repeated = rows.len() >= CHUNK_CELLS.max(4 * column.len());
    let source = if is_repeated { Chunk::for_picking(pool, kind, column.cells())? } else { None };
    let runs = each_index(rows.len().div_ceil(CHUNK_CELLS), CHUNK_CELLS.min(rows.len()), |run| {
        interrupt::poll();
        let rows = &rows[run * CHUNK_CELLS..rows.len().min((run + 1) * CHUNK_CELLS)];
        if let Some(source) = &source {
            let mut picked = Column::empty(pool, kind);
            return picked.push_chunk(source.picked(rows)).map(|()| picked);
        }
        let mut builder = ColumnBuilder::with_capacity(pool, kind, rows.len(), 0);
        column.cells_at(rows).try_for_each(|cell| builder.push(cell))?;
        builder.finish()
    })?;
    let mut gathered = Column::concatenate(pool, kind, runs)?;
    gathered.metadata = column.metadata.clone();
    Ok(gathered)
}

#[cfg(test)]
mod tests {
    use ferrodml_kernels::Pool;

    use super::*;
    use crate::{Cell, ColumnType};

    #[test]
    fn few_and_many_rows_give_the_cells_of_any_type() {
        let pool = Pool::for_tests();
        for (kind, len) in [(ColumnType::String, 50), (ColumnType::Int32, 50), (ColumnType::String, 40_000)] {
            let cells = (0..len).map(|row| if row % 7 == 0 { Cell::Null } else { Cell::Int(row % 20) });
            let column = Column::from_cells(&pool, kind, cells).unwrap();
            for count in [0, 9, 70_000] {
                let rows: Vec<_> = (0..count).map(|at| if at % 5 == 0 { NONE } else { at * 31 % len as u32 }).collect();
                let expected = rows.iter().map(|&row| if row == NONE { Cell::Null } else { column.get(row as usize) });
                assert!(gather(&column, &rows).unwrap().cells().eq(expected));
            }
        }
    }

    #[test]
    fn cells_that_share_their_text_change_alone() {
        let column = Column::from_cells(&Pool::for_tests(), ColumnType::String, [Cell::Text("same")]).unwrap();
        let mut gathered = gather(&column, &[0; CHUNK_CELLS]).unwrap();
        gathered.set(1, Cell::Text("new")).unwrap();
        assert!(gathered.cells_in(0..3).eq(["same", "new", "same"].map(Cell::Text)));
    }
}
