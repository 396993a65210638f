//! The command line, the configuration, the reports and the examples.

use std::process::Stdio;

use crate::command::{command, repository, run_in, run_script, run_with};

#[test]
fn both_forms_take_arguments_and_long_options_anywhere() {
    let files = [("a.dml", "print($k + 1); print($u)")];
    assert_eq!(run_with(&files, &["--threads", "1", "a.dml", "k=2", "u=a=b"]).printed(), "3\na=b");
    assert_eq!(
        run_with(&files, &["-f", "a.dml", "-exec", "singlenode", "-nvargs", "k=2.5", "u='7'", "--threads=2"]).printed(),
        "3.5\n7"
    );
    assert_eq!(run_with(&[], &["-s", "print($1 + $2)", "-args", "-2", "1e3", "-seed", "1"]).printed(), "998.0");
}

#[test]
fn an_argument_that_nothing_reads_gets_a_warning() {
    let files = [
        ("a.dml", "source('b.dml') as b # $max_itr\nn = ifdef($max_iter, 9); print(n)"),
        ("b.dml", "f = function() { print($k) }"),
    ];
    run_with(&files, &["a.dml", "max_itr=3", "k=1"])
        .assert_says(0, &["never reads `$max_itr`", "did you mean `max_iter`?"]);
    run_with(&files, &["a.dml", "rounds=3", "k=1"]).assert_says(0, &["never reads `$rounds`", "it reads `$max_iter`"]);
    assert_eq!(run_with(&files, &["a.dml", "max_iter=3", "k=1"]).stderr, "");
}

#[test]
fn a_bad_command_line_has_status_2() {
    run_with(&[], &[]).assert_says(2, &["no script"]);
    run_script("", &["--thread", "2"]).assert_says(2, &["`--threads`?"]);
    run_script("", &["--threads", "0"]).assert_says(2, &["from 1 to"]);
    run_script("", &["--disable", "fussion"]).assert_says(2, &["fusion"]);
    for flags in [&["-ngrams"][..], &["-fedMonitoring", "8001"]] {
        run_script("", flags).assert_says(2, &[flags[0], "not supported"]);
    }
    run_with(&[], &["absent.dml"]).assert_says(1, &["absent.dml"]);
    assert!(run_with(&[], &["-help"]).printed().contains("--threads"));
}

#[test]
fn a_seed_repeats_unseeded_draws_on_any_number_of_threads() {
    let script = "R = rand(rows=20, cols=1)\nparfor (i in 1:20) R[i, 1] = R[i, 1] + sum(rand(rows=2, cols=2))\nprint(toString(R, decimal=15))";
    let run = |flags: &[&str]| run_script(script, flags).printed().to_owned();
    assert_eq!(run(&["--seed", "7", "--threads", "1"]), run(&["--seed", "7", "--threads", "5"]));
    assert_ne!(run(&["--seed", "7"]), run(&["--seed", "8"]));
    assert_ne!(run(&[]), run(&[]));
}

#[test]
fn results_have_the_same_bits_on_any_number_of_threads() {
    let script = "X = rand(rows=6000, cols=40, pdf='normal', seed=1); v = rand(rows=40, cols=3, seed=2)
        S = rand(rows=6000, cols=300, sparsity=0.05, seed=3); T = matrix(0, 40, 3)
        parfor (i in 1:9) T += v / i
        E = exp(X %*% v)
        print(sum(t(X) %*% (E / rowSums(E))) + ' ' + sum(t(X) %*% X) + ' ' + sum(t(S) %*% (S %*% t(colSums(S)))) + ' ' + var(X) + ' ' + sum(T))";
    let printed = ["1", "2", "7"].map(|threads| run_script(script, &["--threads", threads]).printed().to_owned());
    assert_eq!([&printed[0], &printed[0]], [&printed[1], &printed[2]]);
}

#[test]
fn check_reports_without_running() {
    assert_eq!(run_with(&[("a.dml", "print('ran')")], &["check", "a.dml"]).printed(), "");
    run_with(&[("a.dml", "A = matrix(1, 2, 3)\nprint(sum(A %*% A))")], &["check", "a.dml"])
        .assert_says(1, &["a.dml:2", "2 x 3"]);
    assert_eq!(
        run_with(&[("a.dml", "A = matrix(1, 2, 3)\nif (sum(A) < 0) print(A %*% A)")], &["check", "a.dml"]).printed(),
        ""
    );
}

#[test]
fn the_configuration_sets_the_level_and_warns_of_idle_keys() {
    let config = "<root><sysds.optlevel>0</sysds.optlevel><sysds.scratch>x</sysds.scratch></root>";
    run_with(&[("SystemDS-config.xml", config)], &["-s", "print(1)", "-explain"])
        .assert_says(0, &["level 0", "no effect in ferrodml: sysds.scratch"]);
    run_with(&[("c.xml", config)], &["-s", "print(1)", "-config", "c.xml", "--opt-level", "1", "--explain"])
        .assert_says(0, &["level 1"]);
    run_with(&[("c.xml", "<root>")], &["-s", "print(1)", "-config", "c.xml"])
        .assert_says(2, &["c.xml is not valid XML"]);
}

