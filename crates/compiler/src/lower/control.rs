//! Branches and loops. The variables that a region assigns become its results.

use std::sync::Arc;

use ferrodml_ir::{Op, Region, ValueId};
use ferrodml_kernels::BinaryOp;
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Facts, Type, Value};
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::{Exit, Expr, ForLoop, Statement};

use super::body::{Body, Changes, Variable};
use super::exits::EXIT;
use super::visit;

/// A longer ladder of `else if` is cut into pieces, so that regions do not nest as deep as it is long.
pub(super) const LONGEST_LADDER: usize = 16;

/// Variables of the compiler's own, under names that no script can use.
const UNDECIDED: &str = "no branch taken";
const ROUNDS_DONE: &str = "rounds done";

type Branch = (Expr, Vec<Statement>);

/// The evaluated header of a `for` or `parfor`.
pub(super) struct LoopRange {
    /// From, to, and the step or unset.
    pub bounds: [ValueId; 3],
    /// Whether the numbers of a `seq` are whole, unless the text shows that they are.
    pub is_whole: Option<ValueId>,
}

impl Body<'_, '_> {
    pub fn ladder(&mut self, branches: &[Branch], otherwise: &[Statement]) {
        if branches.len() <= LONGEST_LADDER {
            return self.nested_branches(branches, &|_| {}, &|body| body.statements(otherwise));
        }
        let (undecided, span) = (Arc::from(UNDECIDED), branches[0].0.span);
        let note = |body: &mut Self, is_undecided: bool| {
            let value = body.constant(is_undecided, span);
            body.set(&undecided, value);
        };
        note(self, true);
        for piece in branches.chunks(LONGEST_LADDER) {
            let test = self.current(UNDECIDED, span);
            self.branch(test, span, |body| body.nested_branches(piece, &|body| note(body, false), &|_| {}), |_| {});
        }
        let test = self.current(UNDECIDED, span);
        self.branch(test, span, |body| body.statements(otherwise), |_| {});
    }

    fn nested_branches(
        &mut self,
        branches: &[Branch],
        after_branch: &dyn Fn(&mut Self),
        otherwise: &dyn Fn(&mut Self),
    ) {
        let Some(((condition, statements), rest)) = branches.split_first() else { return otherwise(self) };
        let test = self.expression(condition);
        let taken = |body: &mut Self| {
            body.statements(statements);
            after_branch(body);
        };
        self.branch(test, condition.span, taken, |body| body.nested_branches(rest, after_branch, otherwise));
    }

    pub fn branch(&mut self, test: ValueId, span: Span, yes: impl FnOnce(&mut Self), no: impl FnOnce(&mut Self)) {
        let (mut yes, yes_changes, ()) = self.region(yes);
        let (mut no, no_changes, ()) = self.region(no);
        let mut names: Vec<_> = yes_changes.keys().chain(no_changes.keys()).collect();
        names.sort();
        names.dedup();
        let mut outs = Vec::new();
        for name in names {
            let [a, b] = [&yes_changes, &no_changes].map(|changes| self.at_end(changes, name, span));
            yes.results.push(a.value);
            no.results.push(b.value);
            let value = self.new_value(Some(name.clone()), self.facts(a.value).join(self.facts(b.value)));
            if self.is_mask_or_unset(a.value) && self.is_mask_or_unset(b.value) {
                self.masks.insert(value);
            }
            self.bind(name, Variable { value, visible: a.visible || b.visible });
            outs.push(value);
        }
        self.push(Op::If, &[test], &outs, vec![yes, no], span);
    }

    fn at_end(&mut self, changes: &Changes, name: &str, span: Span) -> Variable {
        let known = changes.get(name).copied().or(self.variable(name));
        known.unwrap_or_else(|| Variable { value: self.constant(Value::Unset, span), visible: false })
    }

