//! `grad`, as a pass from IR to IR. It runs at every level, as the last step of lowering.
//!
//! The region of an [`Op::Grad`] gets its calls inlined ([`prepare`]), and is searched for the values between the
//! variables and the loss ([`activity`]). Then it is walked from its end ([`backward`]): each operator's rule is copied
//! in ([`rules`]), and each branch, loop and remaining call gets a twin that runs the other way ([`control`]).

mod activity;
mod backward;
mod control;
mod prepare;
mod rules;
mod saving;

use std::rc::Rc;

use backward::Backward;
use ferrodml_error::{Error, error};
use ferrodml_ir::{Diagnostic, Function, FunctionId, Node, Op, Region, Site, ValueId};
use ferrodml_ops::{Effects, Facts, Type};
use rustc_hash::FxHashMap;

use crate::analysis::{Summary, Table};
use crate::lower::Lowering;
use crate::optimize::copy::Renaming;
use crate::optimize::editor::Editor;

/// Each order of derivative multiplies the code, so without a limit a few lines could fill memory.
const MOST_VALUES: usize = 400_000;
const DEEPEST_NESTING: usize = 16;

/// A function, and which of its parameters and results lie between the variables and the loss.
type Use = (FunctionId, Vec<bool>, Vec<bool>);

struct Differentiator<'l, 'a> {
    unit: &'l mut Lowering<'a>,
    rules: FxHashMap<rules::Key, Rc<rules::Lowered>>,
    /// The functions whose `grad`s are being replaced, outermost first.
    in_progress: Vec<FunctionId>,
    /// The forward and the backward function for each use of one that is not inlined.
    pairs: FxHashMap<Use, [FunctionId; 2]>,
    unwritten_pairs: Vec<(Use, Site)>,
    /// How many values the backward passes have added.
    growth: usize,
}

pub(crate) fn facts_of_derivative(variable: &Facts) -> Facts {
    match variable.types {
        Type::MATRIX => variable.matrix_of_same_shape(),
        Type::LIST => Facts::of_type(Type::LIST),
        types if types.is(Type::NUMBER) => Facts::of_type(Type::DOUBLE),
        _ => Facts::of_type(Type::DOUBLE | Type::MATRIX | Type::LIST),
    }
}

/// Replaces each [`Op::Grad`] of the program, or reports an error.
pub(crate) fn expand(unit: &mut Lowering) {
    let (rules, in_progress, pairs, unwritten_pairs) = Default::default();
    let mut pass = Differentiator { unit, rules, in_progress, pairs, unwritten_pairs, growth: 0 };
    // Rules add functions.
    let mut next = 0;
    while next < pass.unit.program.functions.len() && !pass.has_failed() {
        pass.expand_function(FunctionId(next as u32), &Site::default());
        next += 1;
    }
}

fn has_gradient(region: &Region) -> bool {
    let mut found = false;
    region.walk(&mut |node| found |= matches!(node.op, Op::Grad));
    found
}

impl Differentiator<'_, '_> {
    fn has_failed(&self) -> bool {
        !self.unit.sources.errors.is_empty()
    }

    fn fail(&mut self, error: Error, site: &Site) {
        if !self.has_failed() {
            self.unit.sources.errors.push(Diagnostic::new(error, site));
        }
    }

    /// Afterwards the function has no `grad`, unless the pass has failed. `call` is where another `grad` needs it.
    fn expand_function(&mut self, id: FunctionId, call: &Site) {
        if !has_gradient(&self.unit.program[id].body) {
            return;
        }
        if self.in_progress.contains(&id) || self.in_progress.len() == DEEPEST_NESTING {
            let error = error!(Limit, "`grad` is nested deeper than the limit of {DEEPEST_NESTING}");
            return self
                .fail(error.with_help("a function cannot call itself within the expression of its own `grad`"), call);
        }
        self.in_progress.push(id);
        self.unit.program[id] = self.expanded(self.unit.program[id].clone());
        self.in_progress.pop();
    }

    fn expanded(&mut self, mut function: Function) -> Function {
        let mut body = std::mem::take(&mut function.body);
        while has_gradient(&body) && !self.has_failed() {
            let mut editor;
            (editor, body) = self.prepared(function, body, None);
            let mut replaced = Renaming::default();
            self.expand_innermost(&mut editor, &mut body, &mut replaced);
            body.rename_uses(&|value| replaced.of(value));
            function = editor.function;
        }
        while let Some((used, site)) = self.unwritten_pairs.pop().filter(|_| !self.has_failed()) {
            self.write_pair(&used, &site);
        }
        function.body = body;
        function
    }

