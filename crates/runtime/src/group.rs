//! Running a group of primitives by the plan for its inputs.

use ferrodml_compiler::plan::{Freshness, Group, Plan, Step, StepAction, Task};
use ferrodml_kernels::block::{self, Input, Output, Program};
use ferrodml_kernels::cellwise::{self, Operand};
use ferrodml_kernels::{Matrix, Pool, Result, product};
use ferrodml_ops::Value;
use smallvec::SmallVec;

use crate::interpreter::{Context, Outcome};
use crate::operation::{at, references};

type Values = SmallVec<[Value; 3]>;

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
            let mut work = || perform(&self.run.pool, step, registers);
            let outcome = match self.run.statistics {
                Some(statistics) => {
                    statistics.time(group.site(step), false, || plan.name_of(step), &self.run.pool, work)
                }
                None => work(),
            };
            if outcome.map_err(at(group.site(step)))?.is_none() {
                *registers = inputs;
                return Ok(false);
            }
        }
        let outputs: SmallVec<[_; 4]> = plan.outputs.iter().map(|&output| registers[output].clone()).collect();
        registers.clear();
        registers.extend(outputs);
        Ok(true)
    }
}

/// Nothing if what the plan assumed does not hold.
fn perform(pool: &Pool, step: &Step, registers: &mut [Value]) -> Result<Option<()>> {
    let read = |&(register, is_last): &(usize, bool)| {
        if is_last { std::mem::take(&mut registers[register]) } else { registers[register].clone() }
    };
    let args: Values = step.args.iter().map(read).collect();
    match &step.action {
        StepAction::Task(task) => Ok(run_task(pool, *task, &args)?.map(|result| registers[step.outs[0]] = result)),
        StepAction::Block { program, .. } => {
            step.outs.iter().zip(run_block(pool, program, args)?).for_each(|(&out, result)| registers[out] = result);
            Ok(Some(()))
        }
    }
}

fn run_task(pool: &Pool, task: Task, args: &[Value]) -> Result<Option<Value>> {
    Ok(Some(match (task, args) {
        (Task::Primitive(primitive), _) => primitive.run(pool, &references(args))?,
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

fn run_block(pool: &Pool, program: &Program, args: Values) -> Result<impl Iterator<Item = Value>> {
    let input = |value| match value {
        Value::Matrix(matrix) => Input::Matrix(matrix),
        scalar => Input::Scalar(scalar.number().expect("a plan is made for numbers and matrices")),
    };
    let results = block::run(pool, program, &mut args.into_iter().map(input).collect::<Vec<_>>())?;
    Ok(program.outputs.iter().zip(results).map(|(output, result)| match output {
        Output::Total(..) => result.cells()[0].into(),
        _ => result.into(),
    }))
}
