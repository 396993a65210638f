//! The order of operators and of joins. Neither may change what a script prints, or how it fails.

use ferrodml_compiler::{Level, Options, Pass};
use ferrodml_ops::Store;
use ferrodml_runtime::Resources;

use crate::command::run_with;
use crate::engine::{Record, at_level, run, run_on};

/// Four products of 720 kB, of which each is needed whole.
const PRODUCTS: &str = "A = rand(rows=300, cols=4, seed=1); B = rand(rows=4, cols=300, seed=2)
    print(max(A %*% B) + max((A + 1) %*% B) + max((A + 2) %*% B) + max((A + 3) %*% B))";

fn without(passes: &[Pass]) -> Options {
    Options { disabled: passes.to_vec(), ..Options::default() }
}

fn fired(record: &Record, rule: &str) -> bool {
    record.log.iter().any(|line| line.contains(rule))
}

/// The peak, and whether the order was changed.
#[track_caller]
fn peak(script: &str, budget: usize) -> [(usize, bool); 2] {
    let runs = [&[Pass::Reuse][..], &[Pass::Reuse, Pass::OperatorOrder]].map(|disabled| {
        let resources = Resources::new(Store::new(budget, std::env::temp_dir()));
        (run_on(&resources, script, without(disabled)), resources.store.pool().peak())
    });
    assert!(runs[0].0.failure.is_none() && runs[0].0.printed == runs[1].0.printed, "{runs:?}");
    runs.map(|(record, peak)| (peak, fired(&record, "lowest-peak")))
}

#[test]
fn operators_are_ordered_for_the_peak_when_memory_is_short() {
    let [(ordered, true), (staged, false)] = peak(PRODUCTS, 8_000_000) else { panic!("it is not ordered") };
    assert!(2 * ordered < staged && ordered < 2 * 720_000, "{ordered} against {staged}");
    assert!(!peak(PRODUCTS, 1 << 30)[0].1);
}

#[test]
fn the_operand_that_needs_more_room_is_made_first() {
    let script =
        "A = rand(rows=200, cols=4, seed=1); B = rand(rows=4, cols=200, seed=2); C = rand(rows=4, cols=400, seed=3)
        kept = A %*% B; r = rowMaxs(A %*% C); s = max(kept %*% (kept * r)) + max((A + 1) %*% C); print(s)";
    let [(ordered, true), (staged, false)] = peak(script, 4_000_000) else { panic!("it is not ordered") };
    assert!(ordered + 300_000 < staged, "{ordered} against {staged}");
}

#[test]
fn results_that_are_all_needed_keep_their_order() {
    let script = "A = rand(rows=300, cols=4, seed=1); B = rand(rows=4, cols=300, seed=2)
        P = A %*% B; Q = (A + 1) %*% B; print(max(rbind(P, Q)))";
    assert!(!peak(script, 4_000_000)[0].1);
}

#[test]
fn the_configuration_chooses_the_order() {
    let explain = |key: &str, value: &str, memory| {
        let config = format!("<root><sysds.{key}>{value}</sysds.{key}></root>");
        run_with(&[("SystemDS-config.xml", &config)], &["-s", PRODUCTS, "--explain", "--memory", memory])
    };
    for (key, value, memory, is_ordered) in [
        ("compile.linearization", "MIN_INTERMEDIATE", "1G", true),
        ("compile.linearization", "RESOURCE_AWARE_FAST", "1G", true),
        ("compile.linearization", "DEPTH_FIRST", "1G", false),
        ("compile.linearization", "DEPTH_FIRST", "8M", true),
        ("compile.linearization", "BREADTH_FIRST", "8M", false),
        ("optlevel", "2", "1G", false),
        ("optlevel", "3", "1G", true),
        ("optlevel", "4", "1G", true),
    ] {
        let ended = explain(key, value, memory);
        assert!(ended.status == Some(0) && !ended.stderr.contains("no effect"), "{}", ended.stderr);
        assert_eq!(ended.stderr.contains("lowest-peak"), is_ordered, "{value} in {memory}: {}", ended.stderr);
    }
    explain("optlevel", "5", "1G").assert_says(0, &["level 1"]);
    explain("compile.linearization", "SIDEWAYS", "1G").assert_says(2, &["takes an order"]);
}

