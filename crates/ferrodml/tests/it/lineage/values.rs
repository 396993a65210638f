//! What the trace of a value holds, and that it gives the value again.

use ferrodml::{Engine, Matrix, RunOptions, Source};

use super::{Folder, replayed};
use crate::command::{run_script, run_with};

#[test]
fn a_trace_holds_only_what_its_value_depends_on() {
    let script = "A = rand(rows=200, cols=200, seed=1); B = rand(rows=200, cols=200, seed=2)
        C = A * 3; D = B + 77; m = mean(A); print(sum(D)); print(lineage(C - m))";
    let printed = run_script(script, &[]).stdout;
    for part in ["ferrodml lineage 2\n", "seed=1,", " * 3", "mean(v1)"] {
        assert!(printed.contains(part), "{part} in {printed}");
    }
    assert!(!printed.contains("seed=2") && !printed.contains("+ 77"), "{printed}");
}

#[test]
fn equal_computations_give_equal_text() {
    let direct = run_script("X = rand(rows=2, cols=2, seed=1); print(lineage(exp(X) + t(X)))", &[]);
    let roundabout = "f = function(matrix[double] A) return (matrix[double] B) { T = t(A); E = exp(A); B = E + T }
        Other = rand(rows=9, cols=9); Y = rand(rows=2, cols=2, seed=1); print(lineage(f(Y)))";
    for flags in [&[][..], &["-lineage"], &["--opt-level", "0"], &["--threads", "1"]] {
        assert_eq!(run_script(roundabout, flags).printed(), direct.printed(), "{flags:?}");
    }
}

#[test]
fn unseeded_draws_and_the_clock_give_the_same_bits_again() {
    let trace =
        replayed("R = rbind(rand(rows=3, cols=1, pdf=\"normal\"), sample(1000, 5), sample(9, 4, TRUE)) + time()");
    assert_eq!(trace.matches(" drawn ").count(), 3, "{trace}");
    assert!(trace.contains("time(was="), "{trace}");
}

#[test]
fn fused_work_on_large_data_gives_the_same_bits_again() {
    let trace = replayed(
        "X = rand(rows=4000, cols=20); y = rand(rows=4000, cols=1)
        R = lmCG(X=X, y=y, icpt=2, maxi=50, verbose=FALSE) + sum(t(X) %*% X %*% t(X) %*% y) + sum(diag(t(X) %*% X))",
    );
    assert!(trace.contains("fused {"), "{trace}");
    // Member by member, this would form a product of 80 GB.
    replayed(
        "n = 100000; X = table(seq(1, 50), seq(1, 50), n, n); U = rand(rows=n, cols=2); V = rand(rows=n, cols=2)
        R = sum(X * log(U %*% t(V)))",
    );
}

