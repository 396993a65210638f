//! Eigenvalues, singular values and the square root. These iterate, so cells that are not finite are refused.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::matmul::matmul;
use faer::linalg::svd::{self as faer_svd, ComputeSvdVectors::Thin, SvdParams};
use faer::{Accum, Auto, Mat, MatRef, Par};

use crate::support::{by_rows, largest_magnitude, parallelism, require_finite, require_symmetric, unit_for, volume};
use crate::{Failure, Result};

#[derive(Debug)]
pub struct Eigen {
    /// Ascending. Of a complex value, the real part.
    pub values: Vec<f64>,
    /// The imaginary part of each value, or 0 if rounding explains it.
    pub imaginary: Vec<f64>,
    /// One column of length 1 for each value. A complex pair has the real and the imaginary part of its vector.
    pub vectors: Vec<f64>,
}

/// `A = U diag(values) Vᵀ`, with as many columns in `U` and `V` as the shorter side of `A` is long.
#[derive(Debug)]
pub struct Svd {
    pub u: Vec<f64>,
    /// Descending.
    pub values: Vec<f64>,
    pub v: Vec<f64>,
}

pub fn eigen(a: &[f64], n: usize) -> Result<Eigen> {
    let (scaled, unit) = near_one(a, n, n)?;
    let (values, imaginary, vectors) = match require_symmetric(a, n, rounding_error(n)) {
        Ok(()) => symmetric_eigen(scaled.as_ref()).map(|(values, vectors)| (values, vec![0.0; n], vectors))?,
        Err(_) => general_eigen(scaled.as_ref())?,
    };
    let mut order: Vec<usize> = (0..n).collect();
    order.sort_by(|&left, &right| values[left].total_cmp(&values[right]));
    let mut cells = Vec::with_capacity(n * n);
    (0..n).for_each(|row| cells.extend(order.iter().map(|&col| vectors[(row, col)])));
    let [values, imaginary] = [values, imaginary].map(|parts| order.iter().map(|&col| parts[col] * unit).collect());
    Ok(Eigen { values, imaginary, vectors: cells })
}

/// The symmetric `S` with `S S = A`. An eigenvalue that is negative by rounding alone counts as zero.
pub fn square_root(a: &[f64], n: usize) -> Result<Vec<f64>> {
    let (scaled, unit) = near_one(a, n, n)?;
    require_symmetric(a, n, rounding_error(n))?;
    let (values, mut half) = symmetric_eigen(scaled.as_ref())?;
    let noise = rounding_error(n) * largest_magnitude(&values);
    for (col, &value) in values.iter().enumerate() {
        if value < -noise {
            return Err(Failure::NegativeEigenvalue(value * unit));
        }
        let weight = (value.max(0.0).sqrt() * unit.sqrt()).sqrt();
        half.col_as_slice_mut(col).iter_mut().for_each(|cell| *cell *= weight);
    }
    let mut root = Mat::zeros(n, n);
    matmul(root.as_mut(), Accum::Replace, half.as_ref(), half.transpose(), 1.0, effort(n, n));
    Ok(by_rows(root.as_ref()))
}

pub fn svd(a: &[f64], rows: usize, cols: usize) -> Result<Svd> {
    if a.is_empty() {
        return Ok(Svd { u: Vec::new(), values: Vec::new(), v: Vec::new() });
    }
    let (scaled, unit) = near_one(a, rows, cols)?;
    let (count, par) = (rows.min(cols), effort(rows, cols));
    let (mut u, mut values, mut v) = (Mat::zeros(rows, count), Diag::zeros(count), Mat::zeros(cols, count));
    let (usual, long_side): (SvdParams, _) = (Auto::<f64>::auto(), rows.max(cols) as f64);
    for params in [usual, SvdParams { qr_ratio_threshold: f64::INFINITY, ..usual }] {
        let mut scratch = MemBuffer::new(faer_svd::svd_scratch::<f64>(rows, cols, Thin, Thin, par, params.into()));
        let stack = MemStack::new(&mut scratch);
        faer_svd::svd(scaled.as_ref(), values.as_mut(), Some(u.as_mut()), Some(v.as_mut()), par, stack, params.into())
            .map_err(|_| Failure::NoConvergence)?;
        // faer starts on a long matrix with its QR, which drops what a column adds to the others if that is below 16
        // roundings for each row. A value is then about 0, and the slower way without it keeps those digits.
        let has_used_qr = long_side / count as f64 > params.qr_ratio_threshold;
        if !has_used_qr || values[count - 1] > 32.0 * long_side * f64::EPSILON * values[0] {
            break;
        }
    }
    let values = values.column_vector().iter().map(|value| value * unit).collect();
    Ok(Svd { u: by_rows(u.as_ref()), values, v: by_rows(v.as_ref()) })
}

