//! Federated execution: data stays at the sites that own it, and work goes there.
//!
//! The `coordinator` turns the split of each operator into commands of the `protocol`, and sends them over `tls` to a
//! `worker` at each site. A worker trusts no coordinator: it checks each command, and its `privacy` rules decide what
//! leaves. The `keyring` says who may talk to whom.

mod address;
mod coordinator;
mod keyring;
mod protocol;
mod tls;
mod worker;

pub use address::Address;
pub use coordinator::{Coordinator, Timeouts};
pub use keyring::{Keyring, Peer, PublicKey};
pub use worker::{Policy, Worker, WorkerSettings};
