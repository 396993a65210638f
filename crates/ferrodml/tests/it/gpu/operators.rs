//! Each operator of the device beside that of the CPU, cell by cell.

use ferrodml::{Engine, Explain, Gpu, Matrix, RunOptions, Source, Value};
use rayon::prelude::*;

use super::device::with_device;

/// What the device and the CPU differ by in a function such as `exp`, or in the order of a sum.
const ROUNDING: f64 = 1e-11;
const SPECIAL: [f64; 24] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    2.0,
    -2.0,
    3.0,
    -7.0,
    10.0,
    31.0,
    0.5,
    -0.5,
    2.5,
    -2.5,
    0.1,
    0.499_999_999_999_999_94,
    0.999_999_999_999_999_9,
    3e9,
    -3e9,
    1e300,
    5e-324,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

fn numbers(rows: usize, cols: usize) -> Matrix {
    let mut random = fastrand::Rng::with_seed((rows * 31 + cols) as u64);
    Matrix::dense(rows, cols, (0..rows * cols).map(|_| random.f64() * 2.0 - 1.0).collect()).unwrap()
}

/// Small whole numbers, so that there are zeros and ties, and a few cells that are not finite.
fn rough(rows: usize, cols: usize) -> Matrix {
    let mut random = fastrand::Rng::with_seed((rows * 37 + cols) as u64);
    let mut cells: Vec<_> = (0..rows * cols).map(|_| f64::from(random.i32(-1..=1))).collect();
    for special in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        cells[random.usize(..rows * cols)] = special;
    }
    Matrix::dense(rows, cols, cells).unwrap()
}

/// The non-zeros in one cell of `spacing`.
fn sparse(source: &Matrix, spacing: usize) -> Matrix {
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in 0..source.rows() {
        for (col, cell) in (0..source.cols()).map(|col| (col, source.get(row, col).unwrap())) {
            if !cell.is_finite() || (cell != 0.0 && (row * row + col).is_multiple_of(spacing)) {
                columns.push(col as u32);
                values.push(cell);
            }
        }
        offsets.push(values.len());
    }
    Matrix::sparse(source.rows(), source.cols(), offsets, columns, values).unwrap()
}

fn cells(value: &Value) -> ((usize, usize), Vec<f64>) {
    match value.as_matrix() {
        Some(matrix) => ((matrix.rows(), matrix.cols()), matrix.clone().into_vec().unwrap()),
        None => ((0, 0), vec![value.as_f64().unwrap()]),
    }
}

/// Evaluates the `formulas` in both places after the `statements`. Gives what `--explain` says of placement.
#[track_caller]
fn compare(statements: &str, formulas: &[impl AsRef<str>], inputs: &[(&str, Matrix)], tolerance: f64) -> String {
    let names: Vec<_> = (0..formulas.len()).map(|at| format!("R{at}")).collect();
    let lines = names.iter().zip(formulas).map(|(name, formula)| format!("\n{name} = {}", formula.as_ref()));
    let text = statements.to_owned() + &lines.collect::<String>();
    let mut placed = String::new();
    let [wanted, got] = [Gpu::Off, Gpu::Force].map(|usage| {
        let source = Source::text(&text).inputs(inputs.iter().map(|(name, _)| name)).outputs(&names);
        let script = Engine::builder().threads(1).gpu(usage).build().unwrap().compile(source).unwrap();
        let options = RunOptions::new().on_warning(|_| {}).explain(Explain::Text, |line| {
            placed.extend([line, "\n"].into_iter().filter(|_| line.starts_with("Placed")));
        });
        script.run_with(inputs.iter().map(|(name, matrix)| (*name, matrix.clone().into())), options).unwrap()
    });
    let shapes: Vec<_> = inputs.iter().map(|(_, matrix)| (matrix.rows(), matrix.cols())).collect();
    for (name, formula) in names.iter().zip(formulas.iter().map(AsRef::as_ref)) {
        let ((shape, wanted), (own_shape, got)) = (cells(&wanted[name.as_str()]), cells(&got[name.as_str()]));
        assert_eq!(shape, own_shape, "{formula} of {shapes:?}");
        for (at, (wanted, got)) in wanted.into_iter().zip(got).enumerate() {
            let is_close = wanted.is_finite() && (wanted - got).abs() <= tolerance * wanted.abs().max(1.0);
            let agrees = wanted == got || is_close || (wanted.is_nan() && got.is_nan());
            assert!(agrees, "cell {at} of {formula} of {shapes:?} is {got:e}, not {wanted:e}");
        }
    }
    placed
}

