//! Hints are safe to follow: the code that one offers computes what the script meant.

use crate::command::run_script;

const VALUES: &str = "x = matrix('0.5 -0.25 0.125', 3, 1); y = abs(x); X = cbind(x, y); j = 2; i = 2; digits = 1\n";

/// Runs the longest piece of code in the hint for `mistake`, inside `around`, where it stands for `?`.
fn follow(setting: &str, mistake: &str, around: &str) -> String {
    let message = run_script(&format!("{VALUES}{setting}\nprint({mistake})"), &[]).stderr;
    let hint = message.split_once("help:").unwrap_or_else(|| panic!("{message}")).1;
    let code = hint.split('`').skip(1).step_by(2).max_by_key(|code| code.len()).unwrap();
    run_script(&format!("{VALUES}{setting}\nprint({})", around.replace('?', code)), &[]).printed().into()
}

#[test]
fn a_function_of_another_language_is_spelt_in_dml() {
    let cells = [0.5f64, -0.25, 0.125];
    let total =
        |function: fn(f64) -> f64| cells.iter().zip([1.0, 2.0, 3.0]).map(|(&x, weight)| weight * function(x)).sum();
    let cases: [(&str, &str, f64); 8] = [
        ("log10", "x = y", total(|x| x.abs().log10())),
        ("asinh", "", total(f64::asinh)),
        ("acosh", "x = x + 2", total(|x| (x + 2.0).acosh())),
        ("atanh", "", total(f64::atanh)),
        ("trunc", "x = x * 10", total(|x| (x * 10.0).trunc())),
        ("signif", "x = x * 11", 6.0 - 2.0 * 3.0 + 3.0),
        ("sort", "", -0.25 + 2.0 * 0.125 + 3.0 * 0.5),
        ("rank", "x[3, 1] = 0.5", 2.5 + 2.0 + 3.0 * 2.5),
    ];
    for (name, setting, wanted) in cases {
        let got: f64 = follow(setting, &format!("{name}(x)"), "sum((?) * seq(1, 3))").parse().unwrap();
        assert!((got - wanted).abs() < 1e-12, "{name}: {got}, not {wanted}");
    }
}

#[test]
fn options_of_r_are_not_renamed() {
    assert_eq!(follow("x[2, 1] = NaN", "sum(x, na.rm=TRUE)", "sum(?)"), "0.625");
    run_script("print(order(target=x, na.last=TRUE))", &[]).assert_says(1, &["no function has a parameter"]);
}
