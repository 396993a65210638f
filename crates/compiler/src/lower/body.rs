//! The state of lowering one function: its nodes so far, and the value that each variable stands for.

use std::collections::BTreeMap;
use std::sync::Arc;

use ferrodml_error::{Error, error};
use ferrodml_ir::{Check, Diagnostic, Function, Node, Op, Region, ValueId, Values};
use ferrodml_ops::{Builtin, Facts, Type, Value, suggest};
use ferrodml_syntax::{FileId, Span, ast};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Lowering;
use super::exits::Surroundings;
use super::interface::InMemory;
use super::masks::gives_mask;

const MOST_ERRORS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Variable {
    pub value: ValueId,
    /// Whether a statement that comes earlier in the text assigns it. A loop also carries those that come later.
    pub visible: bool,
}

/// The variables that a region changed, as they are at its end.
pub(super) type Changes = BTreeMap<Arc<str>, Variable>;

pub(super) struct Body<'u, 'a> {
    pub unit: &'u mut Lowering<'a>,
    pub file: FileId,
    pub function: Function,
    /// Whether the code at hand runs whenever the script gets that far.
    pub runs_surely: bool,
    /// Whether nothing that may write a file can have run before the code at hand.
    pub sees_initial_files: bool,
    pub in_memory: InMemory,
    pub surroundings: Surroundings,
    /// The values that are masks where they stand as an index.
    pub masks: FxHashSet<ValueId>,
    /// What straight-line code shows of each value. It serves diagnostics, and is the same at every level.
    facts: Vec<Facts>,
    nodes: Vec<Node>,
    variables: FxHashMap<Arc<str>, Variable>,
    /// The variables that were assigned the call of a function without results, and that function.
    without_result: FxHashMap<Arc<str>, Arc<str>>,
    /// What each assignment in the open regions replaced.
    replaced: Vec<(Arc<str>, Option<Variable>)>,
}

impl<'u, 'a> Body<'u, 'a> {
    pub fn new(unit: &'u mut Lowering<'a>, file: FileId, function: Function) -> Self {
        let (in_memory, surroundings, masks, facts, nodes, variables, without_result, replaced) = Default::default();
        Self {
            unit,
            file,
            function,
            runs_surely: false,
            sees_initial_files: false,
            in_memory,
            surroundings,
            masks,
            facts,
            nodes,
            variables,
            without_result,
            replaced,
        }
    }

    pub fn finish(mut self, results: Vec<ValueId>) -> Function {
        (self.function.body.nodes, self.function.body.results) = (self.nodes, results);
        if let Some(notes) = &mut self.unit.notes {
            notes.finish(&self.function);
        }
        self.function
    }

    pub fn facts(&self, value: ValueId) -> &Facts {
        &self.facts[value.index()]
    }

    pub fn new_value(&mut self, name: Option<Arc<str>>, facts: Facts) -> ValueId {
        self.facts.push(facts);
        self.function.new_value(name)
    }

    pub fn push(&mut self, op: Op, args: &[ValueId], outs: &[ValueId], regions: Vec<Region>, span: Span) {
        use Builtin::{Eval, EvalList, Paramserv, Write};
        self.sees_initial_files &= !matches!(op, Op::Call(_) | Op::Builtin(Write | Eval | EvalList | Paramserv, _));
        self.nodes.push(Node { regions, ..Node::new(op, args, outs, span.into()) });
    }

    /// The value that `yes` gives if `test` holds, and else that of `no`. Only that side runs.
    pub fn either(
        &mut self,
        test: ValueId,
        span: Span,
        yes: impl FnOnce(&mut Self) -> ValueId,
        no: impl FnOnce(&mut Self) -> ValueId,
    ) -> ValueId {
        let sides = [self.region(yes), self.region(no)];
        let out = self.new_value(None, self.facts(sides[0].2).join(self.facts(sides[1].2)));
        let regions = sides.map(|(region, _, result)| Region { results: vec![result], ..region });
        self.push(Op::If, &[test], &[out], regions.into(), span);
        out
    }

    /// Adds a node without regions, and gives its first `wanted` results.
    pub fn emit_many(&mut self, op: Op, args: &[ValueId], wanted: usize, span: Span) -> Values {
        let known = op.facts(&args.iter().map(|&arg| self.facts(arg)).collect::<smallvec::SmallVec<[_; 4]>>());
        let facts = known.into_iter().chain(std::iter::repeat_with(|| Facts::of_type(Type::ANY)));
        let outs: Values = facts.take(wanted).map(|facts| self.new_value(None, facts)).collect();
        if gives_mask(&op) || (matches!(op, Op::Check(Check::Assigned(_))) && self.masks.contains(&args[0])) {
            self.masks.extend(outs.iter().copied());
        }
        self.push(op, args, &outs, Vec::new(), span);
        outs
    }

    pub fn emit(&mut self, op: Op, args: &[ValueId], span: Span) -> ValueId {
        self.emit_many(op, args, 1, span)[0]
    }

    pub fn constant(&mut self, value: impl Into<Value>, span: Span) -> ValueId {
        self.emit(Op::Constant(value.into()), &[], span)
    }

    pub fn has_enough_errors(&self) -> bool {
        self.unit.sources.errors.len() >= MOST_ERRORS
    }

