//! Large values at rest. A variable holds a handle, so that the cells can leave memory while no operator needs them.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use ferrodml_error::Result;
use ferrodml_frames::DiskFrame;
use ferrodml_kernels::compressed::Compressed;
use ferrodml_kernels::disk::{DiskMatrix, Scratch};
use ferrodml_kernels::reshape::with_storage_restored;
use ferrodml_kernels::{Claim, Matrix, Pool, Shape};
use smallvec::{SmallVec, smallvec};

use crate::errand::{Delivery, Errand};
use crate::{Home, Outline, Relay, Remote, Type, Value};

/// A value that has had so many is no intermediate.
const USES_OF_A_TABLE: usize = 4;

/// A matrix or frame that never changes, wherever its cells are. A [`crate::Store`] makes it.
#[derive(Debug)]
pub struct Held {
    kind: Type,
    shape: Shape,
    nonzeros: Option<usize>,
    bytes: usize,
    /// Of a dense matrix, since its storage follows from that.
    widenings: u8,
    /// Its home at federated sites, which it never loses.
    sites: Option<Arc<dyn Remote>>,
    pins: AtomicUsize,
    /// How often it has been pinned.
    uses: AtomicUsize,
    state: Mutex<State>,
    /// A hash of how it was made. Values with one key are equal.
    pub key: OnceLock<u128>,
}

#[derive(Debug)]
struct State {
    /// At least one. Memory comes first, and then a compressed form.
    homes: SmallVec<[Home; 2]>,
    notes: Vec<Arc<dyn Any + Send + Sync>>,
    last_use: Instant,
    errand: Option<Errand>,
}

impl State {
    fn here(&self) -> Option<&Value> {
        if let Home::Memory(value) = &self.homes[0] { Some(value) } else { None }
    }

    fn compressed(&self) -> Option<&Compressed> {
        self.homes.iter().find_map(|home| if let Home::Compressed(matrix) = home { Some(matrix) } else { None })
    }
}

/// Keeps a value in memory until it is dropped.
#[derive(Debug)]
pub struct Pin(Arc<Held>);

impl Pin {
    pub(crate) fn held(&self) -> &Arc<Held> {
        &self.0
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.0.pins.fetch_sub(1, Relaxed);
    }
}

impl Held {
    pub(crate) fn of_value(value: Value) -> Self {
        let shape = value.shape().expect("only matrices and frames are held");
        Self::new(value.type_of(), Outline { shape, nonzeros: value.sparse_nonzeros() }, Home::Memory(value))
    }

    pub(crate) fn new(kind: Type, outline @ Outline { shape, nonzeros }: Outline, home: Home) -> Self {
        let bytes = if kind == Type::FRAME { home.bytes() } else { outline.bytes() };
        let widenings =
            if let Home::Memory(Value::Matrix(Matrix::Dense(dense))) = &home { dense.widenings() } else { 0 };
        let sites = if let Home::Remote(own) = &home { own.federation().map(|_| own.clone()) } else { None };
        let state =
            Mutex::new(State { homes: smallvec![home], notes: Vec::new(), last_use: Instant::now(), errand: None });
        Self {
            kind,
            shape,
            nonzeros,
            bytes,
            widenings,
            sites,
            pins: 0.into(),
            uses: 0.into(),
            state,
            key: OnceLock::new(),
        }
    }

    pub fn kind(&self) -> Type {
        self.kind
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// An estimate, if it is a matrix that is stored sparse.
    pub fn sparse_nonzeros(&self) -> Option<usize> {
        self.nonzeros
    }

    /// What it takes in memory.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The value, if it is in memory.
    pub fn here(&self) -> Option<Value> {
        self.used().here().cloned()
    }

    /// The matrix, if it is on disk. It may be in memory as well.
    pub fn on_disk(&self) -> Option<Arc<DiskMatrix>> {
        self.state()
            .homes
            .iter()
            .find_map(|home| if let Home::Disk(matrix) = home { Some(matrix.clone()) } else { None })
    }

    /// As [`Self::on_disk`], for a frame.
    pub fn frame_on_disk(&self) -> Option<Arc<DiskFrame>> {
        let homes = &self.state().homes;
        homes.iter().find_map(|home| if let Home::DiskFrame(frame) = home { Some(frame.clone()) } else { None })
    }

    /// Gives a value that only a cluster has a further home on disk.
    pub fn copy_from_cluster(&self, pool: &Pool, scratch: &Scratch) -> Result<()> {
        let remote = match &self.state().homes[..] {
            [Home::Remote(remote)] if remote.is_worked_on_elsewhere() => remote.clone(),
            _ => return Ok(()),
        };
        let home = Home::copied_from(&*remote, self.shape.cols, pool, scratch)?;
        self.state().homes.push(home);
        Ok(())
    }

    /// Its compressed form in memory.
    pub fn compressed(&self) -> Option<Compressed> {
        self.used().compressed().cloned()
    }

    /// Keeps a compressed form of the same cells.
    pub fn add_compressed(&self, matrix: Compressed) {
        let mut state = self.used();
        if state.compressed().is_none() {
            let position = state.here().is_some().into();
            state.homes.insert(position, Home::Compressed(matrix));
        }
    }

    /// Keeps the plain cells beside the compressed form, until room is needed.
    pub fn keep_plain(&self, pool: &Pool) -> Result<()> {
        let (plain, mut state) = (self.fetch(pool)?, self.state());
        if state.here().is_none() {
            state.homes.insert(0, Home::Memory(plain));
        }
        Ok(())
    }

    /// The matrix as blocks of rows, if it is compressed or on disk, and its plain cells are not in memory.
    pub fn in_blocks(&self) -> Option<Arc<DiskMatrix>> {
        match self.nearest() {
            Home::Compressed(matrix) => Some(DiskMatrix::resident(&matrix).into()),
            Home::Memory(_) => None,
            _ => self.on_disk(),
        }
    }

    /// Its remote home, if that is a `T`. It may be in memory as well.
    pub fn remote<T: Remote>(&self) -> Option<Arc<T>> {
        self.state().homes.iter().find_map(|home| match home {
            Home::Remote(remote) => (remote.clone() as Arc<dyn Any + Send + Sync>).downcast().ok(),
            _ => None,
        })
    }

    pub(crate) fn sites(&self) -> Option<&dyn Remote> {
        self.sites.as_deref()
    }

    /// The home that it is fetched from.
    pub fn nearest(&self) -> Home {
        self.state().homes[0].clone()
    }

    /// What was attached by [`Self::attach`].
    pub fn note<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.state().notes.iter().find_map(|note| note.clone().downcast().ok())
    }

