//! Running the iterations of a `parfor` side by side, on the threads that the kernels use.

mod merge;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use ferrodml_compiler::bytecode::{Address, Code, Operand, Place, Word};
use ferrodml_ir::{Diagnostic, Merge, Range, Site};
use ferrodml_ops::Value;
use merge::OrderedSums;
use rayon::prelude::*;

use crate::frame::Frame;
use crate::interpreter::{Context, Outcome};
use crate::lock;
use crate::operation::at;

/// Iterations are dealt out in at most this many runs, whatever the number of threads.
const MOST_TASKS: u64 = 256;

pub(crate) struct ParFor<'a> {
    pub context: Context<'a>,
    pub code: &'a Code,
    pub frame: &'a Frame,
    pub body: Address,
    pub index: Word,
    pub merges: &'a [Merge],
    /// Where the body has the carried values.
    pub places: &'a [Place],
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
}

impl ParFor<'_> {
    /// Replaces the range and the carried values in `values` by the merged results.
    pub fn run(&self, values: &mut Vec<Value>) -> Outcome {
        let originals = values.split_off(3);
        let range = Range::from_values(values);
        let team = Team {
            range,
            task_rounds: range.rounds.div_ceil(MOST_TASKS),
            originals: &originals,
            next_task: 0.into(),
            sums: OrderedSums::new(&originals).into(),
            failure: None.into(),
            end: range.rounds.into(),
            has_drawn: false.into(),
        };
        let workers = range.rounds.min(rayon::current_num_threads() as u64) as usize;
        let versions: Vec<_> = (0..workers).into_par_iter().with_max_len(1).map(|_| self.work(&team)).collect();
        if let Some((_, failure)) = lock(&team.failure).take() {
            return Err(failure);
        }
        if team.has_drawn.into_inner() {
            self.context.seeds.next();
        }
        let pool = &self.context.run.pool;
        *values = lock(&team.sums).take();
        for mut version in versions {
            for (position, merge) in self.merges.iter().enumerate() {
                if let Merge::Changes(_) = merge {
                    let (merged, changed) =
                        (std::mem::take(&mut values[position]), std::mem::take(&mut version[position]));
                    values[position] =
                        merge::changes(pool, merged, &originals[position], changed).map_err(at(self.site))?;
                }
            }
        }
        Ok(())
    }

    /// Takes tasks until none is left, and gives this worker's version of the carried values.
    fn work(&self, team: &Team) -> Vec<Value> {
        let mut frame = self.frame.clone();
        self.places.iter().zip(team.originals).for_each(|(&place, original)| frame.write(place, original.clone()));
        loop {
            let task = team.next_task.fetch_add(1, Relaxed);
            let mut round = task.saturating_mul(team.task_rounds);
            if round >= team.end.load(Relaxed) {
                return self.places.iter().map(|&place| self.take(&mut frame, place)).collect();
            }
            if let Err(failure) = self.run_task(team, task, &mut round, &mut frame) {
                let mut earliest = lock(&team.failure);
                if team.end.fetch_min(round, Relaxed) > round || earliest.is_none() {
                    *earliest = Some((round, failure));
                }
                return Vec::new();
            }
        }
    }

    fn run_task(&self, team: &Team, task: u64, round: &mut u64, frame: &mut Frame) -> Outcome {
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
            Context { seeds: &seeds, ..self.context }.interpret(self.code, frame, self.body)?;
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
        OrderedSums::add(&team.sums, pool, task, addends).map_err(at(self.site))
    }

    fn take(&self, frame: &mut Frame, place: Place) -> Value {
        frame.read(self.code, Operand { place, is_last: true })
    }
}
