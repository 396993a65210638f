//! Between the runtime's values and Spark's blocks: operands go there in one layout, and results become handles.

use std::sync::Arc;

use ferrodml_error::{Result, bail};
use ferrodml_kernels::{Bytes, Pool, index};
use ferrodml_ops::{Home, Opener, Outline, Value};
use ferrodml_runtime::Request;

use crate::Spark;
use crate::graph::{Node, Output, Stream};
use crate::layout::Layout;
use crate::matrix::{Blocks, Resident};
use crate::parcel::{MOST_BYTES, Parcel};
use crate::program::{Op, Route};
use crate::session::Session;
use crate::side::{Broadcast, INLINE_BYTES};

/// A longer chain of lazy nodes is computed, so that programs and the recursion over them stay small.
pub(super) const LONGEST_CHAIN: usize = 48;

/// One piece of work on its way to Spark.
pub struct Dispatch<'a> {
    pub request: &'a Request<'a>,
    pub session: Arc<Session>,
    pub pool: &'a Pool,
}

impl<'a> Dispatch<'a> {
    pub fn new(spark: &Spark, request: &'a Request<'a>) -> Result<Self> {
        let session = spark.session(request.budget(), &|| request.host().check_cancelled())?;
        Ok(Self { request, session, pool: request.store().pool() })
    }

    pub fn watch(&self) -> impl Fn() -> Result<()> {
        || self.request.host().check_cancelled()
    }

    pub fn gather(&self, node: &Arc<Node>, items: &[usize]) -> Result<Vec<Parcel>> {
        self.session.gather(self.pool, node, items, &self.watch())
    }

    /// The rows, columns and non-zeros of each block, and whether it is sparse. It caches them.
    pub fn describe(&self, node: &Arc<Node>) -> Result<Vec<[usize; 4]>> {
        let _hold = crate::graph::Hold::of(node);
        let parcels = self.gather(&Node::map(&node.layout, Op::Describe, vec![node.output(0)]), &[0, 1, 2, 3])?;
        Ok(parcels.iter().map(|parcel| std::array::from_fn(|item| parcel.number(item) as usize)).collect())
    }

    /// A row must fit in a block, and the blocks in what Spark's driver can schedule.
    pub fn check_size(&self, outline: Outline) -> Result<()> {
        const MOST_BLOCKS: usize = 1 << 22;
        let (shape, bytes) = (outline.shape, outline.bytes());
        if bytes / shape.rows > MOST_BYTES || bytes / self.session.block_bytes() > MOST_BLOCKS {
            bail!(Limit, "a {shape} matrix of {} is too large for this cluster", Bytes(bytes));
        }
        Ok(())
    }

    /// A handle for a variable. Nothing is computed yet, unless the chain has grown long.
    pub fn publish(&self, mut blocks: Blocks) -> Result<Value> {
        let (outline @ Outline { shape, .. }, session) = (Outline::new(blocks.shape(), blocks.nonzeros), &self.session);
        self.check_size(outline)?;
        self.request.explain(|| format!("runs on Spark: {shape} in {} blocks", blocks.layout.count()));
        if blocks.output.node.lazy_depth() > LONGEST_CHAIN {
            session.cache(self.pool, &blocks.output.node, &self.watch())?;
        }
        blocks.nonzeros = outline.nonzeros;
        Ok(self.request.store().hold_at(outline, Home::Remote(Resident::new(session, blocks))))
    }

    pub fn fits_as_side(&self, value: &Value) -> bool {
        value.matrix_shape().is_none() || value.bytes() <= self.session.side_bytes()
    }

    /// The whole value, for every block. A large one is broadcast once for all the work that reads it.
    pub fn side(&self, value: &Value) -> Result<Output> {
        let held = if let Value::Held(held) = value { Some(held) } else { None };
        held.map_or(Ok(()), |held| held.arrive(self.pool))?;
        if let Some(known) = Broadcast::of(value, &self.session) {
            return Ok(known);
        }
        let (mut opened, mut opener) = (value.clone(), Opener::new(self.pool));
        opener.open(&mut opened)?;
        let parcel = Parcel::of(opened);
        if parcel.bytes() <= INLINE_BYTES {
            return Ok(Node::map(&Layout::of_tasks(0).into(), Op::Constant(parcel.encode()?), Vec::new()).output(0));
        }
        self.request.explain(|| format!("broadcasts {}", Bytes(parcel.bytes())));
        let broadcast = Broadcast::new(self.session.clone(), &parcel)?;
        held.inspect(|held| held.attach(broadcast.clone()));
        Ok(broadcast.output.clone())
    }

    fn is_ours(&self, session: &Arc<Session>) -> bool {
        Arc::ptr_eq(session, &self.session)
    }

    /// The matrix on Spark, whether it was made there or has been sent.
    pub fn resident(&self, value: &Value) -> Option<Arc<Resident>> {
        let Value::Held(held) = value else { return None };
        [held.remote::<Resident>(), held.note()].into_iter().flatten().find(|resident| self.is_ours(&resident.session))
    }

