//! The call graph: effects through recursion, and the copies of a function that are optimized for its callers.

use ferrodml_ir::{Function, FunctionId, Op, Program};
use ferrodml_ops::{Effects, Facts, Size, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Optimizer;
use crate::analysis::{Summary, without_symbols};
use crate::options::Pass;
use crate::sources::CallForm;

const MOST_INSTANCES: usize = 8;
/// Specialized copies may add this many nodes to the program, and twice its own size.
const FREE_GROWTH: usize = 20_000;
/// A callee is optimized later, not in the midst of its caller, once calls and regions nest this deep.
const DEEPEST_NESTING: usize = 200;

#[derive(Default)]
pub(super) struct Instances {
    /// For each instance, its original and what it assumes of its parameters.
    origins: FxHashMap<FunctionId, (FunctionId, Vec<Facts>)>,
    copies: FxHashMap<FunctionId, Vec<FunctionId>>,
    /// The originals that are being optimized, outermost first.
    in_progress: Vec<FunctionId>,
    postponed: Vec<FunctionId>,
    finished: FxHashSet<FunctionId>,
    growth_left: usize,
    /// The lowered entry of each call by name, where there is one.
    pub by_name: FxHashMap<CallForm, Option<FunctionId>>,
    pub nesting: usize,
}

impl Instances {
    pub fn is_finished(&self, id: FunctionId) -> bool {
        self.finished.contains(&id)
    }
}

impl Optimizer<'_> {
    /// Adds freshly lowered functions, and gives the new id of their entry.
    pub fn adopt(&mut self, lowered: Program) -> FunctionId {
        let first = self.program.functions.len() as u32;
        for (effects, mut function) in effects_through_calls(&lowered).into_iter().zip(lowered.functions) {
            function.body.walk_mut(&mut |node| {
                if let Op::Call(callee) = &mut node.op {
                    callee.0 += first;
                }
                self.instances.growth_left += 2;
            });
            self.summaries.push(Summary { results: declared(&function.result_types), effects });
            self.program.add(function);
        }
        FunctionId(first)
    }

    pub fn optimize_entry(&mut self) -> FunctionId {
        self.instances.growth_left += FREE_GROWTH;
        let entry = std::mem::take(&mut self.program[FunctionId::ENTRY]);
        let params = declared(&entry.param_types);
        (self.program[FunctionId::ENTRY], self.summaries[0]) = self.simplify(entry, &params);
        while let Some(id) = self.instances.postponed.pop() {
            self.optimize_instance(id);
        }
        FunctionId::ENTRY
    }

    /// What is true of a function's parameters in every call.
    pub fn assumptions(&self, id: FunctionId) -> Vec<Facts> {
        self.instances
            .origins
            .get(&id)
            .map_or_else(|| declared(&self.program[id].param_types), |(_, params)| params.clone())
    }

    /// The best instance of `callee` for arguments with these facts.
    pub fn instance_for(&mut self, callee: FunctionId, args: &[&Facts]) -> FunctionId {
        let original = self.instances.origins.get(&callee).map_or(callee, |&(original, _)| original);
        let general = declared(&self.program[original].param_types);
        let special: Vec<_> = args
            .iter()
            .zip(&general)
            .map(|(arg, general)| if arg.is(general.types) { assumed(arg) } else { general.clone() })
            .collect();
        if let Some(known) = self.find_instance(original, &special) {
            return known;
        }
        let size = self.program[original].value_count();
        let may_specialize = self.options.runs(Pass::Specialize)
            && !self.instances.in_progress.contains(&original)
            && self.instances.copies.get(&original).map_or(0, Vec::len) < MOST_INSTANCES
            && size <= self.instances.growth_left;
        if may_specialize {
            self.instances.growth_left -= size;
            return self.new_instance(original, special);
        }
        if callee != original {
            return callee;
        }
        self.find_instance(original, &general).unwrap_or_else(|| self.new_instance(original, general))
    }

    /// Whether an instance assumes more than its declared types.
    pub fn is_specialized(&self, id: FunctionId) -> bool {
        !are_same(&self.assumptions(id), &declared(&self.program[id].param_types))
    }

    fn find_instance(&self, original: FunctionId, params: &[Facts]) -> Option<FunctionId> {
        self.instances
            .copies
            .get(&original)?
            .iter()
            .copied()
            .find(|copy| are_same(&self.instances.origins[copy].1, params))
    }

    /// Until the copy is optimized, as it is not in a recursive call, callers assume what they do of the original.
    fn new_instance(&mut self, original: FunctionId, params: Vec<Facts>) -> FunctionId {
        let id = self.program.add(self.program[original].clone());
        self.summaries.push(self.summaries[original.index()].clone());
        self.instances.origins.insert(id, (original, params));
        self.instances.copies.entry(original).or_default().push(id);
        if self.instances.nesting < DEEPEST_NESTING {
            self.optimize_instance(id);
        } else {
            self.instances.postponed.push(id);
        }
        id
    }

    fn optimize_instance(&mut self, id: FunctionId) {
        let (original, params) = self.instances.origins[&id].clone();
        let body = std::mem::take(&mut self.program[id].body);
        let mut function = self.program[id].clone();
        function.body = body;
        self.instances.in_progress.push(original);
        (self.program[id], self.summaries[id.index()]) = self.simplify(function, &params);
        self.instances.in_progress.pop();
        self.instances.finished.insert(id);
    }
}

