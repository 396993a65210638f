//! `fmt`, `test`, and `doc` of a file. The language server is tested from `python/tests`.

mod format;
mod testing;

use crate::command::run_with;

#[test]
fn a_script_may_be_named_like_a_tool() {
    for name in ["fmt", "test", "lsp"] {
        let files = [(name, "print(7)")];
        assert_eq!(run_with(&files, &["-f", name]).printed(), "7");
        assert_eq!(run_with(&files, &[&format!("./{name}")]).printed(), "7");
        assert_eq!(run_with(&files, &["check", name]).printed(), "");
    }
}

#[test]
fn doc_shows_the_functions_of_a_file() {
    let half = "half = function(double x) return (double y)";
    let text = format!("## Halves.\n{half} {{ y = x / 2 }}\nidle = function() {{}}\nprint($absent)");
    let doc = |words: &[&str]| run_with(&[("m.dml", &text), ("bad.dml", "f = (")], &[&["doc"], words].concat());
    assert_eq!(doc(&["m.dml"]).printed(), format!("{half}\n\n    Halves.\n\nidle = function()"));
    assert_eq!(doc(&["m.dml", "idle"]).printed(), "idle = function()");
    doc(&["m.dml", "hafl"]).assert_says(1, &["m.dml has no function `hafl`", "`half`"]);
    doc(&["none.dml"]).assert_says(1, &["no such file"]);
    assert!(doc(&["%*%"]).printed().starts_with("Operators") && doc(&["int"]).printed().starts_with("Values"));
    doc(&["bad.dml"]).assert_says(1, &["bad.dml:1"]);
}
