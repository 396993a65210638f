//! Counting and summarizing by category.

mod classes;
mod distinct;
mod summary;
mod table;

pub use classes::meet_row_classes;
pub use distinct::{count_distinct_by_row, distinct, distinct_by_row};
pub use summary::{Statistic, summarize_groups};
pub use table::{Operand, table};