/// Tables with repeated keys and cells that are not finite. Column 1 matches often, and column 2 of D seldom.
const TABLES: &str = "table_of = function(int n, int seed) return (matrix[double] T) {
      T = cbind(round(rand(rows=n, cols=1, min=0, max=2, seed=seed)), round(rand(rows=n, cols=1, max=20, seed=seed + 9)) / 2, seq(1, n))
      T[2, 1] = NaN; T[3, 2] = NaN; T[4, 3] = NaN; T[5, 2] = Inf
    }
    show = function(matrix[double] Y) { print(nrow(Y) + ' x ' + ncol(Y)); print(toString(Y, rows=100000)) }
    A = table_of(14, 1); B = table_of(12, 2); C = table_of(9, 3); D = matrix('1 4.5  1 Infinity  2 NaN  0 4.5', 4, 2)
";
const SELECTS: &str = "select-before-join";
const ORDERS: &str = "joins-by-cost";

/// Runs as written, with both passes, and with each alone. Gives the run with both.
#[track_caller]
fn relations(script: &str) -> Record {
    let script = format!("{TABLES}{script}");
    let outcome = |record: &Record| {
        let failure =
            record.failure.as_ref().map(|own| (own.error.to_string(), own.stack.last().map(|call| call.call)));
        (record.printed.clone(), failure)
    };
    let plain = outcome(&run(&script, at_level(Level::Plain)));
    let [.., both] = [&[Pass::EarlySelection][..], &[Pass::JoinOrder], &[]].map(|disabled| {
        let record = run(&script, Options { plans_tiny_work: true, ..without(disabled) });
        assert_eq!(outcome(&record), plain, "without {disabled:?}: {script}");
        assert!(!(disabled == [Pass::EarlySelection] && fired(&record, SELECTS)), "{script}");
        assert!(!(disabled == [Pass::JoinOrder] && fired(&record, ORDERS)), "{script}");
        record
    });
    both
}

#[track_caller]
fn check(rule: &str, fires: &str, near_miss: &str) {
    for (script, is_expected) in [(fires, true), (near_miss, false)] {
        let record = relations(script);
        assert!(record.failure.is_none() && fired(&record, rule) == is_expected, "{script}: {:?}", record.failure);
    }
}

#[test]
fn a_selection_moves_before_its_join() {
    let join = "J = raJoin(A, 1, B, 1, 'hash')";
    check(
        SELECTS,
        &format!("for (col in 1:6) {{ {join}; show(raSelection(J, col, ifelse(col %% 2, '!=', '<='), 2)) }}"),
        &format!("{join}; show(raSelection(J, 2, '>', 3)); print(nrow(J))"),
    );
    check(
        SELECTS,
        &format!(
            "{join}; A[1, 1] = 7; print(1); show(raSelection(raSelection(J, ncol(J), '>', sum(D[, 1])), 1, '>', 0))"
        ),
        &format!("{join}; now = time(); show(raSelection(J, 2, '>', 3))"),
    );
    check(
        SELECTS,
        &format!("{join}; show(raSelection(J, 1, '>', 99))"),
        &format!("{join}; for (i in 1:2) show(raSelection(J, 2, '>', i))"),
    );
}

#[test]
fn a_users_own_functions_are_left_alone() {
    let own_join = "raJoin = function(matrix[double] A, int a, matrix[double] B, int b, string m)
        return (matrix[double] Y) { Y = cbind(A[1:4, ], B[1:4, ]) }";
    let own_selection = "raSelection = function(matrix[double] X, int c, string op, double v)
        return (matrix[double] Y) { Y = X[1:2, ] }";
    let query = "show(raSelection(raJoin(raJoin(A, 1, B, 1, 'hash'), 1, C, 1, 'hash'), 2, '>', 3))";
    let record = relations(&format!("{own_join}\n{query}"));
    assert!(record.failure.is_none() && !fired(&record, SELECTS) && !fired(&record, ORDERS));
    check(SELECTS, query, &format!("{own_selection}\n{query}"));
}

