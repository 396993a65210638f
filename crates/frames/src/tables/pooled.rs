//! Working arrays that count against the memory budget.

use std::ops::{Deref, DerefMut};

use ferrodml_error::Result;
use ferrodml_kernels::{Pool, Reservation};

pub struct Pooled<T> {
    items: Vec<T>,
    _room: Reservation,
}

impl<T: Clone> Pooled<T> {
    pub fn filled(pool: &Pool, item: T, len: usize) -> Result<Self> {
        Ok(Self { _room: pool.reserve::<T>(len)?, items: vec![item; len] })
    }
}

impl<T> Deref for Pooled<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> DerefMut for Pooled<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.items
    }
}
