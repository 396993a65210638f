//! What lies on the device, and making room there.
//!
//! No lock of this crate is held while memory of the host is taken or a value is fetched. Both may wait for other
//! threads, and a thread that waits may take up another round of a `parfor`, which would then want the same lock.

mod copies;
mod pool;
mod stored;
mod sweeper;

use std::sync::{Arc, Mutex, Weak};

pub use copies::{Copies, Form, SmallCopies};
use ferrodml_kernels::{Dense, Shape};
use ferrodml_ops::{Held, Store};
use pool::{Buffer, Pool};
pub use stored::Stored;
use sweeper::Sweeper;

use crate::cuda::Context;
use crate::fault::{Fault, Outcome};
use crate::kernels::Argument;
use crate::lock;
use crate::statistics::{Counter, Counters};

/// A dense matrix on the device, stored by rows. It pins its buffer, which is not evicted while it lives.
#[derive(Clone)]
pub struct Cells {
    buffer: Arc<Buffer>,
    start: usize,
    pub shape: Shape,
}

impl Cells {
    pub fn address(&self) -> u64 {
        self.address_of(0)
    }

    pub fn address_of(&self, cell: usize) -> u64 {
        self.buffer.address + ((self.start + cell) * size_of::<f64>()) as u64
    }

    /// The cells from `first` on, in another shape.
    pub fn view(&self, first: usize, shape: Shape) -> Self {
        debug_assert!(first + shape.cells() <= self.shape.cells(), "a view lies within its matrix");
        Self { buffer: self.buffer.clone(), start: self.start + first, shape }
    }
}

impl Argument for Cells {
    fn word(&self) -> u64 {
        self.address()
    }
}

/// Cells that stay on the device between operators, until their room is needed.
struct Resident(Mutex<State>);

struct State {
    cells: Option<Cells>,
    backing: Backing,
    last_use: usize,
}

/// Where the cells are besides the device.
#[derive(Clone)]
enum Backing {
    /// They are a copy of a value that has a home of its own.
    Original,
    /// Nowhere, unless the host has fetched the value that has this handle.
    None(Weak<Held>),
    Evicted(Arc<Held>),
}

pub struct Memory {
    context: Arc<Context>,
    pool: Arc<Pool>,
    _sweeper: Sweeper,
    residents: Mutex<Vec<Weak<Resident>>>,
    /// Counts the uses of residents.
    clock: Counter,
    counters: Arc<Counters>,
}

impl Memory {
    pub fn new(context: Arc<Context>, budget: usize, counters: Arc<Counters>) -> Outcome<Arc<Self>> {
        let pool = Pool::new(context.clone(), budget);
        let (_sweeper, residents, clock) = (Sweeper::start(pool.clone())?, Mutex::default(), Counter::default());
        Ok(Arc::new(Self { context, pool, _sweeper, residents, clock, counters }))
    }

    pub fn budget(&self) -> usize {
        self.pool.budget
    }

    pub fn peak(&self) -> usize {
        self.pool.peak()
    }

    /// What the driver has given, and not got back.
    pub fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    /// Cells that are not cleared, and how many values were evicted to `store` for them.
    pub fn allocate(&self, shape: Shape, store: &Store) -> Outcome<(Cells, usize)> {
        let (bytes, mut evictions) = (shape.bytes(None), 0);
        if bytes > self.budget() {
            return Err(Fault::OutOfMemory);
        }
        loop {
            match self.pool.take(bytes) {
                Err(Fault::OutOfMemory) if self.evict_oldest(store)? => evictions += 1,
                taken => return Ok((Cells { buffer: Arc::new(taken?), start: 0, shape }, evictions)),
            }
        }
    }

    pub fn upload<T: bytemuck::Pod>(&self, from: &[T], to: u64) -> Outcome {
        self.counters.uploads.add(size_of_val(from));
        self.context.upload(bytemuck::cast_slice(from), to)
    }

    pub fn download<T: bytemuck::Pod>(&self, from: u64, to: &mut [T]) -> Outcome {
        self.counters.downloads.add(size_of_val(to));
        self.context.download(from, bytemuck::cast_slice_mut(to))
    }

    fn to_host(&self, cells: &Cells, pool: &ferrodml_kernels::Pool) -> Outcome<Dense> {
        let mut copied = Ok(());
        let dense = Dense::written(pool, cells.shape, |out| copied = self.download(cells.address(), out))?;
        copied.map(|()| dense)
    }

    /// The cells, unless they have been evicted.
    fn pin(&self, resident: &Resident) -> Option<Cells> {
        let mut state = lock(&resident.0);
        state.last_use = self.clock.add(1);
        state.cells.clone()
    }

    fn keep(&self, cells: Cells, backing: Backing) -> Arc<Resident> {
        let resident =
            Arc::new(Resident(Mutex::new(State { cells: Some(cells), backing, last_use: self.clock.add(1) })));
        let mut residents = lock(&self.residents);
        if residents.len() == residents.capacity() {
            residents.retain(|own| own.strong_count() > 0);
            let live = residents.len();
            residents.reserve(live);
        }
        residents.push(Arc::downgrade(&resident));
        resident
    }

    /// Tells whether anything was not pinned.
    fn evict_oldest(&self, store: &Store) -> Outcome<bool> {
        let residents: Vec<_> = lock(&self.residents).iter().filter_map(Weak::upgrade).collect();
        let idle = residents.into_iter().filter_map(|resident| Some((resident.idle_since()?, resident)));
        let Some((_, oldest)) = idle.min_by_key(|&(last_use, _)| last_use) else { return Ok(false) };
        let (cells, home) = {
            let state = lock(&oldest.0);
            (state.cells.clone(), state.backing.clone())
        };
        // Another thread may have been quicker.
        let Some(cells) = cells else { return Ok(true) };
        let home = match home {
            Backing::None(handle) => {
                let fetched = handle.upgrade().and_then(|held| held.here());
                let value = fetched.map_or_else(|| self.to_host(&cells, store.pool()).map(Into::into), Ok)?;
                Backing::Evicted(store.hold(value))
            }
            home => home,
        };
        self.counters.evictions.add(cells.buffer.bytes);
        let mut state = lock(&oldest.0);
        (state.cells, state.backing) = (None, home);
        Ok(true)
    }
}

impl Resident {
    /// When it was last used, if it is on the device and not pinned.
    fn idle_since(&self) -> Option<usize> {
        let state = lock(&self.0);
        state.cells.as_ref().filter(|cells| Arc::strong_count(&cells.buffer) == 1).map(|_| state.last_use)
    }
}