/// How far, relatively, the cells of a computed symmetric matrix may be from their mirror images.
fn rounding_error(n: usize) -> f64 {
    10.0 * (n * n) as f64 * f64::EPSILON
}

/// These decompositions take several times the work of a product.
fn effort(rows: usize, cols: usize) -> Par {
    parallelism(volume(rows, cols, 4 * rows.min(cols)))
}

/// The matrix in a unit that brings its largest cell near 1, and that unit.
fn near_one(a: &[f64], rows: usize, cols: usize) -> Result<(Mat<f64>, f64)> {
    require_finite(a)?;
    let unit = unit_for(largest_magnitude(a));
    Ok((Mat::from_fn(rows, cols, |row, col| a[row * cols + col] / unit), unit))
}

fn symmetric_eigen(a: MatRef<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let (n, par) = (a.nrows(), effort(a.nrows(), a.ncols()));
    let (mut values, mut vectors) = (Diag::zeros(n), Mat::zeros(n, n));
    if n > 0 {
        let needs = evd::self_adjoint_evd_scratch::<f64>(n, ComputeEigenvectors::Yes, par, Default::default());
        let mut scratch = MemBuffer::new(needs);
        let stack = MemStack::new(&mut scratch);
        evd::self_adjoint_evd(a, values.as_mut(), Some(vectors.as_mut()), par, stack, Default::default())
            .map_err(|_| Failure::NoConvergence)?;
    }
    Ok((values.column_vector().iter().copied().collect(), vectors))
}

