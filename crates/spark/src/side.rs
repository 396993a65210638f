//! Side inputs, which each task sees whole.

use std::sync::Arc;

use ferrodml_error::Result;
use ferrodml_ops::{Relay, Value};

use crate::graph::{Node, Output, Stream};
use crate::layout::Layout;
use crate::parcel::Parcel;
use crate::program::Op;
use crate::session::Session;

/// A value up to this size travels with the tasks. A broadcast of its own would take longer.
pub const INLINE_BYTES: usize = 64 << 10;

/// A note on a value that has been sent.
pub struct Broadcast {
    session: Arc<Session>,
    pub output: Output,
}

impl Broadcast {
    pub fn new(session: Arc<Session>, parcel: &Parcel) -> Result<Arc<Self>> {
        let sent = Stream::Sent(vec![session.send(parcel)?]);
        let output = Node::new(&Layout::of_tasks(0).into(), Op::Take, Vec::new(), vec![sent]).output(0);
        Ok(Arc::new(Self { session, output }))
    }

    pub fn of(value: &Value, session: &Arc<Session>) -> Option<Output> {
        let Value::Held(held) = value else { return None };
        held.note::<Self>().filter(|known| Arc::ptr_eq(&known.session, session)).map(|known| known.output.clone())
    }
}

/// What sends a matrix ahead of its use.
pub fn relay(session: Arc<Session>, matrix: &Value) -> Option<Relay> {
    let is_due = (INLINE_BYTES + 1..=session.side_bytes()).contains(&matrix.bytes())
        && Broadcast::of(matrix, &session).is_none();
    let relay: Relay = Box::new(|cells| Ok(Broadcast::new(session, &Parcel::of(cells))?));
    is_due.then_some(relay)
}