#[test]
fn joins_are_ordered_and_their_rows_are_not() {
    let join = "J = raJoin(A, 1, B, 1, 'hash')";
    check(
        ORDERS,
        &format!("for (col in 1:6) {{ {join}; show(raJoin(J, col, D, 2, 'hash')) }}"),
        &format!("{join}; show(raJoin(J, 5, D, 2, 'hash')); show(J)"),
    );
    check(
        ORDERS,
        &format!("for (col in 1:5) {{ {join}; show(raJoin(raJoin(D, 2, C, 2, 'hash'), col, J, 5, 'hash')) }}"),
        &format!("{join}; show(raJoin(J, 3, J, 3, 'hash'))"),
    );
    check(
        ORDERS,
        "for (col in 1:9) show(raJoin(D, 2, raSelection(raJoin(C, 1, raJoin(A, 1, B, 1, 'hash'), 4, 'hash'), col, '!=', 1), col, 'hash'))",
        "show(raJoin(raSelection(A, 2, '>', 3), 1, B, 1, 'hash'))",
    );
    check(
        ORDERS,
        &format!("{join}; show(raJoin(J, 1, matrix(0, 0, 2), 2, 'hash'))"),
        &format!("{join}; now = time(); show(raJoin(J, 5, D, 2, 'hash'))"),
    );
}

/// A random tree over so many tables, and its width.
fn query(random: &mut fastrand::Rng, tables: usize) -> (String, usize) {
    if tables == 1 {
        let (name, width) = [("A", 3), ("B", 3), ("C", 3), ("D", 2)][random.usize(..4)];
        return (name.into(), width);
    }
    let on_left = random.usize(1..tables);
    let [(left, left_width), (right, right_width)] = [on_left, tables - on_left].map(|count| query(random, count));
    let (a, b, width) = (random.usize(1..=left_width), random.usize(1..=right_width), left_width + right_width);
    let join = format!("raJoin({left}, {a}, {right}, {b}, 'hash')");
    let (col, op) = (random.usize(1..=width), ["!=", "<", ">="][random.usize(..3)]);
    (if random.u8(..4) == 0 { format!("raSelection({join}, {col}, '{op}', 2)") } else { join }, width)
}

#[test]
fn random_trees_of_joins_agree() {
    let mut random = fastrand::Rng::with_seed(1);
    let script: String = (0..40).map(|at| format!("show({})\n", query(&mut random, 3 + at % 4).0)).collect();
    let record =
        relations(&format!("A = round(A) %% 4; B = round(B) %% 5; C = round(C) %% 4; D[, 2] = seq(1, 4)\n{script}"));
    let with_rows = record.printed.lines().filter(|line| line.contains(" x ") && !line.starts_with("0 x")).count();
    assert!(record.failure.is_none() && with_rows >= 20, "{with_rows} have rows: {:?}", record.failure);
}

#[test]
fn joins_in_a_good_order_never_make_the_large_table() {
    let script = "A = cbind(matrix(1, 600, 1), seq(1, 600)); D = matrix('7 9', 2, 1)
        print(sum(raJoin(raJoin(A, 1, A, 1, 'hash'), 4, D, 1, 'hash')))";
    let selection =
        "A = cbind(matrix(1, 600, 1), seq(1, 600)); print(sum(raSelection(raJoin(A, 1, A, 1, 'hash'), 4, '<', 3)))";
    for (script, sum) in [(script, "382200.0\n"), (selection, "364800.0\n")] {
        let resources = crate::engine::resources();
        assert_eq!(run_on(&resources, script, Options::default()).printed, sum);
        assert!(resources.store.pool().peak() < 600 * 600 * size_of::<f64>(), "{script}");
    }
}

#[test]
fn rewritten_relations_fail_as_written() {
    for [key, method, second_key, col, op, val] in [
        ["4", "'hash'", "1", "7", "'<'", "1"],
        ["1", "'guess'", "1", "1", "'~'", "1"],
        ["1", "'hash'", "7", "1", "'<'", "NaN"],
        ["1", "'hash'", "1", "9", "'<'", "1"],
        ["1", "'hash'", "1", "0", "'<'", "1"],
        ["1", "'hash'", "1", "5", "'~'", "1"],
        ["1", "'hash'", "1", "5", "'<'", "NaN"],
    ] {
        let record = relations(&format!(
            "J = raJoin(A, {key}, B, 1, {method}); print(1); J = raJoin(J, {second_key}, D, 1, 'hash'); print(2)
             show(raSelection(J, {col}, {op}, {val}))"
        ));
        assert!(record.failure.is_some() && fired(&record, SELECTS) && fired(&record, ORDERS));
    }
}