    pub fn blocks(&self, value: &Value) -> Result<Blocks> {
        self.blocks_in(value, &self.layout_for(&[value], 0))
    }

    /// The layout of one of these matrices that moves the least of the others, unless results of `result_bytes` need
    /// more blocks. They have the same rows.
    pub fn layout_for(&self, values: &[&Value], result_bytes: usize) -> Arc<Layout> {
        let session = &self.session;
        let largest = values.iter().max_by_key(|value| value.bytes()).expect("there is an operand");
        let (rows, bytes) = (largest.shape().map_or(0, |shape| shape.rows), largest.bytes());
        let copies: Vec<_> =
            values.iter().map(|value| self.resident(value).map_or(Vec::new(), |own| own.copies())).collect();
        let moved = |layout: &&Arc<Layout>| {
            let strangers =
                values.iter().zip(&copies).filter(|(_, own)| own.iter().all(|copy| copy.layout != **layout));
            (strangers.map(|(value, _)| value.bytes()).sum::<usize>(), std::cmp::Reverse(layout.count()))
        };
        let is_sent = self.resident(largest).is_none();
        let most_bytes = if is_sent { session.sent_block_bytes() } else { session.block_bytes() };
        let (widest, known) =
            (bytes.max(result_bytes), copies.iter().flatten().map(|copy| &copy.layout).min_by_key(moved));
        let is_wider = is_sent || result_bytes / 4 > bytes;
        let suits = |layout: &&Arc<Layout>| {
            let is_coarse = is_wider && 2 * layout.count() <= session.block_count(widest, most_bytes);
            let is_heavy = (widest / rows).saturating_mul(layout.tallest()) / 2 > most_bytes && layout.tallest() > 1;
            session.settings.block_rows.is_some() || !(is_coarse || is_heavy)
        };
        known.filter(suits).cloned().unwrap_or_else(|| session.layout_within(rows, widest, most_bytes))
    }

    /// The variable keeps this copy, so a vector is aligned with its matrix once and not in every round of a loop.
    pub fn blocks_in(&self, value: &Value, layout: &Arc<Layout>) -> Result<Blocks> {
        let Some(resident) = self.resident(value) else { return self.send(value, layout) };
        if let Some(copy) = resident.copies().into_iter().find(|copy| copy.layout == *layout) {
            return Ok(copy);
        }
        let copy = self.realign(&resident.home(), layout);
        resident.add(copy.clone());
        Ok(copy)
    }

    pub fn realign(&self, blocks: &Blocks, layout: &Arc<Layout>) -> Blocks {
        let node = match blocks.output.node.recipe() {
            _ if blocks.layout == *layout => return blocks.clone(),
            Some(recipe) if matches!(recipe.op, Op::Make(_) | Op::Cut) => {
                Node::map(layout, recipe.op.clone(), recipe.args.clone())
            }
            _ => Node::shuffled(layout, Op::Assemble(blocks.cols), scatter(blocks, layout, Route::At([0, 0]))),
        };
        Blocks { output: node.output(0), layout: layout.clone(), ..blocks.clone() }
    }

    /// Each block of a matrix of the driver's is a broadcast that only its own task fetches.
    fn send(&self, value: &Value, layout: &Arc<Layout>) -> Result<Blocks> {
        let cols = value.shape().map_or(0, |shape| shape.cols);
        if value.bytes() <= INLINE_BYTES {
            return Ok(Blocks::of(Node::map(layout, Op::Cut, vec![self.side(value)?]), cols, value.sparse_nonzeros()));
        }
        let held = if let Value::Held(held) = value { Some(held) } else { None };
        let on_disk = held.and_then(|held| held.in_blocks());
        let (mut opened, mut opener) = (value.clone(), Opener::new(self.pool));
        if on_disk.is_none() {
            opener.open(&mut opened)?;
        }
        self.request.explain(|| format!("sends {} to Spark", Bytes(value.bytes())));
        let send = |rows| {
            self.request.host().check_cancelled()?;
            self.session.send(&Parcel::of(match (&on_disk, &opened) {
                (Some(on_disk), _) => on_disk.read(self.pool, rows)?,
                (None, Value::Matrix(ferrodml_kernels::Matrix::Dense(dense))) => dense.view_rows(rows).into(),
                (None, Value::Matrix(sparse)) => index::slice(self.pool, sparse, rows, 0..cols)?,
                (None, other) => unreachable!("{} has no rows to send", other.describe()),
            }))
        };
        let sent = Stream::Sent(layout.blocks().map(send).collect::<Result<_>>()?);
        let blocks = Blocks::of(Node::new(layout, Op::Take, Vec::new(), vec![sent]), cols, value.sparse_nonzeros());
        held.inspect(|held| held.attach(Resident::new(&self.session, blocks.clone())));
        Ok(blocks)
    }
}

pub fn scatter(blocks: &Blocks, targets: &Layout, route: Route) -> Arc<Node> {
    Node::map(&blocks.layout, Op::Scatter { targets: targets.clone(), route }, vec![blocks.output.clone()])
}
