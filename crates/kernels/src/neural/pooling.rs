//! The maximum or the average of each window.

use std::array::from_fn;
use std::ops::Range;

use ferrodml_error::Result;

use super::batch::{rows_per_task, write_runs};
use super::{Axis, Geometry};
use crate::simd::vectorized;
use crate::{Dense, Matrix, Pool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pooling {
    /// Ignores the padding. NaN wins, and a window of nothing but padding gives the most negative finite double.
    Max,
    /// As `Max`, but tied cells share the gradient equally.
    SharedMax,
    /// Counts the padding as zeros.
    Average,
}

pub fn pool_forward(pool: &Pool, pooling: Pooling, geometry: &Geometry, images: &Matrix) -> Result<Dense> {
    geometry.check_input(images.shape())?;
    let (images, area) = (images.to_dense(pool)?, geometry.window_plane() as f64);
    write_runs(pool, geometry.output_shape(geometry.channels), step(geometry), |rows, out| {
        let cells = images.row_run(rows);
        match pooling {
            Pooling::Max | Pooling::SharedMax if halves(geometry) => max_of_squares(cells, geometry.width.input, out),
            Pooling::Max | Pooling::SharedMax => for_windows(geometry, out.len(), |output, window| {
                let runs = window.runs().map(|run| cells[run].iter().copied().fold(f64::NEG_INFINITY, larger));
                out[output] = runs.reduce(larger).unwrap_or(f64::MIN);
            }),
            Pooling::Average => for_windows(geometry, out.len(), |output, window| {
                out[output] = window.runs().fold(0.0, |sum, run| sum + cells[run].iter().sum::<f64>()) / area;
            }),
        }
        Ok(())
    })
}

/// The gradient of the images. That of [`Pooling::Max`] goes to the first cell that has the maximum, in row order.
pub fn pool_backward(
    pool: &Pool,
    pooling: Pooling,
    geometry: &Geometry,
    images: &Matrix,
    dout: &Matrix,
) -> Result<Dense> {
    geometry.check_input(images.shape())?;
    geometry.check_output_gradient(dout.shape(), geometry.channels)?;
    let (images, dout, area) = (images.to_dense(pool)?, dout.to_dense(pool)?, geometry.window_plane() as f64);
    write_runs(pool, images.shape(), step(geometry), |rows, out| {
        let (cells, gradients) = (images.row_run(rows.clone()), dout.row_run(rows));
        if pooling != Pooling::Average && halves(geometry) {
            let in_squares = if pooling == Pooling::Max { route_in_squares } else { share_in_squares };
            in_squares(cells, gradients, geometry.width.input, out);
            return Ok(());
        }
        out.fill(0.0);
        for_windows(geometry, gradients.len(), |output, window| match pooling {
            Pooling::Max => {
                if let Some(winner) = window.first_maximum(cells) {
                    out[winner] += gradients[output];
                }
            }
            Pooling::SharedMax => {
                let (ties, count) = window.maxima(cells);
                ties.for_each(|position| out[position] += gradients[output] / count);
            }
            Pooling::Average => {
                let share = gradients[output] / area;
                window.runs().for_each(|run| out[run].iter_mut().for_each(|cell| *cell += share));
            }
        });
        Ok(())
    })
}

/// For each window, the mean of `values` where `images` has its maximum. It is the transpose of the gradient of
/// [`Pooling::SharedMax`].
pub fn mean_at_maxima(pool: &Pool, geometry: &Geometry, images: &Matrix, values: &Matrix) -> Result<Dense> {
    [images, values].iter().try_for_each(|input| geometry.check_input(input.shape()))?;
    let (images, values) = (images.to_dense(pool)?, values.to_dense(pool)?);
    write_runs(pool, geometry.output_shape(geometry.channels), step(geometry), |rows, out| {
        let (cells, values) = (images.row_run(rows.clone()), values.row_run(rows));
        for_windows(geometry, out.len(), |output, window| {
            let (ties, count) = window.maxima(cells);
            out[output] = ties.map(|position| values[position] / count).sum();
        });
        Ok(())
    })
}

fn step(geometry: &Geometry) -> usize {
    rows_per_task(geometry.images, geometry.patch().saturating_mul(geometry.output_plane()))
}

/// The part of a window that is not padding, among the rows of consecutive channels and images.
struct Window {
    rows: Range<usize>,
    cols: Range<usize>,
    width: usize,
}

impl Window {
    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let rows = if self.cols.is_empty() { 0..0 } else { self.rows.clone() };
        rows.map(|row| row * self.width + self.cols.start..row * self.width + self.cols.end)
    }

    /// The cells that have the maximum, and their number. A window with NaN has none.
    fn maxima(&self, cells: &[f64]) -> (impl Iterator<Item = usize>, f64) {
        let best = self.runs().flatten().map(|position| cells[position]).fold(f64::NEG_INFINITY, larger);
        let ties = move || self.runs().flatten().filter(move |&position| cells[position] == best);
        (ties(), ties().count() as f64)
    }

    fn first_maximum(&self, cells: &[f64]) -> Option<usize> {
        let mut winner = self.runs().next()?.start;
        let mut best = cells[winner];
        for run in self.runs() {
            for (position, &cell) in run.clone().zip(&cells[run]) {
                winner = std::hint::select_unpredictable(beats(cell, best), position, winner);
                best = larger(best, cell);
            }
        }
        Some(winner)
    }
}

