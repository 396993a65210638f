//! Which work goes to Spark, and what becomes of the rest.

use ferrodml_kernels::{Bytes, Result, error};
use ferrodml_ops::{Results, Value};
use ferrodml_runtime::{Request, Work};

use crate::matrix::Resident;
use crate::operators::{Dispatch, Operator, matrices};
use crate::session::LEAST_BLOCK_BYTES;
use crate::{Spark, files, lock};

pub fn run(spark: &Spark, request: &Request, args: &mut [Value]) -> Result<Option<Results>> {
    let is_all_local = || matrices(args).all(|arg| Resident::of_remote(arg).is_none());
    let results = match request.work {
        _ if request.work.is_builtin("read") => return files::read(spark, request, args),
        _ if request.work.is_builtin("write") => files::write(spark, request, args)?,
        _ if !may_be_wanted(spark, request, args) => return Ok(None),
        _ => match Operator::of(&request.work, args)? {
            Some(operator) if operator.is_slight() && is_all_local() && !spark.settings.is_forced => return Ok(None),
            Some(operator) if !is_wanted(spark, request, args, operator.result_bytes(args)) => return Ok(None),
            Some(operator) => operator.run(&Dispatch::new(spark, request)?, args)?,
            None => None,
        },
    };
    if results.is_none() {
        allow_collecting(spark, request, args)?;
    }
    Ok(results)
}

/// A quick test, since all work is offered.
fn may_be_wanted(spark: &Spark, request: &Request, args: &[Value]) -> bool {
    let mut shapes = matrices(args).filter_map(Value::shape).peekable();
    if shapes.peek().is_none() {
        return matches!(request.work, Work::Make(_));
    }
    let longest = shapes.map(|shape| shape.rows.max(shape.cols)).max().unwrap_or(0);
    is_wanted(spark, request, args, longest.saturating_mul(longest).saturating_mul(size_of::<f64>()))
        || matrices(args).any(|arg| Resident::of_remote(arg).is_some())
}

/// Whether work on `args` that makes about `result_bytes` belongs on Spark.
pub fn is_wanted(spark: &Spark, request: &Request, args: &[Value], result_bytes: usize) -> bool {
    let budget = request.budget();
    let (mut total, mut largest_local, mut largest_remote, mut has_blocks) = (result_bytes, None, None, false);
    for (position, arg) in matrices(args).enumerate() {
        if matrices(args).take(position.min(2)).any(|earlier| earlier.is_same(arg)) {
            continue;
        }
        total = total.saturating_add(arg.bytes());
        if let Some(resident) = Resident::of_remote(arg) {
            largest_remote = largest_remote.max(Some(arg.bytes()));
            has_blocks |= resident.home().layout.count() > 1;
        } else {
            largest_local = largest_local.max(Some(arg.bytes()));
            let is_tall = |block_rows| arg.shape().is_some_and(|shape| shape.rows > block_rows);
            has_blocks |= spark.settings.is_forced && spark.settings.block_rows.is_some_and(is_tall);
        }
    }
    let is_large = |bytes: Option<usize>| bytes > Some((2 * LEAST_BLOCK_BYTES).min(budget / 16));
    // The runtime turns to the disk a little above this.
    let exceeds_budget = total > budget / 4 * 3;
    match spark.settings.is_forced {
        _ if exceeds_budget || has_blocks || is_large(largest_remote) => true,
        // Sending one block away, to be worked on by one task, distributes nothing.
        true => largest_local.is_none() || largest_remote > largest_local || is_large(Some(total)),
        false => false,
    }
}

/// The work is going to run on the driver, which fetches its operands.
fn allow_collecting(spark: &Spark, request: &Request, args: &[Value]) -> Result<()> {
    let remote = || matrices(args).filter(|arg| Resident::of_remote(arg).is_some());
    let Some(largest) = remote().max_by_key(|arg| arg.bytes()) else { return Ok(()) };
    let (work, bytes, budget) = (request.work, Bytes(largest.bytes()), Bytes(request.budget()));
    if bytes.0 > budget.0 {
        let error = error!(
            Memory,
            "{work} does not run on Spark here, and {} of {bytes} cannot be collected: the memory limit is {budget}",
            largest.describe()
        );
        return Err(error.with_help(if work.is_builtin("write") {
            "Spark writes matrices in the formats csv, parquet and binary"
        } else {
            "raise the limit with `--memory`, or apply it to fewer rows at a time"
        }));
    }
    request.explain(|| format!("collects {} from Spark", Bytes(remote().map(Value::bytes).sum())));
    lock(&spark.collected_for).insert(work.to_string());
    Ok(())
}
