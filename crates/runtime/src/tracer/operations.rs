//! Running an operation, and giving its results their traces.

use ferrodml_compiler::bytecode::{Action, Code, Mark, Operation};
use ferrodml_compiler::plan::Group;
use ferrodml_ir::Op;
use ferrodml_ops::Value;

use super::{Peek, Tracer};
use crate::call_frame::CallFrame;
use crate::interpreter::{Context, Outcome};
use crate::operation::at;
use ferrodml_lineage::graph::{Derivation, Maker, Trace};
use ferrodml_lineage::operator::Operator;

/// An operation that is about to run.
pub(super) struct TracedOperation<'a> {
    pub context: Context<'a>,
    pub tracer: &'a Tracer<'a>,
    pub peek: Peek<'a>,
    pub operation: &'a Operation,
    /// They are dropped before it runs, so that it can still write in place.
    pub values: Vec<Value>,
}

impl Context<'_> {
    pub fn operate_traced(
        &self,
        tracer: &Tracer,
        code: &Code,
        frame: &mut CallFrame,
        operation: &Operation,
    ) -> Outcome {
        let mut peek = Peek { code, frame };
        let values: Vec<_> = operation.args.iter().map(|arg| peek.value(arg.place)).collect();
        let mut state = tracer.state();
        state.catch_up(self.seeds);
        let args = operation.args.iter().zip(&values).map(|(arg, value)| state.trace_of(arg.place, value)).collect();
        drop(state);
        let results = TracedOperation { context: *self, tracer, peek, operation, values }.follow(args)?;
        let mut state = tracer.state();
        operation.outs.iter().zip(results).for_each(|(&place, trace)| state.set(place, trace));
        state.maker.meter.settle(&self.run.pool).map_err(at(&operation.site))
    }
}

impl TracedOperation<'_> {
    pub fn run(&mut self) -> Outcome {
        self.values.clear();
        self.context.operate(self.peek.code, self.peek.frame, self.operation)
    }

    /// After the operation has run.
    pub fn result(&mut self, position: usize) -> Value {
        self.operation.outs.get(position).map_or(Value::Unset, |&place| self.peek.value(place))
    }

    /// Runs the operation, and gives the traces of its results.
    fn follow(&mut self, mut args: Vec<Trace>) -> Outcome<Vec<Trace>> {
        let tracer = self.tracer;
        match &self.operation.action {
            Action::Mark(mark) => self.mark(mark),
            Action::Transfer => return self.run().map(|()| args),
            Action::Condition => self.run()?,
            Action::Recall(_) | Action::Unpack | Action::Remember => unreachable!("a traced loop is not cached"),
            Action::Lend(_) => unreachable!("a traced run proves no value to be a list"),
            Action::Range => {
                let has_step = !matches!(self.values[2], Value::Unset);
                let is_fraction = |position: usize| self.values[position].number().is_some_and(|x| x.fract() != 0.0);
                let counts_steps = has_step && (is_fraction(0) || is_fraction(2));
                self.run()?;
                if counts_steps {
                    return Ok(vec![self.result(0).into(), self.result(1).into()]);
                }
                let step = if has_step { args.swap_remove(2) } else { self.result(1).into() };
                return Ok(vec![args.swap_remove(0), step]);
            }
            Action::ParFor { .. } => {
                self.run()?;
                tracer.state().drawn_seed(self.context.seeds);
            }
            Action::Call(_) => {
                tracer.state().passed = args;
                self.run()?;
                return Ok(std::mem::take(&mut tracer.state().passed));
            }
            Action::Group(group) => {
                let is_planned = group.may_reorder(&self.values);
                self.run()?;
                return Ok(trace_group(&mut tracer.state().maker, group, args, is_planned));
            }
            Action::View(axes) => return self.pure(Operator::Index(*axes), args),
            Action::Apply(op) => return self.apply(op, args),
        }
        Ok(Vec::new())
    }

    fn mark(&mut self, mark: &Mark) {
        let mut state = self.tracer.state();
        match mark {
            Mark::Enter { index, merges } => {
                state.enter_loop(&mut self.peek, &self.operation.outs, *index, merges.as_deref())
            }
            Mark::Leave => state.leave_loop(),
            Mark::EndRound => {
                if let Some(((last_round, history), parent)) = state.end_round(&mut self.peek).zip(self.tracer.parent) {
                    parent.state().add_task(last_round, history);
                }
            }
        }
    }

    fn apply(&mut self, op: &Op, args: Vec<Trace>) -> Outcome<Vec<Trace>> {
        let operator = match op {
            Op::Builtin(builtin, names) => return self.builtin(*builtin, names, args),
            Op::Primitive(primitive) => Operator::Primitive(*primitive),
            Op::Index(axes) => Operator::Index(*axes),
            Op::Cell => Operator::Cell,
            Op::Assign(axes) => Operator::Assign(*axes),
            Op::Check(check) if self.values[0].type_of().is(check.accepted()) => return self.run().map(|()| args),
            Op::Check(check) => Operator::Convert(check.accepted()),
            // Like the path that a branch took, a type is taken as given.
            Op::Is(_) | Op::Constant(_) => return self.run().map(|()| vec![self.result(0).into()]),
            Op::CheckProduct(_) | Op::Fail(_) => return self.run().map(|()| Vec::new()),
            Op::Call(_) | Op::If | Op::Loop | Op::For | Op::ParFor(_) | Op::Once(_) | Op::Group | Op::Grad => {
                unreachable!("`{op}` is assembled into other actions")
            }
        };
        self.pure(operator, args)
    }

    fn pure(&mut self, operator: Operator, args: Vec<Trace>) -> Outcome<Vec<Trace>> {
        self.run()?;
        Ok(self.folded(operator, args))
    }

    /// The traces of an operator that has run. A number that was made from literals is one itself.
    pub fn folded(&mut self, operator: Operator, args: Vec<Trace>) -> Vec<Trace> {
        let results = self.operation.outs.len();
        if results == 1 && args.iter().all(|arg| arg.literal().is_some()) && self.result(0).number().is_some() {
            return vec![self.result(0).into()];
        }
        self.tracer.state().maker.make(Derivation::Operator(operator), args, results)
    }
}

fn trace_group(maker: &mut Maker, group: &Group, mut values: Vec<Trace>, is_planned: bool) -> Vec<Trace> {
    if is_planned {
        let members = group.members().map(|(primitive, operands)| (primitive, operands.to_vec())).collect();
        return maker.make(
            Derivation::Fused { members, outputs: group.outputs().into() },
            values,
            group.outputs().len(),
        );
    }
    for (primitive, operands) in group.members() {
        let args = operands.iter().map(|&operand| values[operand].clone()).collect();
        values.push(maker.apply(Operator::Primitive(primitive), args));
    }
    group.outputs().iter().map(|&output| values[output].clone()).collect()
}
