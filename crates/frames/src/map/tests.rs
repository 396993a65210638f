//! Lambdas, from their text to the frame that they give.

use super::*;
use crate::testing::{frame, lines};

fn on_cell(cell: &str, body: &str) -> Result<String> {
    Ok(lines(&map(&Pool::for_tests(), &frame(&[[cell]]), &format!("x -> {body}"), Margin::Cells)?).concat())
}

fn on_table(lambda: &str, margin: Margin) -> Result<Vec<String>> {
    Ok(lines(&map(&Pool::for_tests(), &frame(&[["1", "2.5"], ["12", "null"]]), lambda, margin)?))
}

#[test]
fn expressions_give_what_java_gives() {
    let cases = [
        ("😀a", "x.length()", "3"),
        ("Oslo", "x.toUpperCase().charAt(1)", "S"),
        ("a", "(!x.equals(\"b\") &\n!x.equals(\"c\")) ? x.equals(\"a\") : 0", "true"),
        ("a.b", "x.replace(\".\", \"$\")", "a$b"),
        ("ab", "x.replace(\"\", \"-\")", "-a-b-"),
        ("a  b", r#"x.replaceAll("\\s+", "_")"#, "a_b"),
        ("ab", r#"x.replaceAll("(a)(b)", "$2\\$$10")"#, "b$a0"),
        ("a,b", "x.split(x.split(\"[ab]\")[1])[1]", "b"),
        ("a·b·07", "Integer.valueOf(UtilFunctions.splitRecodeEntry(x)[1])", "7"),
        ("A", "new String[]{x, String.valueOf(UtilFunctions.getAsciiAtIdx(x, 1))}[1]", "65"),
        ("a b c d", "UtilFunctions.getWordErrorRate(x, \"a c d\")", "0.25"),
        ("['a, b', 'c']", "UtilFunctions.columnStringToCSVString(x, \";\")", "a, b;c"),
        ("2020-03-01", "UtilFunctions.addTimeToDate(x, -1, \"d\")", "2020-02-29"),
        ("null", "x.length()", "null"),
    ];
    for (cell, body, expected) in cases {
        assert_eq!(on_cell(cell, body).as_deref(), Ok(expected), "{body}");
    }
}

#[test]
fn what_is_outside_the_subset_is_named() {
    let cases = [
        ("x.shout()", "the method `shout`"),
        ("Math.abs(1)", "`Math.abs`"),
        ("x + x", "the operator `+`"),
        ("x.length()-1", "the operator `-`"),
        ("x != x", "the operator `!=`"),
        ("x.length", "the field `length`"),
        ("x.split(\"a\", 2)", "`split` with 2 arguments"),
        ("1.5", "the number `1.5`"),
        ("y", "the name `y`"),
        ("x.split(\"a\")[5]", "column 1: row 1: there is no element [5]"),
        ("x.length().length()", "`length`: expected a string"),
        ("(x", "expected `)`"),
        ("\"->\"", "exactly once"),
    ];
    for (body, expected) in cases {
        let error = on_cell("b", body).unwrap_err();
        assert!(error.message().contains(expected), "{body}: {error}");
    }
}

#[test]
fn deep_expressions_are_refused() {
    for body in ["(".repeat(50_000), "!".repeat(50_000), format!("x{}", ".toLowerCase()".repeat(50_000))] {
        assert!(on_cell("a", &body).unwrap_err().message().contains("nested"));
    }
}

#[test]
fn rows_columns_and_pairs_are_mapped() {
    let lengths = "x -> new String[]{String.valueOf(x[1].length()), x[0]}";
    assert_eq!(on_table(lengths, Margin::Rows).unwrap(), ["3|1", "4|12"]);
    assert!(on_table("x -> x[0]", Margin::Rows).is_err());
    let sums =
        "x -> UtilFunctions.copyAsStringToArray(x, Arrays.stream(UtilFunctions.convertStringToDoubleArray(x)).sum())";
    assert_eq!(on_table(sums, Margin::Columns).unwrap(), ["13.0|NaN"; 2]);
    assert_eq!(on_table("(a, b) -> UtilFunctions.jaccardSim(a, b)", Margin::Cells).unwrap(), ["0.0|0.5", "0.0|0.0"]);
}

#[test]
fn a_column_of_dates_is_rewritten() {
    let dates = frame(&[["02/28/2021"], ["1970-01-02"], ["null"], ["03/01/2021"]]);
    let mapped = |name| {
        lines(&map(&Pool::for_tests(), &dates, &format!("x -> UtilFunctions.{name}(x)"), Margin::Columns).unwrap())
    };
    assert_eq!(mapped("getDominantDateFormat"), ["02/28/2021", "01/02/1970", "null", "03/01/2021"]);
    assert_eq!(mapped("getTimestamp")[1], "86400000");
}
