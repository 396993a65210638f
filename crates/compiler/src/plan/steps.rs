//! A plan: steps on numbered registers, each of which is emptied at its last use.

use std::sync::{Arc, OnceLock};

use ferrodml_kernels::block::{BlockProgram, InputId};

use super::Member;
use super::graph::{Graph, Task, VertexId};
use super::ordering::Demand;

#[derive(Debug)]
pub struct Plan {
    pub steps: Vec<PlanStep>,
    /// The group's inputs are in the first ones.
    pub registers: usize,
    pub outputs: Vec<VertexId>,
    /// After this many steps the plan can no longer be abandoned.
    pub doubtful_steps: usize,
    /// What was planned, for explaining it; nothing if the group runs as written.
    pub(super) graph: Option<Graph>,
    /// The most bytes that its steps are expected to add at once.
    pub(super) peak: usize,
    leaner: OnceLock<Option<Arc<Plan>>>,
}

#[derive(Clone, Debug)]
pub struct PlanStep {
    pub action: StepAction,
    /// Each register, and whether this is its last use.
    pub args: Vec<(VertexId, bool)>,
    pub outs: Vec<VertexId>,
    pub(super) origin: usize,
}

#[derive(Clone, Debug)]
pub enum StepAction {
    Task(Task),
    Block {
        program: BlockProgram,
        members: Vec<VertexId>,
    },
    /// A pass over the non-zeros of a pattern. A step for each member follows, which is taken only if the pass declines.
    Nonzeros {
        program: BlockProgram,
        members: Vec<VertexId>,
    },
}

impl PlanStep {
    pub(super) fn new(action: StepAction, args: &[VertexId], outs: Vec<VertexId>, origin: usize) -> Self {
        Self { action, args: args.iter().map(|&arg| (arg, false)).collect(), outs, origin }
    }

    /// Lets a block overwrite the inputs that it is the last to read.
    fn reuse_buffers(&mut self) {
        let spent = self.read_by_rows().filter(|&input| self.args[input].1).collect();
        if let StepAction::Block { program, .. } = &mut self.action {
            program.spent_inputs = spent;
        }
    }

    /// The inputs of a block that it is done with tile by tile.
    pub(super) fn read_by_rows(&self) -> impl Iterator<Item = InputId> {
        InputId::below(self.args.len())
            .filter(|&input| matches!(&self.action, StepAction::Block { program, .. } if !program.reads_whole(input)))
    }

    pub(super) fn may_abandon(&self) -> bool {
        matches!(self.action, StepAction::Task(task) if task.may_abandon())
    }
}

impl Plan {
    pub(super) fn as_written(inputs: usize, members: &[Member], outputs: &[usize]) -> Self {
        let ids = |numbers: &[usize]| numbers.iter().copied().map(VertexId).collect::<Vec<_>>();
        let step = |(origin, member): (usize, &Member)| {
            PlanStep::new(
                StepAction::Task(Task::Primitive(member.primitive)),
                &ids(&member.args),
                vec![VertexId(inputs + origin)],
                origin,
            )
        };
        Self::of_steps(members.iter().enumerate().map(step).collect(), inputs + members.len(), &ids(outputs))
    }

    pub(super) fn new(steps: Vec<PlanStep>, graph: Graph, reuses_buffers: bool) -> Self {
        let mut plan = Self::of_steps(steps, graph.vertices.len(), &graph.outputs);
        plan.steps.iter_mut().filter(|_| reuses_buffers).for_each(PlanStep::reuse_buffers);
        Self { peak: Demand::of(&plan, &graph, reuses_buffers).peak(), graph: Some(graph), ..plan }
    }

    /// The same steps in an order with a lower peak, if there is one. It is looked for when it is first wanted.
    pub(super) fn leaner(&self, reuses_buffers: bool) -> Option<Arc<Self>> {
        let search = || {
            let steps = Demand::of(self, self.graph.as_ref()?, reuses_buffers).leaner_steps()?;
            let mut graph = self.graph.clone()?;
            graph.fired("lowest-peak");
            Some(Arc::new(Self::new(steps, graph, reuses_buffers)))
        };
        self.leaner.get_or_init(search).clone()
    }

    fn of_steps(mut steps: Vec<PlanStep>, registers: usize, outputs: &[VertexId]) -> Self {
        let mut is_needed = vec![false; registers];
        outputs.iter().for_each(|&output| is_needed[output] = true);
        for (register, is_last) in steps.iter_mut().rev().flat_map(|step| step.args.iter_mut().rev()) {
            *is_last = !std::mem::replace(&mut is_needed[*register], true);
        }
        let doubtful_steps = steps.iter().rposition(PlanStep::may_abandon).map_or(0, |last| last + 1);
        Self {
            steps,
            registers,
            outputs: outputs.to_vec(),
            doubtful_steps,
            graph: None,
            peak: 0,
            leaner: OnceLock::new(),
        }
    }
}
