//! The innermost loop of a dense product: a tile of the result, summed in registers.
#![allow(unsafe_code)]

use super::lanes::{LINE, Lanes, Zeros, dispatch, prefetch};
use super::target::Target;
use super::{Mode, View};

/// The most vectors in a row of a tile.
pub(super) const TILE_VECTORS: usize = 3;

/// The rows of a tile: as many as leave a few registers for the operands.
pub(super) fn tile_rows() -> usize {
    dispatch!(|lanes| rows_for(lanes))
}

#[inline(always)]
fn rows_for<L: Lanes>(_: L) -> usize {
    if L::REGISTERS >= 32 { 8 } else { 4 }
}

/// A left operand, read in strips of [`tile_rows`] rows.
#[derive(Clone, Copy)]
pub(super) struct Strips<'a> {
    cells: &'a [f64],
    rows: usize,
    depth: usize,
    row_step: usize,
    depth_step: usize,
    /// The distance between strips, divided by the rows of one.
    start_step: usize,
}

impl<'a> Strips<'a> {
    pub fn in_place(a: View<'a>) -> Self {
        let (row_step, depth_step) = (a.row_step(), a.col_step());
        Self { cells: a.cells(), rows: a.rows(), depth: a.cols(), row_step, depth_step, start_step: row_step }
    }

    /// Whole strips that follow each other, each stored by columns.
    pub fn packed(cells: &'a [f64], rows: usize, depth: usize) -> Self {
        let height = tile_rows();
        assert_eq!(cells.len(), rows.next_multiple_of(height) * depth);
        Self { cells, rows, depth, row_step: 1, depth_step: height, start_step: depth }
    }
}

/// Multiplies the first rows of `a`, as many as `out` has, by a panel whose rows are the fewest whole vectors that
/// cover a row of `out`.
pub(super) fn multiply_panel(out: Target, a: Strips, panel: View, mode: Mode, zeros: Zeros) {
    dispatch!(zeros, |lanes| with_height(lanes, out, a, panel, mode));
}

#[inline(always)]
fn with_height<L: Lanes>(lanes: L, out: Target, a: Strips, panel: View, mode: Mode) {
    if const { L::REGISTERS >= 32 } {
        with_width::<L, 8>(lanes, out, a, panel, mode);
    } else {
        with_width::<L, 4>(lanes, out, a, panel, mode);
    }
}

#[inline(always)]
fn with_width<L: Lanes, const ROWS: usize>(lanes: L, out: Target, a: Strips, panel: View, mode: Mode) {
    match out.cols().div_ceil(L::COUNT) {
        1 => tiles::<L, ROWS, 1>(lanes, out, a, panel, mode),
        2 => tiles::<L, ROWS, 2>(lanes, out, a, panel, mode),
        _ => tiles::<L, ROWS, TILE_VECTORS>(lanes, out, a, panel, mode),
    }
}

// Indices keep the sums in registers, and are several times quicker than iterators in an unoptimized build.
#[allow(clippy::needless_range_loop)]
#[inline(always)]
fn tiles<L: Lanes, const ROWS: usize, const VECTORS: usize>(
    lanes: L,
    mut out: Target,
    a: Strips,
    panel: View,
    mode: Mode,
) {
    assert!(ROWS == rows_for(lanes) && out.rows() <= a.rows && out.cols().div_ceil(L::COUNT) == VECTORS);
    assert!(panel.has_whole_rows() && panel.rows() == a.depth && panel.cols() == VECTORS * L::COUNT);
    for top in (0..out.rows()).step_by(ROWS) {
        let height = ROWS.min(out.rows() - top);
        let mut left = [a.cells.as_ptr(); ROWS];
        for row in 0..ROWS {
            // A short strip repeats its last row.
            let row_in_strip = row.min(height - 1);
            left[row] = left[row].wrapping_add(top * a.start_step + row_in_strip * a.row_step);
            let cells = out.row(top + row_in_strip);
            for line in 0..(VECTORS * L::COUNT).div_ceil(LINE) {
                prefetch(cells, line * LINE);
            }
            prefetch(cells, VECTORS * L::COUNT - 1);
        }

        let mut sums = [[lanes.zero(); VECTORS]; ROWS];
        let mut right = panel.cells().as_ptr();
        for step in 0..a.depth {
            // SAFETY: this is row `step` of the panel, which has that many rows of `VECTORS` vectors.
            let vectors = unsafe { right.cast::<[L::Vector; VECTORS]>().read_unaligned() };
            right = right.wrapping_add(panel.row_step());
            for row in 0..ROWS {
                // SAFETY: the row is below `a.rows` and the step below `a.depth`; `Strips` holds all such cells.
                let factor = lanes.splat(unsafe { *left[row].add(step * a.depth_step) });
                for vector in 0..VECTORS {
                    sums[row][vector] = lanes.mul_add(factor, vectors[vector], sums[row][vector]);
                }
            }
        }

        for row in 0..ROWS {
            if row < height {
                write_row(lanes, out.row(top + row), sums[row], mode);
            }
        }
    }
}

/// Writes vectors to a row that ends in the last of them.
#[inline(always)]
pub(super) fn write_row<L: Lanes, const VECTORS: usize>(
    lanes: L,
    out: &mut [f64],
    sums: [L::Vector; VECTORS],
    mode: Mode,
) {
    for (vector, &sum) in sums.iter().enumerate() {
        let cells = &mut out[vector * L::COUNT..];
        if vector + 1 < VECTORS || cells.len() >= L::COUNT {
            let value = if mode == Mode::Add { lanes.add(lanes.load(cells), sum) } else { sum };
            lanes.store(cells, value);
        } else {
            let value = if mode == Mode::Add { lanes.add(lanes.load_partial(cells), sum) } else { sum };
            lanes.store_partial(cells, value);
        }
    }
}
