//! Time, calls and memory of a run, by place and operator.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ferrodml_ir::Site;
use ferrodml_kernels::Pool;
use ferrodml_syntax::Span;

use crate::lock;

#[derive(Default)]
pub struct Statistics {
    entries: Mutex<HashMap<(Span, String), Entry>>,
    plans: AtomicUsize,
    replans: AtomicUsize,
    streams: AtomicUsize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub time: Duration,
    pub calls: u64,
    /// The most memory that matrices took while it ran.
    pub peak_bytes: usize,
    /// The time of a DML function includes that of the operators in it.
    pub is_function: bool,
}

impl Entry {
    pub fn add(&mut self, other: Self) {
        self.time += other.time;
        self.calls += other.calls;
        self.peak_bytes = self.peak_bytes.max(other.peak_bytes);
        self.is_function = other.is_function;
    }
}

impl Statistics {
    pub(crate) fn time<T>(
        &self,
        site: &Site,
        is_function: bool,
        name: impl FnOnce() -> String,
        pool: &Pool,
        work: impl FnOnce() -> T,
    ) -> T {
        let (used, peak, start) = (pool.used(), pool.peak(), Instant::now());
        let outcome = work();
        let time = start.elapsed();
        let peak_bytes = if pool.peak() > peak { pool.peak() } else { used.max(pool.used()) };
        lock(&self.entries).entry((site.span, name())).or_default().add(Entry {
            time,
            calls: 1,
            peak_bytes,
            is_function,
        });
        outcome
    }

    pub(crate) fn count_plan(&self, is_first: bool) {
        if is_first { &self.plans } else { &self.replans }.fetch_add(1, Relaxed);
    }

    /// How many groups were planned, and how often one was planned again for other shapes.
    pub fn plans(&self) -> (usize, usize) {
        (self.plans.load(Relaxed), self.replans.load(Relaxed))
    }

    pub(crate) fn count_stream(&self) {
        self.streams.fetch_add(1, Relaxed);
    }

    /// How many passes have streamed.
    pub fn streams(&self) -> usize {
        self.streams.load(Relaxed)
    }

    pub fn entries(&self) -> Vec<(Span, String, Entry)> {
        lock(&self.entries).iter().map(|((span, name), entry)| (*span, name.clone(), *entry)).collect()
    }
}
