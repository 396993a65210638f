//! The instruction loop. Scalar code runs here on machine words, without allocating.

use std::sync::atomic::Ordering::Relaxed;

use ferrodml_compiler::bytecode::{
    Action, Address, Code, Entry, Executable, HotLoop, Instruction, Obstacle, Operation, Word, Words,
};
use ferrodml_ir::{Diagnostic, FunctionId, Op};
use ferrodml_kernels::{BinaryOp, Dense, Matrix, interrupt};
use ferrodml_ops::{Opener, Value, arithmetic};

use crate::call_frame::CallFrame;
use crate::parfor::Round;
use crate::statistics::Done;
use crate::tracer::Tracer;
use crate::{Run, Work};
use ferrodml_lineage::Seeds;

pub(crate) type Outcome<T = ()> = Result<T, Box<Diagnostic>>;

/// What the code that is running can reach besides its frame.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub run: &'a Run<'a>,
    pub executable: &'a Executable,
    pub seeds: &'a Seeds,
    /// How many calls are under way.
    pub depth: usize,
    /// How many workers of `parfor` loops run side by side here.
    pub workers: usize,
    /// Of the innermost `parfor`.
    pub round: Option<&'a Round<'a>>,
    /// In a run that keeps lineage. It must see each call and each round of a loop run.
    pub tracer: Option<&'a Tracer<'a>>,
    /// In a step of a plan, the seconds by which the later steps take longer if this one runs in the cluster.
    pub leaning: f64,
}

impl Context<'_> {
    /// Takes the arguments from `values`, and leaves the results there.
    pub fn call(&self, function: FunctionId, values: &mut Vec<Value>) -> Outcome {
        let code = &self.executable.functions[function.index()];
        let mut frame = CallFrame::new(code);
        code.params.iter().zip(values.drain(..)).for_each(|(&place, value)| frame.write(place, value));
        self.tracer.inspect(|tracer| tracer.enter_call(code));
        self.interpret(code, &mut frame, 0)?;
        values.extend(code.results.iter().map(|&result| frame.read(code, result)));
        self.tracer.inspect(|tracer| tracer.leave_call(code, values));
        Ok(())
    }

    /// Runs from `start` to the next `Return`.
    pub fn interpret(&self, code: &Code, frame: &mut CallFrame, start: Address) -> Outcome {
        let mut next = start as usize;
        loop {
            let halt = run_on_words(code, Registers(&mut frame.words), &mut frame.slots, self.run, next);
            // The flag is never cleared, so a loop that halted for it is caught here.
            if let Err(error) = self.run.check_cancelled() {
                let operation = code.operations.get(code.origins[halt.unwrap_or(next)] as usize);
                return Err(Diagnostic::new(error, &operation.map(|near| near.site.clone()).unwrap_or_default()).into());
            }
            let Some(at) = halt else { return Ok(()) };
            next = self.step(code, frame, at)?;
        }
    }

    /// Does what the instruction at `address` could not do on words, and gives the address to go on at.
    fn step(&self, code: &Code, frame: &mut CallFrame, address: usize) -> Outcome<usize> {
        if let Instruction::Enter(id) = code.instructions[address] {
            return self.run_hot_loop(&code.hot_loops[id as usize], code, frame);
        }
        let operation = code.operation_at(address as Address);
        if self
            .expose_cells(frame, code.instructions[address], &operation.site)
            .map_err(crate::operation::at(&operation.site))?
        {
            return Ok(address);
        }
        let outcome = interrupt::cancellable(|| match self.tracer {
            None => self.operate(code, frame, operation),
            Some(tracer) => self.operate_traced(tracer, code, frame, operation),
        });
        outcome.map_err(crate::operation::at(&operation.site))??;
        if !self.run.resources.backends.is_empty() {
            self.look_along_code(code, frame, address);
        }
        Ok(address + 1)
    }

    fn run_hot_loop(&self, hot: &HotLoop, code: &Code, frame: &mut CallFrame) -> Outcome<usize> {
        let (run, mut next) = (self.run, 0);
        let report = |obstacle: Option<&Obstacle>| run.output.translated(hot.site.span, obstacle);
        let perform = |operation: &Operation, args: &mut [Value]| {
            let Action::Apply(Op::Builtin(builtin, ref rest_names)) = operation.action else { return None };
            let work = Work::Builtin { builtin, rest_names, wanted: operation.outs.len() };
            let (mut results, mut opener) = (self.perform(work, &operation.site, args).ok()?, Opener::new(&run.pool));
            results.iter_mut().try_for_each(|result| opener.open(result)).ok().map(|()| results)
        };
        let mut work = || {
            let (words, slots) = (&mut frame.words, &mut frame.slots[..]);
            next = hot.run(Entry {
                code,
                words,
                slots,
                pool: &run.pool,
                cancelled: run.cancelled,
                perform: &perform,
                report: &report,
            });
            Ok(Done::Computed)
        };
        match run.statistics {
            Some(statistics) => statistics.time(&[&hot.site], false, || "compiled loop".into(), &run.pool, work)?,
            None => work()?,
        };
        frame.note_exposure();
        Ok(next as usize)
    }
}

struct Registers<'a>(&'a mut [u64]);

