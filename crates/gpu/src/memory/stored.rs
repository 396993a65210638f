//! A result of the device, as the runtime holds it. Its cells reach the host only when they are needed there.

use std::fmt;
use std::sync::{Arc, Weak};

use ferrodml_kernels::{Dense, Pool, Result, Shape};
use ferrodml_ops::{Away, Store, Value};

use super::{Cells, Home, Memory, Resident};
use crate::fault::Fault;
use crate::lock;
use crate::placement::Account;

pub struct Stored {
    memory: Arc<Memory>,
    /// Runs of rows and other shapes of one matrix share it.
    resident: Arc<Resident>,
    first: usize,
    shape: Shape,
    /// The time that work on it and on what it was made from has lost by staying on the device.
    pub loss: Account,
}

impl Stored {
    pub fn hold(memory: &Arc<Memory>, cells: Cells, loss: f64, store: &Store) -> Value {
        // `cells` pins it until it knows its handle.
        let (shape, resident) = (cells.shape, memory.keep(cells.clone(), Home::None(Weak::new())));
        let own = Self { memory: memory.clone(), resident: resident.clone(), first: 0, shape, loss: loss.into() };
        let value = store.hold_away(shape, None, Arc::new(own));
        if let Value::Held(held) = &value {
            lock(&resident.0).home = Home::None(Arc::downgrade(held));
        }
        value
    }

    /// A value that shares the cells from `first` on.
    pub fn share(&self, first: usize, shape: Shape, loss: f64, store: &Store) -> Value {
        let (memory, resident, first) = (self.memory.clone(), self.resident.clone(), self.first + first);
        store.hold_away(shape, None, Arc::new(Self { memory, resident, first, shape, loss: loss.into() }))
    }

    pub fn is_of(&self, memory: &Arc<Memory>) -> bool {
        Arc::ptr_eq(&self.memory, memory)
    }

    /// Whether no other value has its cells.
    pub fn is_sole_owner(&self) -> bool {
        Arc::strong_count(&self.resident) == 1
    }

    /// The cells, unless they have been evicted.
    pub fn pin(&self) -> Option<Cells> {
        Some(self.memory.pin(&self.resident)?.view(self.first, self.shape))
    }
}

impl Away for Stored {
    fn fetch(&self, pool: &Pool) -> Result<Value> {
        if let Some(cells) = self.pin() {
            return self.memory.to_host(&cells, pool).map(Into::into).map_err(Fault::into_error);
        }
        let Home::Evicted(evicted) = lock(&self.resident.0).home.clone() else {
            unreachable!("a result leaves the device only for the host")
        };
        let Value::Matrix(whole) = evicted.fetch(pool)? else { unreachable!("only matrices are evicted") };
        let (whole, count) = (whole.into_dense(pool)?, self.shape.cells());
        if count == whole.cells().len() {
            return Ok(whole.reshaped(self.shape).into());
        }
        Ok(Dense::written(pool, self.shape, |out| out.copy_from_slice(&whole.cells()[self.first..][..count]))?.into())
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {} matrix of the GPU", self.shape)
    }
}
