//! Spark's quote for a piece of work, and what becomes of work that it cannot do.

use ferrodml_error::{Result, error};
use ferrodml_kernels::{Bytes, Share};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::split::{Move, Split, matrices, spread};
use ferrodml_ops::{Builtin, Results, Type, Value};
use ferrodml_runtime::places::{distinct, fetch_time, spilling_time};
use ferrodml_runtime::{Quote, Request, Tariff, Work};

use crate::frame::ResidentFrame;
use crate::matrix::{Resident, transfer_time};
use crate::operators::Dispatch;
use crate::session::LEAST_BLOCK_BYTES;
use crate::{Spark, files, lock};

/// A copy is taken to have ten uses.
const SHARE_OF_SENDING: f64 = 0.1;

pub fn quote<'a>(spark: &'a Spark, request: &Request, args: &mut [Value]) -> Result<Option<Quote<'a>>> {
    // Only a look at the file tells whether it is for the executors.
    match request.work {
        Work::Builtin { builtin: Builtin::Read, .. } => return Ok(Some(offer(spark, Quote::FIRST, files::read))),
        Work::Builtin { builtin: Builtin::Write, .. } => return Ok(Some(offer(spark, Quote::FIRST, files::write))),
        _ if args.iter().any(|arg| ResidentFrame::of_remote(arg).is_some()) => {
            let Some(split) = request.split(args)? else {
                return allow_collecting(spark, request, args).map(|()| None);
            };
            return Ok(Some(offer(spark, Quote::FIRST, |spark, request, args| {
                split.run(&Dispatch::new(spark, request)?, args)
            })));
        }
        // A frame of the driver's stays there.
        _ if args.first().is_some_and(|arg| arg.type_of() == Type::FRAME) => {
            return allow_collecting(spark, request, args).map(|()| None);
        }
        _ if !may_be_wanted(spark, request, args) => return Ok(None),
        _ => {}
    }
    let split = request.split(args)?.filter(|split| has_blocks(split, args));
    if let (Work::Primitive(product @ Primitive::Product(transposed)), Some(_)) = (request.work, &split)
        && let Some(result) = product.outline(args).filter(|_| matrices(args).all(has_cells))
    {
        let run = move |spark: &Spark, request: &Request, args: &mut [Value]| {
            Dispatch::new(spark, request)?.product(transposed, result, args).map(Some)
        };
        return Ok(Some(offer(spark, time(spark, request, args, result.bytes()), run)));
    }
    match split.filter(|_| !matches!(request.work, Work::Primitive(Primitive::Product(_)))) {
        // These cost less than sending their operands would, however large those are.
        Some(Split::Move(Move::Slice(..) | Move::Assign(..) | Move::Reshape(_)))
            if !spark.settings.is_forced && matrices(args).all(|arg| Resident::of_remote(arg).is_none()) =>
        {
            Ok(None)
        }
        Some(split) => {
            let seconds = time(spark, request, args, split.result_bytes(args));
            Ok(Some(offer(spark, seconds, |spark, request, args| split.run(&Dispatch::new(spark, request)?, args))))
        }
        None => allow_collecting(spark, request, args).map(|()| None),
    }
}

fn offer<'a>(
    spark: &'a Spark,
    seconds: f64,
    run: impl FnOnce(&Spark, &Request, &mut [Value]) -> Result<Option<Results>> + 'a,
) -> Quote<'a> {
    Quote::new(seconds, move |request, args| match run(spark, request, args)? {
        None => allow_collecting(spark, request, args).map(|()| None),
        results => Ok(results),
    })
}

fn has_cells(matrix: &Value) -> bool {
    matrix.shape().is_some_and(|shape| shape.cells() > 0)
}

/// A matrix without cells has no blocks.
fn has_blocks(split: &Split, args: &[Value]) -> bool {
    match split {
        Split::FrameMap(_) => Resident::of_remote(&args[0]).is_some(),
        Split::Make(maker) => maker.shape().checked().is_ok_and(|shape| shape.cells() > 0),
        Split::Move(Move::Slice(rows, cols)) => !rows.is_empty() && !cols.is_empty(),
        Split::Move(Move::Stack) | Split::Map(_) => matrices(args).any(has_cells),
        _ => matrices(args).all(has_cells),
    }
}

