use ferrodml_error::ErrorKind;
use ferrodml_kernels::Pool;

use super::Statistic::*;
use super::*;
use crate::ColumnType::*;
use crate::testing::{frame, kinds, lines, typed};
use crate::{Cell, Column, Frame, bind, select};

fn joined(left: &Frame, right: &Frame, keys: &[(usize, usize)], kind: Kind) -> Frame {
    Join { pool: &Pool::for_tests(), left, right, keys, kind }.run().unwrap()
}

fn grouped(table: &Frame, keys: &[usize], statistics: &[(Statistic, usize)]) -> Frame {
    let grouping = Grouping { keys: keys.into(), statistics: statistics.into() };
    grouping.finish(&grouping.tally(&Pool::for_tests(), table).unwrap()).unwrap()
}

/// Columns of text with so many values each, and some gaps.
fn random(rows: usize, values: &[i64], seed: u64) -> Frame {
    let mut random = fastrand::Rng::with_seed(seed);
    let column = |&count: &i64| {
        let cells = (0..rows).map(|_| if random.u8(..) < 9 { Cell::Null } else { Cell::Int(random.i64(0..count)) });
        Column::from_cells(&Pool::for_tests(), String, cells).unwrap()
    };
    Frame::new(rows, values.iter().map(column).collect()).unwrap()
}

#[test]
fn a_join_keeps_the_order_of_both_sides_and_matches_no_gap() {
    let left = frame(&[["b", "1"], ["null", "2"], ["a", "3"], ["z", "4"]]);
    let right = frame(&[["a", "p"], ["null", "q"], ["b", "r"], ["a", "s"], ["y", "t"]]);
    let rows = |kind| lines(&joined(&left, &right, &[(0, 0)], kind));
    assert_eq!(rows(Kind::Inner), ["b|1|r", "a|3|p", "a|3|s"]);
    assert_eq!(rows(Kind::Left), ["b|1|r", "null|2|null", "a|3|p", "a|3|s", "z|4|null"]);
    assert_eq!(rows(Kind::Outer)[5..], ["null|null|q", "y|null|t"]);
    let twice = joined(&joined(&left, &right, &[(0, 0)], Kind::Inner), &right, &[(0, 0)], Kind::Inner);
    assert_eq!(twice.names(), ["C1", "C2.x", "C2.y", "C2"].map(Into::into));
    assert_eq!(joined(&twice, &right, &[(0, 0)], Kind::Inner).names()[3..], ["C2.x.x".into(), "C2.y.y".into()]);
}

#[test]
fn text_meets_numbers_as_numbers_and_text_as_text() {
    let texts = frame(&[["1.0"], ["007"], ["2.50"], ["9007199254740993"], ["one"]]);
    let count = |right: Frame| joined(&texts, &right, &[(0, 0)], Kind::Inner).rows();
    assert_eq!(count(frame(&[["1"], ["7"], ["2.5"]])), 1);
    assert_eq!(count(typed([Fp64], &[["1"], ["7"], ["2.5"], ["9007199254740992"]])), 3);
    assert_eq!(count(typed([Int64], &[["9007199254740993"]])), 1);
    assert_eq!(count(typed([Boolean], &[["true"]])), 1);
}

#[test]
fn texts_that_differ_in_any_byte_are_different_keys() {
    let texts: Vec<_> = (1..20)
        .flat_map(|len| (0..=len).map(move |at| (0..len).map(|own| if own == at { 'b' } else { 'a' }).collect()))
        .collect::<Vec<std::string::String>>();
    let rows: Vec<_> = texts.iter().chain(&texts).map(|text| [text.as_str()]).collect();
    let expected: Vec<_> = texts.iter().map(|text| format!("{text}|2")).collect();
    assert_eq!(lines(&grouped(&frame(&rows), &[0], &[(Count, 0)])), expected);
}

#[test]
fn a_join_on_two_keys_agrees_with_two_loops() {
    let (left, right) = (random(300, &[9, 5, 1000], 1), random(200, &[9, 5, 1000], 2));
    let (left_lines, mut expected) = (lines(&left), Vec::new());
    for (a, line) in left_lines.iter().enumerate() {
        let is_match =
            |&b: &usize| (0..2).all(|col| !left.get(a, col).is_gap() && left.get(a, col) == right.get(b, col));
        expected.extend((0..200).filter(is_match).map(|b| format!("{line}|{}", right.get(b, 2))));
    }
    assert_eq!(lines(&joined(&left, &right, &[(0, 0), (1, 1)], Kind::Inner)), expected);
}

