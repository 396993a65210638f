//! Errors say where, what, and how to mend it.

use crate::command::{run_script, run_with};

#[test]
fn a_shape_error_has_its_line_shapes_advice_and_call_stack() {
    let script = "inner = function(matrix[double] A) return (double s) {\n  s = sum(A %*% A)\n}\n\
                  outer = function(matrix[double] A) return (double s) { s = inner(A) }\nprint('start')\nprint(outer(matrix(1, 2, 3)))";
    let reports = ["0", "2"].map(|level| run_script(script, &["--opt-level", level]));
    let stack = "in inner, called at main.dml:4\n  in outer, called at main.dml:6";
    reports[0].assert_says(1, &["2 x 3", "main.dml:2:11", "s = sum(A %*% A)", "^^^^^^^", "t(", stack]);
    assert_eq!((&reports[0].stdout, &reports[0].stderr), (&reports[1].stdout, &reports[1].stderr));
    assert_eq!(reports[1].stdout, "start\n");
}

#[test]
fn misspelt_names_get_suggestions_and_nothing_runs() {
    let ended = run_script("print(1)\ntotal = rowsums(seq(1, 2))\nprint(totl)\nX = rand(rows=1, colls=2)", &[]);
    ended.assert_says(1, &["`rowSums`?", "`total`?", "`cols`?"]);
    assert_eq!(ended.stdout, "");
}

#[test]
fn an_error_under_eval_names_the_module_and_the_call() {
    let files = [
        ("main.dml", "source('m.dml') as m\nname = './m.dml::f'\nx = eval(name, 0)"),
        ("m.dml", "f = function(int n) return (int r) {\nstop('no')\nr = 1 }"),
    ];
    for level in ["0", "2"] {
        run_with(&files, &["main.dml", "--opt-level", level])
            .assert_says(1, &["m.dml:2", "in f, called at main.dml:3"]);
    }
}

#[test]
fn the_library_refuses_arguments_at_the_users_line() {
    run_script("X = seq(1, 9)\n[C, Y] = kmeans(X, k=0)", &[]).assert_says(1, &["kmeans: k", "--> main.dml:2"]);
}

#[test]
fn parfor_reports_the_earliest_failure() {
    run_script("parfor (i in 1:100) if (i > 40) stop('round ' + i + '.')", &["--threads", "4"])
        .assert_says(1, &["round 41."]);
}

#[test]
fn the_parfor_check_tells_blocks_from_overlaps() {
    let check = |body: &str| {
        run_with(
            &[("main.dml", &format!("R = matrix(0, 40, 4); k = 4\nparfor (i in 1:5) {{ {body} }}"))],
            &["check", "main.dml"],
        )
    };
    for safe in [
        "R[(i-1)*k+1:i*k, 1] = matrix(i, k, 1)",
        "for (j in 1:k) R[(i-1)*k + j, 1] = j",
        "j = 6 - i; R[j, ] = R[j, ] + nrow(R)",
        "R[i, 1] = R[i + 1, 2]",
    ] {
        assert_eq!(check(safe).printed(), "", "{safe}");
    }
    for racing in
        ["R[i:i+1, 1] = matrix(i, 2, 1)", "R[i, 1] = sum(R)", "for (j in 1:k) R[i + j, 1] = j", "R += 1; print(sum(R))"]
    {
        check(racing).assert_says(1, &["depend on each other", "`R`"]);
    }
}
