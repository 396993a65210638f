//! The rounds of a `parfor` as tasks. The variables that it reads are broadcast, and the driver merges the results.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ferrodml_error::Result;
use ferrodml_kernels::{Bytes, interrupt};
use ferrodml_ops::{Opener, Store, Type, Value};
use ferrodml_runtime::Resources;
use ferrodml_runtime::remote::{Loop, Offer};

use crate::Spark;
use crate::executor::Block;
use crate::graph::{Node, Stream};
use crate::layout::Layout;
use crate::parcel::{Item, Parcel, from_bytes, to_bytes};
use crate::program::Op;

/// Rounds differ in cost, so a core that is done early can take another share.
const SHARES_PER_CORE: usize = 4;

/// Tells whether it has run the loop.
pub fn run(spark: &Spark, offer: &Offer) -> Result<bool> {
    if !spark.settings.is_forced && !offer.is_marked() {
        return Ok(false);
    }
    let stays = |reason: &str| {
        offer.explain(|| format!("runs on the driver: {reason}"));
        Ok(false)
    };
    let (packed, variables) = match offer.pack() {
        Ok((packed, variables)) => (packed, Value::from(variables)),
        Err(reason) => return stays(reason),
    };
    let Some(bytes) = travelling_bytes(&variables, 0) else {
        return stays("it reads a frame, a tensor or a federated matrix");
    };
    let (pool, watch) = (offer.host().pool(), || offer.host().check_cancelled());
    let session = spark.session(pool.budget(), &watch)?;
    if bytes > session.side_bytes() {
        return stays(&format!("its variables of {} are too large to broadcast", Bytes(bytes)));
    }
    let mut opened = variables;
    Opener::new(pool).open(&mut opened)?;
    let sent = Stream::Sent(vec![session.send(&Parcel::of(opened))?]);
    let variables = Node::new(&Layout::of_tasks(0).into(), Op::Take, Vec::new(), vec![sent]);

    let (capacity, tasks) = (session.cluster.capacity(), packed.tasks as usize);
    let shares = Arc::new(Layout::even(tasks, tasks.div_ceil(SHARES_PER_CORE * capacity.cores)));
    offer.explain(|| format!("runs on Spark: {} tasks", shares.count()));
    let budget = capacity.executor_bytes / capacity.executor_cores / 4;
    let node = Node::map(&shares, Op::Rounds(to_bytes(&(packed, budget))), vec![variables.output(0)]);
    // No share's results are larger than the variables.
    let waves = Layout::even(shares.count(), (session.side_bytes() / bytes.max(1)).max(1));
    session.deliver(vec![node.output(0), node.output(1)], &shares, waves.blocks(), &watch, |encoded| {
        let items: Vec<_> = Parcel::decode(pool, &encoded)?.items;
        let [Item::Bytes(report), Item::Value(Value::List(version))] = &items[..] else {
            unreachable!("a share gives its report and its results")
        };
        offer.merge(from_bytes(report)?, version.items.to_vec())
    })?;
    Ok(true)
}

/// Nothing if the value cannot be put in a parcel.
fn travelling_bytes(value: &Value, depth: usize) -> Option<usize> {
    const DEEPEST_LIST: usize = 8;
    match value {
        Value::List(list) if depth < DEEPEST_LIST => {
            list.items.iter().try_fold(0usize, |sum, item| Some(sum.saturating_add(travelling_bytes(item, depth + 1)?)))
        }
        _ if value.is_at_sites() => None,
        _ => value.type_of().is(Type::MATRIX | Type::SCALAR | Type::UNSET).then(|| value.bytes()),
    }
}

/// One task's work.
pub fn run_share(block: &Block, encoded: &[u8], variables: Value) -> Result<Vec<Item>> {
    let (packed, budget): (Loop, usize) = from_bytes(encoded)?;
    let Value::List(variables) = variables else { unreachable!("the variables are a list") };
    let resources = Resources::new(Store::new(budget, std::env::temp_dir()));
    // The rounds have a pool of their own, which cannot use what the executor's has kept.
    block.pool.release_spares(0);
    let run = |killed: &AtomicBool| {
        packed.run(block.rows.start as u64..block.rows.end as u64, &variables, &resources, killed)
    };
    let (report, version) = interrupt::signals(|own| run(&own.is_cancelled)).unwrap_or_else(|| run(&false.into()))?;
    Ok(vec![Item::Bytes(to_bytes(&report)), ferrodml_ops::List::unnamed(version).into()])
}
