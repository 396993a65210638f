//! Decision trees: binning features, growing a tree by histograms, and sending rows down a tree.
//!
//! A tree is one row with two cells for each node of a complete binary tree, level by level: the children of node `i`,
//! counted from 1, are `2i` and `2i + 1`. The first cell of a node says what it is, and the second is a value:
//!
//! | First cell | Node |
//! |---|---|
//! | 0 | A leaf that predicts the value |
//! | `f` | A row goes left if its column `f`, counted from 1, is at most the value |
//! | `-f` | A row goes left if its column `f` equals the value |

mod bins;
mod examples;
mod grow;
mod in_parts;
mod levels;
mod split;
#[cfg(test)]
mod tests;
mod walk;

pub use bins::{Binned, Bins, MOST_BINS, bin_ranges, quantile_bins, sampling_step};
pub use examples::{Impurity, Training};
pub use grow::{Grown, Growth, grow};
pub use in_parts::{Rows, grow_in_parts};
pub use levels::{Level, Overview};
pub use walk::apply;

/// The most levels of splits whose nodes fit into the columns of a matrix.
pub const MOST_LEVELS: usize = 29;
