//! The intermediate representation of DML programs: SSA values in nested regions.
//!
//! A value is defined once, by a node or as a parameter of a region, and is visible to the rest of that region and to
//! the regions inside it. What a branch or loop changes, it gives back as explicit results.

mod derivative;
mod function;
mod op;
mod print;
mod site;
mod verify;

pub use function::{Function, FunctionId, Node, Program, Region, ValueId, Values};
pub use op::{Axes, Axis, Check, Merge, Op};
pub use site::{Caller, Diagnostic, Site};
pub use verify::verify;
