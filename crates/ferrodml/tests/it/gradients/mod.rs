//! `grad` agrees with central differences, and its backward pass is as lean as the docs say.

mod costs;
mod operators;

use std::panic::{AssertUnwindSafe, catch_unwind};

use ferrodml_compiler::{Level, Options};
use ferrodml_runtime::Force;
use rayon::prelude::*;

use crate::engine::{at_level, run_forced};
use crate::generator::smooth;
use crate::random_programs::seeds;

/// The variables of a loss: two 4 x 3 matrices, a column, a row and a number. All are between 0.2 and 0.9.
const PARAMS: &str = "matrix[double] A, matrix[double] B, matrix[double] v, matrix[double] r, double s";
const VARIABLES: [&str; 5] = ["A", "B", "v", "r", "s"];

/// A script that prints a line for each variable along which a derivative of this order is off.
///
/// `statements` assign the matrix `Y`, whose cells are weighted and added. With `hides_shapes`, the compiler does not
/// know the sizes of the variables.
fn script(functions: &str, statements: &str, order: usize, hides_shapes: bool) -> String {
    let (all, rows) = (VARIABLES.join(", "), if hides_shapes { "as.integer(sum(seq(1, 4) > 0))" } else { "4" });
    let mut text = format!(
        "{functions}
         order0 = function({PARAMS}) return (double l) {{
           {statements}
           l = sum(Y * rand(rows=nrow(Y), cols=ncol(Y), min=-1, max=1, seed=9))
         }}
         along = function(matrix[double] X, int seed) return (matrix[double] D) {{
           D = rand(rows=nrow(X), cols=ncol(X), min=0.5, max=1.5, seed=seed)
         }}
         order1 = function({PARAMS}) return (double l) {{
           [value, dA, dB, dv, dr, ds] = grad(order0({all}), {all})
           l = sum(dA * along(A, 1)) + sum(dB * along(B, 2)) + sum(dv * along(v, 3)) + sum(dr * along(r, 4)) + ds
         }}
         n = {rows}; s = 0.63
         A = rand(rows=n, cols=n - 1, min=0.2, max=0.9, seed=1); B = rand(rows=n, cols=n - 1, min=0.2, max=0.9, seed=2)
         v = rand(rows=n, cols=1, min=0.2, max=0.9, seed=3); r = rand(rows=1, cols=n - 1, min=0.2, max=0.9, seed=4)
         [value, dA, dB, dv, dr, ds] = grad(order{0}({all}), {all})
         if (!(abs(value - order{0}({all})) <= 1e-9 * (1 + abs(value)))) print('the value is ' + value)\n",
        order - 1
    );
    for name in VARIABLES {
        let (direction, slope) = match name {
            "s" => ("1".into(), "ds".into()),
            _ => (format!("along({name}, 5)"), format!("sum(d{name} * along({name}, 5))")),
        };
        let moved = |sign| {
            let args =
                VARIABLES.map(|own| if own == name { format!("{own} {sign} 1e-6 * {direction}") } else { own.into() });
            format!("order{}({})", order - 1, args.join(", "))
        };
        if name != "s" {
            text +=
                &format!("if (nrow(d{name}) != nrow({name}) | ncol(d{name}) != ncol({name})) print('{name}: shape')\n");
        }
        text += &format!(
            "wanted = ({} - {}) / 2e-6; got = {slope}
             if (!(abs(got - wanted) <= 2e-6 * (1 + abs(wanted) + abs(value)))) print('{name}: ' + got + ', not ' + wanted)\n",
            moved('+'),
            moved('-')
        );
    }
    text
}

/// The modes take turns: each level, known and unknown shapes, and forced streaming.
fn fault(functions: &str, statements: &str, order: usize, mode: u64) -> Option<String> {
    let level = [Level::Plain, Level::Full, Level::Full, Level::Full, Level::Memory][mode as usize % 5];
    let options = Options { plans_tiny_work: mode % 5 > 1, ..at_level(level) };
    let force = Force { stream: mode % 5 == 3, spill: mode % 10 == 3, ..Force::default() };
    let text = script(functions, statements, order, mode.is_multiple_of(2));
    let found = catch_unwind(AssertUnwindSafe(|| {
        let record = run_forced(&text, options, force);
        record.failure.map_or(record.printed, |failure| failure.error.to_string())
    }));
    let found = found.unwrap_or_else(|_| "a panic".into());
    (!found.is_empty())
        .then(|| format!("{statements}\n    order {order}, mode {mode}: {}", found.trim().replace('\n', "; ")))
}

#[test]
fn random_programs_agree_with_central_differences() {
    let check = |seed: u64| {
        let (program, order) = (smooth::program(seed), 1 + usize::from(seed.is_multiple_of(7)));
        Some(format!(
            "{}\n{}\nseed {seed}",
            program.functions,
            fault(&program.functions, &program.statements, order, seed)?
        ))
    };
    if let Some(fault) = seeds(100).into_par_iter().find_map_any(check) {
        panic!("{fault}");
    }
}
