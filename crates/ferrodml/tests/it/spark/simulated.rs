//! All but the Java code, with the tasks run in this process.

use ferrodml_compiler::Options;
use ferrodml_error::ErrorKind;
use ferrodml_spark::Spark;

use super::{Cluster, TINY, checks, scripts, settings};
use crate::engine::run;
use crate::printed::difference;

pub fn tiny() -> Cluster {
    Cluster::new(Spark::simulated(settings("test", true, TINY)), 1 << 30)
}

pub fn hybrid(memory: usize) -> Cluster {
    Cluster::new(Spark::simulated(settings("test", false, &[])), memory)
}

#[test]
fn operators_give_the_local_results_and_collect_nothing() {
    checks::operators(&tiny());
}

#[test]
fn sorting_trees_and_frames_run_in_blocks() {
    checks::sorting_trees_and_frames(&tiny());
}

#[test]
fn tables_are_joined_and_grouped_in_blocks() {
    checks::tables(&tiny());
}

#[test]
fn lopsided_rows_and_trees_with_many_bins_run_in_blocks() {
    let script = format!("n = 60000; {}", scripts::DEEP_TREES);
    for script in [script, format!("n = 100000; {}", scripts::LOPSIDED)] {
        let cluster = Cluster::new(Spark::simulated(settings("test", true, &[])), 3_000_000);
        checks::agrees(&cluster, &script);
        assert!(cluster.jobs() < 300 && cluster.statistic("collected for").is_empty(), "{}", cluster.jobs());
    }
}

#[test]
fn a_frame_in_blocks_is_shown_and_its_errors_name_the_row_of_the_whole() {
    let (cluster, start) = (tiny(), "F = as.frame(cbind(seq(1, 20), seq(1, 20) + (seq(1, 20) == 17) / 2))");
    checks::agrees(&cluster, &format!("{start}; print(toString(F, rows=4, cols=1)); print(toString(detectSchema(F)))"));
    assert_eq!(cluster.statistic("collected for"), "");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("counts.csv");
    std::fs::write(&path, (1..=300_000).map(|row| if row == 287_654 { "1,x\n" } else { "1,2\n" }).collect::<String>())
        .unwrap();
    let cluster = Cluster::new(Spark::simulated(settings("test", true, &[])), 2_000_000);
    let script = format!("F = read({path:?}, data_type='frame', header=FALSE); print(sum(as.matrix(F)))");
    let error = cluster.run(&script).failure.unwrap().error;
    assert!(error.message().contains("row 287654: ") && cluster.jobs() > 0, "{error}");
}

#[test]
fn a_table_with_text_goes_from_its_file_to_stored_predictions() {
    let cluster = hybrid(1_000_000);
    checks::pipeline(&cluster, 50_000);
    assert_eq!(cluster.statistic("collected for"), "");
}

#[test]
fn convolutions_and_their_gradients_stay_on_the_cluster() {
    let (cluster, shapes) = (tiny(), "input_shape=[40, 1, 4, 5], stride=[1, 1], padding=[1, 1]");
    let script = format!(
        "X = rand(rows=40, cols=20, seed=1); F = matrix(seq(1, 9), 1, 9)
         loss = function(matrix[double] X, matrix[double] F) return (double s) {{
           s = sum(rowcumsum(max_pool(conv2d(X, F, filter_shape=[1, 1, 3, 3], {shapes}), pool_size=[2, 2], {shapes})))
         }}
         [value, d] = grad(loss(X, F), F); print(value); print(toString(d))"
    );
    checks::agrees(&cluster, &script);
    // The positions by which the rule of `rowcumsum` turns the columns round.
    assert_eq!(cluster.statistic("collected for"), "indexing");
}

#[test]
fn what_only_the_disk_can_split_comes_there_block_by_block() {
    let cluster = hybrid(2_000_000);
    let script = "F = as.frame(rand(rows=60000, cols=6, seed=1)); print(toString(head(orderFrame(F, 2), 3)))";
    checks::agrees(&cluster, script);
    assert_eq!(cluster.statistic("collected for"), "`orderFrame`");
}

#[test]
fn line_ends_in_quoted_cells_are_read_right() {
    let (folder, cluster) = (tempfile::tempdir().unwrap(), tiny());
    let path = folder.path().join("notes.csv");
    std::fs::write(
        &path,
        (0..200).map(|row| format!("{row},\"first\n{row},second\n{row},third\"\n")).collect::<String>(),
    )
    .unwrap();
    let script = format!("F = read({path:?}, data_type='frame'); print(nrow(F) + as.scalar(F[200, 2]))");
    assert_eq!(cluster.printed(&script), "200first\n199,second\n199,third\n");
}

#[test]
fn the_header_of_a_later_part_is_never_a_row() {
    for second in ["\"a\",\"b\"\n3,4\n", "b,a\n4,3\n", "3,4\n"] {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("part-0.csv"), "a,b\n1,2\n").unwrap();
        std::fs::write(folder.path().join("part-1.csv"), second).unwrap();
        let script =
            format!("print(toString(read({:?}, data_type='frame', format='csv', header=TRUE)))", folder.path());
        let [local, spread] = [run(&script, Options::default()), tiny().run(&script)];
        assert_eq!(
            (spread.printed, spread.failure.map(|own| own.error)),
            (local.printed, local.failure.map(|own| own.error))
        );
    }
}

