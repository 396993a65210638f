//! Seeded matrices, and a comparison with a definition, for tests.

use crate::{Dense, Matrix, Pool, Shape};

/// The same small whole numbers, stored dense and stored sparse.
pub fn in_both_storages(rows: usize, cols: usize, density: f64) -> [Matrix; 2] {
    let mut random = fastrand::Rng::with_seed((rows * 31 + cols) as u64);
    let cell = |_| if random.f64() < density { f64::from(random.i32(-9..=9)) } else { 0.0 };
    both_storages(
        Dense::from_vec(&Pool::for_tests(), Shape::new(rows, cols), (0..rows * cols).map(cell).collect()).unwrap(),
    )
}

pub fn both_storages(dense: Dense) -> [Matrix; 2] {
    let dense = Matrix::from(dense);
    let sparse = dense.to_sparse(&Pool::for_tests()).unwrap();
    [dense, sparse.into()]
}

/// NaN counts as equal to NaN.
#[track_caller]
pub fn assert_cells(found: &Matrix, rows: usize, cols: usize, expected: impl Fn(usize, usize) -> f64) {
    assert_eq!(found.shape(), Shape::new(rows, cols));
    for (row, col) in (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col))) {
        let (found, expected) = (found.get(row, col), expected(row, col));
        assert!(
            found == expected || (found.is_nan() && expected.is_nan()),
            "({row}, {col}) is {found}, not {expected}"
        );
    }
}
