//! Scripts under a small memory budget give what they give with plenty, or say what does not fit.

use crate::command::{Ended, command, run_in, run_script};
use crate::printed::difference;
use crate::spark::scripts;

/// Runs the script under `budget`, checks it against a run without one, and gives the statistics.
#[track_caller]
fn agrees_under(budget: &str, script: &str, flags: &[&str]) -> String {
    let tight = run_script(script, &[&["--memory", budget, "--stats"], flags].concat());
    assert_eq!(difference(run_script(script, flags).printed(), tight.printed(), 1e-9), None);
    tight.stderr
}

#[test]
fn a_matrix_of_four_budgets_streams_through_the_operators() {
    let script = "X = rand(rows=50000, cols=20, min=-1, seed=1); v = rand(rows=20, cols=2, seed=2)
        S = rand(rows=100000, cols=500, sparsity=0.01, seed=3)
        print(sum(abs(X) * 2 + X)); print(toString(colVars(X))); print(var(X)); print(max(rowSums(X %*% v)))
        print(sum(t(X) %*% X)); print(sum(t(X) %*% (X %*% v))); print(sum(t(X[, 3]) %*% X))
        print(sum(X[17:49000, ])); print(sum(X[5:40000, 2:19])); print(as.scalar(X[40000, 7]))
        print(sum(cbind(X, X[, 1], X) ^ 2)); R = rbind(X, t(v), X); print(sum(R[49999:50004, ]))
        print(sum(cumsum(X))); print(sum(cummax(X))); R = matrix(X, 250, 4000); print(sum(R[3, ]))
        print(nrow(removeEmpty(target=X, margin='rows', select=X[, 1] > -0.9))); print(toString(X, rows=2, cols=3))
        X[7:30000, 2] = X[7:30000, 1]; X[3, ] = t(v[, 1]); X[9, 9] = 9; print(sum(X))
        print(sum(S * 2)); print(sum(colSums(S) ^ 2)); print(sum(S %*% seq(1, 500)))";
    assert!(!agrees_under("2M", script, &[]).contains(" 0 passes streamed"));
}

#[test]
fn surveys_scans_and_trees_stream_too() {
    let script = "n = 300000; x = rand(rows=n, cols=1, min=-1, seed=1); X = rand(rows=n, cols=3, seed=2)
        S = rand(rows=n, cols=60, sparsity=0.02, min=-1, seed=3); g = ceil(rand(rows=n, cols=1, seed=4) * 5)
        print(sum(cumprod(1 + x / 100))); print(sum(applyTree(X, matrix('2 0.3 0 5 0 7', 1, 6))))
        print(toString(aggregate(target=x, groups=g, fn='variance', weights=g), decimal=9))
        print(toString(aggregate(target=X, groups=g, fn='centralmoment', order=4, ngroups=6), decimal=9))
        print(sum(aggregate(target=S, groups=g, fn='max', ngroups=4)))
        print(max(aggregate(target=x * 0 + 0.1, groups=g, fn='variance')) == 0)
        print(toString(table(g, (x > 0) + 1, x), decimal=6)); print(toString(colSums(table(seq(1, n), g))))
        print(sum(diag(X %*% t(X)))); print(sum(cbind(list(X, x, X))))";
    agrees_under("2M", script, &[]);
    let wrong = "g = matrix(1, 300000, 1); g[250000, 1] = 0; print(sum(aggregate(target=g, groups=g, fn='sum')))";
    run_script(wrong, &["--memory", "2M"]).assert_says(1, &["row 250000 is in group 0"]);
    let many = "g = seq(1, 300000); print(sum(aggregate(target=g, groups=g, fn='sum')))";
    run_script(many, &["--memory", "2M"]).assert_says(1, &["`aggregate`", "--memory"]);
}

#[test]
fn sorting_trees_and_frames_stream() {
    // With so many rows, a sample decides the bins.
    agrees_under("6M", &format!("n = 270000; {}", scripts::IN_PARTS), &[]);
    agrees_under("2M", "X = t(rand(rows=20000, cols=40, seed=1)); while (FALSE) {} print(sum(cumsum(X)))", &[]);
}