    /// Keeps something that is known of the value, or a copy that a back end may lose, for as long as the value lives.
    /// It replaces an earlier note of its type.
    pub fn attach<T: Any + Send + Sync>(&self, note: Arc<T>) {
        let notes = &mut self.state().notes;
        notes.retain(|earlier| !earlier.is::<T>());
        notes.push(note);
    }

    pub fn pin(self: &Arc<Self>) -> Pin {
        self.pins.fetch_add(1, Relaxed);
        self.uses.fetch_add(1, Relaxed);
        Pin(self.clone())
    }

    /// The value in memory, where it stays until room is needed, unless it is kept compressed.
    pub fn fetch(&self, pool: &Pool) -> Result<Value> {
        // Without the lock, since fetching may make room, and so look at this value.
        let home = self.used().homes[0].clone();
        let value = match home {
            Home::Memory(_) | Home::Compressed(_) => return home.fetch(pool),
            home => self.finish_errand().map_or_else(|| restored(&home, pool, self.widenings), Ok)?,
        };
        if let Value::Matrix(matrix) = &value
            && value.bytes() < Claim::STEP
        {
            matrix.count_exactly(pool)?;
        }
        let mut state = self.state();
        Ok(state.here().cloned().unwrap_or_else(|| {
            state.homes.insert(0, Home::Memory(value.clone()));
            value
        }))
    }

    /// Starts to fetch the value, and then to pass it to `relay`. Nothing shows of that but a quicker [`Self::fetch`]
    /// and the relay's note, so it decides no placement. Tells whether it has started.
    pub fn move_ahead(&self, pool: &Pool, relay: Option<Relay>) -> bool {
        let mut state = self.state();
        if state.errand.is_some() {
            return false;
        }
        let (home, pool, widenings) = (state.homes[0].clone(), pool.clone(), self.widenings);
        state.errand = Errand::start(move || {
            let cells = if let Home::Memory(cells) = home { cells } else { restored(&home, &pool, widenings)? };
            Ok(Delivery { note: relay.and_then(|relay| relay(cells.clone()).ok()), cells })
        });
        state.errand.is_some()
    }

    pub(crate) fn is_under_way(&self) -> bool {
        self.state().errand.is_some()
    }

    /// Waits for what [`Self::move_ahead`] has started.
    pub fn arrive(&self, pool: &Pool) -> Result<()> {
        if self.is_under_way() {
            self.fetch(pool)?;
            self.finish_errand();
        }
        Ok(())
    }

    fn finish_errand(&self) -> Option<Value> {
        let errand = self.state().errand.take()?;
        let Delivery { cells, note } = errand.finish()?;
        // The newest note of a type is the first.
        self.state().notes.splice(..0, note);
        Some(cells)
    }

    /// Frees the memory of what [`Self::move_ahead`] has started. Tells whether there was such a thing.
    pub(crate) fn call_off_errand(&self) -> bool {
        let errand = self.state().errand.take();
        errand.is_some()
    }

    /// When it was last used, if it takes memory that could be freed.
    pub(crate) fn idle_since(&self) -> Option<Instant> {
        let state = self.state();
        let is_counted = |here: &Value| !matches!(here, Value::Matrix(Matrix::Dense(dense)) if dense.is_lent());
        (state.here().map_or(state.compressed().is_some(), is_counted) && self.pins.load(Relaxed) == 0)
            .then_some(state.last_use)
    }

    /// Lets go of the cells in memory, after writing them to disk unless they have another home.
    /// Tells whether they were in memory.
    pub(crate) fn evict(&self, scratch: &Scratch) -> Result<bool> {
        let mut state = self.state();
        let Some(value) = state.here() else { return Ok(false) };
        if state.homes.len() == 1 {
            let home = Home::on_disk(value, scratch, self.uses.load(Relaxed) >= USES_OF_A_TABLE)?;
            state.homes.push(home);
        }
        state.homes.remove(0);
        Ok(true)
    }

    /// As [`Self::evict`], for a compressed form that is the nearest home.
    pub(crate) fn evict_compressed(&self, scratch: &Scratch) -> Result<bool> {
        let mut state = self.state();
        let Home::Compressed(matrix) = &state.homes[0] else { return Ok(false) };
        if state.homes.len() == 1 {
            let home = Home::Disk(DiskMatrix::resident(matrix).written(scratch)?.into());
            state.homes.push(home);
        }
        state.homes.remove(0);
        Ok(true)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn used(&self) -> MutexGuard<'_, State> {
        let mut state = self.state();
        state.last_use = Instant::now();
        state
    }
}

/// The cells of a home outside memory, in the storage that they had.
fn restored(home: &Home, pool: &Pool, widenings: u8) -> Result<Value> {
    Ok(match home.fetch(pool)? {
        Value::Matrix(Matrix::Dense(dense)) => with_storage_restored(pool, dense, widenings)?.into(),
        other => other,
    })
}