/// Calls `visit` with the number and the window of each of `outputs` cells, which fill whole channels.
fn for_windows(geometry: &Geometry, outputs: usize, mut visit: impl FnMut(usize, Window)) {
    let (height, width) = (geometry.height, geometry.width);
    let (out_height, out_width) = (height.output(), width.output());
    for plane in 0..outputs / (out_height * out_width) {
        for out_row in 0..out_height {
            let (rows, top) = (height.covered(out_row), plane * height.input);
            for out_col in 0..out_width {
                let window =
                    Window { rows: top + rows.start..top + rows.end, cols: width.covered(out_col), width: width.input };
                visit((plane * out_height + out_row) * out_width + out_col, window);
            }
        }
    }
}

/// Whether the windows are 2 x 2 and tile the image, as in most networks.
fn halves(geometry: &Geometry) -> bool {
    let halves = |axis: Axis| (axis.window, axis.stride, axis.padding) == (2, 2, 0) && axis.input.is_multiple_of(2);
    halves(geometry.height) && halves(geometry.width)
}

/// All ones if `holds`. Which cell of a window wins is unpredictable, so masks take the place of branches.
#[inline(always)]
fn mask(holds: bool) -> u64 {
    u64::from(holds).wrapping_neg()
}

/// NaN if either is.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    f64::from_bits((if a > b { a } else { b }).to_bits() | mask(a.is_nan()))
}

#[inline(always)]
fn beats(later: f64, earlier: f64) -> bool {
    (later > earlier) | (later.is_nan() & !earlier.is_nan())
}

vectorized! {
    fn max_of_squares(cells: &[f64], width: usize, out: &mut [f64]) {
        for (rows, out) in cells.chunks_exact(2 * width).zip(out.chunks_exact_mut(width / 2)) {
            let (top, bottom) = rows.split_at(width);
            for (out, (&[a, b], &[c, d])) in out.iter_mut().zip(top.as_chunks().0.iter().zip(bottom.as_chunks().0)) {
                *out = larger(larger(a, c), larger(b, d));
            }
        }
    }
}

/// The gradients of the two rows of `N / 2` squares. With a fixed number of lanes, even the short rows of an image get
/// vector code, which has no branches.
#[inline(always)]
fn shares<const N: usize>(top: [f64; N], bottom: [f64; N], gradients: &[f64]) -> [[f64; N]; 2] {
    let of_columns: [f64; N] = from_fn(|lane| larger(top[lane], bottom[lane]));
    let best: [f64; N] = from_fn(|lane| larger(of_columns[lane], of_columns[lane ^ 1]));
    let where_best = |cells: [f64; N], values: [f64; N]| -> [f64; N] {
        from_fn(|lane| f64::from_bits(values[lane].to_bits() & mask(cells[lane] == best[lane])))
    };
    let (above, below) = (where_best(top, [1.0; N]), where_best(bottom, [1.0; N]));
    let counts: [f64; N] = from_fn(|lane| above[lane] + below[lane]);
    let shares = from_fn(|lane| gradients[lane / 2] / (counts[lane] + counts[lane ^ 1]));
    [where_best(top, shares), where_best(bottom, shares)]
}

