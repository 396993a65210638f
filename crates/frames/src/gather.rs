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
    let of_chunk = |chunk| {
        let mut run = Column::empty(pool, kind);
        run.push_chunk(chunk).map(|()| run)
    };
    let cell_by_cell = |rows: &[u32]| {
        let mut builder = ColumnBuilder::with_capacity(pool, kind, rows.len(), 0);
        column.cells_at(rows).try_for_each(|cell| builder.push(cell))?;
        builder.finish()
    };
    let only_drops_some = 2 * rows.len() > column.len() && rows.last() < Some(&NONE) && rows.is_sorted_by(|a, b| a < b);
    let runs = if only_drops_some {
        // A chunk that keeps most of its cells copies its text in one piece.
        let chunks = column.chunks();
        each_index(chunks.len(), rows.len() / chunks.len().max(1), |at| {
            interrupt::poll();
            let (end, ref chunk) = chunks[at];
            let top = end - chunk.len();
            let [from, to] = [top, end].map(|bound| rows.partition_point(|&row| (row as usize) < bound));
            if chunk.is_coded() || 2 * (to - from) < chunk.len() {
                return cell_by_cell(&rows[from..to]);
            }
            of_chunk(chunk.picked(&rows[from..to], top))
        })?
    } else {
        // Where each cell is taken several times, it pays to lay them all out in one piece first.
        let is_repeated = rows.len() >= CHUNK_CELLS.max(4 * column.len());
        let source = if is_repeated { Chunk::for_picking(pool, kind, column.cells())? } else { None };
        each_index(rows.len().div_ceil(CHUNK_CELLS), CHUNK_CELLS, |run| {
            interrupt::poll();
            let rows = &rows[run * CHUNK_CELLS..rows.len().min((run + 1) * CHUNK_CELLS)];
            source.as_ref().map_or_else(|| cell_by_cell(rows), |source| of_chunk(source.picked(rows, 0)))
        })?
    };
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
    fn dropping_rows_keeps_the_others_in_plain_and_coded_chunks() {
        let pool = Pool::for_tests();
        let rows: Vec<_> = (0..100_000).filter(|row| row % 9 != 0 && !(33_000..60_000).contains(row)).collect();
        for kind in [ColumnType::String, ColumnType::Fp64] {
            let cells = (0..100_000).map(|row| if row % 7 == 0 { Cell::Null } else { Cell::Int(row % 100) });
            let column = Column::from_cells(&pool, kind, cells).unwrap();
            for column in [column.recoded(Chunk::coded).unwrap(), column] {
                assert!(gather(&column, &rows).unwrap().cells().eq(rows.iter().map(|&row| column.get(row as usize))));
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
