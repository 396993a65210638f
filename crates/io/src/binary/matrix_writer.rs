//! Writing a matrix block by block.

use std::ops::Range;

use ferrodml_kernels::{Dense, Matrix, Pool, Result, Shape, Sparse};

use super::container::{Records, write_header};
use super::fields::put_count;
use super::{MATRIX, has_long_count, kind};
use crate::WriteOptions;
use crate::options::block_size;
use crate::output::{Output, PIECE_CELLS};

/// Up to this many blocks all are written, as SystemDS does. Beyond, empty ones are left out, so that the size of the
/// file follows the non-zeros.
const MOST_EMPTY_BLOCKS: usize = 1 << 16;

/// A row and a column within a block, and a value.
type Entry = (u32, u32, f64);

pub fn write_matrix(matrix: &Matrix, options: &WriteOptions, pool: &Pool, out: &mut Output) -> Result<()> {
    block_size(Some(options.block_size), None)?;
    let blocks = Blocks { shape: matrix.shape(), size: options.block_size };
    let grid = blocks.grid();
    write_header(&MATRIX, options.compress, out)?;
    let mut first = Records::new(options.compress, true);
    match matrix {
        _ if blocks.shape.cells() == 0 => {
            first.push(&[1, 1], |out| blocks.encode_entries(0, 0, &[], out))?;
            out.put(first.bytes)
        }
        Matrix::Dense(dense) => {
            let block_cells = blocks.shape_at(0, 0).cells();
            put_units(grid.cells(), block_cells, out, |indexes| {
                let _room = pool.reserve::<f64>(block_cells)?;
                let mut records = Records::new(options.compress, indexes.start == 0);
                for (down, across) in indexes.map(|index| (index / grid.cols, index % grid.cols)) {
                    records.push(&[down + 1, across + 1], |out| blocks.encode_dense(dense, down, across, out))?;
                }
                Ok(records.bytes)
            })
        }
        Matrix::Sparse(sparse) => put_units(grid.rows, sparse.nonzeros() / grid.rows, out, |strips| {
            let mut records = Records::new(options.compress, strips.start == 0);
            strips.into_iter().try_for_each(|down| blocks.push_strip(sparse, down, pool, &mut records))?;
            Ok(records.bytes)
        }),
    }
}

/// Puts the records of `count` units of `cells` each. Large units are made one by one, as each takes much memory.
fn put_units(
    count: usize,
    cells: usize,
    out: &mut Output,
    make: impl Fn(Range<usize>) -> Result<Vec<u8>> + Sync,
) -> Result<()> {
    if cells > 8 * PIECE_CELLS {
        return (0..count).try_for_each(|unit| out.put(make(unit..unit + 1)?));
    }
    out.put_pieces(count, PIECE_CELLS / cells.max(1), make)
}

struct Blocks {
    shape: Shape,
    size: usize,
}

impl Blocks {
    fn grid(&self) -> Shape {
        Shape::new(self.shape.rows.div_ceil(self.size), self.shape.cols.div_ceil(self.size))
    }

    fn span(&self, block: usize, extent: usize) -> Range<usize> {
        block * self.size..extent.min((block + 1) * self.size)
    }

    fn shape_at(&self, down: usize, across: usize) -> Shape {
        Shape::new(self.span(down, self.shape.rows).len(), self.span(across, self.shape.cols).len())
    }

    /// Adds the blocks of one row of blocks.
    fn push_strip(&self, sparse: &Sparse, down: usize, pool: &Pool, records: &mut Records) -> Result<()> {
        let rows = self.span(down, self.shape.rows);
        let count = sparse.entry_range(rows.clone()).len();
        let _room = pool.reserve::<[Entry; 3]>(count)?;
        let mut entries = Vec::with_capacity(count);
        for (within, row) in (0..).zip(rows) {
            entries.extend(sparse.entries(row).map(|(col, value)| (within, col as u32, value)));
        }
        let size = self.size as u32;
        entries.sort_by_key(|&(_, col, _)| col / size);
        let mut push = |across: usize, entries: &[Entry]| {
            records.push(&[down + 1, across + 1], |out| self.encode_entries(down, across, entries, out))
        };
        let keeps_empty = self.grid().cells() <= MOST_EMPTY_BLOCKS;
        // The first block is always there, and shows that the file has records at all.
        let written = if keeps_empty { self.grid().cols } else { usize::from(down == 0) };
        let mut next = 0;
        for block in entries.chunk_by_mut(|a, b| a.1 / size == b.1 / size) {
            let across = (block[0].1 / size) as usize;
            (next..across.min(written)).try_for_each(|empty| push(empty, &[]))?;
            block.iter_mut().for_each(|entry| entry.1 %= size);
            push(across, block)?;
            next = across + 1;
        }
        (next..written).try_for_each(|empty| push(empty, &[]))
    }

