//! The native builtins, by topic.

mod casts;
mod cells;
mod control;
mod distributions;
mod einsum;
mod federated;
mod files;
mod fourier;
mod frames;
mod gathers;
mod gradients;
mod grouping;
mod id;
mod linear_algebra;
mod lists;
mod making;
mod neighbors;
mod neural;
mod parameter_server;
mod printing;
mod product_diagonal;
mod random;
mod reshaping;
mod scatters;
mod selecting;
mod sorting;
mod statistics;
mod storage;
mod strings;
mod tables;
mod tall;
mod tensors;
mod transforms;
mod trees;

pub use gradients::GRADIENT_PREFIX;
pub use grouping::{AggregateStep, TableCall, TableStep};
pub use id::Builtin;
pub use neural::windows;
pub use product_diagonal::DiagonalStep;
pub(crate) use scatters::{scatter_aligned, scatter_in};
pub use sorting::SortStep;
pub use tables::columns::split_assigning;
pub(crate) use tables::columns::split_comparison;
pub use tall::TallStep;
pub use transforms::parse_spec;
pub use trees::TreeStep;

use crate::{Call, Declaration, Results};

/// The builtins under the headings of the manual.
pub const TOPICS: &[(&str, &[Declaration])] = &[
    ("Making matrices", making::BUILTINS),
    ("Random numbers", random::BUILTINS),
    ("Reshaping", reshaping::BUILTINS),
    ("Cell by cell", cells::BUILTINS),
    ("Statistics", statistics::BUILTINS),
    ("Grouping and counting", grouping::BUILTINS),
    ("Sorting and selecting", selecting::BUILTINS),
    ("Sorting and selecting", gathers::BUILTINS),
    ("Linear algebra", linear_algebra::BUILTINS),
    ("Linear algebra", einsum::BUILTINS),
    ("Fourier transforms", fourier::BUILTINS),
    ("Distributions", distributions::BUILTINS),
    ("Gradients", gradients::BUILTINS),
    ("Neural networks", neural::BUILTINS),
    ("Neural networks", parameter_server::BUILTINS),
    ("Neighbour search", neighbors::BUILTINS),
    ("Decision trees", trees::BUILTINS),
    ("Casts", casts::BUILTINS),
    ("Lists", lists::BUILTINS),
    ("Text", strings::BUILTINS),
    ("Frames", frames::BUILTINS),
    ("Tables", tables::BUILTINS),
    ("Feature transformation", transforms::BUILTINS),
    ("Files", files::BUILTINS),
    ("Federated data", federated::BUILTINS),
    ("Printing", printing::BUILTINS),
    ("Control", control::BUILTINS),
    ("Storage", storage::BUILTINS),
    ("Tensors", tensors::BUILTINS),
];

/// The compiler, the library and the rules for `grad` call these, and traces have their names.
const INTERNAL: &[&[Declaration]] =
    &[control::INTERNAL, gathers::INTERNAL, gradients::INTERNAL, lists::INTERNAL, neural::INTERNAL, scatters::INTERNAL];

/// Only the compiler and other builtins call these.
const HIDDEN: &[Declaration] = &[
    product_diagonal::DECLARATION,
    parameter_server::SHUFFLE_ROWS,
    tables::COMPARE_CELLS,
    tables::COUNT_MERGED,
    tables::GROUPS,
];

/// The `run` of a builtin that needs the file formats or faer.
fn external(call: &mut Call) -> ferrodml_error::Result<Results> {
    call.host.run_external(call)
}

/// Those that a script can call.
pub fn all() -> impl Iterator<Item = &'static Declaration> {
    TOPICS.iter().flat_map(|(_, builtins)| *builtins)
}

/// The builtin that a script or a trace means by `name`.
pub fn find(name: &str) -> Option<Builtin> {
    all().find(|builtin| builtin.signature.answers_to(name)).map(|builtin| builtin.id)
}

/// One that only the library or a trace may name.
pub fn find_internal(name: &str) -> Option<Builtin> {
    INTERNAL.iter().copied().flatten().find(|builtin| builtin.signature.name == name).map(|builtin| builtin.id)
}