    pub fn report(&mut self, error: Error, span: Span) {
        if !self.has_enough_errors() {
            self.unit.sources.errors.push(Diagnostic::at(error, span));
        }
    }

    /// Only for code that the user can change, and once for a place.
    pub fn warn(&mut self, warning: Error, span: Span) {
        let sources = &self.unit.sources;
        let is_wanted = sources.warnings.len() < MOST_ERRORS && sources.warnings.iter().all(|said| said.span != span);
        if is_wanted && self.is_users() && !sources.is_from_systemds(self.file) {
            self.unit.sources.warnings.push(Diagnostic::at(warning, span));
        }
    }

    /// For an error in shapes or values, which code that does not run may have.
    pub fn fail_when_reached(&mut self, error: Error, span: Span) {
        if self.runs_surely {
            self.unit.sure_failures.push(Diagnostic::at(error.clone(), span));
        }
        self.emit_many(Op::Fail(error), &[], 0, span);
    }

    /// Reports an error, and gives a value to go on with.
    pub fn fail(&mut self, error: Error, span: Span) -> ValueId {
        self.report(error, span);
        self.unknown()
    }

    /// A value of which nothing is known, in a program that has errors and will not run.
    pub fn unknown(&mut self) -> ValueId {
        self.param(None, Type::ANY)
    }

    /// Tells an editor which value a name in the script stands for.
    pub fn note(&mut self, name: &ast::Name, value: ValueId) {
        if let Some(notes) = &mut self.unit.notes {
            notes.add(name.span, value, &self.facts[value.index()]);
        }
    }

    pub fn variable(&self, name: &str) -> Option<Variable> {
        self.variables.get(name).copied()
    }

    pub fn is_visible(&self, name: &str) -> bool {
        self.variable(name).is_some_and(|variable| variable.visible)
    }

    pub fn visible_names(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().filter(|(_, variable)| variable.visible).map(|(name, _)| &**name)
    }

    /// The variable's value, which may be unset.
    pub fn current(&mut self, name: &str, span: Span) -> ValueId {
        self.variable(name).map_or_else(|| self.constant(Value::Unset, span), |variable| variable.value)
    }

    pub fn bind(&mut self, name: &Arc<str>, variable: Variable) {
        let before = self.variables.insert(name.clone(), variable);
        self.replaced.push((name.clone(), before));
    }

    pub fn set(&mut self, name: &Arc<str>, value: ValueId) {
        self.function.suggest_name(value, name);
        self.bind(name, Variable { value, visible: true });
    }

    /// Leaves a variable without a value, since `function` gave it none.
    pub fn unset(&mut self, name: &Arc<str>, function: &Arc<str>, span: Span) {
        let value = self.constant(Value::Unset, span);
        self.bind(name, Variable { value, visible: false });
        self.without_result.insert(name.clone(), function.clone());
    }

    pub fn read(&mut self, name: &ast::Name) -> ValueId {
        let value = match self.variable(&name.text) {
            Some(Variable { value, visible: true }) => self.check(Check::Assigned(name.text.clone()), value, name.span),
            _ if self.has_enough_errors() => self.unknown(),
            _ => self.fail(self.undefined(&name.text), name.span),
        };
        if self.variable(&name.text) != Some(Variable { value, visible: true }) {
            self.set(&name.text, value);
        }
        self.note(name, value);
        value
    }

    fn undefined(&self, name: &str) -> Error {
        let error = error!(Name, "there is no variable `{name}` here");
        let error = match name {
            _ if let Some(function) = self.without_result.get(name) => {
                return error.with_help(format!("it is assigned the call of `{function}`, which gives no result"));
            }
            "true" | "True" | "T" => return error.with_help("did you mean `TRUE`?"),
            "false" | "False" | "F" if !self.is_visible("f") => return error.with_help("did you mean `FALSE`?"),
            "NA" | "NULL" | "None" | "nan" => {
                return error
                    .with_help("a missing number is `NaN`, and `is.nan(x)` tests for it: `x == NaN` never holds");
            }
            _ if self.variable(name).is_some() => {
                error.with_help("the loop assigns it only later: give it a value before the loop")
            }
            _ if &*self.function.name == "main" => error,
            _ => error.with_help("a function sees only its parameters and its own variables: pass it as an argument"),
        };
        suggest(error, name, self.visible_names().chain(["Inf", "NaN"]))
    }

    /// Lowers a region that may or may not run. Afterwards the variables are as they were before it.
    pub fn region<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> (Region, Changes, T) {
        let (outer_nodes, mark) = (std::mem::take(&mut self.nodes), self.replaced.len());
        let ran_surely = std::mem::replace(&mut self.runs_surely, false);
        let outcome = lower(self);
        self.runs_surely = ran_surely;
        let mut changes = Changes::new();
        for (name, before) in self.replaced.split_off(mark).into_iter().rev() {
            let last = match before {
                Some(before) => self.variables.insert(name.clone(), before),
                None => self.variables.remove(&name),
            };
            changes.entry(name).or_insert_with(|| last.expect("a variable that was assigned is bound"));
        }
        (Region { nodes: std::mem::replace(&mut self.nodes, outer_nodes), ..Region::default() }, changes, outcome)
    }
}