#[test]
fn traces_pass_through_calls_by_name_lists_and_frames() {
    let functions = "f = function(double a, matrix[double] B) return (double r, int k) { r = a * sum(B); k = as.integer(a) }
        whole = function(list[unknown] L) return (matrix[double] r) { r = as.matrix(L[2]) * length(L) }
        X = rand(rows=3, cols=2); known = sum(X) > -1; name = ifelse(known, \"f\", \"\"); other = ifelse(known, \"whole\", \"\")\n";
    for result in [
        "R = eval(name, 2, X)",
        "R = eval(name, list(B=X, a=sum(X) * 9))",
        "R = eval(other, list(1, X))",
        "A = evalList(name, 7.5, X); B = evalList(\"f\", 3, X); R = as.scalar(A[\"k\"]) + as.scalar(B[1])",
        "L = append(list(X), X * 2); [L, first] = remove(L, 1); L[1] = X + 1; R = cbind(as.matrix(L[1]), as.matrix(first))",
        "F = as.frame(X); F[2, 1] = \"7\"; [R, M] = transformencode(target=F, spec=\"{ids: true, recode: [1]}\")",
        "[values, R] = eigen(t(X) %*% X); R[1:2, 1] = values; R = R[, 1:2]",
        "R = toString(X) + \"a \\\"quoted\\\"\\n\\\\ é\" + as.scalar(X[1, 2]) / 0",
    ] {
        replayed(&format!("{functions}{result}"));
    }
}

#[test]
fn lineage_is_found_in_functions_that_are_called_by_name() {
    let function = "f = function(matrix[double] X) return (string s) { s = lineage(X) }";
    let call = |name: &str| format!("X = rand(seed=5); print(eval(ifelse(sum(X) >= 0, \"{name}\", \"\"), X))");
    assert!(run_script(&format!("{function}\n{}", call("f")), &[]).printed().contains("seed=5"));
    let files = [("late.dml", function), ("main.dml", &call("./late.dml::f"))];
    run_with(&files, &["main.dml"]).assert_says(1, &["keeps no lineage", "-lineage"]);
    assert!(run_with(&files, &["main.dml", "-lineage"]).printed().contains("seed=5"));
}

#[test]
fn a_builtin_that_calls_dml_cannot_be_replayed() {
    let folder = Folder::new();
    folder.trace(
        "twice = function(matrix[double] X) return (matrix[double] Y) { for (i in 1:2) X = X + X; Y = X }
        [X, M] = transformencode(target=as.frame(seq(1, 3)), spec=\"{ids: true, udf: {name: twice, ids: [1]}}\")
        write(X, \"X\")",
    );
    folder.command(&["replay", "X.lineage"]).assert_says(1, &["DML functions that `transformencode` called"]);
}

#[test]
fn inputs_of_an_embedded_script_are_recorded_as_such() {
    let (folder, engine) = (Folder::new(), Engine::new());
    let source = Source::text("a = lineage(seq(1, 2) * k); b = lineage(X * k)").inputs(["X", "k"]).outputs(["a", "b"]);
    let inputs = [("X", Matrix::dense(1, 1, vec![1.0]).unwrap().into()), ("k", 21.into())];
    let outputs = engine.compile(source).unwrap().run(inputs).unwrap();
    let replay = |name: &str| {
        let mut printed = String::new();
        folder.put(name, outputs[name].as_str().unwrap());
        engine.replay(folder.path(name), None, RunOptions::new().on_print(|text| printed += text)).map(|()| printed)
    };
    assert_eq!(replay("a").unwrap(), "21.000\n42.000\n");
    assert!(replay("b").unwrap_err().message().contains("the input `X`"));
}

#[test]
fn traces_last_from_one_entry_of_a_session_to_the_next() {
    let last = |engine: Engine, entries: &[&str]| {
        let mut session = engine.session();
        let shown = entries.iter().fold(None, |_, entry| session.run(entry).unwrap());
        shown.unwrap().as_str().unwrap().to_owned()
    };
    let entries = ["X = rand(seed=5)", "Y = X * 2; if (sum(Y) < 0) Y = X", "lineage(Y)"];
    assert!(last(Engine::builder().lineage(true).build().unwrap(), &entries).contains("seed=5"));
    assert!(last(Engine::new(), &[&entries.join("\n")]).contains("seed=5"));
    let replaced = last(Engine::new(), &["Y = rand(seed=5); s = lineage(Y)", "Y = Y * 2", "lineage(Y)"]);
    assert!(replaced.contains("input(name=\"Y\")") && !replaced.contains("seed=5"), "{replaced}");
}

#[test]
fn every_mode_of_systemds_is_accepted() {
    let modes = "none dedup reuse reuse_full reuse_partial reuse_multilevel reuse_hybrid policy_costnsize policy_lru \
                 policy_dagheight estimate debugger";
    for mode in modes.split(' ') {
        assert_eq!(run_with(&[("a.dml", "print($k)")], &["-lineage", mode, "a.dml", "k=1"]).printed(), "1");
    }
    assert_eq!(run_script("print($k)", &["-lineage", "reuse_full", "POLICY_LRU", "k=2"]).printed(), "2");
    run_script("print(1)", &["-lineage", "estimate"]).assert_says(0, &["warning", "estimate"]);
    run_script("print(1)", &["-lineage", "reuse_all"]).assert_says(2, &["no mode `reuse_all`", "reuse_hybrid"]);
    run_with(&[], &["replay"]).assert_says(2, &["one trace"]);
}
