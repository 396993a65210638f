//! Which variables are behind handles, and so can leave memory.

use std::sync::Arc;

use ferrodml_compiler::bytecode::{Instruction, Operand, Register};
use ferrodml_error::{ErrorKind, Result};
use ferrodml_ir::Site;
use ferrodml_kernels::Share;
use ferrodml_ops::{Type, Value, compression};

use crate::call_frame::CallFrame;
use crate::interpreter::Context;

/// Beside the work on a value of this size, a handle costs nothing.
const ALWAYS_HELD_BYTES: usize = 256 << 10;
/// The pool does not count a smaller value.
const LEAST_HELD_BYTES: usize = 32 << 10;
/// A sparse matrix may have far more columns than a test could plan for.
const MOST_FORCED_COLS: usize = 1 << 12;
/// How many single cells are reached through handles before a matrix is taken out of its own.
const MOST_SLOW_CELLS: u32 = 64;

impl CallFrame {
    /// Some of its matrices may have left their handles.
    pub fn note_exposure(&mut self) {
        self.slow_cells = self.slow_cells.max(MOST_SLOW_CELLS);
    }
}

impl Context<'_> {
    /// Puts a large matrix or frame behind a handle.
    #[inline]
    pub fn hold(&self, value: &mut Value) -> Result<()> {
        let bytes = match value {
            Value::Matrix(matrix) => matrix.stored_count().max(matrix.rows()) * size_of::<f64>(),
            Value::Frame(_) => value.bytes(),
            _ => return Ok(()),
        };
        let (store, force) = (&self.run.resources.store, self.run.resources.force);
        if force.compress
            && let Some(shape) =
                value.matrix_shape().filter(|shape| shape.cells() > 0 && shape.cols <= MOST_FORCED_COLS)
        {
            *value = store.hold_compressed(compression::encoded(
                store.pool(),
                store.compression().forced(shape.rows),
                value,
            )?);
            return if let (Value::Held(held), true) = (value, force.spill) {
                store.evict_nearest(held)
            } else {
                Ok(())
            };
        }
        if bytes >= ALWAYS_HELD_BYTES || (bytes >= LEAST_HELD_BYTES && self.is_short_of_memory()) || force.any() {
            let held = store.hold(std::mem::take(value));
            *value = Value::Held(held.clone());
            if force.spill {
                store.evict(&held)?;
            }
        }
        Ok(())
    }

    /// Counts a new list or string, which takes its memory from no pool.
    #[inline]
    pub fn count(&self, value: &mut Value) -> Result<()> {
        let store = &self.run.resources.store;
        if !matches!(value, Value::List(_) | Value::String(_)) {
            return Ok(());
        }
        let mut attempt = || match value {
            Value::List(list) => Arc::get_mut(list).map_or(Ok(()), |list| list.count(store, self.is_short_of_memory())),
            Value::String(text) => text.count(store.pool()),
            _ => Ok(()),
        };
        let counted =
            if self.workers == 1 { self.run.turn.persist(&|| self.run.check_cancelled(), attempt) } else { attempt() };
        counted.map_err(|error| {
            error.within(format_args!("cannot keep {}", value.describe())).with_help(crate::places::RAISE_LIMIT)
        })
    }

    pub fn is_short_of_memory(&self) -> bool {
        !self.run.pool.can_spare(0)
    }

    /// Before a general operation, gives handles to what has none: the inputs of the script, and what
    /// [`Self::expose_cells`] has taken out.
    #[inline]
    pub fn hold_variables(&self, frame: &mut CallFrame, operands: &[Operand]) -> Result<()> {
        if frame.slow_cells >= MOST_SLOW_CELLS && self.is_short_of_memory() {
            frame.slow_cells = 0;
            return frame.slots.iter_mut().try_for_each(|value| self.hold(value));
        }
        operands.iter().try_for_each(|operand| match operand.place {
            Register::Slot(slot) if !operand.is_last => self.hold(&mut frame.slots[slot as usize]),
            _ => Ok(()),
        })
    }

    /// The instructions on single cells need a dense matrix in its slot. Tells whether it has just been put there.
    #[inline]
    pub fn expose_cells(&self, frame: &mut CallFrame, instruction: Instruction, site: &Site) -> Result<bool> {
        let (Instruction::GetCell { matrix, .. } | Instruction::SetCell { matrix, .. }) = instruction else {
            return Ok(false);
        };
        let value = &mut frame.slots[matrix as usize];
        let fits = value.bytes() <= Share::RESIDENT.of(self.run.pool.budget());
        let Value::Held(held) = &*value else { return Ok(false) };
        frame.slow_cells = frame.slow_cells.saturating_add(1);
        if frame.slow_cells < MOST_SLOW_CELLS
            || !fits
            || held.kind() != Type::MATRIX
            || held.sparse_nonzeros().is_some()
            || value.is_private()
        {
            return Ok(false);
        }
        match self.fetch_from_sites(&"a loop over single cells", site, value).and_then(|()| held.fetch(&self.run.pool))
        {
            // Its cells can be reached where they are.
            Err(error) if error.kind() == ErrorKind::Memory => frame.slow_cells = 0,
            fetched => *value = fetched?,
        }
        Ok(frame.slow_cells > 0)
    }
}
