//! One connection to a cluster: its jobs, and the sizes that suit it.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ferrodml_error::{Error, ErrorKind, Result};
use ferrodml_kernels::random::Recipe;
use ferrodml_kernels::{Piece, Pool, Share};
use ferrodml_ops::Value;

use crate::cluster::{Cluster, Id, Watch};
use crate::executor::merge;
use crate::graph::{Hold, Node, Output};
use crate::layout::Layout;
use crate::parcel::Parcel;
use crate::planner::{Planner, is_worth_caching};
use crate::program::Op;
use crate::{Settings, lock};

/// A task on a smaller block costs more than it does.
pub const LEAST_BLOCK_BYTES: usize = 1 << 20;
const MOST_BLOCK_BYTES: usize = 256 << 20;
/// Blocks are never asked to be more than this many times lower than those that suit the cluster.
const FINEST_CUT: usize = 16;
/// How many parts of an aggregate one task, or the driver, merges at most.
const WIDEST_MERGE: usize = 32;

#[derive(Clone, Copy)]
pub enum Count {
    Jobs,
    Checkpoints,
    Sent,
    Moved,
    Collected,
}

pub type Counts = [AtomicUsize; 5];

pub struct Session {
    pub cluster: Box<dyn Cluster>,
    pub settings: Settings,
    counts: Arc<Counts>,
    /// The driver's memory budget.
    pub budget: usize,
    next_id: AtomicU64,
    unused: Arc<Mutex<Vec<Id>>>,
    /// Stages must be defined in the order in which they are planned. No kernel runs under it.
    planning: Mutex<()>,
}

/// A stage or broadcast, which the cluster forgets before the first job after this is dropped.
pub struct Handle {
    pub id: Id,
    unused: Arc<Mutex<Vec<Id>>>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        lock(&self.unused).push(self.id);
    }
}

impl Session {
    pub fn new(cluster: Box<dyn Cluster>, settings: Settings, counts: Arc<Counts>, budget: usize) -> Self {
        Self { cluster, settings, counts, budget, next_id: 0.into(), unused: Arc::default(), planning: ().into() }
    }

    pub fn count(&self, count: Count, more: usize) {
        self.counts[count as usize].fetch_add(more, Relaxed);
    }

    pub fn handle(&self) -> Arc<Handle> {
        Arc::new(Handle { id: self.next_id.fetch_add(1, Relaxed), unused: self.unused.clone() })
    }

    pub fn send(&self, parcel: &Parcel) -> Result<Arc<Handle>> {
        let (handle, bytes) = (self.handle(), parcel.encode()?);
        self.count(Count::Sent, bytes.len());
        self.cluster.send(handle.id, bytes).map(|()| handle)
    }

    /// Leaves a task room for a few results of the same size, beside Spark's cache.
    pub fn block_bytes(&self) -> usize {
        let capacity = self.cluster.capacity();
        let of_executors = capacity.executor_bytes / capacity.executor_cores / 16;
        of_executors.min(capacity.driver_bytes / 8).clamp(LEAST_BLOCK_BYTES, MOST_BLOCK_BYTES)
    }

    /// As [`Self::block_bytes`], for a block that the driver must hold while it sends it.
    pub fn sent_block_bytes(&self) -> usize {
        self.block_bytes().min(Share::IN_FLIGHT.of(self.budget))
    }

    /// The size of the largest side input. It passes through each JVM's heap twice, as pieces and whole.
    pub fn side_bytes(&self) -> usize {
        let capacity = self.cluster.capacity();
        let fitting = (capacity.executor_bytes / 8)
            .min(capacity.driver_bytes / 4)
            .min(Share::RESIDENT.of(self.budget))
            .min(1 << 30);
        fitting.min(self.settings.most_broadcast_bytes.unwrap_or(usize::MAX))
    }

    /// How many blocks suit `bytes`: the same number for each core, and as few as `most_bytes` for each allows.
    pub fn block_count(&self, bytes: usize, most_bytes: usize) -> usize {
        let (needed, cores) = (bytes.div_ceil(most_bytes.max(1)), self.cluster.capacity().cores);
        needed.next_multiple_of(cores).min(needed.max(bytes / LEAST_BLOCK_BYTES)).max(1)
    }

    pub fn layout(&self, rows: usize, bytes: usize) -> Arc<Layout> {
        self.layout_within(rows, bytes, self.block_bytes())
    }

