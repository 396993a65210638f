//! Running the iterations of a `parfor` side by side, on the threads that the kernels use.

mod journal;
mod merge;
pub mod remote;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use ferrodml_compiler::bytecode::{Address, Code, Operand, Register, Word};
use ferrodml_error::ErrorKind;
use ferrodml_ir::{Diagnostic, Merge, Site};
use ferrodml_kernels::BinaryOp;
use ferrodml_ops::Range;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Effects, Value};
use journal::Journal;
pub(crate) use journal::Round;
use merge::OrderedSums;
use rayon::prelude::*;

use crate::call_frame::CallFrame;
use crate::interpreter::{Context, Outcome};
use crate::operation::at;
use crate::tracer::Tracer;
use crate::{Work, lock};

/// Iterations are dealt out in at most this many runs, whatever the number of threads.
const MOST_TASKS: u64 = 256;

pub(crate) struct ParFor<'a> {
    pub context: Context<'a>,
    pub code: &'a Code,
    pub frame: &'a CallFrame,
    pub body: Address,
    pub index: Word,
    pub merges: &'a [Merge],
    pub effects: Effects,
    /// Where the body has the carried values.
    pub places: &'a [Register],
    pub site: &'a Site,
}

/// What the workers share.
struct Team<'a> {
    range: Range,
    task_rounds: u64,
    originals: &'a [Value],
    next_task: AtomicU64,
    sums: Mutex<OrderedSums>,
    /// The failure of the earliest round, which is the one that `for` would report.
    failure: Mutex<Option<(u64, Box<Diagnostic>)>>,
    /// No round from this one on needs to run.
    end: AtomicU64,
    has_drawn: AtomicBool,
    workers: usize,
    /// The workers that have not left to make room.
    remaining: AtomicUsize,
    /// The store's count of spills when the last one left.
    known_spills: AtomicUsize,
    journal: &'a Journal,
}

