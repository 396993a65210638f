//! The general operations: everything that is not a jump or an instruction on words.

use std::path::Path;

use ferrodml_compiler::bytecode::{Action, Code, Operation};
use ferrodml_error::{Error, Result, bail, error};
use ferrodml_ir::{Axes, Diagnostic, Op, Site};
use ferrodml_ops::Range;
use ferrodml_ops::{Builtin, Opener, Results, Value, arithmetic};

use crate::Work;
use crate::call_frame::CallFrame;
use crate::interpreter::{Context, Outcome};
use crate::parfor::{ParFor, Round};
use crate::statistics::Done;

const DEEPEST_CALL: usize = 10_000;

pub(crate) fn at(site: &Site) -> impl Fn(Error) -> Box<Diagnostic> {
    move |error| Box::new(Diagnostic::new(error, site))
}

impl Context<'_> {
    pub fn operate(&self, code: &Code, frame: &mut CallFrame, operation: &Operation) -> Outcome {
        self.hold_variables(frame, &operation.args).map_err(at(&operation.site))?;
        let mut values = std::mem::take(&mut frame.scratch);
        values.extend(operation.args.iter().map(|&arg| frame.read(code, arg)));
        let mut act = || self.act(code, frame, operation, &mut values);
        match (self.run.statistics, &operation.action) {
            (Some(statistics), Action::Apply(_) | Action::View(_) | Action::Call(_)) => {
                let is_call = matches!(operation.action, Action::Call(_));
                statistics.time(&[&operation.site], is_call, || self.name_of(&operation.action), &self.run.pool, act)?
            }
            _ => act()?,
        };
        operation.outs.iter().zip(values.drain(..)).for_each(|(&place, value)| frame.write(place, value));
        frame.scratch = values;
        Ok(())
    }

    fn name_of(&self, action: &Action) -> String {
        match action {
            Action::Apply(op) => op.to_string(),
            Action::Call(callee) => self.executable.functions[callee.index()].name.to_string(),
            _ => "index".into(),
        }
    }

    /// Replaces the arguments in `values` by the results.
    fn act(&self, code: &Code, frame: &CallFrame, operation: &Operation, values: &mut Vec<Value>) -> Outcome<Done> {
        let site = &operation.site;
        let result = match &operation.action {
            Action::Transfer | Action::Mark(_) => return Ok(Done::Computed),
            Action::Call(callee) => return self.call_unless_cached(*callee, site, values),
            Action::Group(group) => return self.run_group(group, values).map(|()| Done::Computed),
            Action::Recall(_) | Action::Unpack | Action::Remember => return Ok(self.act_on_cache(operation, values)),
            Action::ParFor { body, index, merges, effects } => {
                let parfor = ParFor {
                    context: *self,
                    code,
                    frame,
                    body: *body,
                    index: *index,
                    merges,
                    effects: *effects,
                    places: &operation.outs,
                    site,
                };
                return parfor.run(values).map(|()| Done::Computed);
            }
            &Action::Apply(Op::Builtin(builtin, ref rest_names)) => {
                let work = Work::Builtin { builtin, rest_names, wanted: operation.outs.len() };
                return match self.round {
                    Some(round) if work.is_builtin(Builtin::Read) || work.is_builtin(Builtin::Write) => {
                        self.use_file_once(round, work, site, values)
                    }
                    _ => self.replace(work, site, values),
                };
            }
            &Action::Apply(Op::Primitive(primitive)) => return self.replace(Work::Primitive(primitive), site, values),
            &Action::Apply(Op::Index(axes)) => {
                return self.replace(Work::Index { axes, may_view: false }, site, values);
            }
            &Action::Lend(axes) => {
                let element = self.perform(Work::Index { axes, may_view: false }, site, values)?.remove(0);
                values.push(Value::Unset);
                let list = self.perform(Work::Assign(axes), site, values)?.remove(0);
                values.splice(.., [element, list]);
                return Ok(Done::Computed);
            }
            &Action::View(axes) => return self.replace(Work::Index { axes, may_view: true }, site, values),
            &Action::Apply(Op::Assign(axes)) => return self.replace(Work::Assign(axes), site, values),
            Action::Apply(Op::Cell) => {
                let mut cell = self.perform(Work::Index { axes: Axes::CELL, may_view: false }, site, values)?.remove(0);
                Opener::new(&self.run.pool).open(&mut cell).map(|()| match cell {
                    Value::Matrix(cell) => cell.get(0, 0).into(),
                    other => unreachable!("the analysis took {} for a matrix", other.describe()),
                })
            }
            Action::Range => {
                *values = Range::between(&values[0], &values[1], &values[2]).map_err(at(site))?.into();
                return Ok(Done::Computed);
            }
            Action::Condition => arithmetic::condition(&values[0]).map(Value::Bool),
            Action::Apply(op) => apply(op, values),
        };
        values.clear();
        values.push(result.map_err(at(site))?);
        Ok(Done::Computed)
    }

    /// The context of a call from here.
    pub fn deeper(&self) -> Result<Self> {
        if self.depth == DEEPEST_CALL {
            let error = error!(Limit, "calls are nested deeper than the limit of {DEEPEST_CALL}");
            return Err(error.with_help("check that the recursion has an end, or write it as a loop"));
        }
        Ok(Self { depth: self.depth + 1, ..*self })
    }

    /// A `read` or `write` in a round of `parfor`, which may have run before.
    fn use_file_once(&self, round: &Round, work: Work, site: &Site, values: &mut Vec<Value>) -> Outcome<Done> {
        let is_read = work.is_builtin(Builtin::Read);
        let Value::String(path) = values[usize::from(!is_read)].clone() else {
            return self.replace(work, site, values);
        };
        let results = match is_read.then(|| round.earlier_read(Path::new(&*path), values)) {
            Some(None) => return self.replace(work, site, values),
            Some(Some(results)) => results,
            None => {
                let write = || self.replace(work, site, values).map(drop);
                round.write_once(Path::new(&*path), |given| self.read_to_disk(given, site), write)?;
                Results::new()
            }
        };
        values.splice(.., results);
        Ok(Done::Computed)
    }

    fn read_to_disk(&self, given: &[(usize, Value)], site: &Site) -> Outcome<Results> {
        let (builtin, store) = (Builtin::Read, &self.run.resources.store);
        let mut args = vec![Value::Unset; builtin.signature.params.len()];
        given.iter().for_each(|(position, arg)| args[*position] = arg.clone());
        let mut results = self.perform(Work::Builtin { builtin, rest_names: &[], wanted: 1 }, site, &mut args)?;
        if let Value::Matrix(_) | Value::Frame(_) = results[0] {
            results[0] = Value::Held(store.hold(std::mem::take(&mut results[0])));
        }
        if let Value::Held(held) = &results[0] {
            store.evict(held).map_err(at(site))?;
        }
        Ok(results)
    }

    fn replace(&self, work: Work, site: &Site, values: &mut Vec<Value>) -> Outcome<Done> {
        let (results, done) = self.perform_unless_cached(work, site, values)?;
        values.clear();
        values.extend(results);
        Ok(done)
    }
}

/// The operators that look at no cells.
fn apply(op: &Op, values: &mut [Value]) -> Result<Value> {
    match (op, values) {
        (Op::Check(check), [value]) => check.apply(std::mem::take(value)),
        (Op::CheckProduct(transposed), [a, b]) => Op::check_product(*transposed, [a, b]).map(|_| Value::Unset),
        (Op::Is(types), [value]) => Ok(value.type_of().is(*types).into()),
        (Op::Fail(error), _) => Err(error.clone()),
        _ => bail!(Internal, "internal error: `{op}` cannot be applied"),
    }
}
