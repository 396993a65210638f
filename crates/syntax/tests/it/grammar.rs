//! Valid scripts and their trees.

use ferrodml_syntax::ast::{DeclaredType, Script, StatementKind};

use crate::{outline, parse};

#[track_caller]
fn script(text: &str) -> Script {
    let parsed = parse(text);
    assert_eq!(parsed.errors, [], "{text}");
    parsed.script
}

#[track_caller]
fn check(text: &str, expected: &str) {
    assert_eq!(outline::block(&script(text).statements), expected);
}

#[test]
fn operators_bind_by_level() {
    for (text, expected) in [
        ("2^3^2", "(2 Power (3 Power 2))"),
        ("-2^2", "(Minus (2 Power 2))"),
        ("2^-1*4", "((2 Power (Minus 1)) Multiply 4)"),
        ("2^-2^2", "(2 Power (Minus (2 Power 2)))"),
        ("-A %*% B", "((Minus A) Product B)"),
        ("A %% B %*% C", "(A Remainder (B Product C))"),
        ("2 * 7 %/% 4", "(2 Multiply (7 Quotient 4))"),
        ("a--2 + b / c", "((a Subtract (Minus 2)) Add (b Divide c))"),
        ("3 > 2 >= 1", "((3 Greater 2) GreaterEqual 1)"),
        ("!a == 3 & b", "((Not (a Equal 3)) And b)"),
        ("a != !b | c & d", "((a NotEqual (Not b)) Or (c And d))"),
        ("(a + b) * c", "((a Add b) Multiply c)"),
    ] {
        check(&format!("x = {text}"), &format!("x = {expected}"));
    }
}

#[test]
fn literals() {
    check(
        "x = [007, 1., .5, 1e3, 1.E-2, 1e400, TRUE, $1, $k_2]",
        "x = [7, 1.0, 0.5, 1000.0, 0.01, inf, true, $1, $k_2]",
    );
    check(r#"x = ['a"\t', "\"é", "a\\n", "\\"]"#, r#"x = ["a\"\t", "\"é", "a\\\n", "\\\\"]"#);
}

#[test]
fn statements_need_no_separator() {
    check("\u{feff}a = 1 b <- 2;; c += 3 # no\r\n/* x = 1\n */ d = 1\n- 2", "a = 1; b = 2; c += 3; d = (1 Subtract 2)");
    check("x = max(2, ceil(y);); - 2", "x = (max(2, ceil(y)) Subtract 2)");
    check(
        "x = ifdef($k, 1 + 2) m::f(lower.tail=as.integer(x))",
        "x = ifdef k or (1 Add 2); m :: f(lower.tail=as.integer(x))",
    );
}

#[test]
fn a_bracket_before_an_assignment_starts_a_statement() {
    check("x = y\n[a, B[1, i[2]]] = f()", "x = y; [a, B[1,i[2,]]] = f()");
    check("x = y\n[a, b]\nZ[1:n+1,] = Z[,2]\n[c] <- g()", "x = y[a,b]; Z[1:(n Add 1),] = Z[,2]; [c] = g()");
}

#[test]
fn branches_and_loops() {
    check("if (a) x = 1; else if (b) {}; else { y = 2 }", "if a {x = 1} else if b {} else {y = 2}");
    check("if (a) if (b) x = 1 else x = 2", "if a {if b {x = 1} else {x = 2}} else {}");
    check("while (a) for (i in 1:n+1) f()", "while a {for i from 1 to (n Add 1) {f()}}");
    check("parfor (i in seq(1, n, 2), check=0, mode=LOCAL) {}", "parfor i from 1 to n by 2 check=0 mode=LOCAL {}");
}

#[test]
fn functions_and_imports() {
    let script = script(
        "source('a.dml') as a; setwd('d') source('b.dml') as b
         f <- function(Matrix[Double] X, scalar[integer] k = 1 + 2) return (list[unknown] L, unknown u) { g() };",
    );
    let imports: Vec<_> = script.imports.iter().map(|import| (&*import.path, import.directory.as_deref())).collect();
    assert_eq!(imports, [("a.dml", None), ("b.dml", Some("d"))]);
    let function = &script.functions[0];
    let types: Vec<_> = function.params.iter().chain(&function.results).map(|param| param.declared).collect();
    assert_eq!(types, [DeclaredType::Matrix, DeclaredType::Int, DeclaredType::List, DeclaredType::AnyScalar]);
    assert!(function.params[1].default.is_some());
    assert_eq!(outline::block(&function.body), "g()");
}

#[test]
fn spans_hold_parentheses_but_no_semicolons_or_bodies() {
    let text = "x = (1 + 2) * f(3);\nwhile (x > 0) { x = 0 }";
    let statements = script(text).statements;
    let StatementKind::Assign { value, .. } = &statements[0].kind else { panic!("{statements:?}") };
    let shown = [statements[0].span, value.span, statements[1].span].map(|span| &text[span.range()]);
    assert_eq!(shown, ["x = (1 + 2) * f(3)", "(1 + 2) * f(3)", "while (x > 0)"]);
}

#[test]
fn a_dot_at_the_end_of_a_line_is_skipped_with_a_warning() {
    let text = "x = f(y).\r\nz = x.\n";
    check(text, "x = f(y); z = x");
    assert_eq!(parse(text).warnings.len(), 2);
}