impl ParFor<'_> {
    /// Replaces `values` by the merged results. They are the range, the carried values, and whether the iterations
    /// are independent.
    ///
    /// If the workers together need more memory than there is, the loop starts again with half as many.
    pub fn run(&self, values: &mut Vec<Value>) -> Outcome {
        let is_independent = matches!(values.pop(), Some(Value::Bool(true)));
        if is_independent && let Some(results) = self.run_elsewhere(values)? {
            *values = results;
            return Ok(());
        }
        let originals = values.split_off(3);
        let range = Range::from_values(values);
        let mut workers =
            range.rounds.min(if is_independent { rayon::current_num_threads() as u64 } else { 1 }) as usize;
        let mut attempts = |journal: &Journal| loop {
            match self.run_on(workers, range, 0..MOST_TASKS, &originals, journal) {
                Err(failure) if failure.error.kind() == ErrorKind::Memory && workers > 1 => workers /= 2,
                outcome => return outcome.map(|results| *values = results),
            }
        };
        match self.context.round {
            Some(outer) => outer.inner_loop(attempts),
            None => attempts(&Journal::default()),
        }
    }

    fn run_on(
        &self,
        workers: usize,
        range: Range,
        tasks: std::ops::Range<u64>,
        originals: &[Value],
        journal: &Journal,
    ) -> Outcome<Vec<Value>> {
        let task_rounds = range.rounds.div_ceil(MOST_TASKS);
        let team = Team {
            range,
            task_rounds,
            originals,
            next_task: tasks.start.into(),
            sums: OrderedSums::new(originals, tasks.start).into(),
            failure: None.into(),
            end: range.rounds.min(tasks.end.saturating_mul(task_rounds)).into(),
            has_drawn: false.into(),
            workers,
            remaining: workers.into(),
            known_spills: self.context.run.resources.store.spills().into(),
            journal,
        };
        let versions: Vec<_> = (0..workers).into_par_iter().with_max_len(1).map(|_| self.work(&team)).collect();
        if let Some((_, failure)) = lock(&team.failure).take() {
            return Err(failure);
        }
        let pool = &self.context.run.pool;
        let mut values = lock(&team.sums).take();
        for mut version in versions {
            for (position, merge) in self.merges.iter().enumerate() {
                if let Merge::Changes(_) = merge {
                    let (merged, changed) =
                        (std::mem::take(&mut values[position]), std::mem::take(&mut version[position]));
                    let original = &originals[position];
                    if !changed.is_same(original) && !merged.is_same(original) {
                        let fetch =
                            |own| self.context.fetch_from_sites(&"merging a result of `parfor`", self.site, own);
                        [&merged, original, &changed].into_iter().try_for_each(fetch).map_err(at(self.site))?;
                    }
                    values[position] =
                        merge::changes(pool, merged, &originals[position], changed).map_err(at(self.site))?;
                }
            }
        }
        values.iter_mut().try_for_each(|value| self.context.hold(value)).map_err(at(self.site))?;
        if team.has_drawn.into_inner() {
            self.context.seeds.next();
        }
        Ok(values)
    }

    /// Whenever values have had to leave memory, one worker leaves, but never the last.
    fn makes_room(&self, team: &Team) -> bool {
        let spills = self.context.run.resources.store.spills();
        team.known_spills.swap(spills, Relaxed) < spills
            && team.remaining.fetch_update(Relaxed, Relaxed, |left| (left > 1).then(|| left - 1)).is_ok()
    }

    /// Takes tasks until none is left, and gives this worker's version of the carried values.
    fn work(&self, team: &Team) -> Vec<Value> {
        let (mut frame, tracer) = (self.frame.clone(), self.context.tracer.map(Tracer::for_worker));
        let worker = ParFor { context: Context { tracer: tracer.as_ref(), ..self.context }, ..*self };
        self.places.iter().zip(team.originals).for_each(|(&place, original)| frame.write(place, original.clone()));
        loop {
            let task = if self.makes_room(team) { u64::MAX } else { team.next_task.fetch_add(1, Relaxed) };
            let mut round = task.saturating_mul(team.task_rounds);
            if round >= team.end.load(Relaxed) {
                return self.places.iter().map(|&place| self.take(&mut frame, place)).collect();
            }
            if let Err(failure) = worker.run_task(team, task, &mut round, &mut frame) {
                let mut earliest = lock(&team.failure);
                if team.end.fetch_min(round, Relaxed) > round || earliest.is_none() {
                    *earliest = Some((round, failure));
                }
                return Vec::new();
            }
        }
    }

    fn run_task(&self, team: &Team, task: u64, round: &mut u64, frame: &mut CallFrame) -> Outcome {
        let pool = &self.context.run.pool;
        let carried = || {
            self.merges
                .iter()
                .zip(self.places)
                .zip(team.originals)
                .map(|((merge, &place), original)| (merge, place, original))
        };
        for (merge, place, original) in carried() {
            if let Merge::Sum(name) = merge {
                frame.write(place, merge::zeros_like(pool, original, name).map_err(at(self.site))?);
            }
        }
        let last = round.saturating_add(team.task_rounds - 1);
        while *round < team.end.load(Relaxed) {
            let seeds = self.context.seeds.for_iteration(*round);
            frame.words[self.index as usize] = team.range.index(*round) as u64;
            self.context.tracer.inspect(|tracer| tracer.begin_parallel_round(*round, team.task_rounds, &seeds));
            let writes = self.effects.includes(Effects::WRITES_FILES);
            let attempt = team.journal.begin(*round, self.context.round, team.workers == 1, writes);
            let workers = self.context.workers.saturating_mul(team.workers).min(rayon::current_num_threads());
            let context = Context { seeds: &seeds, round: Some(&attempt), workers, ..self.context };
            let outcome = context.interpret(self.code, frame, self.body);
            team.journal.end(*round, &attempt);
            outcome?;
            if seeds.has_left(&self.context.seeds.for_iteration(*round)) {
                team.has_drawn.store(true, Relaxed);
            }
            for (merge, place, original) in carried() {
                let value = self.take(frame, place);
                frame.write(place, merge::kept(merge, value, original).map_err(at(self.site))?);
            }
            if *round == last {
                break;
            }
            *round += 1;
        }
        let addends = carried()
            .map(|(merge, place, _)| matches!(merge, Merge::Sum(_)).then(|| self.take(frame, place)))
            .collect();
        OrderedSums::add(&team.sums, task, addends, |total, addend| self.add(total, addend))
    }

    /// As the operator `+` does it, so that it streams if it must.
    fn add(&self, total: Value, addend: Value) -> Outcome<Value> {
        let work = Work::Primitive(Primitive::Binary(BinaryOp::Add));
        Ok(self.context.perform(work, self.site, &mut [total, addend])?.remove(0))
    }

    fn take(&self, frame: &mut CallFrame, place: Register) -> Value {
        frame.read(self.code, Operand { place, is_last: true })
    }
}
