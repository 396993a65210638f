//! Reading and writing parts of matrices, frames and lists.

use crate::Value;

/// What stands on one side of the comma in `X[rows, cols]`, as the script gave it.
#[derive(Clone, Copy, Debug)]
pub enum Selection<'a> {
    All,
    One(&'a Value),
    Range(&'a Value, &'a Value),
}
