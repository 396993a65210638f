//! The `R` of a QR factorization alone. That of a stack of such triangles is the `R` of all their rows.

use ferrodml_error::Result;

use crate::simd::vectorized;
use crate::{Dense, Matrix, Pool, Shape, interrupt};

/// Square, with no negative cell on its diagonal.
pub fn triangle_of(pool: &Pool, matrix: &Matrix) -> Result<Dense> {
    with_rows(pool, Dense::filled(pool, Shape::new(matrix.cols(), matrix.cols()), 0.0)?, matrix)
}

/// The triangle of the rows that `above` is the triangle of, and of those of `matrix`.
pub(crate) fn with_rows(pool: &Pool, mut above: Dense, matrix: &Matrix) -> Result<Dense> {
    /// So many rows stay in the cache while they are reflected.
    const BAND_ROWS: usize = 128;
    let (cols, triangle) = (matrix.cols(), above.cells_mut(pool)?);
    let (mut band, mut line) = (pool.zeros(BAND_ROWS * cols)?, pool.zeros(cols)?);
    for top in (0..matrix.rows()).step_by(BAND_ROWS) {
        interrupt::poll();
        band.fill(0.0);
        for row in 0..BAND_ROWS.min(matrix.rows() - top) {
            matrix.copy_row(top + row, &mut line);
            band[row..].iter_mut().step_by(BAND_ROWS).zip(line.iter()).for_each(|(cell, &own)| *cell = own);
        }
        absorb(triangle, &mut band, cols);
    }
    for (at, row) in triangle.chunks_exact_mut(cols).enumerate().filter(|(at, row)| row[*at] < 0.0) {
        row[at..].iter_mut().for_each(|cell| *cell = -*cell);
    }
    Ok(above)
}

vectorized! {
    /// Reflects a band, which is stored by columns, into the triangle above it.
    fn absorb(triangle: &mut [f64], band: &mut [f64], cols: usize) {
        let rows = band.len() / cols;
        for col in 0..cols {
            let (own, later) = band[col * rows..].split_at_mut(rows);
            if own.iter().all(|&cell| cell == 0.0) {
                continue;
            }
            let (corner, right) = triangle[col * cols + col..(col + 1) * cols].split_first_mut().expect("it has a diagonal");
            // In this unit no square overflows or vanishes.
            let unit = own.iter().fold(corner.abs(), |largest, cell| largest.max(cell.abs()));
            own.iter_mut().for_each(|cell| *cell /= unit);
            let top = *corner / unit;
            let length = (top * top + dot(own, own)).sqrt().copysign(-top);
            let (lead, scale) = (top - length, 1.0 / (length * (top - length)));
            for (above, column) in right.iter_mut().zip(later.chunks_exact_mut(rows)) {
                let factor = scale * (lead * *above + dot(own, column));
                *above += factor * lead;
                column.iter_mut().zip(&*own).for_each(|(cell, own)| *cell += factor * own);
            }
            *corner = length * unit;
        }
    }
}

/// Of a multiple of 16 cells.
#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut lanes = [0.0; 16];
    for (a, b) in a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0) {
        (0..16).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.iter().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_the_products_of_the_columns_in_any_unit() {
        let (pool, mut random) = (Pool::for_tests(), fastrand::Rng::with_seed(1));
        let rows: Vec<_> = (0..300).map(|_| [random.f64(), 0.0, random.f64() - 0.5, 1.0]).collect();
        for unit in [1.0, 1e200, 1e-200] {
            let scaled: Vec<_> = rows.iter().map(|row| row.map(|cell| cell * unit)).collect();
            let triangle = triangle_of(&pool, &Dense::from_rows(&scaled).into()).unwrap();
            for (a, b) in (0..4).flat_map(|a| (0..4).map(move |b| (a, b))) {
                let found: f64 = (0..4).map(|row| triangle.row(row)[a] / unit * (triangle.row(row)[b] / unit)).sum();
                assert!((found - rows.iter().map(|row| row[a] * row[b]).sum::<f64>()).abs() < 1e-11);
            }
        }
    }
}
