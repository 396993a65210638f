//! The executor's side: running a stage's program on one partition.

mod blocks;
pub mod frames;
pub mod jni;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ferrodml_build_id::BUILD_ID;
use ferrodml_error::{Result, bail, error};
use ferrodml_kernels::{Matrix, Piece, Pool, index, interrupt};
use ferrodml_ops::Value;

use crate::files::Hadoop;
use crate::parcel::{Item, Parcel, from_bytes};
use crate::program::{Op, StageProgram, StageStep};

/// What Spark gives a task.
pub trait Task: Hadoop {
    fn partition(&self) -> usize;

    fn next(&self, input: usize) -> Result<Option<Parcel>>;

    fn emit(&self, key: usize, bytes: Vec<u8>) -> Result<()>;
}

/// Gives the parcel to keep, unless the program emits its outcome.
pub fn run(pool: &Pool, encoded: &[u8], task: &dyn Task) -> Result<Option<Parcel>> {
    contained(|| {
        let build: String = from_bytes(encoded)?;
        if build != BUILD_ID {
            bail!(Cluster, "the executors' library is of ferrodml {BUILD_ID}, but the driver is of {build}");
        }
        interpret(pool, &from_bytes::<(String, StageProgram)>(encoded)?.1, task)
    })
}

/// A panic must not unwind into the JVM.
fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(|| interrupt::cancellable(work)?)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let error = error!(Cluster, "internal error on an executor: {}", text.unwrap_or("a panic"));
        Err(error.with_help("this is a fault in ferrodml; `-exec singlenode` runs the script without Spark"))
    })
}

fn interpret(pool: &Pool, program: &StageProgram, task: &dyn Task) -> Result<Option<Parcel>> {
    let mut readers = vec![0; program.steps.len()];
    program.steps.iter().flat_map(|step| &step.args).for_each(|&[source, _]| readers[source] += 1);
    let mut results: Vec<Vec<Item>> = Vec::new();
    for step in &program.steps {
        interrupt::poll();
        let read = |&[source, item]: &[usize; 2]| {
            let arg = results[source][item].clone();
            // What has had its last reader is freed, or written over.
            readers[source] -= 1;
            if readers[source] == 0 {
                results[source].clear();
            }
            arg
        };
        let args = step.args.iter().map(read).collect();
        let rows = step.layout.map_or(0..0, |layout| program.layouts[layout].block(task.partition()));
        results.push(Block { pool, task, rows, streams: &step.streams }.apply(step, args)?);
    }
    let keeps = program.steps.last().is_some_and(|last| !last.op.emits());
    Ok(results.pop().filter(|_| keeps).map(|items| Parcel { place: [0, 0], items }))
}

/// One step at work.
pub struct Block<'a> {
    pub pool: &'a Pool,
    pub task: &'a dyn Task,
    pub rows: Range<usize>,
    streams: &'a [usize],
}

impl Block<'_> {
    fn apply(&self, step: &StageStep, mut args: Vec<Item>) -> Result<Vec<Item>> {
        let (pool, rows) = (self.pool, self.rows.clone());
        let matrix = match &step.op {
            Op::Take => {
                let mut parcels = (0..self.streams.len()).flat_map(|position| self.stream(position));
                return Ok(parcels.next().expect("an input has a parcel")?.items);
            }
            Op::Constant(bytes) => return Ok(Parcel::decode(pool, bytes)?.items),
            Op::Map(map) => {
                let mut values: Vec<_> = args.into_iter().map(Item::into_value).collect();
                let item = |piece| if let Piece::Rows(rows) = piece { rows.into() } else { Item::Partial(piece) };
                return Ok(map.run(pool, rows.start, &mut values)?.into_iter().map(item).collect());
            }
            Op::Scatter { targets, route } => {
                return self.scatter(args[0].matrix(), targets, *route).map(|()| Vec::new());
            }
            Op::Distribute(buckets) => return self.distribute(args[0].matrix(), buckets).map(|()| Vec::new()),
            Op::Deliver(fan_in) => {
                let partition = self.task.partition();
                let bytes = Parcel { place: [partition, 0], items: args }.encode()?;
                return self.task.emit(partition / fan_in, bytes).map(|()| Vec::new());
            }
            Op::Merge => return Ok(merge(pool, self.sorted_stream()?)?.into_iter().map(Item::Partial).collect()),
            Op::Describe => return Ok(describe(args[0].matrix())),
            Op::Frame(op) => return self.apply_to_frame(op, args),
            Op::Read(reading) => return reading.run(self),
            Op::Write(writing) => return writing.run(self, &args[0]),
            Op::Rounds(encoded) => return crate::parfor::run_share(self, encoded, args.remove(0).into_value()),
            Op::Make(maker) => blocks::make(pool, maker, rows)?,
            Op::Cut => index::slice(pool, args[0].matrix(), rows, 0..args[0].matrix().cols())?,
            Op::Window { items, skipped, cols } => self.window(items, *skipped, cols)?,
            Op::Reshape(cols) => self.reshape(args[0].matrix(), *cols)?,
            Op::Reverse(item) => self.reverse(*item)?,
            Op::Sort(buckets, cols) => self.sort(buckets, *cols)?,
            Op::Assemble(cols) => self.assemble(*cols)?,
            Op::Patch(corner) => self.patch(args, *corner)?,
            Op::Finish => args.remove(0).into_partial().finish(pool)?,
            Op::Product(layout, item) => self.multiply(args[0].matrix(), layout, *item)?,
            Op::Total(running) => self.total(args[0].matrix(), *running)?,
            Op::Scan(running) => self.scan(args[0].matrix(), args[1].matrix(), *running)?,
        };
        Ok(vec![matrix.into()])
    }

    fn stream(&self, position: usize) -> impl Iterator<Item = Result<Parcel>> {
        std::iter::from_fn(move || self.task.next(self.streams[position]).transpose())
    }

    /// A shuffle delivers in any order, which must not show in a result.
    fn sorted_stream(&self) -> Result<Vec<Parcel>> {
        let mut parcels = self.stream(0).collect::<Result<Vec<_>>>()?;
        parcels.sort_by_key(|parcel| parcel.place);
        Ok(parcels)
    }
}

/// The parcels hold parts of the same aggregates, from the top down.
pub fn merge(pool: &Pool, parcels: Vec<Parcel>) -> Result<Vec<Piece>> {
    let mut parts = parcels.into_iter().map(|parcel| parcel.items.into_iter().map(Item::into_partial));
    let first = parts.next().expect("there is a part").collect();
    parts.try_fold(first, |above: Vec<Piece>, below| {
        above.into_iter().zip(below).map(|(above, below)| above.merged(pool, below)).collect()
    })
}

fn describe(matrix: &Matrix) -> Vec<Item> {
    let numbers = [matrix.rows(), matrix.cols(), matrix.count_nonzeros(), matrix.is_sparse().into()];
    numbers.map(|number| Value::Int(number as i64).into()).into()
}
