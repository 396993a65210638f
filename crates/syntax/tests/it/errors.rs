//! Mistakes: where they are shown, and what is said of them.

use crate::parse;

/// Each script has one error, which marks the given code and says the given words.
#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    for &(text, marked, words) in cases {
        let errors = parse(text).errors;
        let [error] = &errors[..] else { panic!("{text}: {errors:#?}") };
        let said = format!("{}\n{}", error.message, error.help.as_deref().unwrap_or_default());
        assert!(said.contains(words), "{text}: {said}");
        assert_eq!(&text[error.span.range()], marked, "{text}: {said}");
    }
}

fn lines_of_errors(text: &str) -> Vec<usize> {
    parse(text).errors.iter().map(|error| 1 + text[..error.span.start as usize].matches('\n').count()).collect()
}

#[test]
fn habits_from_r() {
    check(&[
        ("f = function() return (int m) {\n return(m)\n}", "(", "takes no value"),
        ("if (x<-1) print(1)", "<-", "`x < -1`"),
        ("if (X[1,1]<-1) print(1)", "<-", "`x < -1`"),
        ("v = 1:10", ":", "`seq(a, b)`"),
        ("max.iter = 1\nprint(max.iter)", "max.iter", "`max_iter`"),
        ("x = as.numeric(y)", "as.numeric", "`as.double`"),
        ("f = function(n) return (int m) { m = n }", "n", "`double n`"),
        ("f = function(matrix X) {}", "matrix", "`matrix[double]`"),
        ("x = t(X)[1,1]", "[", "assign `t(X)`"),
        ("x = X[1,][1,2]", "[", "assign `X[1,]`"),
        ("for (x in values) {}", "values", "`from:to`"),
        ("x = 1L", "1L", "no suffix"),
        ("diag(X) = 1", "diag(X)", "by index"),
        ("x = if (a) 1 else 2", "if", "ifelse"),
        ("x\ny = 1", "x", "`print(x)`"),
    ]);
}

#[test]
fn habits_from_python_and_c() {
    check(&[
        ("x -= 1", "-=", "`x = x - (...)`"),
        ("i++", "++", "`i = i + 1`"),
        ("if (a && b) {\n x = 1\n} else {\n x = 2\n}", "&&", "write `&`"),
        ("if (a or b) x = 1", "or", "`|`"),
        ("if (x = 5)\n print(1)\nelse\n print(2)", "=", "`==`"),
        ("if x > 1 { y = 1 }", "x", "parentheses"),
        ("if (a) {} elif (b) {}", "elif", "`else if`"),
        ("for (i = 0; i < n; i++) {}", "=", "`for (i in 1:n)`"),
        ("y = X[2:,]", "2:", "both ends"),
        ("y = X[1,2,3]", ",", "two parts"),
        ("y = x ** 2", "*", "`a ^ b`"),
        ("y = x % 2", "%", "`%%`"),
        ("y = A @ B", "@", "`A %*% B`"),
        ("// note\nx = 1", "/", "`#`"),
        ("int x = 1", "int", "not declared"),
        ("a = b = 1", "=", "one assignment"),
        ("y = f(1, 2,)", ")", "last comma"),
    ]);
}

#[test]
fn broken_tokens() {
    check(&[
        ("print(“hi”)", "“hi”", "straight quotes"),
        ("print(‘it’s’)", "‘it’s’", "straight quotes"),
        ("print(‘hi)", "‘", "straight quotes"),
        ("x =\u{a0}1", "\u{a0}", "U+00A0"),
        ("_a = 1", "_", "ASCII letter"),
        ("x = \"C:\\data\"", "\\d", "not an escape"),
        ("x = 9223372036854775808", "9223372036854775808", "limit"),
        ("if (a) { print(\"hello) }", "\"", "never closed"),
        ("print(\"a)\nprint(\"b\")\nprint(\"c\")", "\"", "runs on to line 2"),
        ("x = 1 /* note", "/*", "never closed"),
        ("string = 1", "string", "reserved"),
    ]);
}

#[test]
fn constructs_out_of_place() {
    check(&[
        ("x = 1 + ifdef($a, 1)", "ifdef", "whole right side"),
        ("x = ifdef($a, 1) + 1", "ifdef", "whole right side"),
        ("if (a) {\n f = function() {}\n}", "f", "top level"),
        ("source(dir + \"a.dml\") as a", "dir", "one string"),
        ("source(\"a.dml\")", "source(\"a.dml\")", "as m"),
        ("[a, b] = f() + 1", "f() + 1", "single call"),
        ("x = m::y", "m::y", "must be called"),
        ("x = 1 }", "}", "has no `{`"),
    ]);
}

#[test]
fn an_unclosed_bracket_is_shown_where_it_opens() {
    check(&[
        ("x = (1 + 2\nprint(x)", "(", "add `)` after `2`"),
        ("for (i in 1:3) {\n  if (i > 1) {\n    print(i)\n}", "{", "block on line 2"),
        ("f = function() {\n x = 1\ng = function() {}", "{", "never closed"),
    ]);
}

#[test]
fn each_broken_statement_is_reported_once() {
    let text = "a = 1 +* 2\nb = f(1,\n  x=2 3,\n  y=4)\nwhile (b) {\n  c -= 1\n  d = 2\n  e = (\n}\nf = )\n";
    assert_eq!(lines_of_errors(text), [1, 3, 6, 9, 10]);
}

#[test]
fn at_most_ten_errors_are_reported() {
    assert_eq!(lines_of_errors(&"if (a) { x -= 1 }\n".repeat(50)), Vec::from_iter(1..=10));
}
