//! Ordering the steps of a plan for the lowest peak of memory.
//!
//! A plan runs stage by stage, so it makes all the large operands of a stage before it reduces any. Only the order of
//! its steps changes here, and no step does, so the results keep their bits.

use std::ops::Range;

use ferrodml_ops::Outline;

use super::graph::{Graph, Kind, Task, VertexId};
use super::steps::{Plan, PlanStep, StepAction};

/// The search keeps this many partial orders of each length, and fewer where that would take more than so many looks.
const WIDEST_BEAM: usize = 64;
const MOST_LOOKS: usize = 1 << 22;

/// Steps that stay together: one, or a pass over non-zeros with those that stand in for it.
struct Unit {
    steps: Range<usize>,
    reads: Vec<VertexId>,
    /// What it reads and could write its results over.
    overwrites: Vec<VertexId>,
    makes: Vec<VertexId>,
}

/// What the steps of a plan take and free.
pub(super) struct Demand<'a> {
    plan: &'a Plan,
    units: Vec<Unit>,
    /// For each register.
    bytes: Vec<i128>,
    makers: Vec<Option<usize>>,
    readers: Vec<Vec<usize>>,
}

/// Whether the script still needs a group's inputs is not known to its plan.
#[derive(Clone, Copy, PartialEq)]
enum Inputs {
    Kept,
    Freed,
}

/// The start of an order. Bytes count from those that were in use before it.
#[derive(Clone)]
struct Prefix {
    order: Vec<usize>,
    is_done: Vec<bool>,
    live: i128,
    peak: i128,
}

impl<'a> Demand<'a> {
    pub fn of(plan: &'a Plan, graph: &Graph, reuses_buffers: bool) -> Self {
        let (mut makers, mut readers) = (vec![None; plan.registers], vec![Vec::new(); plan.registers]);
        let (mut units, mut first) = (Vec::new(), 0);
        while let Some(step) = plan.steps.get(first) {
            let count = if let StepAction::Nonzeros { members, .. } = &step.action { 1 + members.len() } else { 1 };
            let mut reads: Vec<_> = step.args.iter().map(|arg| arg.0).collect();
            reads.sort_unstable();
            reads.dedup();
            reads.iter().for_each(|&read| readers[read].push(units.len()));
            step.outs.iter().for_each(|&out| makers[out] = Some(units.len()));
            let fits =
                |&arg: &VertexId| reuses_buffers && step.outs.iter().any(|&out| graph[out].kind == graph[arg].kind);
            let overwrites = step.read_by_rows().map(|input| step.args[input].0).filter(fits).collect();
            units.push(Unit { steps: first..first + count, reads, overwrites, makes: step.outs.clone() });
            first += count;
        }
        // A plan that may be abandoned holds on to the inputs.
        for (at, _) in units.iter().enumerate().filter(|(_, unit)| plan.steps[unit.steps.start].may_abandon()) {
            graph.ids().take_while(|&id| graph[id].task == Task::Input).for_each(|input| readers[input].push(at));
        }
        Self { plan, units, bytes: sizes(graph), makers, readers }
    }

    /// The most bytes that the steps add at once, in the order that they have.
    pub fn peak(&self) -> usize {
        usize::try_from(self.peak_of(0..self.units.len(), Inputs::Kept)).unwrap_or(usize::MAX)
    }

    /// The steps in an order with a lower peak, if one is found.
    pub fn leaner_steps(&self) -> Option<Vec<PlanStep>> {
        let (order, given) = (self.search()?, 0..self.units.len());
        let is_never_worse = self.peak_of(order.iter().copied(), Inputs::Freed) <= self.peak_of(given, Inputs::Freed);
        let steps = order.iter().flat_map(|&unit| &self.plan.steps[self.units[unit].steps.clone()]);
        is_never_worse.then(|| steps.cloned().collect())
    }