fn declared(types: &[Type]) -> Vec<Facts> {
    types.iter().copied().map(Facts::of_type).collect()
}

/// The facts of an argument that are worth a copy of the callee: its type, its literal value and its shape.
fn assumed(arg: &Facts) -> Facts {
    Facts { most_nonzeros: None, ..without_symbols(arg) }
}

fn are_same(a: &[Facts], b: &[Facts]) -> bool {
    let shape = |facts: &Facts| -> (Type, Size, Size) { (facts.types, facts.rows, facts.cols) };
    a.iter().zip(b).all(|(a, b)| {
        let same_constant = match (&a.constant, &b.constant) {
            (Some(a), Some(b)) => a.is_same_scalar(b),
            (a, b) => a.is_none() && b.is_none(),
        };
        same_constant && shape(a) == shape(b)
    })
}

/// The effects of each function and of all that it may call, recursion included.
fn effects_through_calls(program: &Program) -> Vec<Effects> {
    let mut callers = vec![Vec::new(); program.functions.len()];
    let mut effects: Vec<_> =
        program.ids().map(|id| own_effects(&program[id], |callee| callers[callee.index()].push(id))).collect();
    let mut changed: Vec<_> = program.ids().collect();
    while let Some(callee) = changed.pop() {
        for &caller in &callers[callee.index()] {
            let joined = effects[caller.index()] | effects[callee.index()];
            if std::mem::replace(&mut effects[caller.index()], joined) != joined {
                changed.push(caller);
            }
        }
    }
    effects
}

/// Knows literals, so that a seeded draw counts as pure.
fn own_effects(function: &Function, mut note_call: impl FnMut(FunctionId)) -> Effects {
    let (mut literals, mut effects) = (FxHashMap::<_, &Value>::default(), Effects::NONE);
    function.body.walk(&mut |node| match &node.op {
        Op::Constant(value) => _ = literals.insert(node.outs[0], value),
        Op::Call(callee) => note_call(*callee),
        Op::Builtin(builtin, _) => {
            let facts = |arg| literals.get(arg).map_or(Facts::of_type(Type::ANY), |value| Facts::of_value(value));
            effects = effects | (builtin.effects)(&node.args.iter().map(facts).collect::<Vec<_>>());
        }
        op => effects = effects | op.effects(&[]),
    });
    effects
}
