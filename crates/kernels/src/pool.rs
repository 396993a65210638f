//! The source of every large buffer: it keeps the memory budget and recycles what is freed.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use ferrodml_error::{Error, Result, error};
use ferrodml_system::{Advice, advise};

use crate::Share;

/// Below this many cells the allocator is quick, and counting would cost more than it tells.
const POOLED_CELLS: usize = 4096;
const MOST_SPARES: usize = 32;
const CELL: usize = size_of::<f64>();

/// A handle on one memory budget. Clones share it.
#[derive(Clone)]
pub struct Pool(Arc<Ledger>);

/// The owner of memory that can be moved elsewhere.
pub trait Reclaim: Send + Sync {
    /// Frees memory until the pool uses at most `wanted_use` bytes, if it can. Tells whether there was any to free.
    /// It is called from inside kernels, so it must neither wait for the work of its team nor take from the pool.
    fn reclaim(&self, wanted_use: usize) -> Result<bool>;
}

struct Ledger {
    budget: usize,
    owner: Option<Weak<dyn Reclaim>>,
    used: AtomicUsize,
    peak: AtomicUsize,
    /// Freed buffers, oldest first. Page faults on fresh memory cost more than most arithmetic.
    spares: Mutex<Vec<Vec<f64>>>,
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pool({} of {})", Bytes(self.used()), Bytes(self.budget()))
    }
}

impl Pool {
    pub fn new(budget: usize) -> Self {
        Self::owned_by(budget, None)
    }

    /// A pool that asks `owner` for room before it refuses a request.
    pub fn reclaiming(budget: usize, owner: Weak<dyn Reclaim>) -> Self {
        Self::owned_by(budget, Some(owner))
    }

    fn owned_by(budget: usize, owner: Option<Weak<dyn Reclaim>>) -> Self {
        Self(Arc::new(Ledger { budget, owner, used: 0.into(), peak: 0.into(), spares: Mutex::default() }))
    }

    /// A budget of 4 GB, which is ample for tests.
    pub fn for_tests() -> Self {
        Self::new(4_000_000_000)
    }

    pub fn budget(&self) -> usize {
        self.0.budget
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// The most that was in use at once.
    pub fn peak(&self) -> usize {
        self.0.peak.load(Relaxed)
    }

    /// Counts `count` items of `T` against the budget until the result is dropped. Call it before making a `Vec`
    /// whose size comes from a script or a file.
    pub fn reserve<T>(&self, count: usize) -> Result<Reservation> {
        let bytes = count.saturating_mul(size_of::<T>());
        if bytes < POOLED_CELLS * CELL {
            return Ok(Reservation::default());
        }
        let reservation = self.count(bytes)?;
        self.release_spares_above_peak();
        Ok(reservation)
    }

    /// As [`Self::reserve`] for bytes, however few. It is for small things of which a script may keep very many.
    pub fn reserve_exactly(&self, bytes: usize) -> Result<Reservation> {
        if bytes < POOLED_CELLS * CELL { self.count(bytes) } else { self.reserve::<u8>(bytes) }
    }

    /// Whether memory would not be short with so many bytes more.
    pub fn can_spare(&self, bytes: usize) -> bool {
        self.used().saturating_add(bytes) <= Share::AT_EASE.of(self.budget())
    }

    /// Counts bytes that only serve speed, if it [can spare](Self::can_spare) them.
    pub fn reserve_spare(&self, bytes: usize) -> Option<Reservation> {
        self.can_spare(bytes).then(|| self.reserve::<u8>(bytes).ok())?
    }

    /// `len` zeros.
    pub fn zeros(&self, len: usize) -> Result<Buffer> {
        self.obtain(len, true)
    }

    /// `len` cells of arbitrary content, for a caller that writes them all.
    pub fn uncleared(&self, len: usize) -> Result<Buffer> {
        self.obtain(len, false)
    }

    pub fn copy_of(&self, cells: &[f64]) -> Result<Buffer> {
        let mut buffer = self.uncleared(cells.len())?;
        crate::parallel::copy(cells, &mut buffer);
        Ok(buffer)
    }

    /// Takes over cells that were made elsewhere.
    pub fn adopt(&self, cells: Vec<f64>) -> Result<Buffer> {
        let reservation = self.reserve::<f64>(cells.len())?;
        Ok(Buffer { cells, reservation })
    }

    fn obtain(&self, len: usize, cleared: bool) -> Result<Buffer> {
        if len < POOLED_CELLS {
            return Ok(Buffer { cells: vec![0.0; len], reservation: Reservation::default() });
        }
        let reservation = self.count(len.saturating_mul(CELL))?;
        let cells = if let Some(mut spare) = self.take_spare(len) {
            spare.resize(len, 0.0);
            if cleared {
                crate::parallel::fill(&mut spare, 0.0);
            }
            spare
        } else {
            self.release_spares_above_peak();
            let mut fresh = bytemuck::try_zeroed_vec(len)
                .map_err(|()| error!(Memory, "the system refused {} of memory", Bytes(len.saturating_mul(CELL))))?;
            advise(&mut fresh, Advice::HugePages);
            fresh
        };
        Ok(Buffer { cells, reservation })
    }

    fn count(&self, bytes: usize) -> Result<Reservation> {
        if bytes >= crate::parallel::TASK_CELLS * CELL {
            crate::interrupt::require_team();
        }
        let within_budget = |used: usize| used.checked_add(bytes).filter(|&total| total <= self.0.budget);
        let mut may_reclaim = bytes <= self.0.budget;
        let before = loop {
            match (self.0.used.fetch_update(Relaxed, Relaxed, within_budget), &self.0.owner) {
                (Ok(before), _) => break before,
                (Err(_), Some(owner)) if may_reclaim => {
                    may_reclaim = owner.upgrade().map_or(Ok(false), |owner| owner.reclaim(self.0.budget - bytes))?
                }
                (Err(used), _) => return Err(self.refusal(bytes, used)),
            }
        };
        self.0.peak.fetch_max(before + bytes, Relaxed);
        Ok(Reservation { pool: Some(self.clone()), bytes })
    }

    fn refusal(&self, bytes: usize, used: usize) -> Error {
        let (needed, used, limit) = (Bytes(bytes), Bytes(used), Bytes(self.0.budget));
        error!(Memory, "not enough memory: {needed} is needed and {used} is in use, but the memory limit is {limit}")
    }

    fn spares(&self) -> MutexGuard<'_, Vec<Vec<f64>>> {
        self.0.spares.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_spare(&self, len: usize) -> Option<Vec<f64>> {
        let mut spares = self.spares();
        let newest = spares.iter().rposition(|spare| (len..=len + len / 8).contains(&spare.capacity()))?;
        Some(spares.remove(newest))
    }

    /// Keeps recycling from raising the peak memory of the process by more than a few small buffers.
    fn release_spares_above_peak(&self) {
        const SLACK: usize = 8 << 20;
        self.release_spares(self.peak().saturating_sub(self.used()) + SLACK);
    }

    /// Gives the oldest freed buffers back to the system, until the others take at most `room` bytes.
    pub fn release_spares(&self, room: usize) {
        let mut spares = self.spares();
        let mut held: usize = spares.iter().map(|spare| spare.capacity() * CELL).sum();
        while held > room {
            held -= spares[0].capacity() * CELL;
            self.discard(spares.remove(0));
        }
    }

    /// An allocator holds on to freed memory for a while. Near the budget, that would take the process past it.
    fn discard(&self, mut spare: Vec<f64>) {
        if self.peak() > Share::AT_EASE.of(self.budget()) {
            advise(&mut spare, Advice::Unneeded);
        }
    }
}

/// A share of a pool's budget, given back on drop.
#[derive(Default)]
pub struct Reservation {
    pool: Option<Pool>,
    bytes: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            pool.0.used.fetch_sub(self.bytes, Relaxed);
        }
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reservation({})", Bytes(self.bytes))
    }
}

