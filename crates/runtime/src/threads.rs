//! The threads that compile and run scripts. Their stacks hold the deepest nesting that a script may have.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ferrodml_error::{Result, error};
use ferrodml_kernels::interrupt::{self, Signals};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{STACK_BYTES, lock};

const WAKING_INTERVAL: Duration = Duration::from_millis(20);
/// An allocator keeps some megabytes for each thread that has made buffers, which no pool can count.
const BUDGET_FOR_A_THREAD: usize = 32_000_000;
const MOST_IDLE_TEAMS: usize = 32;

thread_local! {
    /// Whether this thread waits for a run, and is in a callback of that run.
    static IS_ASKING: Cell<bool> = const { Cell::new(false) };
}

/// Each run under way has a team to itself. In a shared one, a thread that waits for part of its own run would take
/// up another run, and the first could neither end nor be cancelled before the second.
pub struct Threads {
    count: Option<usize>,
    most: usize,
    idle: Mutex<Vec<Team>>,
}

struct Team {
    pool: Option<ThreadPool>,
    process: u32,
    signals: Arc<Signals>,
}

impl Threads {
    pub fn new(count: Option<usize>, budget: usize) -> Self {
        Self { count, most: (budget / BUDGET_FOR_A_THREAD).max(2), idle: Mutex::default() }
    }

    /// Waits for a team to do `work`, and meanwhile asks `is_cancelled` at short intervals.
    pub fn run<T: Send>(
        &self,
        work: impl FnOnce() -> T + Send,
        mut is_cancelled: Option<&mut dyn FnMut() -> bool>,
    ) -> Result<T> {
        let team = self.idle_team().map_or_else(|| self.new_team(), Ok)?;
        team.signals.is_cancelled.store(false, Relaxed);
        team.signals.is_nested.store(IS_ASKING.get() || interrupt::signals(|_| ()).is_some(), Relaxed);
        let (sender, receiver) = sync_channel(1);
        let outcome = team.pool.as_ref().expect("a team has threads until it is dropped").in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(contained(work))));
            while let Some(is_cancelled) = &mut is_cancelled {
                match receiver.recv_timeout(WAKING_INTERVAL) {
                    Err(RecvTimeoutError::Timeout) => {
                        let was_asking = IS_ASKING.replace(true);
                        team.signals.is_cancelled.store(is_cancelled(), Relaxed);
                        IS_ASKING.set(was_asking);
                    }
                    outcome => return outcome.ok(),
                }
            }
            receiver.recv().ok()
        });
        let mut idle = lock(&self.idle);
        if idle.len() < MOST_IDLE_TEAMS {
            idle.push(team);
        }
        outcome.expect("the work sends its outcome")
    }

    fn idle_team(&self) -> Option<Team> {
        std::iter::from_fn(|| lock(&self.idle).pop()).find(Team::is_alive)
    }

    fn new_team(&self) -> Result<Team> {
        let count = self.count.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let builder = ThreadPoolBuilder::new().num_threads(count.min(self.most)).stack_size(STACK_BYTES);
        let signals = Arc::<Signals>::default();
        let shared = signals.clone();
        match builder.start_handler(move |_| interrupt::listen_to(shared.clone())).build() {
            Ok(pool) => Ok(Team { pool: Some(pool), process: std::process::id(), signals }),
            Err(cause) => Err(error!(Limit, "cannot start the threads: {cause}")),
        }
    }
}

impl Team {
    /// Threads do not survive a `fork`, which is how Python starts its workers.
    fn is_alive(&self) -> bool {
        self.process == std::process::id()
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if !self.is_alive() {
            std::mem::forget(self.pool.take());
        }
    }
}

/// Gives a panic of `work` as an error.
pub fn contained<T>(work: impl FnOnce() -> T) -> Result<T> {
    let work = || interrupt::cancellable(work);
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(error!(Internal, "internal error: {}", text.unwrap_or("a panic")))
    })
}
