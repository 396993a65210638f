//! Tracing loops. In a round, what the loop changes is traced as a variable, so that like rounds have equal traces.
//!
//! The variables of a loop are the values that it carries, then the state of the seeds, and then, in a `parfor`, the
//! partial sum of each carried value. A `parfor` is traced as the `for` loop that adds in the same order.

use std::collections::BTreeMap;
use std::sync::Arc;

use ferrodml_compiler::bytecode::{Register, Word};
use ferrodml_ir::Merge;
use ferrodml_kernels::{BinaryOp, Shape};
use ferrodml_ops::Range;
use ferrodml_ops::primitive::{Extent, Primitive};
use ferrodml_ops::{Builtin, Type, Value};

use super::{Peek, State, Tracer};
use ferrodml_lineage::Seeds;
use ferrodml_lineage::graph::{Level, Maker, Trace};
use ferrodml_lineage::history::History;
use ferrodml_lineage::operator::{Operator, Own};
use ferrodml_lineage::patch::{INDEX, Key, ROUND, STEP};

/// What is fixed when a loop starts.
struct Start {
    level: Level,
    places: Box<[Register]>,
    /// Of the carried values, the seeds, and the index and its step if there are those.
    initial: Vec<(Key, Trace)>,
    range: Option<Range>,
    /// For a `parfor`, the rule and the kind of each carried value.
    merges: Option<Vec<(Merge, Kind)>>,
}

type Kind = (Type, Option<Shape>);

fn kind_of(value: &Value) -> Kind {
    (value.type_of(), value.shape())
}

impl Start {
    fn seeds_key(&self) -> Key {
        self.places.len() as Key
    }

    fn partial_sum_key(&self, carried: usize) -> Key {
        self.seeds_key() + 1 + carried as Key
    }
}

/// A loop that is under way.
pub struct Scope {
    start: Arc<Start>,
    history: History,
    round: u64,
    /// The state of the seeds at the start of the round.
    seeds: i64,
    /// In a worker of a `parfor`, how many rounds a task has.
    task_rounds: u64,
    /// The tasks that the workers have finished, by their last rounds.
    tasks: BTreeMap<u64, History>,
}

impl Scope {
    fn new(start: Arc<Start>, maker: &Maker, seeds: i64) -> Self {
        Self { start, history: History::new(&maker.meter), round: 0, seeds, task_rounds: 1, tasks: BTreeMap::new() }
    }

    /// The same loop, for a worker of it.
    pub fn for_worker(&self, maker: &Maker) -> Self {
        Self::new(self.start.clone(), maker, self.seeds)
    }

    /// The carried values and the seeds after the rounds so far.
    fn results(&self, maker: &mut Maker) -> Vec<Trace> {
        let (seeds, mut initial) = (self.start.places.len(), self.start.initial.clone());
        // A loop that draws nothing must not seem to change with each round of the loops around it.
        let has_drawn = self.history.has_assigned(seeds as Key);
        let unused = (!has_drawn).then(|| std::mem::replace(&mut initial[seeds].1, Trace::UNSET));
        let mut results = self.history.results(maker, &initial, seeds + 1);
        unused.into_iter().for_each(|before| results[seeds] = before);
        results
    }

    /// `trace` without this loop's variables: with what they stand for in the round at hand.
    pub fn resolve(&self, maker: &mut Maker, trace: Trace) -> Trace {
        let Start { level, range, merges, initial, .. } = &*self.start;
        if trace.level() != *level {
            return trace;
        }
        // No round of a `parfor` sees what another wrote.
        let so_far = if merges.is_some() {
            initial.iter().map(|(_, trace)| trace.clone()).collect()
        } else {
            self.results(maker)
        };
        let partial_sum = maker.unknown("the sum that one worker of a `parfor` had reached");
        maker.substitute(&trace, *level, &|key| match (key, range) {
            (INDEX, Some(range)) => Trace::int(range.index(self.round)),
            (ROUND, _) => Trace::int(self.round as i64),
            _ if key == self.start.seeds_key() => Trace::int(self.seeds),
            _ if key < self.start.seeds_key() => so_far[key as usize].clone(),
            _ => partial_sum.clone(),
        })
    }
}

impl State {
    pub fn enter_loop(&mut self, peek: &mut Peek, places: &[Register], index: Option<Word>, merges: Option<&[Merge]>) {
        self.maker.level += 1;
        let level = self.maker.level;
        let values: Vec<_> = places.iter().map(|&place| peek.value(place)).collect();
        let carried = places.iter().zip(&values).map(|(&place, value)| self.trace_of(place, value));
        let mut initial: Vec<_> = (0..).zip(carried.chain([self.seeds.clone()])).collect();
        let range = index.map(|first| {
            let words = [first, first + 1, first + 2].map(Register::Int);
            let values = words.map(|word| peek.value(word));
            initial.extend([(INDEX, 0), (STEP, 1)].map(|(key, at)| (key, self.trace_of(words[at], &values[at]))));
            self.set(words[0], Trace::Variable(level, INDEX));
            Range::from_values(&values)
        });
        let merges = merges.map(|merges| merges.iter().cloned().zip(values.iter().map(kind_of)).collect());
        let start = Arc::new(Start { level, places: places.into(), initial, range, merges });
        self.scopes.push(Scope::new(start.clone(), &self.maker, self.seeds_state));
        if start.merges.is_none() {
            self.begin_round(&start);
        }
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a loop is under way")
    }