/// As [`compare`], for work of which the device must do all, and at least what is `named`.
#[track_caller]
fn agree(named: &[&str], statements: &str, formulas: &[impl AsRef<str>], inputs: &[(&str, Matrix)], tolerance: f64) {
    let placed = compare(statements, formulas, inputs, tolerance);
    assert!(!placed.contains("falls back") && !placed.contains("on the CPU"), "{placed}");
    named.iter().for_each(|name| assert!(placed.contains(&format!("{name} runs on the GPU")), "no {name} in {placed}"));
}

#[test]
fn cellwise_operators_keep_the_rules_on_special_values() {
    with_device(|| {
        let side = 4 * SPECIAL.len();
        let grid = |pick: fn(usize, usize) -> usize| {
            let cells = (0..side * side).map(|at| SPECIAL[pick(at / side, at % side) % SPECIAL.len()]);
            Matrix::dense(side, side, cells.collect()).unwrap()
        };
        let inputs = [("A", grid(|row, _| row)), ("B", grid(|_, col| col))];
        let formulas = |unary: &str, infix: &str, binary: &str| -> Vec<_> {
            (unary.split_whitespace().map(|name| format!("{name}(A)")))
                .chain(infix.split_whitespace().map(|op| format!("A {op} B")))
                .chain(binary.split_whitespace().map(|name| format!("{name}(A, B)")))
                .collect()
        };
        let mut exact = formulas(
            "- ! abs sign sqrt floor ceil round is.nan is.infinite",
            "+ - * / %% %/% < <= > >= == != & |",
            "xor min max bitwAnd bitwOr bitwXor bitwShiftL bitwShiftR",
        );
        exact.extend(["ifelse(A, B, 7)", "A * B + A", "A ^ 2"].map(String::from));
        agree(&["a fused pass"], "", &exact, &inputs, 0.0);
        let rounded = formulas("exp log sin cos tan asin acos atan sinh cosh tanh", "^", "log");
        agree(&["a fused pass"], "", &rounded, &inputs, 1e-14);
    });
}

#[test]
fn powers_that_a_double_holds_are_exact() {
    with_device(|| {
        let column = |count: i32| Matrix::dense(count as usize, 1, (0..count).map(f64::from).collect()).unwrap();
        agree(&["`^`"], "", &["(x - 5) ^ t(y)", "2 ^ (-y)", "10 ^ y"], &[("x", column(16)), ("y", column(16))], 0.0);
    });
}

/// The shapes lie on both sides of each change of layout.
#[test]
fn passes_agree_in_every_layout() {
    const FOLDS: &str = "rowSums rowMeans rowMins rowMaxs rowProds rowVars rowIndexMin rowIndexMax";
    const TOTALS: &str = "colSums colMeans colMins colMaxs colProds sum mean min max prod";
    with_device(|| {
        let shapes =
            [(8200, 1), (2800, 3), (830, 10), (251, 33), (65, 129), (17, 512), (17, 513), (3, 4096), (3, 4097)];
        shapes.into_par_iter().for_each(|(rows, cols)| {
            let of = |names: &'static str| names.split(' ').map(|name| format!("{name}(Y)"));
            let plain: Vec<_> = of(TOTALS).chain(["Y", "x * 2", "sum(x)", "t(Y) %*% x"].map(String::from)).collect();
            let folding = of(FOLDS).chain(["Y - rowMaxs(Y)", "t(Y) %*% (Y %*% v)", "sum(Y %*% v)"].map(String::from));
            for formulas in [plain, folding.collect()] {
                for x in [numbers(rows, cols), rough(rows, cols)] {
                    let [column, row] = [(rows, 1), (1, cols)].map(|(rows, cols)| numbers(rows, cols));
                    let inputs = [("X", x), ("x", column), ("r", row), ("v", numbers(cols, 1))];
                    agree(&["a fused pass"], "Y = X * sign(r) * sign(x)", &formulas, &inputs, ROUNDING);
                }
            }
        });
    });
}