#[test]
fn reports_go_to_standard_error() {
    let script = "X = rand(rows=5000, cols=20, seed=1)\nv = matrix(1, 20, 1)\ng = t(X) %*% (X %*% v)\nprint('\"' + (sum(g) > 0))";
    let explained = run_script(script, &["--explain"]);
    explained.assert_says(
        0,
        &[
            "line 3",
            "g = t(X) %*% ",
            "5000 x 20, dense",
            "800.0 kB",
            "fused pass over 5000 rows",
            "algebra/transposed-factor",
        ],
    );
    let measured = run_script(script, &["-stats", "5"]);
    measured.assert_says(0, &["main.dml:3", "fused(%*%, t() %*%)", "peak memory", "1 planned, 0 re-planned"]);
    assert_eq!([explained.printed(), measured.printed()], ["\"TRUE"; 2]);
    run_script(script, &["--explain=dot"]).assert_says(0, &["digraph plan {", " -> ", r#"\"\\\"\" + "#]);
    assert!(!run_script(script, &["--explain", "--disable", "fusion"]).stderr.contains("fused pass"));
}

#[test]
fn data_is_known_to_be_a_matrix_only_until_a_file_may_be_written() {
    let run = |script| run_with(&[("x.csv", "1,2\n3,4\n")], &["-s", script, "--explain"]);
    run("X = read('x.csv'); print(as.scalar(X[2, 1]))").assert_says(0, &["casts/cell-read"]);
    let rewritten =
        run("F = as.frame('a'); write(F, './x.csv', format='csv'); X = read('x.csv'); print(as.scalar(X[1, 1]))");
    assert_eq!(rewritten.printed(), "a");
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let mut child = command()
        .args(["-s", "for (i in 1:1e9) print(i)"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(141), Vec::new()));
}

#[test]
fn an_argument_is_taken_as_typed_unless_it_is_quoted() {
    let flags = [r"p=data\new\table", r#"q="a\nb""#, r"sep=\t"];
    let ended = run_with(&[], &[&["-s", "print($p); print($q); print('<' + $sep + '>')"], &flags[..]].concat());
    assert_eq!(ended.printed(), "data\\new\\table\na\nb\n<\t>");
}

#[test]
fn doc_shows_native_and_library_functions() {
    let doc = |name| run_with(&[], &["doc", name]);
    assert!(doc("order").printed().starts_with("order(target"));
    assert!(doc("ceiling").printed().contains("rounded up"));
    assert!(doc("lm").printed().contains("int icpt = 0"));
    assert!(doc("nn/layers/relu").printed().contains("backward"));
    doc("rowsum").assert_says(1, &["`rowSums`?"]);
}

#[test]
fn the_reference_page_is_current() {
    let page = std::fs::read_to_string(repository().join("docs/reference.md")).unwrap();
    assert!(run_with(&[], &["doc", "--all"]).stdout == page, "run `cargo run -- doc --all > docs/reference.md`");
}

#[test]
fn the_readme_example_prints_what_the_readme_shows() {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap().replace('\r', "");
    let blocks: Vec<_> = readme.split("```").skip(1).step_by(2).collect();
    let ended = run_in(&repository(), &["-s", blocks[0].strip_prefix("r\n").unwrap()]);
    assert_eq!(format!("console\n$ ferrodml robust.dml\n{}\n", ended.printed()), blocks[1]);
}

#[test]
fn the_diabetes_example_prints_what_its_page_shows() {
    let ended = run_in(&repository(), &["examples/diabetes.dml"]);
    let readme = std::fs::read_to_string(repository().join("examples/README.md")).unwrap();
    assert!(ended.printed().contains("R2") && readme.contains(ended.printed()), "{}", ended.stdout);
}

#[test]
fn the_attention_example_learns_where_to_look() {
    let ended = run_in(&repository(), &["examples/attention.dml"]);
    assert!(ended.printed().ends_with("accuracy on 500 other sequences: 1.00"), "{}", ended.stdout);
}

#[test]
fn the_likelihood_example_finds_estimates_and_their_errors() {
    let ended = run_in(&repository(), &["examples/likelihood.dml"]);
    for line in ["log-likelihood -2423.78", "bmi        0.234 +- 0.023", "log shape  1.694 +- 0.065"] {
        assert!(ended.printed().contains(line), "{}", ended.stdout);
    }
}

#[test]
fn a_saved_encoder_and_model_score_new_rows() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(repository().join("examples"), folder.path().join("examples")).unwrap();
    run_in(folder.path(), &["examples/encode_and_score/score.dml"]).assert_says(1, &["cannot read"]);
    for script in ["examples/encode_and_score/train.dml", "examples/encode_and_score/score.dml"] {
        let ended = run_in(folder.path(), &[script]);
        assert!(!ended.printed().is_empty() && !ended.printed().contains("NaN"), "{}", ended.stdout);
    }
}

#[test]
fn statistics_charge_a_fused_pass_to_each_of_its_lines() {
    let script = "X = rand(rows=9000, cols=9, seed=1)\nY = exp(X)\nZ = Y * X\nprint(sum(Z) > 0)";
    run_script(script, &["--stats=99"])
        .assert_says(0, &["fused(exp, *, sum)", "main.dml:2", "main.dml:3", "main.dml:4"]);
}
