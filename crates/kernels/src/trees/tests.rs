use ferrodml_error::Result;

use super::*;
use crate::samples::both_storages;
use crate::{Dense, Matrix, Pool, Shape};

const GROWTH: Growth =
    Growth { levels: 8, least_leaf: 1.0, least_split: 2.0, categorical: &[], tries: usize::MAX, ridge: 0.0, seed: 1 };

fn table(rows: usize, cols: usize, cell: impl FnMut(usize) -> f64) -> Dense {
    Dense::from_vec(&Pool::for_tests(), Shape::new(rows, cols), (0..rows * cols).map(cell).collect()).unwrap()
}

fn column(cells: &[f64]) -> Dense {
    table(cells.len(), 1, |row| cells[row])
}

fn grown(features: &Dense, targets: &[f64], weights: Option<&[f64]>, impurity: Impurity, growth: Growth) -> Matrix {
    let pool = Pool::for_tests();
    let binned = quantile_bins(&pool, features, &vec![MOST_BINS; features.cols()]).unwrap();
    let ordinal = vec![false; features.cols()];
    let categorical = if growth.categorical.is_empty() { &ordinal } else { growth.categorical };
    let training = Training { features: &binned, targets, weights, impurity };
    let Grown { tree, fitted } = grow(&pool, training, Growth { categorical, ..growth }).unwrap();
    let has_weight = |row: usize| weights.is_none_or(|weights| weights[row] > 0.0);
    let walked = apply(&pool, &features.clone().into(), &tree).unwrap();
    assert!((0..targets.len()).all(|row| fitted.row(row) == if has_weight(row) { walked.row(row) } else { &[0.0] }));
    tree
}

fn applied(features: &Dense, tree: &Matrix) -> Result<Vec<f64>> {
    let [dense, sparse] = both_storages(features.clone()).map(|rows| apply(&Pool::for_tests(), &rows, tree));
    let values = dense?.cells().to_vec();
    assert_eq!(values, sparse?.cells());
    Ok(values)
}

fn impurity_of(targets: &[f64], impurity: Impurity) -> f64 {
    let count = targets.len() as f64;
    let share = |target: &f64| targets.iter().filter(|&other| other == target).count() as f64 / count;
    let mean = targets.iter().sum::<f64>() / count;
    let loss = |target: &f64| match impurity {
        Impurity::Gini => 1.0 - share(target),
        Impurity::Entropy => -share(target).ln(),
        Impurity::Squares => (target - mean).powi(2),
    };
    targets.iter().map(loss).sum()
}

#[test]
fn bins_hold_equal_shares_and_keep_ties_together() {
    let values = column(&[9.0, 0.0, 0.0, 0.0, 0.0, 0.0, 5.0, 6.0, 7.0]);
    let binned = |bins| quantile_bins(&Pool::for_tests(), &values, &vec![bins; values.cols()]).unwrap();
    let codes = |bins| binned(bins).codes.cells().to_vec();
    assert_eq!(binned(3).ranges.cells(), [0.0, 0.0, 5.0, 6.0, 7.0, 9.0]);
    assert_eq!(codes(3), [3.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 2.0, 3.0]);
    assert_eq!(codes(5), [5.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 3.0, 4.0]);
    assert_eq!(codes(1), [1.0; 9]);
}

#[test]
fn the_root_takes_the_best_of_all_splits() {
    let mut random = fastrand::Rng::with_seed(4);
    for impurity in [Impurity::Gini, Impurity::Entropy, Impurity::Squares] {
        // With few rows of weight, there are more bins than examples and the search sorts.
        for kept in [1, 20] {
            let features = table(40 * kept, 3, |_| random.f64());
            let targets: Vec<_> = (0..features.rows()).map(|_| f64::from(random.u8(0..3))).collect();
            let weights: Vec<_> = (0..features.rows()).map(|row| f64::from(row < 40)).collect();
            let tree = grown(&features, &targets, Some(&weights), impurity, Growth { levels: 1, ..GROWTH });
            let after = |col: usize, limit: f64| -> f64 {
                let side = |left| (0..40).filter(|&row| (features.row(row)[col] <= limit) == left).collect::<Vec<_>>();
                let loss =
                    |left| impurity_of(&side(left).iter().map(|&row| targets[row]).collect::<Vec<_>>(), impurity);
                loss(true) + loss(false)
            };
            let least = (0..120).map(|at| after(at % 3, features.cells()[at])).fold(f64::INFINITY, f64::min);
            assert!(after(tree.get(0, 0) as usize - 1, tree.get(0, 1)) < least + 1e-9);
        }
    }
}

