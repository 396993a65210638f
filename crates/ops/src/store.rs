//! One memory budget, and the values that leave memory to keep it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use ferrodml_error::Result;
use ferrodml_frames::DiskFrame;
use ferrodml_kernels::compressed::{self, Compressed};
use ferrodml_kernels::disk::{DiskMatrix, Scratch};
use ferrodml_kernels::{Pool, Reclaim, Shape, Share};

use crate::errand::Errand;
use crate::{Held, Home, List, Outline, Pin, Type, Value};

#[derive(Debug)]
pub struct Store {
    pool: Pool,
    scratch: Scratch,
    handles: Mutex<Vec<Weak<Held>>>,
    calling_off: Mutex<()>,
    spills: AtomicUsize,
}

impl Store {
    /// What does not fit in `budget` bytes goes to a file in `folder`.
    pub fn new(budget: usize, folder: PathBuf) -> Arc<Self> {
        Self::compressing(budget, folder, compressed::Options::default())
    }

    pub fn compressing(budget: usize, folder: PathBuf, options: compressed::Options) -> Arc<Self> {
        Arc::new_cyclic(|own: &Weak<Self>| Self {
            pool: Pool::reclaiming(budget, own.clone()),
            scratch: Scratch::compressing(folder, options.within(budget)),
            handles: Mutex::default(),
            calling_off: Mutex::default(),
            spills: 0.into(),
        })
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn scratch(&self) -> &Scratch {
        &self.scratch
    }

    pub fn compression(&self) -> compressed::Options {
        self.scratch.compression()
    }

    /// How often a value has been moved out of memory.
    pub fn spills(&self) -> usize {
        self.spills.load(Relaxed)
    }

    /// Takes over a matrix or frame.
    pub fn hold(&self, value: Value) -> Arc<Held> {
        self.register(Held::of_value(value))
    }

    /// A handle on a matrix that is not in memory.
    pub fn hold_at(&self, outline: Outline, home: Home) -> Value {
        Value::Held(self.register(Held::new(Type::MATRIX, outline, home)))
    }

    /// As [`Self::hold_at`], for a frame.
    pub fn hold_frame_at(&self, shape: Shape, home: Home) -> Value {
        Value::Held(self.register(Held::new(Type::FRAME, Outline::dense(shape), home)))
    }

    pub fn hold_disk_frame(&self, frame: Arc<DiskFrame>) -> Value {
        self.hold_frame_at(frame.shape(), Home::DiskFrame(frame))
    }

    pub fn hold_on_disk(&self, matrix: DiskMatrix) -> Value {
        self.hold_at(Outline { shape: matrix.shape(), nonzeros: matrix.sparse_nonzeros() }, Home::Disk(matrix.into()))
    }

    pub fn hold_compressed(&self, matrix: Compressed) -> Value {
        self.hold_at(Outline { shape: matrix.shape(), nonzeros: matrix.sparse_nonzeros() }, Home::Compressed(matrix))
    }

    /// Moves the plain cells of a value out of memory now, or else its compressed form.
    pub fn evict_nearest(&self, held: &Held) -> Result<()> {
        let has_moved = held.evict(&self.scratch)? || held.evict_compressed(&self.scratch)?;
        self.spills.fetch_add(has_moved.into(), Relaxed);
        Ok(())
    }

    /// Moves the plain cells of a value out of memory now.
    pub fn evict(&self, held: &Held) -> Result<()> {
        self.spills.fetch_add(held.evict(&self.scratch)?.into(), Relaxed);
        Ok(())
    }

    /// What the fetches ahead of their use will take, or have taken.
    pub fn bytes_under_way(&self) -> usize {
        let handles = self.handles().clone();
        let is_coming = |held: &Arc<Held>| held.is_under_way() && !matches!(held.nearest(), Home::Memory(_));
        handles.iter().filter_map(Weak::upgrade).filter(is_coming).map(|held| held.bytes()).sum()
    }

    fn register(&self, held: Held) -> Arc<Held> {
        let (held, mut handles) = (Arc::new(held), self.handles());
        if handles.len() == handles.capacity() {
            handles.retain(|handle| handle.strong_count() > 0);
            let live = handles.len();
            handles.reserve(live);
        }
        handles.push(Arc::downgrade(&held));
        held
    }

    /// Tells whether there was one. A thread that comes meanwhile waits for the memory too.
    fn call_off_an_errand(&self, handles: &[Weak<Held>]) -> bool {
        let _alone = self.calling_off.lock().unwrap_or_else(PoisonError::into_inner);
        handles.iter().filter_map(Weak::upgrade).any(|held| held.call_off_errand())
    }

    fn handles(&self) -> MutexGuard<'_, Vec<Weak<Held>>> {
        self.handles.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reclaim for Store {
    /// What is moved ahead of its use goes first, and makes no room for itself. Then go the values that have been idle
    /// for longest.
    fn reclaim(&self, wanted_use: usize) -> Result<bool> {
        if Errand::is_this_thread() {
            return Ok(false);
        }
        let handles = self.handles().clone();
        if self.call_off_an_errand(&handles) {
            return Ok(true);
        }
        let idle = |handle: Weak<Held>| Some((handle.upgrade()?.idle_since()?, handle));
        let mut candidates: Vec<_> = handles.into_iter().filter_map(idle).collect();
        candidates.sort_by_key(|&(last_use, _)| last_use);
        // Some more than is needed, so that many small requests do not each search all values.
        let target = wanted_use.saturating_sub(Share::SLACK.of(self.pool.budget()));
        for (_, handle) in &candidates {
            if let Some(held) = handle.upgrade().filter(|_| self.pool.used() > target) {
                self.evict_nearest(&held)?;
            }
        }
        Ok(!candidates.is_empty())
    }
}

/// Brings values into memory, with all that their lists hold, and keeps them there until it is dropped.
pub struct Opener<'a> {
    pool: &'a Pool,
    pins: Vec<Pin>,
    /// A list may stand many times in another, so each is opened once. The original is kept for its address.
    lists: HashMap<*const List, (Arc<List>, Option<Value>)>,
}

impl<'a> Opener<'a> {
    pub fn new(pool: &'a Pool) -> Self {
        Self { pool, pins: Vec::new(), lists: HashMap::new() }
    }