#[test]
fn jobs_that_run_at_once_keep_their_results_and_their_first_error() {
    let start =
        "A = rand(rows=20, cols=3, seed=1); B = rand(rows=31, cols=2, seed=2); C = rand(rows=9, cols=2, seed=3)\n";
    checks::agrees(
        &tiny(),
        &format!("{start}a = sum(A^2) / 3; b = colMaxs(B); c = t(C) %*% C; print(a * sum(b %*% c) + sum(B * a))"),
    );
    let failing =
        format!("{start}k = 0; for (i in 1:2) k += i; A = A[, 1:k]; print(sum(t(A) %*% B) + sum(t(C) %*% A))");
    assert_eq!(tiny().run(&failing).failure.unwrap().error, run(&failing, Options::default()).failure.unwrap().error);
}

#[test]
fn long_lineages_are_checkpointed() {
    checks::long_lineages(&tiny());
}

#[test]
fn rounds_of_parfor_run_as_tasks() {
    checks::parfor(&tiny());
    checks::parfor(&hybrid(1 << 30));
}

#[test]
fn matrix_cases_pass() {
    checks::matrix_cases(&tiny(), 1);
}

#[test]
fn random_programs_agree() {
    checks::random_programs(&tiny(), 40);
}

#[test]
fn files_are_read_and_written_in_parts() {
    let folder = tempfile::tempdir().unwrap();
    checks::files(&tiny(), folder.path(), folder.path().to_str().unwrap());
}

#[test]
fn large_files_are_split_at_lines_row_groups_and_marks() {
    let (folder, cluster) = (tempfile::tempdir().unwrap(), hybrid(4_000_000));
    for (format, rows, cols) in [("csv", 40_000, 10), ("parquet", 34_000, 128), ("binary", 40_000, 20)] {
        let path = folder.path().join(format);
        let make = format!("round(rand(rows={rows}, cols={cols}, max=9, seed=1))");
        assert!(run(&format!("write({make}, {path:?}, format={format:?})"), Options::default()).failure.is_none());
        assert_eq!(cluster.printed(&format!("print(sum(read({path:?}) != {make}))")), "0.0\n");
    }
    assert!(cluster.0.store.pool().peak() < 1_000_000);
}

#[test]
fn the_library_trains_on_four_times_the_memory() {
    let cluster = hybrid(4_000_000);
    let wanted = run(scripts::TRAINING, Options::default()).printed;
    assert_eq!(difference(&wanted, &cluster.printed(scripts::TRAINING), 1e-7), None);
    assert_eq!((cluster.statistic("collected for"), cluster.0.store.spills()), (String::new(), 0));
}

#[test]
fn a_round_of_an_iterative_algorithm_is_one_job() {
    let rounds = [
        "v = t(X) %*% (X %*% v) / 1e5",
        "E = exp(X %*% C); C = C - t(X) %*% (E / rowSums(E) - y) / 1e5",
        "M = table(seq(1, nrow(X)), rowIndexMin(X %*% C), nrow(X), 3); C = t(t(M) %*% X) / max(colSums(M), 1)",
    ];
    for round in rounds {
        let jobs = |count: usize| {
            let cluster = hybrid(4_000_000);
            let start = "X = rand(rows=50000, cols=20, seed=1); y = X[, 1]; v = matrix(1, 20, 1); C = t(X[1:3, ])";
            cluster.printed(&format!("{start}\nfor (i in 1:{count}) {{ {round} }}\nprint(sum(v) + sum(C))"));
            cluster.jobs()
        };
        assert_eq!(jobs(5) - jobs(3), 2, "{round}");
    }
}

#[test]
fn what_fits_in_memory_stays_there() {
    let cluster = hybrid(100_000_000);
    cluster.printed("X = rand(rows=10000, cols=50); print(sum(t(X) %*% X)); parfor (i in 1:2) print(i)");
    cluster.printed(
        "S = rand(rows=2000, cols=5000, sparsity=1e-4, seed=1); print(sum(cumprod(S)))
        print(sum(aggregate(target=S, groups=seq(1, 2000), fn='sum', ngroups=2000)))",
    );
    assert_eq!(cluster.jobs(), 0);
}

#[test]
fn a_result_that_does_not_fit_is_made_on_spark() {
    for result in ["outer(x, t(x), \"<\")", "x %*% t(x)"] {
        let cluster = hybrid(4_000_000);
        let script = format!("x = seq(1, 1000); R = {result}; print(sum(cumsum(R)))");
        assert_eq!(difference(&run(&script, Options::default()).printed, &cluster.printed(&script), 1e-12), None);
        assert!(cluster.jobs() > 0 && cluster.0.store.scratch().traffic() == (0, 0), "{result}");
    }
}

#[test]
fn other_work_is_collected_if_it_fits_and_else_refused_with_its_size() {
    let cluster = hybrid(4_000_000);
    let script =
        "X = rand(rows=500000, cols=2, seed=1)\nprint(interQuartileMean(X[1:50000, 1]) > 0)\nprint(sum(cumsumprod(X)))";
    let record = cluster.run(script);
    let failure = record.failure.unwrap();
    assert_eq!((&*record.printed, &*cluster.statistic("collected for")), ("TRUE\n", "`interQuartileMean`"));
    assert_eq!((failure.error.kind(), &script[failure.span.range()]), (ErrorKind::Memory, "cumsumprod(X)"));
    assert!(failure.error.message().contains("500000 x 2 matrix of 8.0 MB"), "{}", failure.error);
}

#[test]
fn compressed_matrices_go_to_the_cluster() {
    let script = "X = compress(floor(rand(rows=300, cols=6, seed=1) * 3)); print(sum(t(X) %*% X)); R = matrix(0, 4, 1)
        parfor (i in 1:4, mode=REMOTE_SPARK) R[i, 1] = sum(X[, i])
        print(sum(R))";
    assert_eq!(difference(&run(script, Options::default()).printed, &tiny().printed(script), 1e-9), None);
}
