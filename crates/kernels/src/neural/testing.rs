//! Inputs and numerical gradients for the tests.

use super::Axis;
use crate::{Dense, Pool, Shape};

pub fn axis(input: usize, window: usize, stride: usize, padding: usize) -> Axis {
    Axis { input, window, stride, padding }
}

pub fn random(rows: usize, cols: usize, seed: u64) -> Dense {
    let mut generator = fastrand::Rng::with_seed(seed);
    let cells = (0..rows * cols).map(|_| 2.0 * generator.f64() - 1.0).collect();
    Dense::from_vec(&Pool::for_tests(), Shape::new(rows, cols), cells).unwrap()
}

pub fn dot(a: &Dense, b: &Dense) -> f64 {
    assert_eq!(a.shape(), b.shape());
    a.cells().iter().zip(b.cells()).map(|(a, b)| a * b).sum()
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    for (position, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= 1e-6 * (1.0 + expected.abs()), "cell {position}: {found}, not {expected}");
    }
}

/// Compares `gradient` with the slope of `loss` at `point`, along random directions that move every cell.
#[track_caller]
pub fn assert_gradient(gradient: &[f64], point: &Dense, loss: impl Fn(&Dense) -> f64) {
    const STEP: f64 = 1e-6;
    let dense = |cells| Dense::from_vec(&Pool::for_tests(), point.shape(), cells).unwrap();
    for seed in 100..102 {
        let direction = random(point.rows(), point.cols(), seed);
        let moved =
            |by: f64| dense(point.cells().iter().zip(direction.cells()).map(|(cell, way)| cell + by * way).collect());
        let slope = (loss(&moved(STEP)) - loss(&moved(-STEP))) / (2.0 * STEP);
        assert_close(&[dot(&dense(gradient.to_vec()), &direction)], &[slope]);
    }
}
