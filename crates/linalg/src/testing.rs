//! Inputs and plain arithmetic for the tests.

pub fn random(rows: usize, cols: usize) -> Vec<f64> {
    let mut generator = fastrand::Rng::with_seed((rows * 1000 + cols) as u64);
    (0..rows * cols).map(|_| generator.f64() - 0.5).collect()
}

pub fn identity(n: usize) -> Vec<f64> {
    (0..n * n).map(|cell| f64::from(cell % (n + 1) == 0)).collect()
}

pub fn positive_definite(n: usize) -> Vec<f64> {
    let tall = random(n + 3, n);
    product(&transposed(&tall, n + 3, n), &tall, n, n + 3, n)
}

pub fn transposed(a: &[f64], rows: usize, cols: usize) -> Vec<f64> {
    (0..a.len()).map(|cell| a[cell % rows * cols + cell / rows]).collect()
}

pub fn product(a: &[f64], b: &[f64], rows: usize, depth: usize, cols: usize) -> Vec<f64> {
    let cell = |row: usize, col: usize| (0..depth).map(|step| a[row * depth + step] * b[step * cols + col]).sum();
    (0..rows * cols).map(|position| cell(position / cols, position % cols)).collect()
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    for (position, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= 1e-9 * (1.0 + expected.abs()), "cell {position}: {found}, not {expected}");
    }
}