    /// A beam search over the sets of units that can have run. It is exact while the beam holds all of them.
    fn search(&self) -> Option<Vec<usize>> {
        let count = self.units.len();
        let width = (MOST_LOOKS / count.max(1).saturating_pow(3)).clamp(1, WIDEST_BEAM);
        // An order that saves less than a sixteenth is not worth the change.
        let bound = self.peak_of(0..count, Inputs::Kept) / 16 * 15;
        let mut by_length = vec![Vec::<Prefix>::new(); count + 1];
        let start = self.with_free_units(self.empty());
        by_length[start.order.len()].push(start.clone());
        for length in 0..count {
            for prefix in std::mem::take(&mut by_length[length]) {
                for unit in (0..count).filter(|&unit| self.is_ready(&prefix, unit)) {
                    let mut longer = prefix.clone();
                    self.append(&mut longer, unit, Inputs::Kept);
                    if longer.peak < bound {
                        let longer = self.with_free_units(longer);
                        offer(&mut by_length[longer.order.len()], longer, width);
                    }
                }
            }
        }
        by_length.pop()?.pop().filter(|whole| whole.peak < bound).map(|whole| whole.order)
    }

    /// No order gains by putting off a unit that neither raises the peak nor leaves more in memory.
    fn with_free_units(&self, mut prefix: Prefix) -> Prefix {
        for unit in 0..self.units.len() {
            if self.is_ready(&prefix, unit) {
                let (during, after) = self.change(&prefix, unit, Inputs::Kept);
                if after <= 0 && prefix.live + during <= prefix.peak {
                    self.append(&mut prefix, unit, Inputs::Kept);
                }
            }
        }
        prefix
    }

    fn empty(&self) -> Prefix {
        Prefix { order: Vec::new(), is_done: vec![false; self.units.len()], live: 0, peak: 0 }
    }

    fn peak_of(&self, order: impl Iterator<Item = usize>, inputs: Inputs) -> i128 {
        let mut prefix = self.empty();
        order.for_each(|unit| self.append(&mut prefix, unit, inputs));
        prefix.peak
    }

    fn is_ready(&self, prefix: &Prefix, unit: usize) -> bool {
        let is_made = |&read: &VertexId| self.makers[read].is_none_or(|maker| prefix.is_done[maker]);
        !prefix.is_done[unit] && self.units[unit].reads.iter().all(is_made)
    }

    fn append(&self, prefix: &mut Prefix, unit: usize, inputs: Inputs) {
        let (during, after) = self.change(prefix, unit, inputs);
        (prefix.peak, prefix.live) = (prefix.peak.max(prefix.live + during), prefix.live + after);
        prefix.is_done[unit] = true;
        prefix.order.push(unit);
    }

    /// The bytes that a unit adds while it runs, and once it has run.
    fn change(&self, prefix: &Prefix, unit: usize, inputs: Inputs) -> (i128, i128) {
        let is_spent = |&&value: &&VertexId| {
            (inputs == Inputs::Freed || self.makers[value].is_some())
                && self.readers[value].iter().all(|&reader| reader == unit || prefix.is_done[reader])
                && !self.plan.outputs.contains(&value)
        };
        let spent = |values: &[VertexId]| values.iter().filter(is_spent).map(|&value| self.bytes[value]).sum::<i128>();
        let Unit { reads, overwrites, makes, .. } = &self.units[unit];
        let made: i128 = makes.iter().map(|&value| self.bytes[value]).sum();
        ((made - spent(overwrites)).max(0), made - spent(reads))
    }
}

/// Keeps the best `width` prefixes, and only one for each set of units.
fn offer(beam: &mut Vec<Prefix>, prefix: Prefix, width: usize) {
    let rank = |own: &Prefix| (own.peak, own.live);
    match beam.iter().position(|own| own.live == prefix.live && own.is_done == prefix.is_done) {
        Some(at) if beam[at].peak <= prefix.peak => return,
        Some(at) => _ = beam.remove(at),
        None => {}
    }
    beam.insert(beam.partition_point(|own| rank(own) <= rank(&prefix)), prefix);
    beam.truncate(width);
}

/// The estimated bytes of each vertex.
fn sizes(graph: &Graph) -> Vec<i128> {
    let mut bytes = vec![0; graph.vertices.len()];
    for (id, vertex) in graph.iter() {
        let entries = vertex.args.iter().find(|&&arg| graph[arg].kind == Kind::Entries);
        bytes[id] = match (vertex.kind, entries) {
            (Kind::Scalar | Kind::Bounds, _) => 0,
            (Kind::Matrix(matrix), _) => Outline::new(matrix.shape, matrix.nonzeros).bytes() as i128,
            (Kind::Entries, Some(&other)) => bytes[other],
            // Its first argument is the pattern.
            (Kind::Entries, None) => graph[vertex.args[0]].kind.stored() as i128 * size_of::<f64>() as i128,
        };
    }
    bytes
}
