//! Finding, replacing and dropping cells by their values.

mod equality;
mod listing;
mod nonempty;
mod search;

pub use equality::outer_equal;
pub use listing::nonzero_cells;
pub use nonempty::{nonempty_cols, nonempty_rows};
pub use search::{contains_row, contains_value, replace};