/// A quick test, since all work is offered.
fn may_be_wanted(spark: &Spark, request: &Request, args: &[Value]) -> bool {
    let Some(longest) = matrices(args).filter_map(Value::shape).map(|shape| shape.rows.max(shape.cols)).max() else {
        return matches!(request.work, Work::Make(_));
    };
    matrices(args).any(|arg| Resident::of_remote(arg).is_some())
        || time(spark, request, args, longest.saturating_mul(longest).saturating_mul(size_of::<f64>()))
            < fetch_time(distinct(args))
}

pub fn tariff(spark: &Spark, budget: usize) -> Tariff {
    Tariff {
        job: transfer_time(job_bytes(budget)),
        transfer: transfer_time,
        share_of_sending: SHARE_OF_SENDING,
        has: |value| matches!(value, Value::Held(held) if held.remote::<Resident>().or_else(|| held.note()).is_some()),
        is_forced: spark.settings.is_forced,
    }
}

/// A job takes as long as collecting this, and less where the driver has little room for what it collects.
fn job_bytes(budget: usize) -> usize {
    (2 * LEAST_BLOCK_BYTES).min(Share::PIECE.of(budget))
}

/// The quote for work on `args` that makes about `result_bytes`. The size of the cluster is not known before it
/// starts, so the arithmetic is taken to last as long as on the driver.
pub fn time(spark: &Spark, request: &Request, args: &[Value], result_bytes: usize) -> f64 {
    let (budget, operands) = (request.budget(), || distinct(args).filter(|arg| arg.matrix_shape().is_some()));
    let local = || operands().filter(|arg| Resident::of_remote(arg).is_none());
    let total = operands().map(Value::bytes).fold(result_bytes, usize::saturating_add);
    let job_bytes = job_bytes(budget);
    if spark.settings.is_forced {
        let is_tall =
            |arg: &Value| spark.settings.block_rows.zip(arg.shape()).is_some_and(|(most, own)| own.rows > most);
        let is_spread = |arg| Resident::of_remote(arg).map_or(is_tall(arg), |own| own.home().layout.count() > 1);
        let largest_remote = operands().filter(|arg| Resident::of_remote(arg).is_some()).map(Value::bytes).max();
        let largest_local = local().map(Value::bytes).max();
        // Sending one block away, to be worked on by one task, distributes nothing.
        if operands().any(is_spread) || largest_local.is_none() || largest_remote > largest_local || total > job_bytes {
            return Quote::FIRST;
        }
    }
    let sending = transfer_time(local().map(Value::bytes).fold(0, usize::saturating_add)) * SHARE_OF_SENDING;
    transfer_time(job_bytes) + fetch_time(local()) + sending - spilling_time(total, budget)
}

/// The work is going to run on the driver, which fetches its operands: to its disk, if they are large and it has a split.
fn allow_collecting(spark: &Spark, request: &Request, args: &mut [Value]) -> Result<()> {
    let is_remote = |arg: &&Value| Resident::of_remote(arg).is_some() || ResidentFrame::of_remote(arg).is_some();
    let is_too_large = spread(args).iter().filter(is_remote).any(|arg| arg.bytes() > request.budget());
    let is_refused = is_too_large && request.split(args)?.is_none();
    let remote = || spread(args).iter().filter(is_remote);
    let Some(largest) = remote().max_by_key(|arg| arg.bytes()) else { return Ok(()) };
    let (work, bytes, budget) = (request.work, Bytes(largest.bytes()), Bytes(request.budget()));
    if is_refused {
        let error = error!(
            Memory,
            "{work} does not run on Spark here, and {} of {bytes} cannot be collected: the memory limit is {budget}",
            largest.describe()
        );
        return Err(error.with_help(if work.is_builtin(Builtin::Write) {
            "Spark writes matrices in the formats csv, parquet and binary, and frames in csv and parquet"
        } else {
            "raise the limit with `--memory`, or apply it to fewer rows at a time"
        }));
    }
    request.explain(|| format!("collects {} from Spark", Bytes(remote().map(Value::bytes).sum())));
    lock(&spark.collected_for).insert(work.to_string());
    Ok(())
}