#[test]
fn a_deep_tree_reproduces_its_targets_whatever_features_it_draws() {
    let features = table(64, 2, |at| if at % 2 == 0 { at / 16 } else { at / 2 % 8 } as f64);
    let parity: Vec<_> = (0..64).map(|row| 1e15 + ((row / 8 + row) % 2) as f64).collect();
    for (impurity, tries) in [(Impurity::Gini, 2), (Impurity::Entropy, 1), (Impurity::Squares, 2)] {
        let tree = grown(&features, &parity, None, impurity, Growth { levels: MOST_LEVELS, tries, ..GROWTH });
        assert_eq!(applied(&features, &tree).unwrap(), parity);
    }
}

#[test]
fn thresholds_lie_midway_and_leaves_keep_their_least_weight() {
    let (features, targets) = (column(&[1.0, 2.0, 4.0, 8.0]), [9.0, 3.0, 1.0, 1.0]);
    let tree = |growth| grown(&features, &targets, None, Impurity::Squares, growth).stored().to_vec();
    assert_eq!(tree(Growth { least_leaf: 2.0, ..GROWTH }), [1.0, 3.0, 0.0, 6.0, 0.0, 1.0]);
    assert_eq!(tree(Growth { least_split: 5.0, ..GROWTH }), [0.0, 3.5]);
    assert_eq!(tree(Growth { ridge: 10.0, least_leaf: 3.0, ..GROWTH }), [0.0, 1.0]);
}

#[test]
fn a_category_is_singled_out() {
    let (features, targets) = (column(&[1.0, 2.0, 3.0, 2.0]), [5.0, 7.0, 5.0, 7.0]);
    let tree = grown(&features, &targets, None, Impurity::Gini, Growth { categorical: &[true], ..GROWTH });
    assert_eq!(tree.stored(), [-1.0, 2.0, 0.0, 7.0, 0.0, 5.0]);
    assert_eq!(applied(&features, &tree).unwrap(), targets);
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let mut random = fastrand::Rng::with_seed(5);
    let features = table(14_000, 20, |_| f64::from(random.u8(0..4)));
    let targets: Vec<_> = (0..features.rows()).map(|_| random.f64()).collect();
    let [one, three] = [1, 3].map(|threads| {
        let threads = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        threads.install(|| grown(&features, &targets, None, Impurity::Squares, Growth { levels: 3, ..GROWTH }))
    });
    assert_eq!(one.to_rows(), three.to_rows());
}

#[test]
fn codes_without_a_range_are_refused() {
    for code in [0.0, 1.5, 3.0, 65537.0, f64::NAN] {
        let features = &Binned { codes: column(&[1.0, code]), ranges: column(&[1.0, 1.0, 2.0, 2.0]) };
        let training = Training { features, targets: &[1.0, 2.0], weights: None, impurity: Impurity::Gini };
        let error = grow(&Pool::for_tests(), training, Growth { categorical: &[false], ..GROWTH }).err().unwrap();
        assert!(error.message().contains("from 1 to 2"), "{error}");
    }
}

#[test]
fn a_damaged_tree_is_refused() {
    let message = |tree: [f64; 4]| applied(&column(&[1.0]), &Dense::from_rows(&[tree]).into()).unwrap_err().to_string();
    assert!(message([1.0, 0.0, 0.0, 0.0]).contains("end before its node 3"));
    assert!(message([2.0, 0.0, 0.0, 0.0]).contains("tests column 2"));
    assert!(message([f64::NAN, 0.0, 0.0, 0.0]).contains("tests column NaN"));
}