#[test]
fn grids_go_round_on_large_matrices() {
    with_device(|| {
        let inputs = [("X", numbers(70_001, 16)), ("Y", numbers(70_001, 2))];
        agree(&["`sum`"], "", &["sum(X)"], &inputs, ROUNDING);
        agree(&["a fused pass"], "", &["colSums(Y - rowMaxs(Y))", "sum(rowMaxs(Y))"], &inputs, ROUNDING);
        agree(&["`var`", "`colVars`"], "", &["var(Y + 1e6)", "colVars(Y)"], &inputs, 1e-9);
    });
}

#[test]
fn products_agree_in_each_storage_and_skip_zero_factors() {
    with_device(|| {
        let formulas = ["A %*% B", "t(At) %*% B", "A %*% t(Bt)", "t(At) %*% t(Bt)"];
        // The last has its terms cut into runs.
        for (rows, terms, cols) in [(5, 7, 3), (1, 40, 6), (40, 30, 1), (1, 30, 1), (6, 1, 5), (3, 1700, 4)] {
            for make in [numbers, rough] {
                for spacings in [[1, 1], [3, 1], [1, 3], [2, 3]] {
                    let factor = |rows, cols, side: usize| match spacings[side] {
                        1 => make(rows, cols),
                        spacing => sparse(&make(rows, cols), spacing),
                    };
                    let inputs = [
                        ("A", factor(rows, terms, 0)),
                        ("At", factor(terms, rows, 0)),
                        ("B", factor(terms, cols, 1)),
                        ("Bt", factor(cols, terms, 1)),
                    ];
                    let placed = compare("", &formulas, &inputs, ROUNDING);
                    assert!(placed.contains("runs on the GPU") && !placed.contains("falls back"), "{placed}");
                }
            }
        }
        let gram = ["t(X) %*% X", "X[1:9, ] %*% t(X[1:9, ])", "sum(t(X) %*% X != t(t(X) %*% X))"];
        for x in [numbers(1500, 20), numbers(40, 20), rough(40, 20)] {
            agree(&[], "", &gram, &[("X", x)], ROUNDING);
        }
    });
}

/// The simulation refuses a call with more columns than cuSPARSE's grid is sure to hold. The last run has one column.
#[test]
fn a_sparse_product_is_cut_to_fit_the_grid() {
    with_device(|| {
        let factor = Matrix::sparse(2, 2, vec![0, 1, 2], vec![1, 0], vec![3.0, -2.0]).unwrap();
        agree(&["`%*%`"], "", &["X %*% S"], &[("X", numbers((1 << 20) + 1, 2)), ("S", factor)], 0.0);
    });
}

#[test]
fn blocks_share_a_long_row() {
    with_device(|| {
        let formulas = ["rowSums(X)", "rowMeans(X)", "rowVars(X)", "rowMaxs(X)", "rowIndexMin(X)", "rowProds(sign(X))"];
        for x in [numbers(1, 20_001), numbers(5, 13_000), rough(5, 13_000)] {
            agree(&[], "", &formulas, &[("X", x)], ROUNDING);
        }
    });
}

#[test]
fn passes_are_cut_at_their_products() {
    with_device(|| {
        let statements = "S = abs(X) %*% W; E = exp(S - rowMaxs(S)); G = E / rowSums(E) - Y; H = Z %*% W";
        let formulas =
            ["t(X) %*% G", "colSums(G)", "sum(G * S)", "t(Z) %*% (H * G)", "t(Z) %*% (Z %*% v)", "rowSums(X)"];
        let (x, y) = (numbers(1100, 30), sparse(&numbers(1100, 3), 4));
        let inputs = [("Z", sparse(&x, 9)), ("X", x), ("Y", y), ("W", numbers(30, 3)), ("v", numbers(30, 1))];
        agree(&["a fused pass"], statements, &formulas, &inputs, ROUNDING);
    });
}