    /// Inlines within each `grad`, or with `varying` within the whole body, and finds the facts of all values.
    fn prepared(&mut self, mut function: Function, mut body: Region, varying: Option<&[ValueId]>) -> (Editor, Region) {
        let mut facts = Table::default();
        // The second round knows which branches are taken.
        for _ in 0..2 {
            function.body = prepare::run(self, &mut function, &facts, body, varying);
            let declared = |types: &[Type]| types.iter().copied().map(Facts::of_type).collect::<Vec<_>>();
            let summary =
                |callee: &Function| Summary { results: declared(&callee.result_types), effects: Effects::ALL };
            let summaries: Vec<_> = self.unit.program.functions.iter().map(summary).collect();
            facts = Table::of(&function, &declared(&function.param_types), &summaries);
            body = std::mem::take(&mut function.body);
        }
        (Editor::new(function, facts), body)
    }

    /// Inlines the calls of a rule. Its declared types leave out that an argument may be unset, so no branch is dropped.
    fn flattened(&mut self, mut function: Function) -> Function {
        let body = std::mem::take(&mut function.body);
        let params = body.params.clone();
        function.body = prepare::run(self, &mut function, &Table::default(), body, Some(&params));
        function
    }

    fn expand_innermost(&mut self, editor: &mut Editor, region: &mut Region, replaced: &mut Renaming) {
        for mut node in std::mem::take(&mut region.nodes) {
            if !matches!(node.op, Op::Grad) || has_gradient(&node.regions[0]) || self.has_failed() {
                node.regions.iter_mut().for_each(|inner| self.expand_innermost(editor, inner, replaced));
                region.nodes.push(node);
                continue;
            }
            let Node { args, outs, mut regions, site, .. } = node;
            let mut both = self.measured(editor, &site, |walk| walk.of_loss(regions.remove(0)));
            let mut variables = Renaming::default();
            variables.bind(&both.params, &args);
            both.rename_uses(&|value| replaced.of(variables.of(value)));
            for (&out, &result) in outs.iter().zip(&both.results) {
                editor.function.value_name(out).cloned().inspect(|name| editor.function.suggest_name(result, name));
            }
            replaced.bind(&outs, &both.results);
            region.nodes.extend(both.nodes);
        }
    }

    /// Runs one backward walk, within the limit of growth.
    fn measured<T>(&mut self, editor: &mut Editor, site: &Site, write: impl FnOnce(&mut Backward) -> T) -> T {
        let before = editor.function.value_count();
        let written = write(&mut Backward::new(self, editor, site.clone()));
        self.growth += editor.function.value_count() - before;
        if self.growth > MOST_VALUES {
            let error = error!(Limit, "the code for `grad` would pass the limit of {MOST_VALUES} operators");
            self.fail(error.with_help("nest fewer `grad`s, or write repeated statements as a loop"), site);
        }
        written
    }

    /// The forward function gives a list of what it has saved after the results. The backward one takes that list and
    /// the gradients of the active results, and gives those of the active parameters.
    fn pair_for(&mut self, used: Use, site: &Site) -> [FunctionId; 2] {
        if let Some(&known) = self.pairs.get(&used) {
            return known;
        }
        let (original, count) = (&self.unit.program[used.0], |flags: &[bool]| flags.iter().filter(|own| **own).count());
        let [mut forward, mut backward] = [(); 2].map(|()| Function::named(original.name.clone()));
        forward.param_types = original.param_types.clone();
        forward.result_types = [&original.result_types[..], &[Type::LIST]].concat();
        (backward.param_types, backward.result_types) =
            (vec![Type::ANY; 1 + count(&used.2)], vec![Type::ANY; count(&used.1)]);
        let pair = [forward, backward].map(|function| self.unit.program.add(function));
        self.unwritten_pairs.push((used.clone(), site.clone()));
        *self.pairs.entry(used).or_insert(pair)
    }

    fn write_pair(&mut self, used: &Use, site: &Site) {
        self.expand_function(used.0, site);
        if self.has_failed() {
            return;
        }
        let mut function = self.unit.program[used.0].clone();
        let body = std::mem::take(&mut function.body);
        let varying = control::marked(&body.params, &used.1);
        let (mut editor, body) = self.prepared(function, body, Some(&varying));
        let bodies = self.measured(&mut editor, site, |walk| walk.of_function(body, &varying, &used.2));
        for (id, body) in self.pairs[used].into_iter().zip(bodies) {
            let declared = std::mem::replace(&mut self.unit.program[id], editor.function.clone());
            let written = &mut self.unit.program[id];
            (written.param_types, written.result_types, written.body) =
                (declared.param_types, declared.result_types, body);
        }
    }
}
