//! Buffers on the device, within a budget. Asking the driver is slow, so freed buffers are used again.
//!
//! All work is queued on one stream. A buffer can therefore be given out again while its last reader is still queued.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::cuda::Context;
use crate::fault::{Fault, Outcome};
use crate::lock;

pub struct Pool {
    context: Arc<Context>,
    pub budget: usize,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// The buffers that nobody has, by size, with the latest last. No list is empty.
    idle: BTreeMap<usize, Vec<Idle>>,
    /// All that the driver has given, idle or not.
    reserved: usize,
    peak: usize,
}

struct Idle {
    address: u64,
    /// Whether it was idle at the last sweep already.
    is_stale: bool,
}

/// It goes back to its pool when it is dropped.
pub struct Buffer {
    pool: Arc<Pool>,
    pub address: u64,
    pub bytes: usize,
}

impl Pool {
    pub fn new(context: Arc<Context>, budget: usize) -> Arc<Self> {
        Arc::new(Self { context, budget, ledger: Mutex::default() })
    }

    pub fn peak(&self) -> usize {
        lock(&self.ledger).peak
    }

    pub fn reserved(&self) -> usize {
        lock(&self.ledger).reserved
    }

    /// Frees the buffers that nobody has taken since the last sweep.
    pub fn sweep(&self) -> Outcome {
        let Ledger { idle, reserved, .. } = &mut *lock(&self.ledger);
        let mut stale = Vec::new();
        idle.retain(|&bytes, buffers| {
            stale.extend(buffers.extract_if(.., |buffer| buffer.is_stale).inspect(|_| *reserved -= bytes));
            buffers.iter_mut().for_each(|buffer| buffer.is_stale = true);
            !buffers.is_empty()
        });
        stale.iter().try_for_each(|buffer| self.context.free(buffer.address))
    }

    /// A buffer of at least `bytes`. It is not cleared.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Outcome<Buffer> {
        let bytes = rounded(bytes).min(self.budget).max(bytes);
        let mut ledger = lock(&self.ledger);
        let fitting = ledger.idle.range(bytes..=bytes.saturating_add(bytes / 2)).next().map(|(&size, _)| size);
        if let Some(bytes) = fitting {
            return Ok(Buffer { pool: self.clone(), address: ledger.remove(bytes), bytes });
        }
        loop {
            let has_room = bytes <= self.budget - ledger.reserved;
            match if has_room { self.context.allocate(bytes) } else { Err(Fault::OutOfMemory) } {
                Ok(address) => {
                    ledger.reserved += bytes;
                    ledger.peak = ledger.peak.max(ledger.reserved);
                    return Ok(Buffer { pool: self.clone(), address, bytes });
                }
                Err(Fault::OutOfMemory) => {
                    let &largest = ledger.idle.keys().next_back().ok_or(Fault::OutOfMemory)?;
                    ledger.reserved -= largest;
                    self.context.free(ledger.remove(largest))?;
                }
                Err(fault) => return Err(fault),
            }
        }
    }
}

impl Ledger {
    fn remove(&mut self, size: usize) -> u64 {
        let buffers = self.idle.get_mut(&size).expect("a buffer of this size is idle");
        let address = buffers.pop().expect("no list is empty").address;
        if buffers.is_empty() {
            self.idle.remove(&size);
        }
        address
    }
}

/// A large size grows by up to a sixteenth, so that a matrix that grows in a loop finds buffers to use again.
fn rounded(bytes: usize) -> usize {
    const LARGE: usize = 64 << 10;
    if bytes < LARGE { bytes } else { bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 4)).unwrap_or(bytes) }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let idle = Idle { address: self.address, is_stale: false };
        lock(&self.pool.ledger).idle.entry(self.bytes).or_default().push(idle);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for buffer in lock(&self.ledger).idle.values().flatten() {
            self.context.free(buffer.address).ok();
        }
    }
}
