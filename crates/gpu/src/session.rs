//! What one operator uses on the device: room, its operands' cells, launches, and handles for its results.

use std::cell::Cell;
use std::ffi::CStr;

use ferrodml_kernels::{Matrix, Shape, Sparse, reshape};
use ferrodml_ops::{Store, Value};

use crate::cuda::Csr;
use crate::device::Device;
use crate::fault::{Fault, Outcome};
use crate::kernels::{Unit, blocks_for, words};
use crate::memory::{Cells, Form, Stored};
use crate::operand::Operand;

pub struct Session<'a> {
    pub device: &'a Device,
    pub store: &'a Store,
    /// What the results inherit as their [`Stored::loss`].
    loss: f64,
    pub uploaded_bytes: Cell<usize>,
    pub evictions: Cell<usize>,
}

/// A sparse matrix on the device, pinned.
pub struct SparseCells {
    pub csr: Csr,
    _buffer: Cells,
}

impl<'a> Session<'a> {
    pub fn new(device: &'a Device, store: &'a Store, loss: f64) -> Self {
        Self { device, store, loss, uploaded_bytes: 0.into(), evictions: 0.into() }
    }

    /// The cells are not cleared.
    pub fn allocate(&self, shape: Shape) -> Outcome<Cells> {
        let (cells, evictions) = self.device.memory.allocate(shape, self.store)?;
        self.evictions.update(|count| count + evictions);
        Ok(cells)
    }

    /// Room for this many doubles, or twice as many ints.
    pub fn scratch(&self, words: usize) -> Outcome<Cells> {
        self.allocate(Shape::new(words.max(1), 1))
    }

    pub fn zeros(&self, shape: Shape) -> Outcome<Cells> {
        let cells = self.allocate(shape)?;
        self.device.context.clear(cells.address(), shape.bytes(None)).map(|()| cells)
    }

    /// Queues a kernel that shares `count` items by `FOR_ALL`.
    pub fn launch(&self, unit: Unit, name: &CStr, count: usize, arguments: &[u64]) -> Outcome {
        self.device.kernels.launch(unit, name, blocks_for(count), arguments)
    }

    pub fn upload<T: bytemuck::Pod>(&self, from: &[T], to: u64) -> Outcome {
        self.uploaded_bytes.update(|bytes| bytes + size_of_val(from));
        self.device.memory.upload(from, to)
    }

    /// The first of the cells, or the ints in its place. This waits for the device.
    pub fn first<T: bytemuck::Pod>(&self, cells: &Cells) -> Outcome<T> {
        let mut first = [T::zeroed()];
        self.device.memory.download(cells.address(), &mut first).map(|()| first[0])
    }

    /// Hands the work back to the CPU unless the two ints of `flags` are zero.
    pub fn require_clear(&self, flags: &Cells) -> Outcome {
        if self.first::<[i32; 2]>(flags)? == [0, 0] { Ok(()) } else { Err(Fault::Declined) }
    }

    pub fn hold(&self, cells: Cells) -> Value {
        Stored::hold(&self.device.memory, cells, self.loss, self.store)
    }

    /// A value with the cells of `operand` from `first` on, if it can have them without a copy.
    pub fn share(&self, operand: &Operand, first: usize, shape: Shape) -> Option<Value> {
        let Operand::Cells(_, Some(stored)) = operand else { return None };
        Some(stored.share(first, shape, self.loss, self.store))
    }