impl Registers<'_> {
    #[inline(always)]
    fn int(&self, word: Word) -> i64 {
        self.0[word as usize] as i64
    }

    #[inline(always)]
    fn double(&self, word: Word) -> f64 {
        f64::from_bits(self.0[word as usize])
    }

    #[inline(always)]
    fn set_int(&mut self, word: Word, value: impl Into<i64>) {
        self.0[word as usize] = value.into() as u64;
    }

    #[inline(always)]
    fn set_double(&mut self, word: Word, value: f64) {
        self.0[word as usize] = value.to_bits();
    }

    #[inline(always)]
    fn ints(&mut self, op: BinaryOp, Words { a, b, out }: Words) -> Option<()> {
        arithmetic::int_result(op, self.int(a), self.int(b)).map(|result| self.set_int(out, result))
    }

    #[inline(always)]
    fn doubles(&mut self, op: BinaryOp, Words { a, b, out }: Words) {
        self.set_double(out, op.apply(self.double(a), self.double(b)));
    }

    /// Where a cell is among those of `matrix`, if the position is in range.
    #[inline(always)]
    fn position(&self, matrix: &Dense, row: Word, col: Word) -> Option<usize> {
        let [row, col] = [row, col].map(|word| (self.int(word) as usize).wrapping_sub(1));
        (row < matrix.rows() && col < matrix.cols()).then(|| row * matrix.cols() + col)
    }
}

/// Runs until an instruction needs its general operation or a loop finds the run cancelled, and gives its address; or
/// nothing at a `Return`.
#[inline(never)]
fn run_on_words(code: &Code, mut words: Registers, slots: &mut [Value], run: &Run, mut next: usize) -> Option<usize> {
    let (instructions, pool, cancelled) = (&code.instructions[..], &run.pool, run.cancelled);
    loop {
        let at = next;
        next += 1;
        macro_rules! or_general {
            ($outcome:expr) => {
                match $outcome {
                    Some(value) => value,
                    None => return Some(at),
                }
            };
        }
        match instructions[at] {
            Instruction::Run => return Some(at),
            Instruction::Return => return None,
            Instruction::Enter(id) if code.hot_loops[id as usize].is_due() => return Some(at),
            Instruction::Enter(_) => {}
            Instruction::JumpIf { .. } | Instruction::Next { .. } if cancelled.load(Relaxed) => return Some(at),
            Instruction::Jump(to) => next = to as usize,
            Instruction::JumpIf { test, to } => jump_if(words.int(test) != 0, &mut next, to),
            Instruction::JumpUnless { test, to } => jump_if(words.int(test) == 0, &mut next, to),
            Instruction::Next { state, to } => {
                let remaining = words.int(state + 2).wrapping_sub(1);
                words.set_int(state, words.int(state).wrapping_add(words.int(state + 1)));
                words.set_int(state + 2, remaining);
                jump_if(remaining != 0, &mut next, to);
            }
            Instruction::Copy { from, to } => words.set_int(to, words.int(from)),
            Instruction::Move { from, to } => slots[to as usize] = std::mem::take(&mut slots[from as usize]),
            Instruction::Clear(slot) => slots[slot as usize] = Value::Unset,
            Instruction::IntToDouble { from, to } => words.set_double(to, words.int(from) as f64),
            Instruction::NumberToDouble { from, to } => {
                words.set_double(to, slots[from as usize].number().expect("it was proved a number"))
            }
            Instruction::BoxDouble { from, to } => slots[to as usize] = Value::Double(words.double(from)),
            Instruction::AddInts(operands) => or_general!(words.ints(BinaryOp::Add, operands)),
            Instruction::SubtractInts(operands) => or_general!(words.ints(BinaryOp::Subtract, operands)),
            Instruction::Ints(op, operands) => or_general!(words.ints(op, operands)),
            Instruction::CompareInts(op, Words { a, b, out }) => {
                words.set_int(out, arithmetic::holds(op, words.int(a).cmp(&words.int(b))))
            }
            Instruction::Add(operands) => words.doubles(BinaryOp::Add, operands),
            Instruction::Subtract(operands) => words.doubles(BinaryOp::Subtract, operands),
            Instruction::Multiply(operands) => words.doubles(BinaryOp::Multiply, operands),
            Instruction::Divide(operands) => words.doubles(BinaryOp::Divide, operands),
            Instruction::Min(operands) => words.doubles(BinaryOp::Min, operands),
            Instruction::Max(operands) => words.doubles(BinaryOp::Max, operands),
            Instruction::Doubles(op, operands) => words.doubles(op, operands),
            Instruction::Test(op, Words { a, b, out }) => {
                words.set_int(out, op.apply(words.double(a), words.double(b)) != 0.0)
            }
            Instruction::Abs { from, to } => words.set_double(to, words.double(from).abs()),
            Instruction::Unary { op, from, to } => words.set_double(to, op.apply(words.double(from))),
            Instruction::Not { from, to } => words.set_int(to, words.int(from) == 0),
            Instruction::GetCell { matrix, row, col, out } => {
                let Value::Matrix(Matrix::Dense(matrix)) = &slots[matrix as usize] else { return Some(at) };
                words.set_double(out, matrix.cells()[or_general!(words.position(matrix, row, col))]);
            }
            Instruction::SetCell { matrix, row, col, value } => {
                let Value::Matrix(Matrix::Dense(matrix)) = &mut slots[matrix as usize] else { return Some(at) };
                let position = or_general!(words.position(matrix, row, col));
                or_general!(matrix.cells_mut(pool).ok())[position] = words.double(value);
            }
        }
    }
}

/// A real branch, which the processor predicts. A conditional move would make each instruction wait for the test.
#[inline(always)]
fn jump_if(taken: bool, next: &mut usize, to: Address) {
    if taken {
        *next = to as usize;
    } else {
        std::hint::black_box(());
    }
}
