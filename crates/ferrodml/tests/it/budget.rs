//! All that a script keeps counts against the budget, and more of a budget never hurts.

use ferrodml::{Engine, ErrorKind, RunOptions, Source};

use crate::command::{run_in, run_script};
use crate::printed::difference;

#[test]
fn small_matrices_and_frames_in_a_list_spill() {
    for (item, unwrap) in [
        ("rand(rows=60, cols=60, seed=i)", "as.matrix(L[7])"),
        ("as.frame(rand(rows=900, cols=3, seed=i))", "as.matrix(as.frame(L[7]))"),
    ] {
        let script = format!("L = list(); for (i in 1:600) L = append(L, {item}); print(sum({unwrap}))");
        let tight = run_script(&script, &["--memory", "4M", "--stats"]);
        assert_eq!(tight.printed(), run_script(&script, &[]).printed());
        assert!(!tight.stderr.contains(" 0 spilled"), "{}", tight.stderr);
    }
}

#[test]
fn what_cannot_spill_is_refused_at_the_budget() {
    let long = "s = 'abcdefgh'; for (i in 1:15) s = s + s";
    let words = "s = ''; for (i in 1:20000) s = s + ' w' + i";
    let spec =
        "{algo: ngram, algo_params: {ngram_type: document, max_gram: 30}, out: count, id_cols: [1], tokenize_col: 1}";
    let scripts = [
        "L = list(); for (i in 1:1e6) L = append(L, i); print(length(L))".into(),
        "L = list(); for (i in 1:1e4) { A = matrix(i, 15, 15); L = append(L, list(A, A, A, A)) }; print(length(L))"
            .into(),
        "L = list(); for (i in 1:1e6) L = list(L, i); print(length(L))".into(),
        "L = list(); for (i in 1:1e5) L = append(L, matrix(i, 8, 8)); print(length(L))".into(),
        "L = list(); for (i in 1:1e5) L = append(L, as.frame(matrix(i, 2, 2))); print(length(L))".into(),
        "L = list(); for (i in 1:5000) L = append(L, 0); for (i in 1:5000) L[i] = matrix(i, 15, 15); print(length(L))"
            .into(),
        format!("{long}; L = list(); for (i in 1:100) L = append(L, s + i); print(length(L))"),
        format!(
            "{long}; f = function(string s, int n) return (string t) {{ t = s + n; if (n > 0) {{ u = f(s, n - 1); t = ifelse(t < u, t, u) }} }}; print(f(s, 100) == s)"
        ),
        "[X, M] = transformencode(target=as.frame(seq(1, 60000)), spec='{ids: true, recode: [1]}'); print(sum(X))"
            .into(),
        format!("{words}; print(nrow(tokenize(target=as.frame(s), spec='{spec}', max_tokens=1e6)))"),
    ];
    for script in scripts {
        run_script(&script, &["--memory", "4M"]).assert_says(1, &["memory limit is 4.0 MB"]);
    }
}

#[test]
fn a_group_from_disk_names_the_cell_that_is_no_number() {
    let script = "F = as.frame(rand(rows=80000, cols=8, seed=1)); F$k = 1
        F$x = gsub('^70001.*', 'x9', as.frame(seq(1, 80000)))
        print(toString(groupBy(F, 'k', total=list('sum', 'x'))))";
    run_script(script, &["--memory", "4M"]).assert_says(1, &["row 70001", "x9"]);
}

#[test]
fn what_is_shared_or_gone_is_not_counted() {
    let script = "s = 'abcdefgh'; for (i in 1:15) s = s + s
        M = rand(rows=60, cols=60); L = list(); for (i in 1:5000) L = append(L, M)
        K = list(1, 2); for (i in 1:5000) { K[1] = M * i; K = append(K, 'x' + i); [K, top] = remove(K, 3) }
        n = 0; for (i in 1:200) n = n + (s + i == s)
        print(length(L) + length(K) + n)";
    assert_eq!(run_script(script, &["--memory", "4M"]).printed(), "5002.0");
}

/// Each takes `X` and `S`, which are dense and sparse, and gives `Y`.
const WORK: [&str; 24] = [
    "Y = cbind(X, X[, 1])",
    "Y = cbind(X + 1, X)",
    "Y = rbind(X * 2, X)",
    "Y = X + 0; for (i in 1:3) Y = rbind(Y, X[1:9, ])",
    "Y = rbind(S * 2, S)",
    "Y = cbind(S, X)",
    "Y = X * 2; Y[, 2] = X[, 1]",
    "Y = S * 2; Y[3:nrow(S), 1:ncol(X)] = X[3:nrow(X), ]",
    "Y = replace(target=X * 2, pattern=0, replacement=1) + X",
    "Y = replace(target=S * 2, pattern=0, replacement=1)",
    "Y = matrix(X * 2, ncol(X), nrow(X))",
    "Y = cumsum(X) - X",
    "Y = t(X) %*% (X * X)",
    "Y = X %*% (t(X) %*% X[, 1:2])",
    "Y = t(S) %*% X",
    "Y = (X - colMeans(X)) / colSds(X)",
    "Y = removeEmpty(target=X, margin='rows', select=X[, 1] > 0.3)",
    "Y = order(target=X, by=2)",
    "Y = t(X * 3)",
    "Y = X * 0; parfor (i in 1:4) Y += X * i",
    "Y = X * 0; parfor (i in 1:4) Y[, i] = X[, i] * i",
    "Y = X * 2; for (i in 1:200) Y[i, 1] = as.scalar(X[i, 2])",
    "L = list(X * 2, X * 3); Y = as.matrix(L[1]) + as.matrix(L[2])",
    "Y = lmDS(X=X, y=X[, 1], verbose=FALSE)",
];

