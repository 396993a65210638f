//! What to change in a script or on the command line after an error of a kernel, which knows neither.

use crate::Error;

pub const DRAW_WITH_REPLACEMENT: &str = "`sample(range, size, TRUE)` draws with replacement";
pub const SIZE_THE_TABLE: &str = "give one: `table(A, B, rows, cols)`";
pub const COUNT_FROM_ONE: &str = "shift the categories so that they start at 1, or drop entries with `removeEmpty`";
pub const SCALE_THE_WEIGHTS: &str = "scale shares to the number of rows: `w * nrow(w) / sum(w)`";
pub const BIND_THE_OTHER_WAY: &str = "`cbind` adds columns, and `rbind` adds rows";
pub const SIZE_THE_BATCH: &str = "the first size in `input_shape` is the number of rows in this batch";
pub const OTHER_FOLDER: &str = "name a folder with more room by `--temp-dir`, or raise `--memory`";

/// The operands of the cell-wise operator `op` have these rows and columns, which do not match.
pub fn on_cellwise(error: Error, is_times: bool, a: [usize; 2], [rows, cols]: [usize; 2]) -> Error {
    let covers = |whole: [usize; 2], part: [usize; 2]| (0..2).all(|side| part[side] == whole[side] || part[side] == 1);
    let help = match a {
        _ if covers(a, [cols, rows]) || covers([cols, rows], a) => {
            format!("transposing the right operand with `t()` would make it {cols} x {rows}")
        }
        [_, inner] if is_times && inner == rows => "`*` works cell by cell; the matrix product is `%*%`".into(),
        _ => return error,
    };
    error.with_help(help)
}

/// The factors of a product have these rows and columns, which do not match.
pub fn on_product(error: Error, [a_rows, a_cols]: [usize; 2], [b_rows, b_cols]: [usize; 2]) -> Error {
    let help = match (a_rows == b_rows, a_cols == b_cols) {
        (true, true) => "use `*` to multiply cell by cell, or transpose one side: `t(A) %*% B` or `A %*% t(B)`".into(),
        (true, false) => format!("transpose the left side: `t(A) %*% B` is {a_cols} x {b_cols}"),
        (false, true) => format!("transpose the right side: `A %*% t(B)` is {a_rows} x {b_rows}"),
        _ if a_rows == b_cols => format!("if the sides are the wrong way round, `B %*% A` is {b_rows} x {a_cols}"),
        _ => return error,
    };
    error.with_help(help)
}