    /// The operand's cells on the device, where they are brought if need be.
    pub fn dense(&self, operand: &Operand) -> Outcome<Cells> {
        let (memory, shape) = (&self.device.memory, operand.shape());
        let (value, copies) = match operand {
            Operand::Cells(cells, _) => return Ok(cells.clone()),
            Operand::Elsewhere(value, copies) => (value, copies),
            &Operand::Number(number) => {
                let cell = self.allocate(shape)?;
                return self.upload(&[number], cell.address()).map(|()| cell);
            }
            Operand::Other => return Err(Fault::Declined),
        };
        if let Some((cells, _)) = copies.pin(Form::Dense, memory) {
            return Ok(cells);
        }
        let fresh = (self.allocate(shape)?, shape.cells());
        let filled = match self.on_host(value)? {
            Matrix::Dense(dense) => {
                copies.fill(Form::Dense, memory, fresh, |to| self.upload(dense.cells(), to.address()))
            }
            Matrix::Sparse(sparse) => {
                let entries = (sparse.nonzeros() > 0).then(|| self.sparse(operand, false)).transpose()?;
                copies.fill(Form::Dense, memory, fresh, |to| self.expand(entries.as_ref().map(|own| own.csr), to))
            }
        };
        Ok(filled?.0)
    }

    /// The operand, or its transpose, as compressed rows on the device.
    pub fn sparse(&self, operand: &Operand, transposed: bool) -> Outcome<SparseCells> {
        let Operand::Elsewhere(value, copies) = operand else { return Err(Fault::Declined) };
        let (memory, pool) = (&self.device.memory, self.store.pool());
        let (form, shape) = match transposed {
            true => (Form::SparseTransposed, operand.shape().transposed()),
            false => (Form::Sparse, operand.shape()),
        };
        let (buffer, nonzeros) = match copies.pin(form, memory) {
            Some(found) => found,
            None => {
                let matrix = self.on_host(value)?;
                let sparse = if transposed { reshape::transpose(pool, &matrix)? } else { matrix }.to_sparse(pool)?;
                let nonzeros = sparse.nonzeros();
                if nonzeros == 0 || i32::try_from(nonzeros).is_err() {
                    return Err(Fault::Declined);
                }
                let _offsets = pool.reserve::<i32>(shape.rows + 1)?;
                let fresh = (self.scratch(sections(shape, nonzeros)[2])?, nonzeros);
                copies.fill(form, memory, fresh, |to| self.upload_sparse(&sparse, csr_in(to, shape, nonzeros)))?
            }
        };
        Ok(SparseCells { csr: csr_in(&buffer, shape, nonzeros), _buffer: buffer })
    }

    fn on_host(&self, value: &Value) -> Outcome<Matrix> {
        let fetched = if let Value::Held(held) = value { held.fetch(self.store.pool())? } else { value.clone() };
        if let Value::Matrix(matrix) = fetched { Ok(matrix) } else { Err(Fault::Declined) }
    }

    fn upload_sparse(&self, sparse: &Sparse, to: Csr) -> Outcome {
        let offsets: Vec<_> = sparse.offsets().iter().map(|&offset| offset as i32).collect();
        self.upload(sparse.values(), to.values)?;
        self.upload(sparse.columns(), to.columns)?;
        self.upload(&offsets, to.offsets)
    }

    fn expand(&self, entries: Option<Csr>, out: &Cells) -> Outcome {
        self.device.context.clear(out.address(), out.shape.bytes(None))?;
        let Some(Csr { shape, nonzeros, offsets, columns, values }) = entries else { return Ok(()) };
        let lanes = nonzeros.div_ceil(shape.rows).min(1 << 16);
        let arguments = words![offsets, columns, values, shape.rows, shape.cols, lanes, out];
        self.launch(Unit::Matrices, c"expand", shape.rows * lanes, &arguments)
    }
}

/// The words at which the values, the columns and the offsets of a sparse matrix end. They share one buffer, and each
/// starts as aligned as a buffer of its own would.
fn sections(shape: Shape, nonzeros: usize) -> [usize; 3] {
    const ALIGNED_WORDS: usize = 32;
    let values = nonzeros.next_multiple_of(ALIGNED_WORDS);
    let columns = values + nonzeros.div_ceil(2).next_multiple_of(ALIGNED_WORDS);
    [values, columns, columns + (shape.rows + 1).div_ceil(2)]
}

fn csr_in(buffer: &Cells, shape: Shape, nonzeros: usize) -> Csr {
    let [columns, offsets, _] = sections(shape, nonzeros).map(|word| buffer.address_of(word));
    Csr { shape, nonzeros, values: buffer.address(), columns, offsets }
}
