//! `ferrodml test`.

use crate::command::{Ended, repository, run_in, run_with};

fn run_tests(text: &str, flags: &[&str]) -> Ended {
    run_with(&[("t.dml", text)], &[&["test"], flags].concat())
}

#[track_caller]
fn assert_reports(ended: &Ended, summary: &str, parts: &[&str]) {
    let status = if summary.ends_with(" 0 failed") && !summary.starts_with('0') { 0 } else { 1 };
    assert_eq!((ended.stdout.lines().last(), ended.status), (Some(summary), Some(status)), "{ended:?}");
    parts.iter().for_each(|part| assert!(ended.stdout.contains(part), "{part:?} is not in:\n{}", ended.stdout));
}

#[test]
fn the_librarys_tests_pass() {
    let ended = run_in(&repository(), &["test", "tests/library"]);
    assert_eq!(ended.status, Some(0), "{}{}", ended.stdout, ended.stderr);
}

#[test]
fn each_test_runs_whatever_the_others_do() {
    let text = "stop('the script itself does not run')
        test_stops = function() { print('so far'); stop('no') }
        test_misspelt = function() { print(absent) }
        test_needs = function(int n) { print(n) }
        helper = function() { stop('no test') }
        test_passes = function(int n = 2) { print('unheard'); assert(n == $n) }";
    let ended = run_tests(text, &["n=2"]);
    let parts = ["FAIL  t.dml::test_stops\nso far\nerror: no", "no variable `absent`", "ok    t.dml::test_passes"];
    assert_reports(&ended, "1 passed, 3 failed", &parts);
    assert!(!ended.stdout.contains("unheard"));
    assert_reports(&run_tests(text, &["t.dml", ".", "--filter", "pass", "n=2"]), "1 passed, 0 failed", &[]);
}

#[test]
fn a_failed_comparison_shows_its_values() {
    for (body, shown) in [
        ("x = 0.1; assert(x + 0.2 == 0.3)", "0.30000000000000004 == 0.3 is false"),
        ("for (i in 1:3) assert(i < 3 & (i > 9 | !(i == 7)), 'round ' + i)", "round 3: 3 < 3 & (3 > 9 | !(3 == 7)) is"),
        ("assert(1 < 2); parfor (i in 1:1) assert('a' + i == 'b')", "a1 == b is false"),
        ("assert(loud() > loud())", "once\nonce\nerror: assertion failed: 1 > 1 is false"),
    ] {
        let text =
            format!("loud = function() return (int n) {{ print('once'); n = 1 }}\ntest_it = function() {{ {body} }}");
        assert_reports(&run_tests(&text, &[]), "0 passed, 1 failed", &[shown, "t.dml:2"]);
    }
}

#[test]
fn an_expected_error_must_come_and_not_before() {
    let text = "test_unused = function() { X = seq(1, 2); expectError('3'); y = X[3, 1] }
        test_none = function() { expectError('boom') }
        test_other = function() { expectError('boom'); stop('fizz') }
        test_early = function() { stop('boom'); expectError('boom') }";
    let parts = ["ok    t.dml::test_unused", "the test ran to its end", "with `boom`, but got:\nerror: fizz"];
    assert_reports(&run_tests(text, &[]), "1 passed, 3 failed", &parts);
}

#[test]
fn unused_work_and_unmet_expectations_fail() {
    let text = "test_unused = function() { L = cholesky(matrix(-1, 2, 2)) }
        test_two = function() { expectError('first'); expectError('second'); stop('second') }";
    assert_reports(&run_tests(text, &[]), "0 passed, 2 failed", &["with `first`, but the test reached another"]);
}

#[test]
fn a_broken_file_fails_only_if_it_has_tests() {
    let fine = ("a.dml", "test_a = function() { assert(TRUE) }");
    assert_reports(&run_with(&[fine, ("b.dml", "x = (")], &["test"]), "1 passed, 0 failed", &[]);
    for broken in
        ["test_b = function() { x = ( }", "x = '\ntest_b = function() {}", "source('no') as m test_b = function() {}"]
    {
        assert_reports(&run_with(&[fine, ("b.dml", broken)], &["test"]), "1 passed, 1 failed", &["b.dml:1"]);
    }
}

#[test]
fn finding_no_test_is_no_success() {
    let ended = run_tests("x = 1", &[]);
    assert_reports(&ended, "0 passed, 0 failed", &[]);
    ended.assert_says(1, &["no function named test_*"]);
    run_tests("", &["absent"]).assert_says(2, &["absent"]);
}

#[test]
fn only_the_last_prints_are_kept() {
    let ended = run_tests("test_it = function() { for (i in 1:150) print(i); stop('end') }", &[]);
    assert_reports(&ended, "0 passed, 1 failed", &["... 50 earlier prints\n51\n"]);
}

#[test]
fn the_example_of_the_manual_gives_its_report() {
    let page = std::fs::read_to_string(repository().join("docs/tools.md")).unwrap().replace('\r', "");
    let blocks: Vec<_> = page.split_once("## Testing").unwrap().1.split("```").skip(1).step_by(2).collect();
    let [script, report] = [0, 1].map(|at| blocks[at].split_once('\n').unwrap().1);
    assert_eq!(run_with(&[("centre.dml", script)], &["test"]).stdout, report);
}