#[test]
fn cells_move_on_the_device() {
    with_device(|| {
        let statements = "Y = X + 1; Z = Y; Z[2:3, 4:6] = X[1:2, 1:3]; Z[70, 1] = 5; V = X * 2\n\
                          for (i in 1:3) { V[i, ] = V[i + 1, ] + V[i, ]; old = V; V[9, i] = i }";
        let formulas = [
            "Y",
            "Z",
            "V",
            "old",
            "t(Y)",
            "t(Y[, 2])",
            "Y[3:40, 2:30]",
            "colSums(Y[3:40, ])",
            "as.scalar(Y[5, 6])",
            "matrix(Y, 35, 66)",
            "matrix(X, 35, 66)",
            "cbind(Y, X[, 1], Z)",
            "rbind(Y[1, ], X)",
            "t(S) + 1",
            "table(seq(1, 70), ifelse(X[, 1] > 0.8, NaN, Y[, 2] * 3 + 1), 70, 5)",
        ];
        let named = ["`t`", "indexing", "assigning to a part", "`matrix`", "`cbind`", "`rbind`", "`table`"];
        agree(&named, statements, &formulas, &[("X", numbers(70, 33)), ("S", sparse(&rough(70, 33), 5))], ROUNDING);
        let placed = compare("", &["table(x * 0 + 2, x * 0 + 1, 70, 5)"], &[("x", numbers(70, 1))], 0.0);
        assert!(placed.contains("`table` falls back"), "{placed}");
    });
}

#[test]
fn windows_agree_for_each_geometry() {
    with_device(|| {
        for (make, [r, s, sh, sw, ph, pw]) in
            [(numbers as fn(_, _) -> _, [3, 2, 1, 1, 0, 0]), (numbers, [2, 3, 2, 3, 2, 1]), (rough, [3, 3, 1, 2, 1, 1])]
        {
            let windows = ((7 + 2 * ph - r) / sh + 1) * ((6 + 2 * pw - s) / sw + 1);
            let geometry = format!("input_shape=[5,2,7,6], stride=[{sh},{sw}], padding=[{ph},{pw}]");
            let convolutions = ["conv2d(X, F", "conv2d_backward_filter(X, D", "conv2d_backward_data(F, D"];
            let poolings = ["max_pool(X", "avg_pool(X", "max_pool_backward(X, E", "avg_pool_backward(X, E"];
            let formulas: Vec<_> =
                (convolutions.iter().map(|call| format!("{call}, filter_shape=[3,2,{r},{s}], {geometry})")))
                    .chain(poolings.iter().map(|call| format!("{call}, pool_size=[{r},{s}], {geometry})")))
                    .chain(["bias_add(X, b)".into(), "bias_multiply(X, b)".into()])
                    .collect();
            let names: Vec<_> = formulas.iter().map(|call| format!("`{}`", call.split('(').next().unwrap())).collect();
            let inputs = [
                ("X", make(5, 84)),
                ("F", numbers(3, 2 * r * s)),
                ("D", numbers(5, 3 * windows)),
                ("E", numbers(5, 2 * windows)),
                ("b", numbers(2, 1)),
            ];
            agree(&names.iter().map(String::as_str).collect::<Vec<_>>(), "", &formulas, &inputs, ROUNDING);
        }
    });
}

#[test]
fn systems_are_solved_on_the_device_unless_they_are_doubtful() {
    with_device(|| {
        for side in [1, 4, 67] {
            let inputs = [("A", numbers(side, side)), ("B", numbers(side, 3))];
            let formulas = ["solve(A, B)", "solve(A, B[, 1])", "cholesky(t(A) %*% A + diag(matrix(1, nrow(A), 1)))"];
            agree(&["`solve`", "`cholesky`"], "", &formulas, &inputs, 1e-9);
        }
        let nearly_singular = Matrix::dense(3, 3, (1..=9).map(f64::from).collect()).unwrap();
        for a in [nearly_singular, rough(3, 3)] {
            let placed = compare("", &["solve(A, b)"], &[("A", a), ("b", numbers(3, 1))], 0.0);
            assert!(placed.contains("`solve` falls back"), "{placed}");
        }
    });
}
