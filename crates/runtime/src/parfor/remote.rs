//! Running the rounds of a `parfor` on other machines. Each compiles the same script, and takes a share of them.

use std::collections::HashSet;
use std::ops::Range as Run;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use ferrodml_compiler::Origin;
use ferrodml_compiler::bytecode::{Action, Address, Code, Executable, Instruction, Operation, Register};
use ferrodml_error::{Error, Result, error};
use ferrodml_ir::{Caller, Diagnostic, Merge, Op};
use ferrodml_ops::Range;
use ferrodml_ops::{Builtin, Effects, Facts, Host, List, Opener, Settings, Type, Value};
use ferrodml_syntax::{FileId, Span};
use serde::{Deserialize, Serialize};

use super::{Journal, MOST_TASKS, ParFor, merge};
use crate::call_frame::CallFrame;
use crate::host::BuiltinHost;
use crate::interpreter::Outcome;
use crate::operation::at;
use crate::{Output, Resources, lock};
use ferrodml_lineage::Seeds;

/// A loop that a back end may run elsewhere.
pub struct Offer<'a> {
    parfor: &'a ParFor<'a>,
    host: BuiltinHost<'a>,
    /// The range, and then the carried values.
    arguments: &'a [Value],
    merged: Mutex<Merged>,
}

struct Merged {
    values: Vec<Value>,
    has_drawn: bool,
    failure: Option<Box<Diagnostic>>,
}

/// The loop without its variables.
#[derive(Serialize, Deserialize)]
pub struct Loop {
    origin: Origin,
    function: usize,
    body: Address,
    words: Vec<u64>,
    seed: i64,
    depth: usize,
    /// Into how many shares its rounds can be cut.
    pub tasks: u64,
}

/// What a share has to tell, beside its version of the carried values.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    printed: Vec<String>,
    warnings: Vec<String>,
    has_drawn: bool,
    failure: Option<Failure>,
}

/// A [`Diagnostic`] whose spans are numbers.
#[derive(Serialize, Deserialize)]
struct Failure(Error, [u32; 3], Vec<(String, [u32; 3])>);

impl ParFor<'_> {
    /// The results, if a back end has run the loop.
    pub(super) fn run_elsewhere(&self, arguments: &[Value]) -> Outcome<Option<Vec<Value>>> {
        let context = self.context;
        if context.run.resources.backends.is_empty() || context.round.is_some() || context.tracer.is_some() {
            return Ok(None);
        }
        let merged = Merged { values: arguments[3..].to_vec(), has_drawn: false, failure: None }.into();
        let offer = Offer { parfor: self, host: BuiltinHost::new(context, self.site), arguments, merged };
        for backend in &context.run.resources.backends {
            let outcome = backend.run_parfor(&offer);
            let mut merged = lock(&offer.merged);
            merged.failure.take().map_or(Ok(()), Err)?;
            if outcome.map_err(at(self.site))? {
                _ = merged.has_drawn.then(|| context.seeds.next());
                let mut values = std::mem::take(&mut merged.values);
                drop(merged);
                values.iter_mut().try_for_each(|value| context.hold(value)).map_err(at(self.site))?;
                return Ok(Some(values));
            }
        }
        Ok(None)
    }
}

