//! Starting the transfers that later work will need, so that they go on beside the work in between.

use ferrodml_compiler::bytecode::{Action, Address, Code, Instruction, Operand, Operation, Register, Slot};
use ferrodml_compiler::plan::{PlanStep, StepAction, Task};
use ferrodml_ir::{Op, Site};
use ferrodml_kernels::{Bytes, interrupt};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Facts, Value};

use crate::call_frame::CallFrame;
use crate::interpreter::Context;
use crate::places::{Need, Outlook, Place, Tariff, is_in_cluster};

/// How many instructions are searched for the use of a result.
const REACH: usize = 256;

impl Context<'_> {
    fn cluster(&self) -> Option<(&dyn Place, Tariff)> {
        let budget = self.run.pool.budget();
        self.run.resources.backends.iter().find_map(|place| Some((&**place, place.tariff(budget)?)))
    }

    fn outlook(&self, values: Vec<Value>) -> Option<Outlook<'_>> {
        Some(Outlook::new(self.cluster()?.1, &self.run.resources.store, values))
    }

    /// Before the step `next` of a plan, starts the transfers for the `later` ones. Gives the context for that step.
    pub fn look_along_plan<'p>(
        &self,
        (next, site): (&PlanStep, &Site),
        later: impl Iterator<Item = &'p PlanStep>,
        registers: &[Value],
    ) -> Self {
        let Some(mut outlook) = self.outlook(registers.to_vec()) else { return *self };
        let counts = outlook.add_step(next);
        later.for_each(|step| _ = outlook.add_step(step));
        let advice = outlook.advice();
        for (register, need) in advice.needs {
            if next.args.iter().all(|arg| arg.0.0 != register) {
                self.start_transfer(&registers[register], need, site);
            }
        }
        Self { leaning: if counts { advice.leaning } else { 0.0 }, ..*self }
    }

    /// After the operation at `address`, starts the transfers of its results.
    pub fn look_along_code(&self, code: &Code, frame: &CallFrame, address: usize) {
        let operation = code.operation_at(address as Address);
        for &out in &operation.outs {
            if let Register::Slot(slot) = out
                && let value @ Value::Held(_) = &frame.slots[slot as usize]
                && frame.slots.iter().any(is_in_cluster)
                && let Some(need) = self.sure_need(code, frame, address, slot)
            {
                self.start_transfer(value, need, &operation.site);
            }
        }
    }

    /// What is wanted of a slot by an operation that is sure to follow, with other work before it.
    fn sure_need(&self, code: &Code, frame: &CallFrame, address: usize, slot: Slot) -> Option<Need> {
        let (mut changed, mut sure_from, mut has_work) = (Vec::new(), 0, false);
        for (at, &instruction) in code.instructions.iter().enumerate().skip(address + 1).take(REACH) {
            match instruction {
                Instruction::Run => {
                    let operation = code.operation_at(at as Address);
                    let uses = || operation.args.iter().filter(|arg| arg.place == Register::Slot(slot));
                    if at >= sure_from
                        && uses().next().is_some()
                        && let Some(need) = self.need_of(operation, code, frame, (slot, &changed))
                    {
                        return has_work.then_some(need);
                    }
                    changed.extend(uses().filter(|arg| arg.is_last).map(|arg| arg.place));
                    changed.extend(&operation.outs);
                    has_work = true;
                }
                Instruction::Move { from, to } => changed.extend([from, to].map(Register::Slot)),
                Instruction::Clear(cleared) => changed.push(Register::Slot(cleared)),
                Instruction::Jump(to)
                | Instruction::JumpIf { to, .. }
                | Instruction::JumpUnless { to, .. }
                | Instruction::Next { to, .. } => {
                    // What follows the loop at hand has only the value of its last round.
                    (to as usize > address).then_some(())?;
                    (sure_from, has_work) = (sure_from.max(to as usize), has_work || (to as usize) < at);
                }
                Instruction::Return if at >= sure_from => return None,
                _ => {}
            }
            if changed.contains(&Register::Slot(slot)) {
                return None;
            }
        }
        None
    }

    /// The operation reads `slot`, and the `changed` places will have other values by then.
    fn need_of(
        &self,
        operation: &Operation,
        code: &Code,
        frame: &CallFrame,
        (slot, changed): (Slot, &[Register]),
    ) -> Option<Need> {
        let peek = |arg: &Operand| match arg.place {
            Register::Slot(_) if changed.contains(&arg.place) => Value::Unset,
            Register::Slot(slot) => frame.slots[slot as usize].clone(),
            Register::Constant(constant) => code.constants[constant as usize].clone(),
            Register::Int(_) | Register::Double(_) | Register::Bool(_) => Value::Double(1.0),
        };
        let mut args: Vec<_> = operation.args.iter().map(peek).collect();
        let position = operation.args.iter().position(|arg| arg.place == Register::Slot(slot))?;
        let outlook = match &operation.action {
            &Action::Apply(Op::Builtin(builtin, _)) => {
                let stays = builtin.signature.split.is_some()
                    || builtin == Builtin::Write
                    || (builtin.signature.takes_handles)(&args);
                return (!stays).then_some(Need::OnDriver);
            }
            &Action::Apply(Op::Primitive(primitive)) => {
                let operands: Vec<_> = (0..args.len()).map(|register| (register, false)).collect();
                args.push(Value::Unset);
                let mut outlook = self.outlook(args)?;
                outlook.add(&StepAction::Task(Task::Primitive(primitive)), &operands, &[operands.len()]);
                outlook
            }
            // Planning takes time, which only a factor is likely to repay.
            Action::Group(group)
                if group.members().any(|(own, args)| matches!(own, Primitive::Product(_)) && args[1] == position) =>
            {
                args.truncate(group.input_count());
                let facts: Vec<_> = args.iter().map(Facts::expected_of).collect();
                let plan = group.expected_plan(&facts.iter().collect::<Vec<_>>(), None)?;
                args.resize(plan.registers, Value::Unset);
                let mut outlook = self.outlook(args)?;
                plan.steps.iter().for_each(|step| _ = outlook.add_step(step));
                outlook
            }
            _ => return None,
        };
        outlook.advice().needs.into_iter().find(|&(register, _)| register == position).map(|(_, need)| need)
    }

    fn start_transfer(&self, value: &Value, need: Need, site: &Site) {
        let (Value::Held(held), pool) = (value, &self.run.pool) else { return };
        let is_fetched = is_in_cluster(value);
        let has_room = || pool.can_spare(held.bytes().saturating_add(self.run.resources.store.bytes_under_way()));
        if is_fetched && !(self.executable.prefetches && has_room()) {
            return;
        }
        let is_sent = need == Need::InEachTask && self.executable.broadcasts && (is_fetched || held.here().is_some());
        let relay = self.cluster().filter(|_| is_sent).and_then(|(place, _)| place.broadcast(value));
        let verb = match (is_fetched, &relay) {
            (true, Some(_)) => "fetches and broadcasts",
            (true, None) => "fetches",
            (false, Some(_)) => "broadcasts",
            (false, None) => return,
        };
        interrupt::require_team();
        if held.move_ahead(pool, relay) {
            self.run.output.placed(site.span, &|| format!("{verb} {} ahead of its use", Bytes(held.bytes())));
        }
    }
}
