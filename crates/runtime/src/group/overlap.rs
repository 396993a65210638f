//! Starting the later remote jobs of a plan beside the one whose turn it is. Steps have no effects, and their errors
//! wait for their turn.

use ferrodml_compiler::plan::{PlanStep, StepAction, Task};
use ferrodml_kernels::aggregate::Over;
use ferrodml_kernels::block::Output;
use ferrodml_kernels::interrupt;
use ferrodml_ops::Value;
use ferrodml_ops::primitive::Primitive;
use rayon::prelude::*;

use crate::interpreter::{Context, Outcome};
use crate::places::is_in_cluster;
use crate::statistics::Done;

/// A step that has run before its turn: its place in the plan, how it went, and the registers that it left.
pub(super) type Early = (usize, Outcome<Done>, Vec<Value>);

/// Whether it waits for a cluster, and has its arguments. Results of rows are lazy there, and take no job.
fn is_ready_job(step: &PlanStep, registers: &[Value]) -> bool {
    let is_merged = match &step.action {
        StepAction::Block { program, .. } => program.outputs.iter().any(|output| !matches!(output, Output::Rows(_))),
        StepAction::Task(Task::Primitive(primitive)) => {
            matches!(primitive, Primitive::Aggregate(_, Over::All | Over::Columns) | Primitive::Product([true, _]))
        }
        _ => false,
    };
    let args = || step.args.iter().map(|&(register, _)| &registers[register]);
    is_merged && args().all(|arg| !matches!(arg, Value::Unset)) && args().any(is_in_cluster)
}

impl Context<'_> {
    /// If `steps[next]` is a job, and later ones are ready too, it runs them all at once by `take_step`.
    pub(super) fn run_jobs_at_once(
        &self,
        (steps, next): (&[PlanStep], usize),
        registers: &mut [Value],
        early: &mut Vec<Early>,
        take_step: impl Fn(&Context, &PlanStep, &mut [Value]) -> Outcome<Done> + Sync,
    ) {
        let is_open = |&at: &usize| early.iter().all(|(done, ..)| *done != at) && is_ready_job(&steps[at], registers);
        if !is_open(&next) {
            return;
        }
        // The steps after such a pass may be skipped.
        let sure = (next..steps.len()).take_while(|&at| !matches!(steps[at].action, StepAction::Nonzeros { .. }));
        let jobs: Vec<_> = sure.filter(is_open).take(rayon::current_num_threads() / self.workers).collect();
        if jobs.len() < 2 {
            return;
        }
        interrupt::require_team();
        let mut copies = vec![vec![Value::Unset; registers.len()]; jobs.len()];
        for (copy, &at) in copies.iter_mut().zip(&jobs) {
            steps[at].args.iter().for_each(|&(register, _)| copy[register] = registers[register].clone());
        }
        // A job caches what a register still holds.
        for (at, &(register, is_last)) in jobs.iter().flat_map(|&at| steps[at].args.iter().map(move |arg| (at, arg))) {
            let reads = |between: usize| steps[between].args.iter().any(|arg| arg.0 == register);
            if is_last && (next..at).all(|between| jobs.contains(&between) || !reads(between)) {
                registers[register] = Value::Unset;
            }
        }
        let context = Context { workers: self.workers * jobs.len(), ..*self };
        let run = |(at, mut copy): (usize, Vec<Value>)| (at, take_step(&context, &steps[at], &mut copy), copy);
        early.par_extend(jobs.into_par_iter().zip(copies).with_max_len(1).map(run));
    }
}
