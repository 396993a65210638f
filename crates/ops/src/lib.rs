//! The values of DML and the operators on them.
//!
//! An operator is defined once: its signature, manual entry, effects, shape rule and kernel stand together.

pub mod arithmetic;
mod builtin;
pub mod builtins;
mod call;
pub mod codec;
pub mod compression;
pub mod convert;
pub mod derivative;
mod errand;
mod facts;
pub mod frame_access;
mod held;
mod home;
mod host;
pub mod indexing;
mod list;
mod maker;
mod outline;
pub mod primitive;
mod range;
mod sandbox;
pub mod split;
mod store;
mod suggest;
mod tensor;
pub mod text;
mod value;

pub use builtin::{Binding, Declaration, Effects, Literal, Param, Presence, Results, Signature, one};
pub use builtins::Builtin;
pub use call::Call;
pub use errand::Relay;
pub use facts::{Facts, Size, Type};
pub use held::{Held, Pin};
pub use home::{Federation, Home, Remote, disk_time};
pub use host::{Cells, Host, Settings};
pub use list::List;
pub use maker::Maker;
pub use outline::Outline;
pub use range::Range;
pub use sandbox::Sandbox;
pub use store::{Opener, Store};
pub use suggest::{closest, suggest};
pub use tensor::Tensor;
pub use value::Value;