impl Offer<'_> {
    pub fn host(&self) -> &dyn Host {
        &self.host
    }

    /// Whether the script gives it a `mode` that names Spark.
    pub fn is_marked(&self) -> bool {
        lock(self.parfor.context.run.compiler).sources.remote_loops.contains(&self.parfor.site.span)
    }

    pub fn explain(&self, placement: impl Fn() -> String) {
        self.parfor.context.run.output.placed(self.parfor.site.span, &|| format!("`parfor` {}", placement()));
    }

    /// The loop, and a list of the values that it needs, among which may be handles. Or else why it cannot leave.
    pub fn pack(&self) -> std::result::Result<(Loop, List), &'static str> {
        let ParFor { context, code, frame, body, .. } = *self.parfor;
        let (executable, rounds) = (context.executable, Range::from_values(self.arguments).rounds);
        if rounds == 0 {
            return Err("it has no rounds");
        }
        if self.arguments[3..].iter().any(|carried| carried.matrix_shape().is_none()) {
            return Err("a result of it is no matrix");
        }
        let addresses = body as usize..find_loop(code, body).0;
        if !is_self_contained(executable, addresses.clone().filter_map(|address| operation_at(code, address))) {
            return Err("it uses files, the clock or calls by name");
        }
        if self.parfor.effects != Effects::ALL && self.parfor.effects.includes(Effects::TIME_ZONE) {
            return Err("it may depend on the time zone");
        }
        let origin = executable.origin.get_or_init(|| lock(context.run.compiler).origin(executable));
        let origin = origin.clone().ok_or("it is part of a session or of a call by name")?;
        let read: HashSet<_> = addresses.flat_map(|address| slots_read(code, address)).collect();
        let slots = (0..)
            .zip(&frame.slots)
            .map(|(slot, value)| if read.contains(&slot) { value.clone() } else { Value::Unset });
        let lists = [
            lock(context.run.compiler).arguments(),
            List::unnamed(slots.collect()),
            List::unnamed(self.arguments.to_vec()),
        ];
        let function = executable.functions.iter().position(|own| std::ptr::eq(own, code)).expect("it is running");
        let (words, seed, depth) = (frame.words.clone(), context.seeds.state(), context.depth);
        let tasks = rounds.div_ceil(rounds.div_ceil(MOST_TASKS));
        Ok((Loop { origin, function, body, words, seed, depth, tasks }, List::unnamed(lists.map(Value::from).into())))
    }

    /// Takes the outcome of the next share, in the order of the rounds.
    pub fn merge(&self, report: Report, version: Vec<Value>) -> Result<()> {
        let pool = self.host.pool();
        report.printed.iter().try_for_each(|text| self.host.print(text))?;
        report.warnings.iter().for_each(|message| self.host.warn(message));
        if let Some(Failure(error, place, calls)) = report.failure {
            let span = |[file, start, end]: [u32; 3]| Span { file: FileId(file), start, end };
            let stack =
                calls.into_iter().map(|(name, call)| Caller { function: name.into(), call: span(call) }).collect();
            lock(&self.merged).failure = Some(Diagnostic { error: error.clone(), span: span(place), stack }.into());
            return Err(error);
        }
        let mut values = std::mem::take(&mut lock(&self.merged).values);
        let carried = self.parfor.merges.iter().zip(&self.arguments[3..]).zip(&mut values);
        for (((merge, original), value), changed) in carried.zip(version) {
            *value = match merge {
                Merge::Changes(_) => merge::changes(pool, std::mem::take(value), original, changed)?,
                Merge::Sum(_) => self.parfor.add(std::mem::take(value), changed).map_err(|failure| failure.error)?,
            };
        }
        let mut merged = lock(&self.merged);
        (merged.values, merged.has_drawn) = (values, merged.has_drawn || report.has_drawn);
        Ok(())
    }
}

