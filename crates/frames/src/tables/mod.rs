//! Joins, groups and summaries. Each starts by numbering the keys of some columns.

mod groups;
mod join;
mod keys;
mod pooled;
mod statistics;
mod summary;
#[cfg(test)]
mod tests;

pub use groups::Grouping;
pub use join::{Join, Kind};
pub use statistics::Statistic;
pub use summary::Summary;
