//! Running a group of primitives by the plan for its inputs.

mod destination;
mod overlap;
mod sparse;
mod tasks;

use destination::Destination;
use ferrodml_compiler::plan::{Freshness, Group, Plan, PlanStep, Safeguard, StepAction, Task, VertexId};
use ferrodml_ir::Site;
use ferrodml_kernels::block::{BlockProgram, Inset};
use ferrodml_ops::{Value, one};
use overlap::Early;
use smallvec::SmallVec;
use tasks::Proof;

use crate::Work;
use crate::interpreter::{Context, Outcome};
use crate::operation::at;
use crate::places::is_in_cluster;
use crate::statistics::Done;

impl Context<'_> {
    /// Replaces the inputs in `values` by the outputs.
    pub fn run_group(&self, group: &Group, values: &mut Vec<Value>) -> Outcome {
        let destination = self.destination(group, &values[group.input_count()..]);
        let mut target = values.drain(group.input_count()..).next();
        self.run_plans(group, (destination, &mut target), values)?;
        values.extend(target);
        Ok(())
    }

    fn run_plans(
        &self,
        group: &Group,
        (destination, target): (Option<Destination>, &mut Option<Value>),
        values: &mut Vec<Value>,
    ) -> Outcome {
        let mut safeguard = match values.iter().any(is_elsewhere) {
            // A safeguard asks for extremes, which cost a round trip and which a site may refuse.
            true if values.iter().any(Value::is_at_sites) => None,
            true => Some(Safeguard::Probes),
            false => Some(Safeguard::Cheapest),
        };
        let mut proof = Proof::ByFactors;
        loop {
            let (plan, freshness) = group.plan(values, safeguard, &self.run.pool);
            if freshness != Freshness::Known {
                self.run.statistics.inspect(|statistics| statistics.count_plan(freshness == Freshness::First));
                self.run.output.planned(group, &plan);
            }
            let Some(step) = self.follow(group, &plan, (proof, destination, target), values)? else { return Ok(()) };
            safeguard = match (&step.action, safeguard) {
                (StepAction::Task(Task::RequireNoCancellation), _) => Some(Safeguard::Precision),
                (StepAction::Task(Task::PreciseChain { .. }), Some(Safeguard::Cheapest)) => Some(Safeguard::Probes),
                (StepAction::Task(Task::RequireFinite), _) if proof == Proof::ByFactors => {
                    proof = Proof::ByCells;
                    safeguard
                }
                _ => None,
            };
        }
    }

    /// Gives the step at which the plan was abandoned, if it was. Then `registers` has the inputs again.
    fn follow<'p>(
        &self,
        group: &Group,
        plan: &'p Plan,
        (proof, destination, target): (Proof, Option<Destination>, &mut Option<Value>),
        registers: &mut Vec<Value>,
    ) -> Outcome<Option<&'p PlanStep>> {
        let mut inputs = if plan.doubtful_steps > 0 { registers.clone() } else { Vec::new() };
        registers.resize(plan.registers, Value::Unset);
        let timed =
            |context: &Context, step: &PlanStep, inset: Option<(Inset, &mut Value)>, registers: &mut [Value]| {
                let work = || context.take_step(step, group.site(step), (proof, inset), registers);
                match self.run.statistics {
                    Some(statistics) => {
                        statistics.time(&group.sites(plan, step), false, || plan.name_of(step), &self.run.pool, work)
                    }
                    None => work(),
                }
            };
        let has_backends = !self.run.resources.backends.is_empty();
        let (overlaps, mut early) = (group.overlaps() && destination.is_none(), Vec::<Early>::new());
        let (mut has_cluster, mut has_news) = (has_backends && registers.iter().any(is_in_cluster), true);
        let mut steps = plan.steps.iter().enumerate();
        while let Some((done, step)) = steps.next() {
            let is_open = |at: &usize| early.iter().all(|(done, ..)| done != at);
            // Small work has no choice to make.
            let context = if has_cluster && (has_news || step.args.iter().any(|arg| is_held(&registers[arg.0]))) {
                let later = (done + 1..plan.steps.len()).filter(is_open).map(|at| &plan.steps[at]);
                self.look_along_plan((step, group.site(step)), later, registers)
            } else {
                *self
            };
            if done >= plan.doubtful_steps {
                inputs.clear();
                if overlaps && has_cluster {
                    let take_step =
                        |context: &Context, step: &PlanStep, own: &mut [Value]| timed(context, step, None, own);
                    self.run_jobs_at_once((&plan.steps, done), registers, &mut early, take_step);
                }
            }
            let outcome = match early.iter().position(|(at, ..)| *at == done).map(|found| early.swap_remove(found)) {
                Some((_, outcome, mut left)) => {
                    step.args.iter().filter(|arg| arg.1).for_each(|&(register, _)| registers[register] = Value::Unset);
                    step.outs.iter().for_each(|&out| registers[out] = std::mem::take(&mut left[out]));
                    outcome
                }
                None => {
                    let inset = destination.and_then(|destination| destination.inset(plan, step)).zip(target.as_mut());
                    timed(&context, step, inset, registers)
                }
            };
            if has_backends {
                has_news = step.outs.iter().any(|&out| is_held(&registers[out]));
                has_cluster |= step.outs.iter().any(|&out| is_in_cluster(&registers[out]));
            }
            match (outcome?, &step.action) {
                (Done::Abandoned, StepAction::Nonzeros { .. }) => {}
                (Done::Abandoned, _) => {
                    *registers = inputs;
                    return Ok(Some(step));
                }
                (_, StepAction::Nonzeros { members, .. }) => {
                    let spent =
                        steps.by_ref().take(members.len()).flat_map(|(_, skipped)| &skipped.args).filter(|arg| arg.1);
                    spent.for_each(|&(register, _)| registers[register] = Value::Unset);
                }
                _ => {}
            }
        }
        let outputs: SmallVec<[_; 4]> = plan.outputs.iter().map(|&output| registers[output].clone()).collect();
        registers.clear();
        registers.extend(outputs);
        Ok(None)
    }

    fn take_step(
        &self,
        step: &PlanStep,
        site: &Site,
        (proof, inset): (Proof, Option<(Inset, &mut Value)>),
        registers: &mut [Value],
    ) -> Outcome<Done> {
        let read = |&(register, is_last): &(VertexId, bool)| {
            if is_last { std::mem::take(&mut registers[register]) } else { registers[register].clone() }
        };
        let mut args: SmallVec<[_; 3]> = step.args.iter().map(read).collect();
        let (results, done) = match step.action {
            StepAction::Block { ref program, .. } if let Some((inset, target)) = inset => {
                args.extend(inset.target.map(|_| std::mem::take(target)));
                let inset = Some(inset);
                let outcome = self.perform_unless_cached(
                    Work::Block(&BlockProgram { inset, ..program.clone() }),
                    site,
                    &mut args,
                )?;
                if let Some(input) = inset.and_then(|inset| inset.target) {
                    *target = std::mem::take(&mut args[input.0]);
                    self.hold(target).map_err(at(site))?;
                }
                outcome
            }
            StepAction::Block { ref program, .. } => {
                self.perform_unless_cached(Work::Block(program), site, &mut args)?
            }
            StepAction::Task(Task::Primitive(primitive)) => {
                self.perform_unless_cached(Work::Primitive(primitive), site, &mut args)?
            }
            StepAction::Nonzeros { ref program, .. } => {
                match self.run_on_nonzeros(program, &mut args).map_err(at(site))? {
                    Some(results) => (results, Done::Computed),
                    None => return Ok(Done::Abandoned),
                }
            }
            StepAction::Task(Task::UpdateRows(op)) => (self.update_rows(op, site, &mut args)?, Done::Computed),
            StepAction::Task(task) => match self.run_task(task, site, proof, &mut args)? {
                Some(result) => (one(result), Done::Computed),
                None => return Ok(Done::Abandoned),
            },
        };
        step.outs.iter().zip(results).for_each(|(&out, result)| registers[out] = result);
        Ok(done)
    }
}

fn is_held(value: &Value) -> bool {
    matches!(value, Value::Held(_))
}

fn is_elsewhere(value: &Value) -> bool {
    matches!(value, Value::Held(held) if held.here().is_none())
}
