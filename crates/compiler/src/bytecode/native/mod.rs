//! Machine code for hot loops that work on words and cells alone.
//!
//! The code does what the interpreter would, on the same words, and hands back to it at any instruction that needs
//! more: an overflow, a sparse matrix, a position out of range. Only x86-64 has a translation.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use ferrodml_kernels::{Matrix, Pool};
use ferrodml_ops::Value;
use smallvec::SmallVec;

use super::{Address, Instruction, Slot};
use crate::options::{Options, Pass};

/// Interpreting this many rounds takes about as long as translating the loop.
const ROUNDS_BEFORE_TRANSLATING: u32 = 1000;

#[derive(Debug)]
pub struct ScalarLoop {
    body: Range<Address>,
    /// The slots whose cells it reads, and whether it writes them too.
    matrices: Vec<(Slot, bool)>,
    rounds_to_wait: AtomicU32,
    code: OnceLock<Option<Translated>>,
}

/// Where the cells of a dense matrix are. A double has one row and no column, and any other value has neither, so
/// that every access hands back.
#[repr(C)]
struct Cells {
    first: *mut f64,
    rows: usize,
    cols: usize,
}

#[derive(Debug)]
struct Translated {
    buffer: dynasmrt::ExecutableBuffer,
    /// One more than the highest word that the code touches.
    words: usize,
}

impl ScalarLoop {
    /// Nothing if an instruction of the body needs the interpreter in every round.
    pub(super) fn new(instructions: &[Instruction], body: Range<Address>, options: &Options) -> Option<Self> {
        let mut matrices = std::collections::BTreeMap::<Slot, bool>::new();
        for instruction in &instructions[body.start as usize..body.end as usize] {
            match *instruction {
                Instruction::GetCell { matrix, .. } | Instruction::NumberToDouble { from: matrix, .. } => {
                    _ = matrices.entry(matrix).or_default()
                }
                Instruction::SetCell { matrix, .. } | Instruction::BoxDouble { to: matrix, .. } => {
                    _ = matrices.insert(matrix, true)
                }
                Instruction::Run | Instruction::Return | Instruction::Move { .. } | Instruction::Clear(_) => {
                    return None;
                }
                _ => {}
            }
        }
        let rounds_to_wait = AtomicU32::new(if options.plans_tiny_work { 0 } else { ROUNDS_BEFORE_TRANSLATING });
        (cfg!(target_arch = "x86_64") && options.runs(Pass::MachineCode)).then(|| Self {
            body,
            matrices: matrices.into_iter().collect(),
            rounds_to_wait,
            code: OnceLock::new(),
        })
    }

    /// Runs from the start of a round for as long as it can, and gives the address at which to go on. No round starts
    /// once `cancelled` is set.
    pub fn run(
        &self,
        instructions: &[Instruction],
        words: &mut [u64],
        slots: &mut [Value],
        pool: &Pool,
        cancelled: &AtomicBool,
    ) -> Address {
        if let Some(rounds) = self.rounds_to_wait.load(Relaxed).checked_sub(1) {
            self.rounds_to_wait.store(rounds, Relaxed);
            return self.body.start;
        }
        let Some(code) = self.code.get_or_init(|| self.translate(instructions, words.len())) else {
            return self.body.start;
        };
        let tables: SmallVec<[_; 8]> = self
            .matrices
            .iter()
            .map(|&(slot, is_written)| cells(&mut slots[slot as usize], is_written, pool))
            .collect();
        assert!(words.len() >= code.words);
        code.call(words, &tables, cancelled)
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn translate(&self, _: &[Instruction], _: usize) -> Option<Translated> {
        None
    }

    /// Nothing where the system gives no executable memory.
    #[cfg(target_arch = "x86_64")]
    fn translate(&self, instructions: &[Instruction], words: usize) -> Option<Translated> {
        Some(Translated { buffer: x86::translate(self, instructions, words)?, words })
    }
}

impl Translated {
    fn call(&self, words: &mut [u64], tables: &[Cells], cancelled: &AtomicBool) -> Address {
        #[cfg(target_arch = "x86_64")]
        type Entry = extern "sysv64" fn(*mut u64, *const Cells, &AtomicBool) -> Address;
        #[cfg(not(target_arch = "x86_64"))]
        type Entry = extern "C" fn(*mut u64, *const Cells, &AtomicBool) -> Address;
        // SAFETY: the buffer starts with a function of this type. It touches only words that were checked against
        // their count, and cells that it checks against the tables, whose matrices nothing else can reach meanwhile.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(self.buffer.as_ptr()) };
        entry(words.as_mut_ptr(), tables.as_ptr(), cancelled)
    }
}

fn cells(value: &mut Value, is_written: bool, pool: &Pool) -> Cells {
    let absent = Cells { first: std::ptr::null_mut(), rows: 0, cols: 0 };
    let dense = match value {
        Value::Matrix(Matrix::Dense(dense)) if dense.cols() > 0 => dense,
        Value::Double(double) => return Cells { first: double, rows: 1, cols: 0 },
        _ => return absent,
    };
    let (rows, cols) = (dense.rows(), dense.cols());
    let first =
        if is_written { dense.cells_mut(pool).map(<[f64]>::as_mut_ptr) } else { Ok(dense.cells().as_ptr().cast_mut()) };
    first.map_or(absent, |first| Cells { first, rows, cols })
}