#[test]
fn a_join_that_cannot_fit_is_refused_before_it_is_made() {
    let pool = Pool::new(50_000_000);
    for (rows, kind) in [(10_000, ErrorKind::Memory), (100_000, ErrorKind::Limit)] {
        let same = Frame::new(rows, vec![Column::repeated(&pool, Int32, Cell::Int(1), rows).unwrap()]).unwrap();
        let error =
            Join { pool: &pool, left: &same, right: &same, keys: &[(0, 0)], kind: Kind::Inner }.run().unwrap_err();
        assert!(error.kind() == kind && error.message().contains(&format!("{} rows", rows * rows)), "{error:?}");
    }
    assert!(pool.peak() < 5_000_000);
}

#[test]
fn statistics_leave_gaps_out() {
    let table = frame(&[["1", ""], ["b", "null"], ["1.0", "9"], ["null", "5"], ["1", "11"], ["c", "4"]]);
    let statistics: Vec<_> = [(Count, 0)].into_iter().chain(Statistic::ALL.map(|own| (own, 1))).collect();
    let groups = grouped(&table, &[0], &statistics);
    let expected = [
        "1|3|2|20.0|10.0|1.4142135623730951|9.0|11.0|10.0|9",
        "b|1|0|0.0|null|null|null|null|null|null",
        "c|1|1|4.0|4.0|null|4.0|4.0|4.0|4",
    ];
    assert_eq!(lines(&groups), expected);
    assert_eq!(grouped(&table.head(), &[0], &statistics).shape().cols, 10);
}

#[test]
fn extremes_of_words_and_codes_stay_text() {
    let table = frame(&[["k", "M", "010", "9007199254740993"], ["k", "F", "009", "9007199254740995"]]);
    let groups = grouped(&table, &[0], &[(Min, 1), (Min, 2), (Max, 3)]);
    assert_eq!((lines(&groups), kinds(&groups)), (vec!["k|F|009|9007199254740995".into()], vec![String; 4]));
}

#[test]
fn offsets_and_cancellation_cost_no_digits() {
    let table = frame(&[
        ["k", "1e16", "1000000000001", "0.1"],
        ["k", "1", "1000000000002", "0.1"],
        ["k", "-1e16", "1000000000003", "0.1"],
    ]);
    assert_eq!(lines(&grouped(&table, &[0], &[(Sum, 1), (Sd, 2), (Sd, 3)])), ["k|1.0|1.0|0.0"]);
    assert_eq!(lines(&grouped(&frame(&[["k", "Inf"], ["k", "1"]]), &[0], &[(Sum, 1)])), ["k|Infinity"]);
}

#[test]
fn the_tallies_of_parts_merge_into_that_of_the_whole() {
    let (pool, table) = (Pool::for_tests(), random(2000, &[7, 30, 100], 3));
    let statistics = [Count, Sum, Mean, Sd, Min, Max, First].map(|own| (own, 2));
    let grouping = Grouping { keys: vec![0, 1], statistics: statistics.into() };
    let tally = |rows| grouping.tally(&pool, &select::part(&table, rows, &[0, 1, 2]).unwrap()).unwrap();
    let tallies = bind::rows(&[&tally(0..1), &tally(1..700), &tally(700..2000)]).unwrap();
    let merged = grouping.finish(&grouping.merge(&pool, &tallies).unwrap()).unwrap();
    let whole = grouped(&table, &[0, 1], &statistics);
    assert_eq!(merged.shape(), whole.shape());
    for (a, b) in merged.columns().iter().zip(whole.columns()).flat_map(|(a, b)| a.cells().zip(b.cells())) {
        assert!(a == b || (a.number().unwrap() - b.number().unwrap()).abs() < 1e-12, "{a} and {b}");
    }
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let (left, right) = (random(100_000, &[3000, 1_000_000], 4), random(2000, &[3000, 10], 5));
    let with_threads = |count| {
        rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap().install(|| {
            let both = joined(&left, &right, &[(0, 0)], Kind::Outer);
            lines(&grouped(&both, &[0, 2], &Statistic::ALL.map(|own| (own, 1))))
        })
    };
    assert_eq!(with_threads(1), with_threads(3));
}
