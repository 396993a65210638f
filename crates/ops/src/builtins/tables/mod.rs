//! Frames as tables: joins, groups, summaries and times.

pub(crate) mod columns;
mod groups;
mod joins;
mod summaries;
mod times;

use std::sync::Arc;

use ferrodml_error::{Result, bail};
use ferrodml_frames::Frame;

use crate::indexing::Selection;
use crate::{Call, Declaration, Value, frame_access};

pub const BUILTINS: &[Declaration] =
    &[joins::MERGE, groups::GROUP_BY, summaries::HEAD, summaries::SUMMARY, times::PARSE_TIME, times::TIME_PART];

pub use columns::COMPARE_CELLS;
pub use groups::GROUPS;
pub use joins::COUNT_MERGED;

/// The names and types of an argument that must be a frame, wherever it is.
fn head(call: &Call, position: usize) -> Result<Arc<Frame>> {
    call.args[position].head().ok_or_else(|| match call.mismatch(position, "a frame") {
        error if call.args[position].matrix_shape().is_some() => error.with_help("`as.frame(X, names)` converts it"),
        error => error,
    })
}

/// The columns that `by`, the argument at this position, names in a frame.
fn key_columns(call: &Call, position: usize, frame: &Frame) -> Result<Vec<usize>> {
    let by = &call.args[position];
    let names = if let Value::List(list) = by { &list.items[..] } else { std::slice::from_ref(by) };
    if names.is_empty() || !names.iter().all(|name| matches!(name, Value::String(_))) {
        return Err(call.mismatch(position, "the name of a column, or a list of names"));
    }
    let cols = frame_access::resolve_columns(frame, Selection::One(by))?;
    if let Some(again) = (0..cols.len()).find(|&at| cols[..at].contains(&cols[at])) {
        bail!(Name, "{} names `{}` twice", call.label(position), frame.names()[cols[again]]);
    }
    Ok(cols)
}

/// A frame, wherever it is, in memory.
pub(super) fn fetched(call: &Call, frame: Value) -> Result<Arc<Frame>> {
    Ok(call.host.fetch(frame)?.head().expect("it is a frame"))
}

fn rows_of(table: &Value) -> usize {
    table.shape().map_or(0, |shape| shape.rows)
}