#[test]
fn tables_are_joined_and_grouped_from_disk() {
    assert!(!agrees_under("4M", &format!("n = 100000; {}", scripts::TABLES), &[]).contains(" 0 passes streamed"));
    let square = "A = as.frame(matrix(1, 600000, 1)); print(nrow(merge(A, head(A, 5000), 'C1')))";
    run_script(square, &["--memory", "4M"]).assert_says(1, &["the join has 3000000000 rows", "`groupBy` one side"]);
    let square = "A = as.frame(matrix(1, 40000, 1)); print(nrow(merge(A, A, 'C1')))";
    run_script(square, &["--memory", "100M"]).assert_says(1, &["the join has 1600000000 rows"]);
}

#[test]
fn a_table_with_text_goes_from_its_file_to_stored_predictions() {
    let folder = tempfile::tempdir().unwrap();
    let [table, pipeline] = [scripts::TABLE, scripts::PIPELINE].map(|own| scripts::filled(own, folder.path(), 100_000));
    run_script(&table, &["--memory", "2M"]).printed();
    assert!(std::fs::metadata(folder.path().join("table.csv")).unwrap().len() > 7_000_000);
    let [ample, tight] = ["1G", "2M"].map(|budget| run_script(&pipeline, &["--memory", budget]));
    assert_eq!(difference(ample.printed(), tight.printed(), 1e-6), None);
}

#[test]
fn sparse_features_and_uneven_text_stream() {
    let sparse = "S = rand(rows=20000, cols=100, sparsity=0.002, seed=1); [codes, ranges] = quantileBins(S, 8); print(sum(codes))";
    agrees_under("4M", sparse, &[]);
    let folder = tempfile::tempdir().unwrap();
    let line = |row: usize| format!("{row},{}\n", "x".repeat(if (9000..12000).contains(&row) { 2000 } else { 1 }));
    std::fs::write(folder.path().join("notes.csv"), (0..60000).map(line).collect::<String>()).unwrap();
    let script = r#"L = list(read('notes.csv', data_type='frame'), 1); F = as.frame(L[1]); G = cbind(F[, 1], F)
        spec = '{"ids": true, "recode": [3]}'; [X, M] = transformencode(target=G, spec=spec)
        write(transformdecode(target=X, spec=spec, meta=M), 'back.parquet'); print(nrow(M) + sum(X[, 3]))"#;
    assert_eq!(run_in(folder.path(), &["-s", script, "--memory", "4M"]).printed(), "63002.0");
}

#[test]
fn tall_matrices_are_factored_from_disk() {
    assert!(!agrees_under("2M", &format!("n = 60000; {}", scripts::TALL), &[]).contains(" 0 passes streamed"));
}

#[test]
fn a_piece_may_have_fewer_rows_than_the_factor() {
    let script = "X = rand(rows=12000, cols=110, seed=1); [U, D, V] = svd(X); print(sum(D))";
    agrees_under("3M", script, &[]);
    let gap = "X = rand(rows=60000, cols=5, seed=1); X[9, 2] = NaN; [U, D, V] = svd(X); print(sum(D))";
    run_script(gap, &["--memory", "2M"]).assert_says(1, &["`A` of `svd`, a 60000 x 5 matrix, holds NaN"]);
}

#[test]
fn rows_with_most_of_the_nonzeros_may_sort_next_to_each_other() {
    agrees_under("4M", &format!("n = 100000; {}", scripts::LOPSIDED), &[]);
}

#[test]
fn a_tree_with_thousands_of_bins_takes_few_passes() {
    let script = format!("n = 60000; {}", scripts::DEEP_TREES);
    let statistics = agrees_under("3M", &script, &[]);
    let passes = statistics.split(" passes streamed").next().unwrap().rsplit(' ').next().unwrap();
    // Each of the thousand nodes would take one or more.
    assert!(passes.parse::<usize>().unwrap() < 250 && !statistics.contains("warning"), "{statistics}");
}

/// A table of 6 MB, in which the first column has ties and gaps and a few rows are long.
fn with_table(script: &str, budget: &str) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    let line = |row: usize| {
        let key = if row.is_multiple_of(97) { String::new() } else { format!("k{}", row * 7919 % 5003) };
        let (note, price) =
            ("x".repeat(if row % 5003 == 7 { 9000 } else { 30 }), if row == 99_000 { "1.10" } else { "1.1" });
        format!("{key},{row},{note},{price},{}\n", if row == 77_776 { "2.5" } else { "3" })
    };
    std::fs::write(folder.path().join("table.csv"), (0..100_000).map(line).collect::<String>()).unwrap();
    let script = format!("F = read('table.csv', data_type='frame', header=FALSE)\n{script}");
    run_in(folder.path(), &["-s", &script, "--memory", budget])
}