    /// `while (c) s` is a loop that repeats `if (c) s` for as long as `c` held.
    pub fn while_loop(&mut self, condition: &Expr, statements: &[Statement], span: Span) {
        let test = |body: &mut Self| (body.expression(condition), condition.span);
        self.conditional(visit::assigned(statements), statements, span, test, |body| body.round(statements, false));
    }

    fn conditional(
        &mut self,
        mut carried: Vec<Arc<str>>,
        statements: &[Statement],
        span: Span,
        test: impl FnOnce(&mut Self) -> (ValueId, Span),
        round: impl FnOnce(&mut Self),
    ) {
        let exit = visit::farthest_exit(statements).filter(|&exit| exit >= Exit::Break);
        if exit.is_some() {
            self.note_exit(None, span);
            carried.push(EXIT.into());
        }
        self.repeat((Op::Loop, &[]), &carried, statements, span, |body| {
            let (mut goes_on, span) = test(body);
            body.branch(goes_on, span, round, |_| {});
            if exit.is_some() {
                let stays = body.exit_is_before(Exit::Break, span);
                goes_on = body.binary(BinaryOp::And, goes_on, stays, span);
            }
            (None, Some(goes_on))
        });
        exit.inspect(|&exit| self.leave_loop(exit, span));
    }

    pub fn for_loop(&mut self, header: &ForLoop, span: Span) {
        let range = self.range(header);
        let mut carried = visit::assigned(&header.body);
        if !carried.contains(&header.variable.text) {
            carried.push(header.variable.text.clone());
        }
        if visit::farthest_exit(&header.body) < Some(Exit::Break) {
            return self.counted((Op::For, &[]), &range, &carried, header, &header.body, span);
        }
        let steps = self.emit_many(Op::builtin(Builtin::LoopRange), &range.bounds, 3, span);
        let (counter, zero) = (Arc::from(ROUNDS_DONE), self.constant(0, span));
        self.set(&counter, zero);
        carried.push(counter.clone());
        let test = |body: &mut Self| {
            let done = body.current(ROUNDS_DONE, span);
            (body.binary(BinaryOp::Less, done, steps[2], span), span)
        };
        self.conditional(carried, &header.body, span, test, |body| {
            let (done, one) = (body.current(ROUNDS_DONE, span), body.constant(1, span));
            let distance = body.binary(BinaryOp::Multiply, done, steps[1], span);
            let index = body.binary(BinaryOp::Add, steps[0], distance, span);
            let index = body.emit(Op::builtin(Builtin::AsInteger), &[index], span);
            body.set_loop_variable(header, &range, index, span);
            body.round(&header.body, false);
            // An inner loop has the same counter.
            let done = body.binary(BinaryOp::Add, done, one, span);
            body.set(&counter, done);
        });
    }

    pub fn range(&mut self, header: &ForLoop) -> LoopRange {
        let (from, to, span) = (self.expression(&header.from), self.expression(&header.to), header.to.span);
        let is_int = |body: &Self, bound: ValueId| body.facts(bound).is(Type::INT);
        let step = match &header.step {
            Some(step) => self.expression(step),
            None if header.is_sequence && !(is_int(self, from) && is_int(self, to)) => {
                let [descends, down, up] =
                    [self.binary(BinaryOp::Greater, from, to, span), self.constant(-1, span), self.constant(1, span)];
                self.primitive(Primitive::Select, &[descends, down, up], span)
            }
            None => return LoopRange { bounds: [from, to, self.constant(Value::Unset, span)], is_whole: None },
        };
        let doubtful: Vec<_> = [from, step].into_iter().filter(|&bound| !is_int(self, bound)).collect();
        let tests = doubtful.into_iter().map(|bound| self.is_whole(bound, span)).collect();
        LoopRange { bounds: [from, to, step], is_whole: self.all_of(tests, span) }
    }

    pub fn binary(&mut self, op: BinaryOp, a: ValueId, b: ValueId, span: Span) -> ValueId {
        self.primitive(Primitive::Binary(op), &[a, b], span)
    }