/// `FERRODML_BUDGETS=60` tries more of them.
#[test]
fn no_script_fails_above_a_budget_at_which_it_works() {
    let count: usize = std::env::var("FERRODML_BUDGETS").map_or(9, |count| count.parse().unwrap());
    let (mut random, mut faults) = (fastrand::Rng::with_seed(15), Vec::new());
    for work in WORK {
        let rows = random.usize(18_000..30_000);
        let text = format!(
            "n = {rows} + (time() < 0); X = rand(rows=n, cols=10, seed=1); S = rand(rows=n, cols=40, sparsity=0.1, seed=2)
            {work}; if (time() > 0) print(sum(Y * Y) + ' ' + nrow(Y))"
        );
        let run = |budget: usize| {
            let (engine, mut printed) = (Engine::builder().memory(budget).build().unwrap(), String::new());
            let options = RunOptions::new().on_print(|line| printed += line);
            let outcome = engine.compile(Source::text(&*text)).unwrap().run_with([], options);
            outcome.map(|_| printed)
        };
        let (right, mut least_working) = (run(1 << 30).unwrap(), None);
        for step in 0..count {
            // From half of `X` to six times `X`.
            let budget =
                (rows as f64 * 40.0 * 12f64.powf((step as f64 + random.f64()) / count as f64)).max(1e6) as usize;
            match (run(budget), least_working) {
                (Ok(printed), _) => {
                    assert_eq!(difference(&right, &printed, 1e-9), None, "{text}\nunder {budget}");
                    least_working.get_or_insert(budget);
                }
                (Err(error), Some(least)) => {
                    faults.push(format!("{rows} rows work under {least}, not {budget}: {error}"))
                }
                (Err(error), None) => assert_eq!(error.kind(), ErrorKind::Memory, "{error}"),
            }
        }
        assert!(least_working.is_some(), "{text}");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

#[test]
fn a_parfor_sums_matrices_that_do_not_fit() {
    let script =
        "X = rand(rows=50000, cols=10, seed=1); R = X * 0; parfor (i in 1:3) R += X * i; print(sum(R) / sum(X))";
    assert_eq!(difference("6.0", run_script(script, &["--memory", "2M"]).printed(), 1e-9), None);
}

#[test]
fn a_parfor_that_starts_again_updates_each_file_once() {
    let update = "n = read('n' + i, data_type='scalar'); write(n + 1, './n' + i)";
    let heavy = "S = order(target=rand(rows=20000, cols=8, seed=i)); print('n is ' + (n + 0 * sum(S)))";
    let nested = format!("parfor (j in 0:3) {{ parfor (k in 1:4) {{ i = 4 * j + k; {update}; {heavy} }} }}");
    for script in [format!("parfor (i in 1:16) {{ {update}; {heavy} }}"), nested] {
        let folder = tempfile::tempdir().unwrap();
        run_in(folder.path(), &["-s", "for (i in 1:16) write(5.0, 'n' + i)"]).printed();
        let ended = run_in(folder.path(), &["-s", &script, "--memory", "4M", "--threads", "2"]);
        assert_eq!(ended.printed(), ["n is 5.0"; 16].join("\n"));
        (1..=16).for_each(|i| assert_eq!(std::fs::read_to_string(folder.path().join(format!("n{i}"))).unwrap(), "6.0"));
    }
}

#[test]
fn runs_that_do_not_fit_together_take_turns() {
    let engine = Engine::builder().memory(5_000_000).threads(1).build().unwrap();
    let text = "S = order(target=rand(rows=20000, cols=10, seed=1)); for (i in 1:5) S = order(target=S, by=i); s = sum(S[1, ])";
    let script = engine.compile(Source::text(text).outputs(["s"])).unwrap();
    let run = || script.run([]).unwrap()["s"].as_f64();
    let alone = run();
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| (0..3).for_each(|_| assert_eq!(run(), alone)))))
    });
}

#[test]
fn a_run_inside_a_callback_does_not_wait_for_the_run_that_called() {
    let engine = Engine::builder().memory(2_000_000).build().unwrap();
    let texts = ["print(1)", "print(sum(unique(rand(rows=30000 + (time() < 0), cols=10), dir='r')))"];
    let [outer, inner] = texts.map(|text| engine.compile(Source::text(text)).unwrap());
    let mut kind = None;
    outer.run_with([], RunOptions::new().on_print(|_| kind = inner.run([]).err().map(|error| error.kind()))).unwrap();
    assert_eq!(kind, Some(ErrorKind::Memory));
}

#[test]
fn a_parfor_that_writes_keeps_nothing_of_what_it_only_reads() {
    let script = "write(rand(rows=20000, cols=5), 'X', format='binary')
        parfor (j in 1:2) { s = 0; for (i in 1:20) s = s + sum(read('X') * i); write(s, 'sum' + j) }";
    run_script(script, &["--memory", "8M", "--stats"]).assert_says(0, &[" 0 spilled"]);
}