#[test]
fn a_frame_on_disk_is_sorted_shown_and_given_its_types() {
    let script = "print(toString(F, rows=3, cols=2)); print(toString(detectSchema(F))); i = seq(1, nrow(F))
        G = orderFrame(F, by=1, decreasing=TRUE); print(G); print(sum(as.matrix(G[, 2]) * i))
        G = orderFrame(F, by=4); print(toString(G[99998:100000, 1:2])); print(sum(as.matrix(G[, 2]) * i))";
    let [ample, tight] = ["1G", "3M"].map(|budget| with_table(script, budget));
    assert_eq!(ample.printed(), tight.printed());
    assert!(
        tight.printed().contains("nrow = 100000, ncol = 5") && tight.printed().contains("INT32 STRING STRING FP32")
    );
}

#[test]
fn work_in_parts_names_the_row_of_the_whole_and_warns_once() {
    let cast =
        "print(nrow(applySchema(F, frame(data=['STRING', 'INT32', 'STRING', 'FP64', 'INT32'], rows=1, cols=5))))";
    for budget in ["1G", "3M"] {
        with_table(cast, budget).assert_says(1, &["error: column 5: row 77777: "]);
    }
    let unseen = r#"spec = '{"ids": true, "recode": [1, 3, 4, 5]}'; [X, M] = transformencode(target=F[1:5, ], spec=spec)
        print(nrow(transformapply(target=F, spec=spec, meta=M)))"#;
    let warnings = ["1G", "3M"].map(|budget| {
        let ended = with_table(unseen, budget);
        ended.stderr.lines().filter(|line| line.contains("unseen")).count()
    });
    assert_eq!(warnings, [3, 3]);
}

#[test]
fn a_frame_on_disk_is_written_in_each_format() {
    let folder = tempfile::tempdir().unwrap();
    let make =
        "F = as.frame(cbind(seq(1, 150000), seq(1, 150000) / 10)); F = cbind(F, map(F[, 1], 'x -> \"#th\".replace(\"#\", x)'))
        F = rbind(F, F[1:9, ]); ";
    for format in ["csv", "text", "binary", "parquet"] {
        let shown = ["1G", "3M"].map(|budget| {
            let write = format!("{make}write(F, 'F', format='{format}')");
            run_in(folder.path(), &["-s", &write, "--memory", budget]).printed();
            let show = "F = read('F'); print(toString(F[149999:150002, ])); print(sum(as.matrix(F[, 1:2])))";
            run_in(folder.path(), &["-s", show]).printed().to_owned()
        });
        assert_eq!(shown[0], shown[1], "{format}");
    }
}

#[test]
fn a_random_matrix_may_be_too_wide_for_one_band_of_its_tiles() {
    agrees_under(
        "10M",
        "X = rand(rows=1001, cols=1300, seed=5); print(toString(X[999:1001, 998:1003], decimal=9))",
        &[],
    );
}

#[test]
fn the_library_trains_on_a_file_that_does_not_fit() {
    let folder = tempfile::tempdir().unwrap();
    let make = "X = rand(rows=12000, cols=25, seed=1); write(X, 'X', format='binary'); write(X, 'X.csv', format='csv')";
    run_in(folder.path(), &["-s", make, "--memory", "2M"]).printed();
    let train =
        "X = read('X'); y = X %*% seq(1, 25); labels = rowIndexMax(X[, 1:3]); print(max(abs(X - read('X.csv'))))
        print(sum(lmCG(X=X, y=y, maxi=3, verbose=FALSE))); print(sum(lmDS(X=X, y=y, icpt=1, verbose=FALSE)))
        [C, groups] = kmeans(X=X, k=3, runs=1, max_iter=2, seed=4); print(sum(C * C))
        print(sum(multiLogReg(X=X, Y=labels, maxi=1, maxii=2, verbose=FALSE) ^ 2))";
    let [ample, tight] = ["1G", "2M"].map(|budget| run_in(folder.path(), &["-s", train, "--memory", budget]));
    assert_eq!(difference(ample.printed(), tight.printed(), 1e-9), None);
}