    pub fn is_whole(&mut self, number: ValueId, span: Span) -> ValueId {
        let [zero, one] = [0, 1].map(|int| self.constant(int, span));
        let fraction = self.binary(BinaryOp::Remainder, number, one, span);
        self.binary(BinaryOp::Equal, fraction, zero, span)
    }

    pub fn all_of(&mut self, tests: Vec<ValueId>, span: Span) -> Option<ValueId> {
        tests.into_iter().reduce(|all, test| self.binary(BinaryOp::And, all, test, span))
    }

    /// Adds a loop of `op`, which may take further arguments after those of the range.
    pub fn counted(
        &mut self,
        (op, further): (Op, &[ValueId]),
        range: &LoopRange,
        carried: &[Arc<str>],
        header: &ForLoop,
        statements: &[Statement],
        span: Span,
    ) {
        self.repeat((op, &[&range.bounds, further].concat()), carried, statements, span, |body| {
            let index = body.new_value(None, Facts::of_type(Type::INT));
            body.set_loop_variable(header, range, index, span);
            body.round(statements, header.parallel);
            (Some(index), None)
        });
    }

    fn set_loop_variable(&mut self, header: &ForLoop, range: &LoopRange, index: ValueId, span: Span) {
        let variable = range.is_whole.map_or(index, |is_whole| {
            let ([from, _, step], one) = (range.bounds, self.constant(1.0, span));
            let steps = self.binary(BinaryOp::Multiply, index, one, span);
            let distance = self.binary(BinaryOp::Multiply, steps, step, span);
            let fractional = self.binary(BinaryOp::Add, from, distance, span);
            self.primitive(Primitive::Select, &[is_whole, index, fractional], span)
        });
        self.set(&header.variable.text, variable);
        self.note(&header.variable, variable);
    }

    /// Adds a loop. `lower` fills its body and gives the parameter and the result that come before the carried ones.
    fn repeat(
        &mut self,
        (op, leading_args): (Op, &[ValueId]),
        carried: &[Arc<str>],
        statements: &[Statement],
        span: Span,
        lower: impl FnOnce(&mut Self) -> (Option<ValueId>, Option<ValueId>),
    ) {
        let initial: Vec<_> = carried.iter().map(|name| self.current(name, span)).collect();
        let (mut params, masks) = (Vec::new(), self.masks_throughout(carried, statements));
        self.sees_initial_files = false;
        let (region, changes, (index, test)) = self.region(|body| {
            for (name, &start) in carried.iter().zip(&initial) {
                let value = body.carried_value(name, start);
                body.bind(name, Variable { value, visible: body.is_visible(name) });
                body.masks.extend(masks.contains(name).then_some(value));
                params.push(value);
            }
            lower(body)
        });
        let results = test.into_iter().chain(carried.iter().map(|name| changes[name].value)).collect();
        let region = Region { params: index.into_iter().chain(params).collect(), results, ..region };
        let outs: Vec<_> = carried.iter().zip(&initial).map(|(name, &start)| self.carried_value(name, start)).collect();
        for ((name, &value), &start) in carried.iter().zip(&outs).zip(&initial) {
            if self.is_mask_or_unset(start) && self.masks.contains(&changes[name].value) {
                self.masks.insert(value);
            }
            self.bind(name, Variable { value, visible: changes[name].visible });
        }
        self.push(op, &[leading_args, &initial].concat(), &outs, vec![region], span);
    }

    /// A variable can change its type in a loop, but once set it stays set.
    fn carried_value(&mut self, name: &Arc<str>, start: ValueId) -> ValueId {
        let types = if self.facts(start).types.may_be(Type::UNSET) { Type::ANY | Type::UNSET } else { Type::ANY };
        self.new_value(Some(name.clone()), Facts::of_type(types))
    }
}