impl Loop {
    /// Runs some of the tasks on the `variables` that [`Offer::pack`] gave.
    pub fn run(
        &self,
        tasks: Run<u64>,
        variables: &List,
        resources: &Resources,
        cancelled: &AtomicBool,
    ) -> Result<(Report, Vec<Value>)> {
        let [Value::List(arguments), Value::List(slots), Value::List(own)] = &variables.items[..] else {
            unreachable!("they are as they were packed")
        };
        let differs = || error!(Unsupported, "the script does not compile as it did on the driver");
        let (compiler, executable) = self.origin.compile(arguments).ok_or_else(differs)?;
        let (compiler, notes, seeds) = (Mutex::new(compiler), Notes::default(), Seeds::new(Some(self.seed)));
        let run = crate::Run::new(&compiler, resources, Settings::default(), &notes).until(cancelled);
        let (code, pool) = (&executable.functions[self.function], resources.store.pool());
        let Operation { action: Action::ParFor { index, merges, effects, .. }, outs, site, .. } =
            find_loop(code, self.body).1
        else {
            unreachable!("it is the loop")
        };
        let frame = CallFrame { words: self.words.clone(), slots: slots.items.to_vec(), ..CallFrame::new(code) };
        let context = crate::Context { depth: self.depth, ..run.context(&executable, &seeds) };
        let parfor = ParFor {
            context,
            code,
            frame: &frame,
            body: self.body,
            index: *index,
            merges,
            effects: *effects,
            places: outs,
            site,
        };
        let start = |(merge, original): (&Merge, &Value)| match merge {
            Merge::Sum(name) => merge::zeros_like(pool, original, name),
            Merge::Changes(_) => Ok(original.clone()),
        };
        let originals = merges.iter().zip(&own.items[3..]).map(start).collect::<Result<Vec<_>>>()?;
        let outcome = parfor.run_on(1, Range::from_values(&own.items), tasks, &originals, &Journal::default());
        let mut report = Report { has_drawn: seeds.state() != self.seed, ..std::mem::take(&mut lock(&notes.0)) };
        let mut version = outcome.unwrap_or_else(|failure| {
            let numbers = |span: Span| [span.file.0, span.start, span.end];
            let calls = failure.stack.iter().map(|caller| (caller.function.to_string(), numbers(caller.call)));
            report.failure = Some(Failure(failure.error.clone(), numbers(failure.span), calls.collect()));
            Vec::new()
        });
        let mut opener = Opener::new(pool);
        version.iter_mut().try_for_each(|value| opener.open(value))?;
        Ok((report, version))
    }
}

#[derive(Default)]
struct Notes(Mutex<Report>);

impl Output for Notes {
    fn print(&self, text: &str) -> std::io::Result<()> {
        lock(&self.0).printed.push(text.into());
        Ok(())
    }

    fn warn(&self, message: &str) {
        lock(&self.0).warnings.push(message.into());
    }
}

fn operation_at(code: &Code, address: usize) -> Option<&Operation> {
    code.operations.get(code.origins[address] as usize)
}

/// The operation that runs the body at `start` follows that body.
fn find_loop(code: &Code, start: Address) -> (usize, &Operation) {
    let is_loop = |own: &&Operation| matches!(own.action, Action::ParFor { body, .. } if body == start);
    let runs =
        (start as usize..code.instructions.len()).filter(|&at| matches!(code.instructions[at], Instruction::Run));
    runs.into_iter().find_map(|at| Some((at, operation_at(code, at).filter(is_loop)?))).expect("a body has its loop")
}

fn slots_read(code: &Code, address: usize) -> Vec<u32> {
    let args = operation_at(code, address).into_iter().flat_map(|operation| &operation.args);
    let mut slots: Vec<_> =
        args.filter_map(|arg| if let Register::Slot(slot) = arg.place { Some(slot) } else { None }).collect();
    if let Instruction::Move { from, .. } | Instruction::NumberToDouble { from, .. } = code.instructions[address] {
        slots.push(from);
    }
    slots
}

/// Whether the operations, and all that they call, mean the same on any machine.
fn is_self_contained<'a>(executable: &'a Executable, operations: impl Iterator<Item = &'a Operation>) -> bool {
    let is_bound = |builtin: Builtin, operation: &Operation| {
        let effects = (builtin.effects)(&vec![Facts::of_type(Type::ANY); operation.args.len()]);
        matches!(builtin, Builtin::Eval | Builtin::EvalList | Builtin::Paramserv)
            || (effects != Effects::ALL
                && effects.includes(Effects::READS_FILES | Effects::WRITES_FILES | Effects::CLOCK))
    };
    let (mut pending, mut seen): (Vec<_>, _) = (operations.collect(), HashSet::new());
    while let Some(operation) = pending.pop() {
        match &operation.action {
            Action::Call(callee) if seen.insert(*callee) => {
                pending.extend(&executable.functions[callee.index()].operations)
            }
            Action::Apply(Op::Builtin(builtin, _)) if is_bound(*builtin, operation) => return false,
            _ => {}
        }
    }
    true
}