    pub fn layout_within(&self, rows: usize, bytes: usize, most_bytes: usize) -> Arc<Layout> {
        const TILE: usize = Recipe::TILE_SIDE;
        let height = rows.div_ceil(self.block_count(bytes, most_bytes));
        // Whole tiles of `rand` are also whole blocks of a binary file.
        let height = if height > 8 * TILE { height.next_multiple_of(TILE) } else { height };
        let asked = self.settings.block_rows.map(|asked| asked.max(height.div_ceil(FINEST_CUT)));
        Arc::new(Layout::even(rows, asked.unwrap_or(height)))
    }

    /// Runs one job for each wave of blocks, and gives `take` the encoded `outputs` of each block in turn.
    pub fn deliver(
        &self,
        outputs: Vec<Output>,
        layout: &Arc<Layout>,
        waves: impl Iterator<Item = Range<usize>>,
        watch: Watch,
        mut take: impl FnMut(Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let mut planner = Planner::new(self);
        let stage = {
            let _alone = lock(&self.planning);
            let unused = std::mem::take(&mut *lock(&self.unused));
            unused.into_iter().try_for_each(|id| self.cluster.forget(id))?;
            planner.stage(&Node::map(layout, Op::Deliver(1), outputs))?
        };
        for wave in waves {
            self.count(Count::Jobs, 1);
            let outcome = self.cluster.run(stage.handle.id, wave, watch).map_err(of_executor)?;
            self.count(Count::Moved, outcome.moved);
            self.count(Count::Collected, outcome.results.iter().map(Vec::len).sum());
            outcome.results.into_iter().try_for_each(&mut take)?;
        }
        Ok(())
    }

    /// Some results of each block of a node, which are small.
    pub fn gather(&self, pool: &Pool, node: &Arc<Node>, items: &[usize], watch: Watch) -> Result<Vec<Parcel>> {
        let (outputs, mut parcels) = (items.iter().map(|&item| node.output(item)).collect(), Vec::new());
        self.deliver(outputs, &node.layout, std::iter::once(0..node.layout.count()), watch, |bytes| {
            Parcel::decode(pool, &bytes).map(|parcel| parcels.push(parcel))
        })?;
        Ok(parcels)
    }

    /// Merges the parts of aggregates, which take `bytes` in each block, in a tree whose root is the driver.
    pub fn aggregate(
        &self,
        pool: &Pool,
        node: &Arc<Node>,
        items: &[usize],
        bytes: usize,
        watch: Watch,
    ) -> Result<Vec<Piece>> {
        let fitting = |room: usize, least| (room / bytes.max(1)).clamp(least, WIDEST_MERGE);
        let at_driver = fitting((Share::AT_EASE.of(self.budget)).min(self.block_bytes()), 1);
        let (mut node, mut items, fan_in) = (node.clone(), items.to_vec(), fitting(self.block_bytes(), 2));
        while node.layout.count() > at_driver {
            let parts =
                Node::map(&node.layout, Op::Deliver(fan_in), items.iter().map(|&item| node.output(item)).collect());
            node = Node::shuffled(&Arc::new(Layout::of_tasks(node.layout.count().div_ceil(fan_in))), Op::Merge, parts);
            items = (0..items.len()).collect();
        }
        merge(pool, self.gather(pool, &node, &items, watch)?)
    }

    /// Computes and caches a node now, unless that has been done or would not pay.
    pub fn cache(&self, pool: &Pool, node: &Arc<Node>, watch: Watch) -> Result<()> {
        let _hold = Hold::of(node);
        if node.recipe().is_some_and(|recipe| is_worth_caching(node, &recipe, false)) {
            let nothing = Op::Constant(Parcel::of(Value::Unset).encode()?);
            self.gather(pool, &Node::map(&node.layout, nothing, vec![node.output(0)]), &[0], watch)?;
        }
        Ok(())
    }
}

/// The runtime must not take an executor's want of memory for its own.
fn of_executor(error: Error) -> Error {
    if error.kind() != ErrorKind::Memory {
        return error;
    }
    Error::new(ErrorKind::Cluster, error.message()).within("on an executor").with_help(
        "raise the Spark property spark.executor.memory, or make the blocks smaller with spark.ferrodml.blockRows",
    )
}
