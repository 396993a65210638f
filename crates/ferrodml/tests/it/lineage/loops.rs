//! The traces of loops are short, and give their values again.

use super::{Folder, replayed};
use crate::command::run_script;

#[track_caller]
fn assert_short(script: &str, parts: &[&str]) {
    let trace = replayed(script);
    assert!(trace.len() < 1500, "{trace}");
    parts.iter().for_each(|part| assert!(trace.contains(part), "{part} is not in {trace}"));
}

#[test]
fn many_rounds_give_a_short_trace() {
    let printed = run_script("s = sum(rand()); for (i in 1:100000) s = s / 2 + i; print(lineage(s))", &[]).stdout;
    assert!(printed.len() < 400 && printed.contains("p1*100000"), "{printed}");
}

#[test]
fn alternating_paths_nested_loops_and_draws_are_counted() {
    assert_short("R = rand(); for (i in 1:3000) { if (i %% 3 == 0) R = R / 2 else R = R + i }", &["(p1*2 p2)*1000"]);
    assert_short("R = rand(); for (i in 1:40) for (j in i:(i + 49)) R = R / 2 + rand() * j", &["p1*50", "p2*39"]);
    assert_short("R = rand(); while (sum(R) < 2000) R = R + 1", &["p1*2000"]);
    assert_short("R = rand(); k = 3 + (sum(R) < 0); for (i in seq(3000.5, 1, -k)) R = R / 2 + i", &["p1*1000"]);
}

#[test]
fn variables_and_rounds_that_do_not_matter_are_left_out() {
    let trace =
        replayed("R = rand(seed=1); B = rand(seed=2); for (i in 1:500) { B = B + R + time(); R = R / 2 }; print(B)");
    assert!(!trace.contains("seed=2") && !trace.contains("time") && trace.contains("p1*500"), "{trace}");
    assert_short("X = rand(); for (i in 1:500) { R = X * i; print(R) }", &["skip*499 p1"]);
    let swaps = "R = rand(seed=1); B = rand(seed=2); for (i in 1:1001) { T = R; R = B + 1; B = T * 2 }";
    assert!(!replayed(swaps).contains("seed=1"));
    assert_short(swaps, &["*500"]);
}

#[test]
fn timing_each_round_does_not_fill_memory() {
    let folder = Folder::new();
    let script = "R = sum(rand()); t = 0; for (i in 1:50000) { t = t + time(); R = R / 2 + i }; write(R, \"R\"); write(t, \"t\")";
    folder.command(&["-s", script, "-lineage", "--memory", "48M"]).printed();
    assert!(folder.text("R.lineage").contains("{ p1*50000 }"));
    folder.command(&["replay", "t.lineage"]).assert_says(1, &["more than 10000 calls of `time`"]);
}

#[test]
fn paths_that_data_chooses_replay() {
    replayed(
        "R = rand(rows=2, cols=1); S = R
        for (i in 1:300) {
          if (sum(rand()) < 0.5) R[1, 1] = R[2, 1] + i else if (sum(rand()) < 0.5) R = R / 2 + S else S = rand(rows=2, cols=1)
          while (sum(rand()) < 0.4) R = sqrt(R)
        }",
    );
}

#[test]
fn a_value_is_traced_in_the_middle_of_loops() {
    let folder = Folder::new();
    folder.trace(
        "save = function(matrix[double] X, string name) { for (k in 1:2) write(X * k + rand(), name + k, format=\"binary\") }
        A = rand(rows=2, cols=2)
        for (i in 1:3) { parfor (j in 1:2) { save(A * j, \"A\" + i + j) }; A = A + rand() * i }",
    );
    ["A111", "A122", "A221", "A322"].into_iter().for_each(|name| folder.assert_replays(name));
}

#[test]
fn parfor_is_traced_alike_on_any_number_of_threads() {
    let script = "X = rand(rows=700, cols=2); R = matrix(0, 700, 2); S = rand(rows=2, cols=2); lost = 1; L = list(0, 0)
        for (k in 1:2) {
          parfor (i in 1:700) {
            if (i %% 2 == 0) R[i, ] = X[i, ] * colSums(X) else R[i, ] = rand(rows=1, cols=2) * k
            S += t(X[i, ]) %*% rand(rows=1, cols=2)
          }
          parfor (i in 1:2, check=0) { T = matrix(0, 3, 1); parfor (j in 1:3) { T[j, 1] = sum(rand()) }; L[i] = T; lost = 5 }
          X = X + rand()
        }
        R = rbind(R, S, cbind(as.matrix(L[1]), as.matrix(L[2]))) * lost\n";
    replayed(script);
    let run = |end: &str, flags: &[&str]| run_script(&format!("{script}{end}"), &[&["--seed", "1"], flags].concat());
    let trace = run("print(lineage(R))", &["--threads", "1"]);
    assert_eq!(run("print(lineage(R))", &["--threads", "4"]).printed(), trace.printed());
    assert!(trace.printed().lines().count() < 200, "{}", trace.printed());
    let show = "print(toString(R, rows=-1, decimal=17))";
    assert_eq!(run(show, &["-lineage"]).printed(), run(show, &[]).printed());
}

#[test]
fn long_chains_and_deep_recursion_need_no_deep_stack() {
    let chain =
        "f = function(double x, int n) return (double r) { if (n == 0) r = x / 2 + 1 else r = f(f(x, n - 1), n - 1) }
        R = f(sum(rand()), 14)";
    assert!(replayed(chain).lines().count() > 1 << 15);
    let nested = |depth: usize| {
        format!(
            "f = function(double x, int n) return (double r) {{ r = x; for (i in 1:(n >= 0)) if (n > 0) r = f(r + 1, n - 1) }}
            R = f(sum(rand()), {depth})\n"
        )
    };
    replayed(&nested(4000));
    let folder = Folder::new();
    folder.trace(&(nested(9000) + "write(R, \"R\")"));
    folder.command(&["replay", "R.lineage"]).assert_says(1, &["nested more than 4096 deep"]);
}