/// The real parts, the imaginary parts and the vectors.
fn general_eigen(a: MatRef<f64>) -> Result<(Vec<f64>, Vec<f64>, Mat<f64>)> {
    let (n, par) = (a.nrows(), effort(a.nrows(), a.ncols()));
    let (mut real, mut imaginary, mut vectors) = (Diag::zeros(n), Diag::zeros(n), Mat::zeros(n, n));
    let needs = evd::evd_scratch::<f64>(n, ComputeEigenvectors::No, ComputeEigenvectors::Yes, par, Default::default());
    let mut scratch = MemBuffer::new(needs);
    let stack = MemStack::new(&mut scratch);
    evd::evd_real(a, real.as_mut(), imaginary.as_mut(), None, Some(vectors.as_mut()), par, stack, Default::default())
        .map_err(|_| Failure::NoConvergence)?;
    // The vectors of a nearly defective matrix come out enormous.
    let mut first = 0;
    while first < n {
        let width = if imaginary[first] == 0.0 { 1 } else { 2.min(n - first) };
        let length = vectors.subcols(first, width).norm_l2();
        (first..first + width)
            .for_each(|col| vectors.col_as_slice_mut(col).iter_mut().for_each(|cell| *cell /= length));
        first += width;
    }
    // Rounding splits a repeated real value into a pair, by up to the root of the precision.
    let real: Vec<f64> = real.column_vector().iter().copied().collect();
    let noise = |real: f64| rounding_error(n) + 4.0 * f64::EPSILON.sqrt() * real.abs();
    let parts = imaginary.column_vector().iter().zip(&real);
    let imaginary = parts.map(|(&part, &real)| if part.abs() <= noise(real) { 0.0 } else { part }).collect();
    Ok((real, imaginary, vectors))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, identity, positive_definite, product, random, transposed};

    fn times_diagonal(matrix: &[f64], values: &[f64]) -> Vec<f64> {
        matrix.iter().zip(values.iter().cycle()).map(|(cell, value)| cell * value).collect()
    }

    fn checked_eigen(a: &[f64], n: usize) -> Eigen {
        let found = eigen(a, n).unwrap();
        assert!(found.values.is_sorted());
        assert_close(&product(a, &found.vectors, n, n, n), &times_diagonal(&found.vectors, &found.values));
        found
    }

    #[test]
    fn a_symmetric_matrix_has_orthonormal_vectors() {
        for n in [0, 1, 2, 9, 130] {
            for a in [positive_definite(n), vec![0.0; n * n], vec![1.0; n * n], identity(n)] {
                let vectors = checked_eigen(&a, n).vectors;
                assert_close(&product(&transposed(&vectors, n, n), &vectors, n, n, n), &identity(n));
            }
        }
    }

    #[test]
    fn other_matrices_give_real_parts() {
        assert_close(&checked_eigen(&[4.0, 1.0, 2.0, 3.0], 2).values, &[2.0, 5.0]);
        assert_close(&eigen(&[1.0, -2.0, 2.0, 1.0], 2).unwrap().values, &[1.0, 1.0]);
        assert_close(&eigen(&[1.0, -2.0, 2.0, 1.0], 2).unwrap().imaginary, &[2.0, -2.0]);
        let a = random(30, 30);
        assert_close(&[eigen(&a, 30).unwrap().values.iter().sum()], &[a.iter().step_by(31).sum()]);
    }

    #[test]
    fn a_defective_matrix_has_finite_vectors() {
        checked_eigen(&[1.0, 1.0, 0.0, 1.0], 2);
        checked_eigen(&[0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0], 3);
    }

    #[test]
    fn singular_values_descend_and_rebuild_the_matrix() {
        for (rows, cols) in [(0, 2), (1, 1), (1, 5), (6, 4), (4, 6), (40, 5), (131, 130)] {
            for a in [random(rows, cols), vec![0.0; rows * cols], vec![1.0; rows * cols]] {
                let (Svd { u, values, v }, count) = (svd(&a, rows, cols).unwrap(), rows.min(cols));
                assert!(values.iter().rev().is_sorted());
                let scaled = times_diagonal(&u, &values);
                assert_close(&product(&scaled, &transposed(&v, cols, count), rows, count, cols), &a);
                assert_close(&product(&transposed(&u, rows, count), &u, count, rows, count), &identity(count));
            }
        }
    }

    #[test]
    fn a_tall_matrix_may_repeat_columns() {
        let mut a = random(60, 12);
        a.chunks_exact_mut(12).for_each(|row| (row[0], row[3], row[7]) = (0.0, row[2], row[1] + row[2]));
        let Svd { u, values, v } = svd(&a, 60, 12).unwrap();
        assert_close(&values[9..], &[0.0; 3]);
        assert_close(&product(&times_diagonal(&u, &values), &transposed(&v, 12, 12), 60, 12, 12), &a);
    }

    #[test]
    fn a_long_matrix_keeps_what_parts_two_of_its_lines() {
        let (rows, mut tall) = (20_000, random(20_000, 4));
        tall.chunks_exact_mut(4).for_each(|row| row[2] = row[0] + 1e-11 * row[2]);
        for (a, rows, cols) in [(transposed(&tall, rows, 4), 4, rows), (tall, rows, 4)] {
            let Svd { u, values, v } = svd(&a, rows, cols).unwrap();
            let rebuilt = product(&times_diagonal(&u, &values), &transposed(&v, cols, 4), rows, 4, cols);
            assert!(rebuilt.iter().zip(&a).all(|(own, wanted)| (own - wanted).abs() < 1e-13));
            assert!((1e-10..1e-8).contains(&values[3]), "{values:?}");
        }
    }

    #[test]
    fn extreme_magnitudes_do_not_overflow() {
        for unit in [1e-300, 1e300] {
            let a = [2.0 * unit, unit, unit, 2.0 * unit];
            assert_close(&times_diagonal(&eigen(&a, 2).unwrap().values, &[1.0 / unit]), &[1.0, 3.0]);
            assert_close(&times_diagonal(&svd(&a, 2, 2).unwrap().values, &[1.0 / unit]), &[3.0, 1.0]);
        }
        assert_eq!(svd(&[f64::INFINITY], 1, 1).unwrap_err(), Failure::NotFinite);
        assert_eq!(eigen(&[f64::NAN], 1).unwrap_err(), Failure::NotFinite);
    }

    #[test]
    fn a_square_root_squares_to_its_matrix() {
        for a in [positive_definite(6), vec![1.0; 36]] {
            let root = square_root(&a, 6).unwrap();
            assert_close(&product(&root, &root, 6, 6, 6), &a);
        }
        assert_eq!(square_root(&[-4.0], 1).unwrap_err(), Failure::NegativeEigenvalue(-4.0));
    }
}
