//! Running a group of primitives by the plan for its inputs.

use std::sync::Arc;

use ferrodml_compiler::plan::{Freshness, Group, Plan, Step, StepAction, Task};
use ferrodml_ir::Site;
use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_kernels::cellwise::{self, Operand};
use ferrodml_kernels::{Matrix, Pool, Result, product};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Opener, Results, Value, one};
use smallvec::SmallVec;

use crate::Work;
use crate::interpreter::{Context, Outcome};
use crate::operation::at;
use crate::placement::distinct_bytes;
use crate::statistics::Done;

/// A note on a matrix that is not in memory: whether its cells are known to be finite.
struct Finite(bool);

impl Context<'_> {
    /// Replaces the inputs in `values` by the outputs.
    pub fn run_group(&self, group: &Group, values: &mut Vec<Value>) -> Outcome {
        for may_assume in [true, false] {
            let (plan, freshness) = group.plan(values, may_assume);
            if freshness != Freshness::Known {
                self.run.statistics.inspect(|statistics| statistics.count_plan(freshness == Freshness::First));
                self.run.output.planned(group, &plan);
            }
            if self.follow(group, &plan, values)? {
                break;
            }
        }
        Ok(())
    }

    /// Tells whether the plan ran to its end. If it was abandoned, `registers` has the inputs again.
    fn follow(&self, group: &Group, plan: &Plan, registers: &mut Vec<Value>) -> Outcome<bool> {
        let mut inputs = if plan.doubtful_steps > 0 { registers.clone() } else { Vec::new() };
        registers.resize(plan.registers, Value::Unset);
        for (done, step) in plan.steps.iter().enumerate() {
            if done == plan.doubtful_steps {
                inputs.clear();
            }
            let mut work = || self.take_step(step, group.site(step), registers);
            let outcome = match self.run.statistics {
                Some(statistics) => {
                    statistics.time(group.site(step), false, || plan.name_of(step), &self.run.pool, work)
                }
                None => work(),
            };
            if outcome? == Done::Abandoned {
                *registers = inputs;
                return Ok(false);
            }
        }
        let outputs: SmallVec<[_; 4]> = plan.outputs.iter().map(|&output| registers[output].clone()).collect();
        registers.clear();
        registers.extend(outputs);
        Ok(true)
    }

    fn take_step(&self, step: &Step, site: &Site, registers: &mut [Value]) -> Outcome<Done> {
        let read = |&(register, is_last): &(usize, bool)| {
            if is_last { std::mem::take(&mut registers[register]) } else { registers[register].clone() }
        };
        let mut args: SmallVec<[_; 3]> = step.args.iter().map(read).collect();
        let results = match (&step.action, &args[..]) {
            (StepAction::Block { program, .. }, _) => {
                Some(self.perform_unless_cached(Work::Block(program), site, &mut args)?)
            }
            (&StepAction::Task(Task::Primitive(primitive)), _) => {
                Some(self.perform_unless_cached(Work::Primitive(primitive), site, &mut args)?)
            }
            (StepAction::Task(Task::Require), [Value::Held(held)]) if held.here().is_none() => {
                let is_finite = match held.note::<Finite>() {
                    Some(known) => known.0,
                    None => self.has_finite_sum(&args[0], site)?,
                };
                held.attach(Arc::new(Finite(is_finite)));
                is_finite.then(|| (one(Value::Unset), Done::Computed))
            }
            (&StepAction::Task(task), _) => {
                self.run_task(task, &mut args).map_err(at(site))?.map(|result| (result, Done::Computed))
            }
        };
        let Some((results, done)) = results else { return Ok(Done::Abandoned) };
        step.outs.iter().zip(results).for_each(|(&out, result)| registers[out] = result);
        Ok(done)
    }

    /// That proves every cell finite, and can be found out wherever the matrix is.
    fn has_finite_sum(&self, matrix: &Value, site: &Site) -> Outcome<bool> {
        let sum = Work::Primitive(Primitive::Aggregate(Aggregate::Sum, Over::All));
        Ok(self.perform(sum, site, &mut [matrix.clone()])?[0].number().is_some_and(f64::is_finite))
    }

    /// These tasks run only in memory. Without them, the group may stream.
    fn run_task(&self, task: Task, args: &mut [Value]) -> Result<Option<Results>> {
        let pool = &self.run.pool;
        let is_away = |arg: &Value| matches!(arg, Value::Held(held) if held.here().is_none());
        if distinct_bytes(args) > pool.budget() / 2 && args.iter().any(is_away) {
            return Ok(None);
        }
        let mut opener = Opener::new(pool);
        args.iter_mut().try_for_each(|arg| opener.open(arg))?;
        let Some(mut result) = run_in_memory(pool, task, args)? else { return Ok(None) };
        self.hold(&mut result)?;
        Ok(Some(one(result)))
    }
}

fn run_in_memory(pool: &Pool, task: Task, args: &[Value]) -> Result<Option<Value>> {
    Ok(Some(match (task, args) {
        (Task::Int(size), _) => Value::Int(size as i64),
        (Task::Require, [Value::Bool(true)]) => Value::Unset,
        (Task::Require, [Value::Matrix(matrix)]) if matrix.is_finite() => Value::Unset,
        (Task::Sample, [Value::Matrix(Matrix::Sparse(pattern)), Value::Matrix(u), Value::Matrix(v)]) => {
            product::sampled(pool, pattern, &u.to_dense(pool)?, &v.to_dense(pool)?)?.into()
        }
        (Task::Gather, [Value::Matrix(Matrix::Sparse(pattern)), Value::Matrix(source)]) => {
            cellwise::gather(pool, pattern, Operand::Matrix(source))?.into()
        }
        (Task::Scatter, [Value::Matrix(Matrix::Sparse(pattern)), Value::Matrix(entries)]) => {
            pattern.with_values(pool, entries.to_dense(pool)?)?.into()
        }
        _ => return Ok(None),
    }))
}
