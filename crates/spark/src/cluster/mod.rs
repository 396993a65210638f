//! What the driver asks of a cluster: to keep broadcasts, to define stages, and to run them.

mod installation;
mod jvm;
mod launch;
mod library;
mod shim;
mod simulated;

use std::ops::Range;

use ferrodml_error::Result;
pub use jvm::Jvm;
pub use simulated::Simulated;

use crate::files::Hadoop;

/// The number of a stage or a broadcast.
pub type Id = u64;

/// Fails once the run has been cancelled.
pub type Watch<'a> = &'a dyn Fn() -> Result<()>;

pub trait Cluster: Hadoop + Send {
    fn capacity(&self) -> Capacity;

    fn send(&self, id: Id, parcel: Vec<u8>) -> Result<()>;

    fn define(&self, id: Id, stage: Definition) -> Result<()>;

    /// The number will not be used again. Stages that depend on it can still be computed.
    fn forget(&self, id: Id) -> Result<()>;

    /// Runs a stage that emits once in each partition.
    fn run(&self, id: Id, partitions: Range<usize>, watch: Watch) -> Result<Outcome>;

    fn is_alive(&self) -> bool;
}

#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Of all executors. It grows with the cluster.
    pub cores: usize,
    pub executor_cores: usize,
    /// The budget of an executor's native pool.
    pub executor_bytes: usize,
    /// The heap of the driver's JVM.
    pub driver_bytes: usize,
}

pub struct Definition {
    pub partitions: usize,
    pub keeping: Keeping,
    pub program: Vec<u8>,
    pub inputs: Vec<Input>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keeping {
    Nothing,
    Cached,
    /// Cached, and stored so that its lineage can be dropped.
    Checkpointed,
}

pub enum Input {
    /// For each partition, the partitions of a stage that it reads. With no ranges, each reads that of its own number.
    Blocks(Id, Vec<Range<usize>>),
    /// What a stage has emitted for the partition.
    Shuffled(Id),
    /// A broadcast for each partition, or one for all.
    Sent(Vec<Id>),
}

pub struct Outcome {
    pub results: Vec<Vec<u8>>,
    /// The bytes that tasks took from shuffles, other executors and disk.
    pub moved: usize,
}
