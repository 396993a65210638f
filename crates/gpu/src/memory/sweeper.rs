//! Giving idle buffers back to the driver, so that other programs and libraries can have the memory.
//!
//! It takes a thread, since the buffers matter most when nothing calls the back end: between the runs of an engine.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::pool::Pool;
use crate::fault::{Fault, Outcome};

/// Long beside asking the driver again, so that a loop that comes back for a buffer loses little.
const PERIOD: Duration = Duration::from_secs(1);

/// Its thread ends when it is dropped.
pub struct Sweeper(Option<(Sender<()>, JoinHandle<()>)>);

impl Sweeper {
    pub fn start(pool: Arc<Pool>) -> Outcome<Self> {
        let (alive, ended) = mpsc::channel();
        let sweep =
            move || while ended.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) && pool.sweep().is_ok() {};
        let thread = thread::Builder::new().name("gpu-sweeper".into()).spawn(sweep);
        Ok(Self(Some((alive, thread.map_err(|cause| Fault::Failed(format!("cannot start a thread: {cause}")))?))))
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.0.take() {
            drop(alive);
            thread.join().ok();
        }
    }
}