    /// Leaves no handle in `value`. The last handle on a matrix gives it up, so it can be written in place.
    #[inline]
    pub fn open(&mut self, value: &mut Value) -> Result<()> {
        if let Some(opened) = self.opened(value)? {
            *value = opened;
            self.pins.pop_if(|pin| Arc::strong_count(pin.held()) == 1);
        }
        Ok(())
    }

    /// Turns an opened value back into the handle that it came from, if that is still there.
    pub fn close(&self, value: &mut Value) {
        let is_source = |pin: &&Pin| pin.held().here().is_some_and(|here| here.is_same(value));
        if let Some(pin) = self.pins.iter().find(is_source) {
            *value = Value::Held(pin.held().clone());
        }
    }

    /// Nothing if the value has no handle. A loop can nest lists deeper than the stack, so this does not recurse.
    fn opened(&mut self, value: &Value) -> Result<Option<Value>> {
        let (mut open_lists, mut next): (Vec<OpenList>, _) = (Vec::new(), value);
        loop {
            let mut opened = match next {
                Value::Held(held) => {
                    self.pins.push(held.pin());
                    let plain = held.fetch(self.pool)?;
                    // A compressed form may leave while its copy is used.
                    self.pins.pop_if(|_| held.here().is_none());
                    Some(plain)
                }
                Value::List(list) if let Some((_, known)) = self.lists.get(&Arc::as_ptr(list)) => known.clone(),
                Value::List(list) if let Some(first) = list.items.first() => {
                    open_lists.push(OpenList { list, position: 0, copy: None });
                    next = first;
                    continue;
                }
                _ => None,
            };
            next = loop {
                let Some(OpenList { list, position, mut copy }) = open_lists.pop() else { return Ok(opened) };
                if let Some(item) = opened {
                    copy.get_or_insert_with(|| List::clone(list)).items[position] = item;
                }
                if let Some(item) = list.items.get(position + 1) {
                    open_lists.push(OpenList { list, position: position + 1, copy });
                    break item;
                }
                opened = copy.map(Value::from);
                if !open_lists.is_empty() && Arc::strong_count(list) > 1 {
                    self.lists.insert(Arc::as_ptr(list), (list.clone(), opened.clone()));
                }
            };
        }
    }
}

struct OpenList<'a> {
    list: &'a Arc<List>,
    /// The item at hand.
    position: usize,
    /// Made when the first item changes.
    copy: Option<List>,
}

#[cfg(test)]
mod tests {
    use ferrodml_kernels::Matrix;

    use super::*;

    #[test]
    fn a_pinned_value_stays_while_idle_ones_make_room() {
        let store = Store::new(1_000_000, std::env::temp_dir());
        let hold = |cell| store.hold(Matrix::filled(store.pool(), Shape::new(50_000, 1), cell).unwrap().into());
        let first = hold(1.0);
        let (_pin, second, third) = (first.pin(), hold(2.0), hold(3.0));
        assert_eq!([&first, &second, &third].map(|held| held.here().is_some()), [true, false, true]);
        assert!(matches!(second.fetch(store.pool()), Ok(Value::Matrix(cells)) if cells.get(49_999, 0) == 2.0));
    }

    #[test]
    fn lists_open_however_deep_and_shared_they_are() {
        let store = Store::new(1_000_000, std::env::temp_dir());
        let mut value = Value::Held(store.hold(Matrix::one_cell(7.0).into()));
        for _ in 0..50_000 {
            value = List::unnamed(vec![value.clone(), 1.into(), value]).into();
        }
        Opener::new(store.pool()).open(&mut value).unwrap();
        let mut innermost = &value;
        while let Value::List(list) = innermost {
            innermost = &list.items[2];
        }
        assert!(matches!(innermost, Value::Matrix(cell) if cell.get(0, 0) == 7.0));
    }
}
