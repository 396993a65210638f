//! The form that the runtime executes: jumps and numbered places, with no name look-up.
//!
//! A value that is proved to be an int, a double or a boolean lives unboxed in a *word*; any other lives in a *slot*.
//! Each instruction on words handles the usual case alone, and leaves overflow, sparse storage and errors to the
//! general [`Operation`] that it stands for.

mod control;
mod digest;
mod emit;
mod native;
mod scalar;

use std::sync::Arc;

pub use digest::Digest;
pub(crate) use emit::assemble;
use ferrodml_ir::{Axes, FunctionId, Merge, Op, Site};
use ferrodml_kernels::{BinaryOp, UnaryOp};
use ferrodml_ops::{Effects, Value};
pub use native::{Entry, HotLoop, Obstacle};

pub use crate::analysis::demands::{Demand, Extent};
use crate::plan::Group;

#[derive(Debug, Default)]
pub struct Executable {
    /// By [`FunctionId`].
    pub functions: Vec<Code>,
    /// If runs keep the lineage of their values, the names of the entry's parameters. Every value then moves by an
    /// [`Operation`], and loops have their [`Mark`]s.
    pub traced_inputs: Option<Vec<Arc<str>>>,
    /// Whether results may be cached.
    pub reuses: bool,
    /// Whether later steps have a say in where a step runs.
    pub places_plans: bool,
    /// Whether values may be fetched from a cluster ahead of their use, and sent there.
    pub prefetches: bool,
    pub broadcasts: bool,
    pub demands: Vec<Demand>,
    pub(crate) interface: Option<crate::Interface>,
    /// What [`crate::Compiler::origin`] has given for it.
    pub origin: std::sync::OnceLock<Option<crate::Origin>>,
}

#[derive(Debug, Default)]
pub struct Code {
    pub name: Arc<str>,
    pub digest: Digest,
    /// With those of all that it calls.
    pub effects: Effects,
    pub instructions: Vec<Instruction>,
    /// For each instruction, the operation that it is or stands for.
    pub origins: Vec<u32>,
    pub operations: Vec<Operation>,
    pub params: Vec<Register>,
    pub results: Vec<Operand>,
    pub slots: usize,
    /// The words of a fresh frame, with the numeric constants in place.
    pub words: Vec<u64>,
    pub constants: Vec<Value>,
    /// The words that hold numeric constants.
    pub literals: rustc_hash::FxHashSet<Word>,
    pub hot_loops: Vec<HotLoop>,
}

impl Code {
    /// The operation that an instruction is or stands for, or else the last one before it.
    pub fn operation_at(&self, address: Address) -> &Operation {
        &self.operations[self.origins[address as usize] as usize]
    }
}

impl Instruction {
    fn reaches_slots(self) -> bool {
        use Instruction::{BoxDouble, Clear, GetCell, Move, NumberToDouble, Return, Run, SetCell};
        matches!(
            self,
            Run | Return
                | Move { .. }
                | Clear(_)
                | NumberToDouble { .. }
                | BoxDouble { .. }
                | GetCell { .. }
                | SetCell { .. }
        )
    }
}

pub type Word = u32;
pub type Slot = u32;
pub type Address = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Register {
    Slot(Slot),
    Int(Word),
    Double(Word),
    Bool(Word),
    Constant(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub place: Register,
    /// At its last use a value is moved out of its slot, so the operator may change it in place.
    pub is_last: bool,
}

#[derive(Debug)]
pub struct Operation {
    pub action: Action,
    pub args: Box<[Operand]>,
    pub outs: Box<[Register]>,
    pub site: Site,
}

#[derive(Debug)]
pub enum Action {
    /// An operator without regions.
    Apply(Op),
    /// An index whose result may share the cells of its source.
    View(Axes),
    /// Arguments: a list and one index. Gives that element and the list without it, since it is about to be replaced.
    Lend(Axes),
    Call(FunctionId),
    Group(Box<Group>),
    /// Gives its arguments: a parallel move between any places.
    Transfer,
    /// The truth of a condition.
    Condition,
    /// From the bounds and step of a loop, its first index, its step and its number of rounds.
    Range,
    /// Looks for a loop in the cache. Arguments: all that it reads. Gives whether it was found, a list of its results
    /// if so, whether it is to be remembered, and the four ints of the ticket for that.
    Recall(Box<Digest>),
    /// Gives the items of such a list.
    Unpack,
    /// Arguments: the ticket, and the results of the loop.
    Remember,
    /// Arguments: as [`Action::Range`] gives, then the carried values, which the body at `body` has in the places of
    /// the outs. The body ends in [`Instruction::Return`].
    ParFor {
        body: Address,
        index: Word,
        merges: Arc<[Merge]>,
        effects: Effects,
    },
    /// Does nothing but tell the tracer where a loop is.
    Mark(Mark),
}

#[derive(Debug)]
pub enum Mark {
    /// The outs are the places of the carried values. The index is the first of the words of an [`Action::Range`].
    Enter {
        index: Option<Word>,
        merges: Option<Arc<[Merge]>>,
    },
    EndRound,
    Leave,
}

#[derive(Clone, Copy, Debug)]
pub struct Words {
    pub a: Word,
    pub b: Word,
    pub out: Word,
}

#[derive(Clone, Copy, Debug)]
pub enum Instruction {
    Run,
    Return,
    /// Starts a round of one of the [`Code::hot_loops`].
    Enter(u32),
    Jump(Address),
    JumpIf {
        test: Word,
        to: Address,
    },
    JumpUnless {
        test: Word,
        to: Address,
    },
    /// Steps a loop whose index, step and remaining rounds are three words in a row.
    Next {
        state: Word,
        to: Address,
    },
    Copy {
        from: Word,
        to: Word,
    },
    Move {
        from: Slot,
        to: Slot,
    },
    Clear(Slot),
    IntToDouble {
        from: Word,
        to: Word,
    },
    /// A variable that starts as the int 0 and then sums doubles lives in a slot. These two take it out and put it back.
    NumberToDouble {
        from: Slot,
        to: Word,
    },
    BoxDouble {
        from: Word,
        to: Slot,
    },
    AddInts(Words),
    SubtractInts(Words),
    Ints(BinaryOp, Words),
    CompareInts(BinaryOp, Words),
    Add(Words),
    Subtract(Words),
    Multiply(Words),
    Divide(Words),
    Min(Words),
    Max(Words),
    Doubles(BinaryOp, Words),
    /// A comparison, or logic, of doubles.
    Test(BinaryOp, Words),
    Abs {
        from: Word,
        to: Word,
    },
    Unary {
        op: UnaryOp,
        from: Word,
        to: Word,
    },
    Not {
        from: Word,
        to: Word,
    },
    GetCell {
        matrix: Slot,
        row: Word,
        col: Word,
        out: Word,
    },
    SetCell {
        matrix: Slot,
        row: Word,
        col: Word,
        value: Word,
    },
}