/// Counts memory that grows bit by bit against a pool.
#[derive(Debug)]
pub struct Claim {
    pool: Pool,
    covered: Reservation,
}

impl Claim {
    /// The pool does not count small amounts.
    pub const STEP: usize = POOLED_CELLS * CELL;

    pub fn new(pool: &Pool) -> Self {
        Self { pool: pool.clone(), covered: Reservation::default() }
    }

    pub fn bytes(&self) -> usize {
        self.covered.bytes
    }

    /// Hands over what is counted.
    pub(crate) fn take(&mut self) -> Reservation {
        std::mem::take(&mut self.covered)
    }

    /// Makes sure that `bytes` in all are counted.
    #[inline]
    pub fn cover(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.covered.bytes + Self::STEP {
            let mut more = self.pool.reserve::<u8>(bytes - self.covered.bytes)?;
            more.bytes += std::mem::take(&mut self.covered.bytes);
            self.covered = more;
        }
        Ok(())
    }
}

/// Cells that go back to their pool on drop.
#[derive(Debug)]
pub struct Buffer {
    cells: Vec<f64>,
    reservation: Reservation,
}

impl Buffer {
    /// A few cells that are not worth counting.
    pub(crate) fn unpooled(cells: Vec<f64>) -> Self {
        Self { cells, reservation: Reservation::default() }
    }

    /// They are still recycled.
    pub(crate) fn uncount(&mut self) {
        let pool = self.reservation.pool.clone();
        self.reservation = Reservation { pool, bytes: 0 };
    }

    /// The cells as a `Vec`, for a kernel that inserts or removes some. [`Pool::adopt`] takes it back.
    pub fn into_vec(mut self) -> Vec<f64> {
        std::mem::take(&mut self.cells)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = self.reservation.pool.as_ref().filter(|_| self.cells.capacity() >= POOLED_CELLS) {
            let mut spares = pool.spares();
            if spares.len() == MOST_SPARES {
                pool.discard(spares.remove(0));
            }
            spares.push(std::mem::take(&mut self.cells));
        }
    }
}

impl Deref for Buffer {
    type Target = [f64];

    #[inline]
    fn deref(&self) -> &[f64] {
        &self.cells
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f64] {
        &mut self.cells
    }
}

/// A size that prints for people, such as `1.6 GB`.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub usize);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = ["kB", "MB", "GB", "TB", "PB", "EB"];
        let text = match self.0.checked_ilog(1000).unwrap_or(0) {
            0 => format!("{} B", self.0),
            power => format!("{:.1} {}", self.0 as f64 / 1000f64.powi(power as i32), units[power as usize - 1]),
        };
        f.pad(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_buffer_is_reused_and_cleared() {
        let pool = Pool::for_tests();
        let mut first = pool.uncleared(10_000).unwrap();
        first.fill(7.0);
        let address = first.as_ptr();
        drop(first);
        assert_eq!(pool.used(), 0);
        let second = pool.zeros(9_999).unwrap();
        assert_eq!(second.as_ptr(), address);
        assert!(second.iter().all(|&cell| cell == 0.0));
    }

    #[test]
    fn the_budget_is_named_when_it_would_be_passed() {
        let pool = Pool::new(1_000_000);
        let _held = pool.zeros(100_000).unwrap();
        let message = pool.zeros(100_000).unwrap_err().to_string();
        assert!(message.contains("800.0 kB is needed") && message.contains("limit is 1.0 MB"), "{message}");
        assert!(pool.zeros(usize::MAX).is_err());
    }
}