    fn begin_round(&mut self, start: &Start) {
        (0..).zip(&start.places).for_each(|(key, &place)| self.set(place, Trace::Variable(start.level, key)));
        self.seeds = Trace::Variable(start.level, start.seeds_key());
    }

    /// For the last round of a task of a `parfor`, gives that round's number and the history of the task.
    pub fn end_round(&mut self, peek: &mut Peek) -> Option<(u64, History)> {
        let (start, round, task_rounds) = (self.scope().start.clone(), self.scope().round, self.scope().task_rounds);
        let is_last = start.range.is_some_and(|range| round + 1 == range.rounds);
        let ends_task = start.merges.is_some() && (is_last || (round + 1).is_multiple_of(task_rounds));
        let mut sets = Vec::with_capacity(start.places.len() + 1);
        for (carried, &place) in start.places.iter().enumerate() {
            let value = peek.value(place);
            let (key, trace) = (carried as Key, self.trace_of(place, &value));
            sets.push(match start.merges.as_ref().map(|merges| &merges[carried]) {
                Some((Merge::Sum(_), _)) if ends_task => {
                    let add = Operator::Primitive(Primitive::Binary(BinaryOp::Add));
                    (key, self.maker.apply(add, vec![Trace::Variable(start.level, key), trace]))
                }
                Some((Merge::Sum(_), _)) => (start.partial_sum_key(carried), trace),
                // What cannot be merged is lost.
                Some((Merge::Changes(_), (_, None))) => continue,
                Some((Merge::Changes(_), kind)) if *kind != kind_of(&value) => (key, start.initial[carried].1.clone()),
                _ => (key, trace),
            });
        }
        if start.merges.is_none() {
            sets.push((start.seeds_key(), self.seeds.clone()));
            self.begin_round(&start);
        }
        let scope = self.scopes.last_mut().expect("a loop is under way");
        scope.history.add(&mut self.patches, start.level, sets);
        (scope.round, scope.seeds) = (round + 1, self.seeds_state);
        ends_task.then(|| (round, std::mem::replace(&mut scope.history, History::new(&self.maker.meter))))
    }

    pub fn add_task(&mut self, last_round: u64, history: History) {
        self.scope().tasks.insert(last_round, history);
    }

    pub fn leave_loop(&mut self) {
        let mut scope = self.scopes.pop().expect("a loop is under way");
        self.maker.level -= 1;
        std::mem::take(&mut scope.tasks).into_values().for_each(|task| scope.history.append(task));
        let mut results = scope.results(&mut self.maker);
        let seeds = results.pop().expect("the seeds come last");
        if self.maker.level == 0 {
            self.seeds = Trace::int(self.seeds_state);
        } else if scope.start.merges.is_none() {
            self.seeds = seeds;
        }
        scope.start.places.iter().zip(results).for_each(|(&place, trace)| self.set(place, trace));
    }
}

impl Tracer<'_> {
    /// A worker begins a round of its `parfor`, which draws from `seeds`.
    pub fn begin_parallel_round(&self, round: u64, task_rounds: u64, seeds: &Seeds) {
        let state = &mut *self.state();
        let scope = state.scope();
        (scope.round, scope.task_rounds) = (round, task_rounds);
        let start = scope.start.clone();
        state.begin_round(&start);
        for (carried, (merge, _)) in start.merges.iter().flatten().enumerate() {
            let trace = match merge {
                Merge::Changes(_) => continue,
                Merge::Sum(_) if round.is_multiple_of(task_rounds) => {
                    zeros_like(&mut state.maker, &start.initial[carried].1)
                }
                Merge::Sum(_) => Trace::Variable(start.level, start.partial_sum_key(carried)),
            };
            state.set(start.places[carried], trace);
        }
        let fork = vec![start.initial[start.places.len()].1.clone(), Trace::Variable(start.level, ROUND)];
        (state.seeds, state.seeds_state) = (state.maker.apply(Operator::Own(Own::ForkSeeds), fork), seeds.state());
    }
}

fn zeros_like(maker: &mut Maker, matrix: &Trace) -> Trace {
    let size = |extent| maker.apply(Operator::Primitive(Primitive::Extent(extent)), vec![matrix.clone()]);
    let [rows, cols] = [Extent::Rows, Extent::Cols].map(size);
    maker.call(Builtin::Matrix, vec![("data", Trace::int(0)), ("rows", rows), ("cols", cols)])
}