vectorized! {
    fn share_in_squares(cells: &[f64], gradients: &[f64], width: usize, out: &mut [f64]) {
        let bands = cells.chunks_exact(2 * width).zip(out.chunks_exact_mut(2 * width));
        for ((rows, out), gradients) in bands.zip(gradients.chunks_exact(width / 2)) {
            let ((top, bottom), (top_out, bottom_out)) = (rows.split_at(width), out.split_at_mut(width));
            let pairs = top.as_chunks::<4>().0.iter().zip(bottom.as_chunks().0).zip(gradients.as_chunks::<2>().0);
            let outs = top_out.as_chunks_mut().0.iter_mut().zip(bottom_out.as_chunks_mut().0);
            for (((&top, &bottom), gradients), (top_out, bottom_out)) in pairs.zip(outs) {
                [*top_out, *bottom_out] = shares(top, bottom, gradients);
                // Or the compiler would vectorize across rounds, and leave short rows to scalar code.
                std::hint::black_box(());
            }
            if !width.is_multiple_of(4) {
                let last = |row: &[f64]| [row[width - 2], row[width - 1]];
                let [above, below] = shares(last(top), last(bottom), &gradients[width / 2 - 1..]);
                top_out[width - 2..].copy_from_slice(&above);
                bottom_out[width - 2..].copy_from_slice(&below);
            }
        }
    }
}

/// The winner is found by arithmetic on positions, which a compiler does not turn into branches.
fn route_in_squares(cells: &[f64], gradients: &[f64], width: usize, out: &mut [f64]) {
    out.fill(0.0);
    let bands = cells.chunks_exact(2 * width).zip(out.chunks_exact_mut(2 * width));
    for ((rows, out), gradients) in bands.zip(gradients.chunks_exact(width / 2)) {
        for (square, &gradient) in gradients.iter().enumerate() {
            let better = |left: usize| left + usize::from(beats(rows[left + 1], rows[left]));
            let (top, bottom) = (better(2 * square), better(2 * square + width));
            out[std::hint::select_unpredictable(beats(rows[bottom], rows[top]), bottom, top)] = gradient;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::neural::testing::{assert_gradient, axis, dot, random};

    fn forward(pooling: Pooling, geometry: &Geometry, images: &Dense) -> Dense {
        pool_forward(&Pool::for_tests(), pooling, geometry, &images.clone().into()).unwrap()
    }

    fn backward(pooling: Pooling, geometry: &Geometry, images: &Dense, dout: &Dense) -> Dense {
        pool_backward(&Pool::for_tests(), pooling, geometry, &images.clone().into(), &dout.clone().into()).unwrap()
    }

    #[test]
    fn padding_is_ignored_by_the_maximum_and_zero_to_the_average() {
        let geometry = Geometry::new(1, 1, axis(1, 1, 1, 0), axis(2, 2, 1, 2)).unwrap();
        let image = Dense::from_rows(&[[-4.0, -2.0]]);
        assert_eq!(forward(Pooling::Max, &geometry, &image).cells(), [f64::MIN, -4.0, -2.0, -2.0, f64::MIN]);
        assert_eq!(forward(Pooling::Average, &geometry, &image).cells(), [0.0, -2.0, -3.0, -1.0, 0.0]);
    }

    #[test]
    fn the_first_maximum_or_nan_wins_in_both_kernels() {
        let values = [0.0, 1.0, f64::NAN];
        for stride in [1, 2] {
            let geometry = Geometry::new(1, 1, axis(2, 2, stride, 0), axis(2, 2, stride, 0)).unwrap();
            for case in 0..81 {
                let ranks = [case % 3, case / 3 % 3, case / 9 % 3, case / 27];
                let winner = ranks.iter().position(|rank| Some(rank) == ranks.iter().max()).unwrap();
                let image = Dense::from_rows(&[ranks.map(|rank| values[rank])]);
                assert_eq!(
                    forward(Pooling::Max, &geometry, &image).cells()[0].to_string(),
                    image.cells()[winner].to_string()
                );
                let routed = backward(Pooling::Max, &geometry, &image, &Dense::from_rows(&[[7.0]]));
                assert_eq!(routed.cells(), [0, 1, 2, 3].map(|cell| if cell == winner { 7.0 } else { 0.0 }));
            }
        }
    }

    #[test]
    fn the_gradients_are_the_slopes() {
        for (height, width) in [(axis(4, 2, 2, 0), axis(6, 2, 2, 0)), (axis(5, 3, 1, 1), axis(4, 2, 3, 1))] {
            let geometry = Geometry::new(2, 2, height, width).unwrap();
            let (images, dout) =
                (random(2, geometry.input_shape().cols, 1), random(2, geometry.output_shape(2).cols, 2));
            for pooling in [Pooling::Max, Pooling::SharedMax, Pooling::Average] {
                let loss = |images: &Dense| dot(&forward(pooling, &geometry, images), &dout);
                assert_gradient(backward(pooling, &geometry, &images, &dout).cells(), &images, loss);
            }
        }
    }
}