    fn encode_dense(&self, dense: &Dense, down: usize, across: usize, out: &mut Vec<u8>) -> Result<()> {
        let (shape, cols) = (self.shape_at(down, across), self.span(across, self.shape.cols));
        let rows = || self.span(down, self.shape.rows).map(|row| &dense.row(row)[cols.clone()]);
        let nonzeros = rows().map(|row| row.iter().filter(|&&cell| cell != 0.0).count()).sum();
        if choose_kind(shape, nonzeros) == kind::DENSE {
            put_head(out, shape, kind::DENSE);
            let start = out.len();
            out.resize(start + 8 * shape.cells(), 0);
            for (bytes, row) in out[start..].chunks_exact_mut(8 * shape.cols).zip(rows()) {
                bytes.as_chunks_mut().0.iter_mut().zip(row).for_each(|(bytes, cell)| *bytes = cell.to_be_bytes());
            }
            return Ok(());
        }
        let cells =
            (0..).zip(rows()).flat_map(|(row, cells)| (0..).zip(cells).map(move |(col, &cell)| (row, col, cell)));
        self.encode_entries(down, across, &cells.filter(|&(_, _, cell)| cell != 0.0).collect::<Vec<_>>(), out)
    }

    /// `entries` are in row order.
    fn encode_entries(&self, down: usize, across: usize, mut entries: &[Entry], out: &mut Vec<u8>) -> Result<()> {
        let shape = self.shape_at(down, across);
        let kind = choose_kind(shape, entries.len());
        put_head(out, shape, kind);
        match kind {
            kind::ULTRA_SPARSE => {
                put_count(out, entries.len());
                for &(row, col, value) in entries {
                    out.extend(row.to_be_bytes());
                    if shape.cols > 1 {
                        out.extend(col.to_be_bytes());
                    }
                    out.extend(value.to_be_bytes());
                }
            }
            kind::SPARSE => {
                out.extend(&(entries.len() as u64).to_be_bytes()[if has_long_count(shape) { 0.. } else { 4.. }]);
                for row in 0..shape.rows as u32 {
                    let own;
                    (own, entries) = entries.split_at(entries.iter().take_while(|entry| entry.0 == row).count());
                    put_count(out, own.len());
                    for &(_, col, value) in own {
                        out.extend(col.to_be_bytes());
                        out.extend(value.to_be_bytes());
                    }
                }
            }
            kind::DENSE => {
                let start = out.len();
                out.resize(start + 8 * shape.cells(), 0);
                let cells = out[start..].as_chunks_mut().0;
                for &(row, col, value) in entries {
                    cells[row as usize * shape.cols + col as usize] = value.to_be_bytes();
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn put_head(out: &mut Vec<u8>, shape: Shape, kind: u8) {
    put_count(out, shape.rows);
    put_count(out, shape.cols);
    out.push(kind);
}

/// The kind that SystemDS would write.
fn choose_kind(shape: Shape, nonzeros: usize) -> u8 {
    let (kind, bytes) = match nonzeros {
        0 => return kind::EMPTY,
        _ if nonzeros < shape.rows => (kind::ULTRA_SPARSE, nonzeros * if shape.cols == 1 { 12 } else { 16 }),
        _ => (kind::SPARSE, 4 * shape.rows + 12 * nonzeros),
    };
    if (nonzeros as f64) < 0.4 * shape.cells() as f64 && (4 + bytes) / 8 < shape.cells() { kind } else { kind::DENSE }
}
