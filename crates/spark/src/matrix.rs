//! A matrix on Spark, and collecting it.

use std::fmt;
use std::sync::{Arc, Mutex};

use ferrodml_error::Result;
use ferrodml_kernels::{Dense, Matrix, Pool, Shape, Share, reshape};
use ferrodml_ops::{Remote, Value};

use crate::graph::{Hold, Node, Output};
use crate::layout::Layout;
use crate::lock;
use crate::parcel::{Item, Parcel};
use crate::session::Session;

/// A matrix as the blocks of rows that a node gives.
#[derive(Clone)]
pub struct Blocks {
    pub output: Output,
    pub layout: Arc<Layout>,
    pub cols: usize,
    /// An estimate, if it is sparse.
    pub nonzeros: Option<usize>,
}

impl Blocks {
    /// The first result of `node`.
    pub fn of(node: Arc<Node>, cols: usize, nonzeros: Option<usize>) -> Self {
        let layout = node.layout.clone();
        let nonzeros = nonzeros.filter(|&count| Shape::new(layout.rows(), cols).suits_sparse(count));
        Self { output: node.output(0), layout, cols, nonzeros }
    }

    pub fn shape(&self) -> Shape {
        Shape::new(self.layout.rows(), self.cols)
    }

    pub fn bytes(&self) -> usize {
        self.shape().bytes(self.nonzeros)
    }

    /// The estimate for a part of this shape.
    pub fn nonzeros_in(&self, part: Shape) -> Option<usize> {
        self.nonzeros.map(|count| (count as f64 * part.cells() as f64 / self.shape().cells() as f64) as usize)
    }
}

impl Session {
    /// Which of `count` blocks, of `bytes` in all, are collected together.
    pub fn waves(&self, count: usize, bytes: usize) -> Layout {
        let wave_bytes = Share::AT_EASE.of(self.budget).min(self.block_bytes());
        Layout::even(count, (wave_bytes / bytes.div_ceil(count).max(1)).max(1))
    }

    /// Gives `take` the blocks of a value of `bytes`. They come in waves, so that neither this process nor the JVM holds
    /// many at once.
    pub fn each_block(
        &self,
        pool: &Pool,
        output: &Output,
        bytes: usize,
        mut take: impl FnMut(Item) -> Result<()>,
    ) -> Result<()> {
        let layout = &output.node.layout;
        let waves = self.waves(layout.count(), bytes);
        self.deliver(vec![output.clone()], layout, waves.blocks(), &|| Ok(()), |bytes| {
            take(Parcel::decode(pool, &bytes)?.items.swap_remove(0))
        })
    }
}

/// A block in passing is not counted, or a value of one block would need room for two.
pub fn in_passing() -> Pool {
    Pool::new(usize::MAX)
}

/// What keeps a variable's matrix cached on Spark: as it was made, and in the layouts of matrices that it has met.
pub struct Resident {
    pub session: Arc<Session>,
    copies: Mutex<Vec<(Blocks, Hold)>>,
}

impl Resident {
    pub fn new(session: &Arc<Session>, blocks: Blocks) -> Arc<Self> {
        let resident = Self { session: session.clone(), copies: Mutex::default() };
        resident.add(blocks);
        resident.into()
    }

    /// Of a matrix that is on Spark and not in the driver's memory.
    pub fn of_remote(value: &Value) -> Option<Arc<Self>> {
        let Value::Held(held) = value else { return None };
        held.remote().filter(|_| held.here().is_none())
    }

    pub fn add(&self, blocks: Blocks) {
        const MOST_COPIES: usize = 3;
        let (hold, mut copies) = (Hold::of(&blocks.output.node), lock(&self.copies));
        if copies.len() == MOST_COPIES {
            copies.remove(1);
        }
        copies.push((blocks, hold));
    }

    pub fn home(&self) -> Blocks {
        lock(&self.copies)[0].0.clone()
    }

    pub fn copies(&self) -> Vec<Blocks> {
        lock(&self.copies).iter().map(|(blocks, _)| blocks.clone()).collect()
    }

    fn collect(&self, pool: &Pool, blocks: &Blocks) -> Result<Matrix> {
        drop(pool.reserve::<u8>(blocks.bytes())?);
        let deliver = |pool: &Pool, take: &mut dyn FnMut(&Matrix)| {
            self.session.each_block(pool, &blocks.output, blocks.bytes(), |block| {
                take(block.matrix());
                Ok(())
            })
        };
        if blocks.nonzeros.is_some() {
            let mut parts = Vec::new();
            deliver(pool, &mut |block| parts.push(block.clone()))?;
            return reshape::bind_rows(pool, parts);
        }
        let mut whole = Dense::written(pool, blocks.shape(), |_| {})?;
        let mut rows = whole.cells_mut(pool)?.chunks_exact_mut(blocks.cols.max(1));
        deliver(&in_passing(), &mut |block| {
            (0..block.rows()).zip(&mut rows).for_each(|(row, out)| block.copy_row(row, out))
        })?;
        Ok(whole.into())
    }
}

/// About the seconds to send or collect so much.
pub fn transfer_time(bytes: usize) -> f64 {
    const BYTES_PER_SECOND: f64 = 200e6;
    bytes as f64 / BYTES_PER_SECOND
}

impl Remote for Resident {
    fn bytes(&self) -> usize {
        lock(&self.copies).iter().map(|(blocks, _)| blocks.bytes()).sum()
    }

    fn is_worked_on_elsewhere(&self) -> bool {
        true
    }

    fn fetch_time(&self) -> f64 {
        transfer_time(self.home().bytes())
    }

    fn fetch_parts(&self, _: &Pool, take: &mut dyn FnMut(Value) -> Result<()>) -> Result<()> {
        let blocks = self.home();
        self.session
            .each_block(&in_passing(), &blocks.output, blocks.bytes(), |block| take(block.matrix().clone().into()))
    }

    fn fetch(&self, pool: &Pool) -> Result<Value> {
        let blocks = self.home();
        let matrix = self.collect(pool, &blocks).map_err(|error| match error.kind() {
            ferrodml_error::ErrorKind::Memory => {
                error.within(format_args!("cannot collect a {} matrix from Spark", blocks.shape()))
            }
            _ => error,
        });
        matrix.map(Value::from)
    }
}

impl fmt::Debug for Resident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {} matrix on Spark", self.home().shape())
    }
}
