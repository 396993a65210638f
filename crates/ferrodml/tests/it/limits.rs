//! Large scripts run, and those past a limit are refused with its name.

use crate::command::run_script;

#[test]
fn long_scripts_run() {
    let statements = format!("x = as.integer(sum(seq(1, 1)))\n{}print(x)", "x = x + 1\n".repeat(20_000));
    assert_eq!(run_script(&statements, &[]).printed(), "20001");
    let terms = format!("X = seq(1, 2)\nprint(sum(X{}))", " + X".repeat(19_999));
    assert_eq!(run_script(&terms, &[]).printed(), "60000.0");
    let ladder: String = (0..3000).map(|case| format!("if (x == {case}) print({case}) else ")).collect();
    assert_eq!(run_script(&format!("x = sum(seq(1, 70))\n{ladder} print(-1)"), &[]).printed(), "2485");
}

#[test]
fn deeply_nested_loops_run() {
    let headers: String = (0..100).map(|depth| format!("for (i{depth} in 1:(x > 0)) {{ x = x + 1\n")).collect();
    assert_eq!(
        run_script(&format!("x = sum(seq(1, 2))\n{headers}{}print(x)", "}".repeat(100)), &[]).printed(),
        "103.0"
    );
}

#[test]
fn recursion_goes_deep_but_not_for_ever() {
    let function = "down = function(int n) return (int r) { if (n == 0) r = 0 else r = 1 + down(n - 1) }\n";
    assert_eq!(run_script(&format!("{function}print(down(5000))"), &[]).printed(), "5000");
    let endless = run_script(&format!("{function}print(down(-1))"), &[]);
    endless.assert_says(1, &["limit of 10000", "more calls"]);
    assert!(endless.stderr.lines().count() < 40);
    let by_name = "f = function(string name) return (double r) { r = as.scalar(eval(name, name + '')) }\nprint(f('f'))";
    run_script(by_name, &[]).assert_says(1, &["limit of 10000"]);
}

#[test]
fn deep_nesting_is_refused() {
    let ended = run_script(&format!("print({}1{})", "(".repeat(1_000_000), ")".repeat(1_000_000)), &[]);
    ended.assert_says(1, &["1000"]);
    assert!(ended.stderr.len() < 2000);
}

#[test]
fn a_matrix_that_cannot_fit_is_refused() {
    run_script("print(sum(rand(rows=1e7, cols=1e7)))", &[]).assert_says(1, &["10000000 x 10000000", "memory limit"]);
    run_script("print(sum(matrix(1, 1e12, 1)))", &[]).assert_says(1, &["limit is 2147483647"]);
}

/// Forming any of these products would take 320 GB.
#[test]
fn parts_of_a_huge_product_are_found_without_it() {
    let script = "product = function(matrix[double] A, matrix[double] B, boolean plain) return (matrix[double] P) {
          if (plain) P = A %*% B else P = A %*% B + 1
        }
        n = sum(seq(1, 4)) * 20000
        A = matrix(1, n, 4); B = matrix(2, 4, n); P = product(A, B, TRUE)
        print(sum(P)); print(max(rowSums(P))); print(trace(P)); print(max(diag(P))); print(as.scalar(P[7, 9]))
        print(max(P %*% matrix(1, n, 1)))";
    assert_eq!(run_script(script, &[]).printed(), "3.2E11\n1600000.0\n1600000.0\n8.0\n8.0\n1600000.0");
}

/// A copy for each write would move 800 GB.
#[test]
fn writing_cells_in_a_loop_does_not_copy_the_matrix() {
    let script = "set = function(matrix[double] X, int i) return (matrix[double] X) { if (i > 0) X[i, 1] = i }
        X = matrix(1, 10000, 1000)
        for (i in 1:10000) { row = X[i, ]; X = set(X, i); X[i, 2] = sum(row) }
        print(sum(X[, 1:2]))";
    for level in ["0", "2"] {
        assert_eq!(run_script(script, &["--opt-level", level]).printed(), "6.0005E7");
    }
}
