//! A frame on Spark, and collecting it.

use std::fmt;
use std::sync::Arc;

use ferrodml_error::{ErrorKind, Result};
use ferrodml_frames::{Frame, stack};
use ferrodml_kernels::{Pool, Shape};
use ferrodml_ops::{Remote, Value};

use crate::graph::{Hold, Node};
use crate::matrix::{in_passing, transfer_time};
use crate::session::Session;

/// What keeps a variable's frame cached. Each block is the first result of the node, with the names and types of `head`.
pub struct ResidentFrame {
    pub session: Arc<Session>,
    pub node: Arc<Node>,
    pub head: Arc<Frame>,
    bytes: usize,
    _hold: Hold,
}

impl ResidentFrame {
    pub fn new(session: &Arc<Session>, node: Arc<Node>, head: Arc<Frame>, bytes: usize) -> Self {
        Self { session: session.clone(), _hold: Hold::of(&node), node, head, bytes }
    }

    /// Of a frame that is on Spark and not in the driver's memory.
    pub fn of_remote(value: &Value) -> Option<Arc<Self>> {
        let Value::Held(held) = value else { return None };
        held.remote().filter(|_| held.here().is_none())
    }

    pub fn shape(&self) -> Shape {
        Shape::new(self.node.layout.rows(), self.head.cols())
    }

    fn collect(&self, pool: &Pool) -> Result<Frame> {
        drop(pool.reserve::<u8>(self.bytes)?);
        let mut parts = Vec::new();
        self.session.each_block(pool, &self.node.output(0), self.bytes, |block| {
            parts.push(block.frame().clone());
            Ok(())
        })?;
        stack::under(&self.head, &parts)
    }
}

impl Remote for ResidentFrame {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn fetch_time(&self) -> f64 {
        transfer_time(self.bytes)
    }

    fn is_worked_on_elsewhere(&self) -> bool {
        true
    }

    fn head(&self) -> Option<Arc<Frame>> {
        Some(self.head.clone())
    }

    fn fetch_parts(&self, _: &Pool, take: &mut dyn FnMut(Value) -> Result<()>) -> Result<()> {
        self.session.each_block(&in_passing(), &self.node.output(0), self.bytes, |block| take(block.into_value()))
    }

    fn fetch(&self, pool: &Pool) -> Result<Value> {
        self.collect(pool).map(Value::from).map_err(|error| match error.kind() {
            ErrorKind::Memory => error.within(format_args!("cannot collect a {} frame from Spark", self.shape())),
            _ => error,
        })
    }
}

impl fmt::Debug for ResidentFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {} frame on Spark", self.shape())
    }
}
