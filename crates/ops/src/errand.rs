//! Moving a value ahead of its use, on a thread of its own. Whatever goes wrong there is forgotten: the use then does
//! the same work, and fails in its turn.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use ferrodml_error::Result;
use ferrodml_kernels::interrupt::{self, Signals};

use crate::Value;

/// Sends the cells of a value on to a place, and gives a note by which that place knows its copy.
pub type Relay = Box<dyn FnOnce(Value) -> Result<Arc<dyn Any + Send + Sync>> + Send>;

/// How often a thread that waits for an errand looks whether its run was cancelled.
const POLL: Duration = Duration::from_millis(20);
const STACK_BYTES: usize = 16 << 20;

thread_local! {
    static IS_ON_ERRAND: Cell<bool> = const { Cell::new(false) };
}

/// Dropping it calls it off, and waits until its memory is free.
#[derive(Debug)]
pub(crate) struct Errand {
    delivery: Receiver<Delivery>,
    signals: Arc<Signals>,
    process: u32,
}

pub(crate) struct Delivery {
    pub cells: Value,
    pub note: Option<Arc<dyn Any + Send + Sync>>,
}

impl Errand {
    /// Nothing if the system has no thread for it.
    pub fn start(work: impl FnOnce() -> Result<Delivery> + Send + 'static) -> Option<Self> {
        let (signals, (sender, delivery)) = (Arc::<Signals>::default(), channel());
        let own_signals = signals.clone();
        // A team of its own keeps its kernels away from the threads that may wait for it.
        let team = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_BYTES).build().ok()?;
        team.spawn(move || {
            interrupt::listen_to(own_signals);
            IS_ON_ERRAND.set(true);
            if let Ok(Ok(delivery)) = catch_unwind(AssertUnwindSafe(work)) {
                _ = sender.send(delivery);
            }
        });
        Some(Self { delivery, signals, process: std::process::id() })
    }

    pub fn is_this_thread() -> bool {
        IS_ON_ERRAND.get()
    }

    /// Nothing if it has failed.
    pub fn finish(self) -> Option<Delivery> {
        while self.has_thread() {
            match self.delivery.recv_timeout(POLL) {
                Err(RecvTimeoutError::Timeout) => interrupt::poll(),
                outcome => return outcome.ok(),
            }
        }
        None
    }

    /// Threads do not survive a `fork`.
    fn has_thread(&self) -> bool {
        self.process == std::process::id()
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.signals.is_cancelled.store(true, Relaxed);
        while self.has_thread() && self.delivery.recv().is_ok() {}
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use ferrodml_error::bail;
    use ferrodml_kernels::{Matrix, Pool, Shape};

    use super::*;
    use crate::{Held, Home, Outline, Remote, Store};

    const SHAPE: Shape = Shape::new(25_000, 1);

    /// Its cells are the number of the fetch that brings them.
    #[derive(Debug)]
    struct Far {
        fetches: AtomicUsize,
        /// What the first fetch does once it has its memory.
        first: fn() -> Result<()>,
    }

    impl Remote for Far {
        fn fetch(&self, pool: &Pool) -> Result<Value> {
            let cells = Matrix::filled(pool, SHAPE, (self.fetches.load(Relaxed) + 1) as f64);
            if self.fetches.fetch_add(1, Relaxed) == 0 {
                (self.first)()?;
            }
            cells.map(Value::from)
        }

        fn bytes(&self) -> usize {
            SHAPE.bytes(None)
        }

        fn fetch_time(&self) -> f64 {
            1.0
        }
    }

    /// It returns once the errand has asked for its memory.
    fn under_way(store: &Store, first: fn() -> Result<()>) -> Arc<Held> {
        let far = Arc::new(Far { fetches: 0.into(), first });
        let Value::Held(held) = store.hold_at(Outline::dense(SHAPE), Home::Remote(far.clone())) else { panic!() };
        assert!(held.move_ahead(store.pool(), None) && !held.move_ahead(store.pool(), None));
        while far.fetches.load(Relaxed) == 0 {
            std::thread::yield_now();
        }
        held
    }

    fn number_of_fetch(held: &Held, store: &Store) -> f64 {
        let Ok(Value::Matrix(cells)) = held.fetch(store.pool()) else { panic!() };
        cells.get(0, 0)
    }

    #[test]
    fn only_the_use_sees_what_was_fetched_ahead() {
        let store = Store::new(1_000_000, std::env::temp_dir());
        let held = under_way(&store, || Ok(()));
        assert!(held.here().is_none());
        assert_eq!(number_of_fetch(&held, &store), 1.0);
        assert!(held.here().is_some());
    }

    #[test]
    fn the_use_repeats_what_has_failed() {
        let store = Store::new(1_000_000, std::env::temp_dir());
        assert_eq!(number_of_fetch(&under_way(&store, || bail!(Cluster, "lost")), &store), 2.0);
    }

    #[test]
    fn it_gives_way_to_work_that_needs_its_memory() {
        let store = Store::new(1_000_000, std::env::temp_dir());
        let held = under_way(&store, || {
            loop {
                interrupt::poll();
            }
        });
        assert_eq!(store.pool().used(), SHAPE.bytes(None));
        drop(store.pool().reserve::<u8>(1_000_000).unwrap());
        assert_eq!(number_of_fetch(&held, &store), 2.0);
    }

    #[test]
    fn it_pushes_nothing_out_of_memory() {
        let store = Store::new(1_000_000, std::env::temp_dir());
        let large = store.hold(Matrix::filled(store.pool(), Shape::new(110_000, 1), 7.0).unwrap().into());
        let held = under_way(&store, || Ok(()));
        assert!(large.here().is_some());
        assert_eq!(number_of_fetch(&held, &store), 2.0);
    }
}