#[test]
fn idle_values_spill_from_lists_callers_and_frames() {
    let script = "sorted = function(list[unknown] all, int i) return (double top) {
          if (i > 1) top = sorted(all, i - 1) else top = 0
          pair = as.list(all[i]); own = order(target=as.matrix(pair[2]), by=2)
          top = top + sum(own[1:10, ])
        }
        F = cbind(as.frame(rand(rows=20000, cols=2, seed=1)), frame(data='text', rows=20000, cols=1, schema=['STRING']))
        all = list()
        for (i in 1:30) all = append(all, list(i, rand(rows=10000, cols=5, seed=i)))
        cells = matrix(1, 10000, 10); for (i in 1:10000) cells[i, 2] = i
        print(sorted(all, 30)); print(toString(F[19999:20000, ])); print(sum(cells))";
    let statistics = agrees_under("3M", script, &[]);
    assert!(!statistics.contains(" 0 spilled") && statistics.contains(" 0 passes streamed"), "{statistics}");
}

#[test]
fn parfor_runs_on_fewer_workers_and_prints_each_line_once() {
    let script = "R = matrix(0, 16, 1)
        parfor (i in 1:16) { print('round ' + i); S = unique(rand(rows=20000, cols=8, seed=i), dir='r'); R[i, 1] = sum(S[1, ]) }
        print(sum(R))";
    let sorted = |ended: Ended| {
        ended.printed().lines().map(String::from).collect::<std::collections::BinaryHeap<_>>().into_sorted_vec()
    };
    assert_eq!(sorted(run_script(script, &["--memory", "7M", "--threads", "16"])), sorted(run_script(script, &[])));
}

#[test]
fn an_operator_that_cannot_stream_is_refused_before_the_run_if_sizes_are_known() {
    let script =
        |rows: &str| format!("print('started')\nX = rand(rows={rows}, cols=10) + 1\nprint(interQuartileMean(X))");
    for (rows, printed) in [("50000", ""), ("sum(seq(1, 4)) * 5000", "started\n")] {
        let ended = run_script(&script(rows), &["--memory", "2M"]);
        ended.assert_says(
            1,
            &["main.dml:3", "`interQuartileMean` cannot stream", "4.0 MB", "limit is 2.0 MB", "--memory"],
        );
        assert_eq!(ended.stdout, printed);
    }
    let folder = tempfile::tempdir().unwrap();
    run_in(folder.path(), &["-s", "write(rand(rows=50000, cols=10), 'X', format='binary')"]).printed();
    let ended = run_in(folder.path(), &["-s", "print(1); print(interQuartileMean(read('X')))", "--memory", "2M"]);
    ended.assert_says(1, &["`interQuartileMean` cannot stream"]);
    assert_eq!(ended.stdout, "");
}

#[test]
fn a_wrong_shape_is_named_also_on_disk() {
    for operation in ["X + X[2:50000, ]", "X %*% X", "cbind(X, X[2:50000, ])", "rbind(X, X[, 1])"] {
        let script = format!("X = rand(rows=sum(seq(1, 4)) * 5000, cols=10); print(max({operation}))");
        run_script(&script, &["--memory", "2M"]).assert_says(1, &["50000 x 10"]);
    }
}

#[test]
fn the_temporary_folder_stays_empty_and_a_full_disk_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let (path, script) = (folder.path().to_str().unwrap(), "print(sum(rand(rows=100000, cols=10) > 2))");
    assert_eq!(run_script(script, &["--memory", "2M", "--temp-dir", path, "-ooc"]).printed(), "0.0");
    // A limit on the size of files stands for the end of the disk.
    let limited = std::process::Command::new("sh")
        .args(["-c", "trap '' XFSZ; ulimit -f 100; exec \"$@\"", "sh"])
        .arg(command().get_program())
        .args(["-s", script, "--memory", "2M", "--temp-dir", path])
        .output()
        .unwrap();
    let message = String::from_utf8_lossy(&limited.stderr);
    assert!(limited.status.code() == Some(1) && message.contains(path) && message.contains("--temp-dir"), "{message}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_explanation_shows_what_streams() {
    run_script("X = rand(rows=50000, cols=10)\nprint(sum(X * X))", &["--memory", "2M", "--explain"])
        .assert_says(0, &["out of core", "main.dml:2", "streams 50000 rows"]);
}

#[test]
fn bad_sizes_and_folders_are_refused() {
    for size in ["much", "-1G", "1Q", "", "256"] {
        run_script("", &[&format!("--memory={size}")]).assert_says(2, &["256M"]);
    }
    run_script("", &["--temp-dir", "absent"]).assert_says(2, &["absent"]);
    run_script("", &["--cache", "main.dml"]).assert_says(2, &["main.dml"]);
}
