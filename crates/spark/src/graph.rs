//! Work that has been asked for and not yet run. A node stands for one operation on each block of a layout.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::layout::Layout;
use crate::lock;
use crate::program::Op;
use crate::session::Handle;

pub struct Node {
    pub layout: Arc<Layout>,
    /// How many variables hold one of its results.
    holders: AtomicUsize,
    pub state: Mutex<State>,
}

#[derive(Clone)]
pub enum State {
    /// With whether a job has computed it before.
    Lazy(Arc<Recipe>, bool),
    /// Spark has it in its cache or as the output of a shuffle, and knows how to make it again.
    Stored(Stage),
}

#[derive(Clone)]
pub struct Stage {
    pub handle: Arc<Handle>,
    /// How many stages its lineage reaches back.
    pub depth: usize,
}

pub struct Recipe {
    pub op: Op,
    pub args: Vec<Output>,
    pub streams: Vec<Stream>,
    /// The longest chain of lazy nodes that ends here.
    depth: usize,
}

/// One result of a node. As an argument, it has as many blocks as its reader, or is the same for all.
#[derive(Clone)]
pub struct Output {
    pub node: Arc<Node>,
    pub item: usize,
}

pub enum Stream {
    /// For each block, those of the node that it reads.
    Blocks(Arc<Node>, Vec<Range<usize>>),
    Shuffled(Arc<Node>),
    /// A broadcast for each block, or one for all.
    Sent(Vec<Arc<Handle>>),
}

impl Node {
    pub fn new(layout: &Arc<Layout>, op: Op, args: Vec<Output>, streams: Vec<Stream>) -> Arc<Self> {
        let of_streams = streams.iter().filter_map(|stream| match stream {
            Stream::Blocks(node, _) | Stream::Shuffled(node) => Some(node),
            Stream::Sent(_) => None,
        });
        let depth = args.iter().map(|arg| &arg.node).chain(of_streams).map(|node| node.lazy_depth()).max();
        let recipe = Arc::new(Recipe { op, args, streams, depth: depth.unwrap_or(0) + 1 });
        Arc::new(Self { layout: layout.clone(), holders: 0.into(), state: State::Lazy(recipe, false).into() })
    }

    /// A node on the blocks of its arguments alone.
    pub fn map(layout: &Arc<Layout>, op: Op, args: Vec<Output>) -> Arc<Self> {
        Self::new(layout, op, args, Vec::new())
    }

    /// A node on what `source` emits.
    pub fn shuffled(layout: &Arc<Layout>, op: Op, source: Arc<Self>) -> Arc<Self> {
        Self::new(layout, op, Vec::new(), vec![Stream::Shuffled(source)])
    }

    pub fn output(self: &Arc<Self>, item: usize) -> Output {
        Output { node: self.clone(), item }
    }

    pub fn recipe(&self) -> Option<Arc<Recipe>> {
        match &*lock(&self.state) {
            State::Lazy(recipe, _) => Some(recipe.clone()),
            State::Stored(_) => None,
        }
    }

    pub fn lazy_depth(&self) -> usize {
        self.recipe().map_or(0, |recipe| recipe.depth)
    }

    pub fn is_held(&self) -> bool {
        self.holders.load(Relaxed) > 0
    }
}

/// Says that a node's results may be read again, so that the job which computes them caches them.
pub struct Hold(Arc<Node>);

impl Hold {
    pub fn of(node: &Arc<Node>) -> Self {
        node.holders.fetch_add(1, Relaxed);
        Self(node.clone())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.holders.fetch_sub(1, Relaxed);
    }
}
