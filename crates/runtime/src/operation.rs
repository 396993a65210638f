//! The general operations: everything that is not a jump or an instruction on words.

use ferrodml_compiler::bytecode::{Action, Code, Operation};
use ferrodml_ir::{Axes, Diagnostic, Op, Range, Site};
use ferrodml_kernels::{Error, Result, bail, error};
use ferrodml_ops::{Value, arithmetic, indexing};
use smallvec::SmallVec;

use crate::frame::Frame;
use crate::host::BuiltinHost;
use crate::interpreter::{Context, Outcome};
use crate::parfor::ParFor;

const DEEPEST_CALL: usize = 10_000;

pub(crate) fn at(site: &Site) -> impl Fn(Error) -> Box<Diagnostic> {
    move |error| Box::new(Diagnostic::new(error, site))
}

impl Context<'_> {
    pub fn operate(&self, code: &Code, frame: &mut Frame, operation: &Operation) -> Outcome {
        let mut values = std::mem::take(&mut frame.scratch);
        values.extend(operation.args.iter().map(|&arg| frame.read(code, arg)));
        match (self.run.statistics, &operation.action) {
            (Some(statistics), Action::Apply(_) | Action::View(_) | Action::Call(_)) => {
                let name = || self.name_of(&operation.action);
                let is_call = matches!(operation.action, Action::Call(_));
                statistics.time(&operation.site, is_call, name, &self.run.pool, || {
                    self.act(code, frame, operation, &mut values)
                })?;
            }
            _ => self.act(code, frame, operation, &mut values)?,
        }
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
    fn act(&self, code: &Code, frame: &Frame, operation: &Operation, values: &mut Vec<Value>) -> Outcome {
        let site = &operation.site;
        let result = match &operation.action {
            Action::Transfer => return Ok(()),
            Action::Call(callee) => {
                let name = &self.executable.functions[callee.index()].name;
                let outcome = self.deeper().map_err(at(site))?.call(*callee, values);
                return outcome.map_err(|failure| Box::new(failure.called_from(name, site)));
            }
            Action::Group(group) => return self.run_group(group, values),
            Action::ParFor { body, index, merges } => {
                let parfor = ParFor {
                    context: *self,
                    code,
                    frame,
                    body: *body,
                    index: *index,
                    merges,
                    places: &operation.outs,
                    site,
                };
                return parfor.run(values);
            }
            Action::Apply(Op::Builtin(builtin, names)) => {
                let host = BuiltinHost::new(*self, site);
                let results =
                    builtin.invoke(&host, values, names, operation.outs.len()).map_err(|error| host.diagnose(error))?;
                values.clear();
                values.extend(results);
                return Ok(());
            }
            Action::Range => {
                *values = Range::between(&values[0], &values[1], &values[2]).map_err(at(site))?.into();
                return Ok(());
            }
            Action::Condition => arithmetic::condition(&values[0]).map(Value::Bool),
            Action::View(axes) => self.index(*axes, values, true),
            Action::Apply(op) => self.apply(op, values),
        };
        values.clear();
        values.push(result.map_err(at(site))?);
        Ok(())
    }

    /// The context of a call from here.
    pub fn deeper(&self) -> Result<Self> {
        if self.depth == DEEPEST_CALL {
            let error = error!(Limit, "calls are nested deeper than the limit of {DEEPEST_CALL}");
            return Err(error.with_help("check that the recursion has an end, or write it as a loop"));
        }
        Ok(Self { depth: self.depth + 1, ..*self })
    }

    fn apply(&self, op: &Op, values: &mut [Value]) -> Result<Value> {
        let pool = &self.run.pool;
        match (op, values) {
            (Op::Primitive(primitive), values) => primitive.run(pool, &references(values)),
            (Op::Index(axes), values) => self.index(*axes, values, false),
            (Op::Cell, values) => match self.index(Axes::CELL, values, false)? {
                Value::Matrix(cell) => Ok(cell.get(0, 0).into()),
                other => unreachable!("the analysis took {} for a matrix", other.describe()),
            },
            (Op::Assign(axes), [target, bounds @ .., content]) => {
                let (rows, cols) = axes.selections(&references(bounds));
                indexing::set(pool, std::mem::take(target), rows, cols, std::mem::take(content))
            }
            (Op::Check(check), [value]) => check.apply(std::mem::take(value)),
            (Op::CheckProduct(transposed), [a, b]) => Op::check_product(*transposed, [a, b]).map(|_| Value::Unset),
            (Op::Is(types), [value]) => Ok(value.type_of().is(*types).into()),
            (Op::Fail(error), _) => Err(error.clone()),
            _ => bail!(Unsupported, "internal error: `{op}` cannot be applied"),
        }
    }

    fn index(&self, axes: Axes, values: &[Value], may_view: bool) -> Result<Value> {
        let (rows, cols) = axes.selections(&references(&values[1..]));
        indexing::get(&self.run.pool, &values[0], rows, cols, may_view)
    }
}

pub(crate) fn references(values: &[Value]) -> SmallVec<[&Value; 4]> {
    values.iter().collect()
}
