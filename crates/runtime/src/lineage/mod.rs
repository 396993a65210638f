//! How each value was made: recording it, putting it as text, and computing the value again from that text.
//!
//! `record` keeps a graph of operators beside the values of a run. Each round of a loop becomes a [`patch::Patch`], and
//! the loop one node that counts them in [`rounds::Rounds`]. `slice` cuts this down to what one value depends on, which
//! is the [`Lineage`] that `text` writes and reads and that `replay` runs.
//!
//! Stored traces hold the names of builtins and of their parameters, so those must never change.
//!
//! Nothing recurses on the length of a trace, only on how deep its loops nest, and that is bounded.

mod hash;
mod operator;
mod patch;
mod record;
mod replay;
mod rounds;
mod slice;
mod sources;
mod text;

use std::path::PathBuf;

use ferrodml_ops::Value;
use patch::Patch;
pub use record::Origin;
pub(crate) use record::Tracer;

/// How deep the loops of a recorded trace, and the cycles of their rounds, may nest.
const DEEPEST_NESTING: usize = 4096;

/// All that one value depends on.
struct Lineage {
    /// Sets one variable to the value.
    body: Patch,
    /// The options of the `write` that stored the value.
    written: Vec<(&'static str, Value)>,
    /// Where relative paths start, as seen from the folder of the trace's file.
    folder: Option<PathBuf>,
}
