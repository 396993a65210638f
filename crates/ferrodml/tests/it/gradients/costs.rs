//! What a backward pass keeps and forms. Each script would not fit its budget otherwise.

use ferrodml_compiler::Level;
use ferrodml_ops::Store;
use ferrodml_runtime::Resources;

use crate::engine::{at_level, run_on};

/// Nothing may go to disk, since the folder for that does not exist.
fn printed_within(megabytes: usize, script: &str) -> String {
    let resources = Resources::new(Store::new(megabytes << 20, "/dev/null/nowhere".into()));
    let record = run_on(&resources, script, at_level(Level::Full));
    assert!(record.failure.is_none(), "{:?}", record.failure);
    record.printed
}

#[test]
fn a_sparse_loss_has_a_sparse_backward_pass() {
    let script = "
        loss = function(matrix[double] X, matrix[double] U, matrix[double] V) return (double l) {
          P = U %*% t(V)
          l = sum(P) - sum(X * log(P + 1e-9))
        }
        X = rand(rows=30000, cols=20000, min=1, max=1, sparsity=1e-5, seed=1)
        U = rand(rows=30000, cols=2, min=1, max=2, seed=2); V = rand(rows=20000, cols=2, min=1, max=2, seed=3)
        [value, dU, dV] = grad(loss(X, U, V), U, V)
        R = X / (U %*% t(V) + 1e-9)
        print(max(abs(dU - (colSums(V) - R %*% V))) + max(abs(dV - (colSums(U) - t(R) %*% U))) < 1e-8)";
    assert_eq!(printed_within(40, script), "TRUE\n");
}

#[test]
fn a_loop_saves_the_parts_that_it_overwrites() {
    let script = "
        loss = function(matrix[double] w) return (double l) {
          H = matrix(1, 200, 200)
          for (i in 1:200) if (i > 1) H[i, ] = t(H %*% w) / 200
          l = sum(H)
        }
        w = matrix(1, 200, 1)
        [value, dw] = grad(loss(w), w)
        print(abs(sum(dw) / ((loss(w + 1e-8) - loss(w - 1e-8)) / 2e-8) - 1) < 1e-5)";
    assert_eq!(printed_within(16, script), "TRUE\n");
}

#[test]
fn gathers_and_masks_keep_a_sparse_matrix_sparse() {
    let script = "
        X = table(seq(1, 50000), seq(1, 50000), seq(1, 50000))
        rows = seq(50000, 1, -2)
        X[rows, ] = 2 * X[rows, ]
        [value, dX] = grad(sum(X[rows, rows] ^ 2) + sum(X[rowSums(X) < 3, ] ^ 2), X)
        print(sum(X[rows, rows]) + ' ' + sum(dX))";
    assert_eq!(printed_within(40, script), "1.25005E9 2.500100002E9\n");
}

#[test]
fn masks_sorts_and_gathers_of_more_than_the_budget_have_gradients() {
    let script = "X = rand(rows=30000, cols=20, seed=1); w = matrix(1, 1, 20); X[7, 3] = NaN
        f = function(matrix[double] H, matrix[double] keep) return (double s) { s = sum(H[keep > 0, ] ^ 2) }
        [value, d] = grad(f(X * w, X[, 3] > 0.2), w); print(toString(d[, 1:4]))
        [value, d] = grad(sum(order(X * w, by=2) * X), w); print(toString(d[, 1:4]))
        places = order(X, by=1, index.return=TRUE); print(toString(colSums(X[places, 1:20] * X)))
        [value, d] = grad(f(X * w, seq(1, 30000) < 15000), w); print(toString(d[, 1:4]))
        S = rand(rows=30000, cols=300, sparsity=0.05, seed=2); print('%.3f', sum(S[places, ] * seq(1, 30000)))
        Y = X; m = X[, 1] > 0.1; Y[m, ] = X[m, ] * 2; Y[ceil(places / 2), seq(9, 1)] = X[, 1:9]
        print(toString(t(seq(1, 30000)) %*% Y, decimal=2))
        print('%.3f', sum(S[places[1:900, ], ] * seq(1, 900)))";
    let tight = crate::command::run_script(script, &["--memory", "4M"]);
    assert_eq!(tight.printed(), crate::command::run_script(script, &[]).printed());
}
