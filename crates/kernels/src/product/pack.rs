//! Copies of operands in the order in which tiles read them.

use std::ops::Range;

use super::View;
use super::lanes::{LINE, Lanes, dispatch};
use super::target::Target;
use super::tasks::runs;
use crate::Shape;
use crate::simd::vectorized;

/// Room for packed operands, to be kept between products. It grows to a few megabytes at most.
#[derive(Debug, Default)]
pub struct Workspace {
    pub(super) left: Room,
    pub(super) right: Room,
    pub(super) turned: Room,
}

#[derive(Debug, Default)]
pub(super) struct Room(Vec<f64>);

impl Room {
    /// `len` cells of arbitrary content that start a cache line.
    pub fn take(&mut self, len: usize) -> &mut [f64] {
        if self.0.len() < len + LINE {
            self.0 = vec![0.0; len + LINE];
        }
        let start = cells_before_line(&self.0);
        &mut self.0[start..][..len]
    }

    /// The cells of a view of one row, copied only if they are not neighbours.
    pub fn gather<'a>(&'a mut self, row: View<'a>) -> &'a [f64] {
        if row.has_whole_rows() {
            return row.row(0);
        }
        let cells = self.take(row.cols());
        cells.iter_mut().enumerate().for_each(|(col, cell)| *cell = row.get(0, col));
        cells
    }
}

pub(super) fn cells_before_line(cells: &[f64]) -> usize {
    cells.as_ptr().addr().wrapping_neg() / size_of::<f64>() % LINE
}

/// Stores each of `panels`, which are runs of columns of `source`, by rows from `out[start * source.rows()]` on.
/// Rows are padded with zeros to a multiple of `unit`, which is a whole number of vectors.
pub(super) fn pack(out: &mut [f64], source: View, panels: impl Iterator<Item = Range<usize>> + Clone, unit: usize) {
    let depth = source.rows();
    if source.has_whole_rows() {
        return dispatch!(|lanes| pack_rows(lanes, out, source, panels, unit));
    }
    for cols in panels {
        let width = cols.len().next_multiple_of(unit);
        let cells = &mut out[cols.start * depth..][..width * depth];
        if cols.len() < width {
            cells.fill(0.0);
        }
        copy(Target::new(cells, Shape::new(depth, width)).part(0..depth, 0..cols.len()), source.col_run(cols));
    }
}

#[inline(always)]
fn pack_rows<L: Lanes>(
    lanes: L,
    out: &mut [f64],
    source: View,
    panels: impl Iterator<Item = Range<usize>> + Clone,
    unit: usize,
) {
    /// Few enough rows at a time for the processor to see that each is read from left to right.
    const BAND: usize = 8;
    let depth = source.rows();
    for top in (0..depth).step_by(BAND) {
        let band = source.row_run(top..depth.min(top + BAND));
        for cols in panels.clone() {
            let width = cols.len().next_multiple_of(unit);
            let (out, piece) = (&mut out[cols.start * depth + top * width..], band.col_run(cols));
            match width / L::COUNT {
                1 => pack_piece::<L, 1>(lanes, out, piece),
                2 => pack_piece::<L, 2>(lanes, out, piece),
                3 => pack_piece::<L, 3>(lanes, out, piece),
                4 => pack_piece::<L, 4>(lanes, out, piece),
                _ => unreachable!("panels and strips are at most four vectors wide"),
            }
        }
    }
}

#[inline(always)]
fn pack_piece<L: Lanes, const VECTORS: usize>(lanes: L, out: &mut [f64], piece: View) {
    let width = VECTORS * L::COUNT;
    for (row, out) in out[..piece.rows() * width].chunks_exact_mut(width).enumerate() {
        let cells = piece.row(row);
        if cells.len() == width {
            out.copy_from_slice(&cells[..width]);
            continue;
        }
        for at in (0..width).step_by(L::COUNT) {
            lanes.store(&mut out[at..], lanes.load_partial(&cells[at.min(cells.len())..]));
        }
    }
}

/// Copies `source`, which has the shape of `out` and may be transposed.
pub(super) fn copy(mut out: Target, source: View) {
    if source.has_whole_rows() {
        (0..out.rows()).for_each(|row| out.row(row).copy_from_slice(source.row(row)));
    } else {
        copy_transposed(&mut out, source.t());
    }
}

vectorized! {
    fn copy_transposed(out: &mut Target, source: View) {
        const SIDE: usize = 4;
        /// The rows of `source` whose cache lines are used up together.
        const BAND: usize = 64;
        let (rows, cols) = (out.rows(), out.cols());
        let (block_rows, block_cols) = (rows - rows % SIDE, cols - cols % SIDE);
        for band in runs(block_cols, BAND) {
            for top in (0..block_rows).step_by(SIDE) {
                let mut lines = out.row_group::<SIDE>(top);
                let mut at = band.start * source.row_step() + top;
                for left in band.clone().step_by(SIDE) {
                    let mut square = [[0.0; SIDE]; SIDE];
                    for cells in &mut square {
                        cells.copy_from_slice(&source.cells()[at..at + SIDE]);
                        at += source.row_step();
                    }
                    for (row, line) in lines.iter_mut().enumerate() {
                        let cells = [square[0][row], square[1][row], square[2][row], square[3][row]];
                        line[left..left + SIDE].copy_from_slice(&cells);
                    }
                }
            }
        }
        for row in if block_cols == cols { block_rows } else { 0 }..rows {
            let done = if row < block_rows { block_cols } else { 0 };
            for (col, cell) in out.row(row).iter_mut().enumerate().skip(done) {
                *cell = source.get(col, row);
            }
        }
    }
}
