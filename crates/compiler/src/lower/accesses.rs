//! Where the body of a `parfor` reads and writes a variable, in terms of the loop's variable.

use std::sync::Arc;

use ferrodml_ops::Builtin;
use ferrodml_ops::primitive::{Extent, FUNCTIONS, Form, Primitive};
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::{Expr, ExprKind, ForLoop, InfixOp, PrefixOp, Selection, Statement, StatementKind, Target};
use rustc_hash::FxHashMap;

use super::polynomial::{Polynomial, Symbol};
use super::visit;

/// The first and last position that an index can reach in one iteration.
#[derive(Clone, PartialEq)]
pub(super) struct Reach {
    pub low: Polynomial,
    pub high: Polynomial,
    /// What must be positive for that to be true.
    pub premises: Vec<Polynomial>,
}

pub(super) struct Access {
    /// For the rows and the columns; nothing where it is not known.
    pub reaches: [Option<Reach>; 2],
    pub writes: bool,
    /// Whether it is in the header of a branch or loop.
    pub steers: bool,
    pub span: Span,
}

/// The start, the end and the step of the loop. A step that is left out counts as 1, in either direction.
pub(super) fn bounds(header: &ForLoop) -> [Polynomial; 3] {
    let before = Collector { name: "", locals: FxHashMap::default(), inner_loops: Vec::new(), found: Vec::new() };
    let bound = |at, expr| before.polynomial(expr).unwrap_or_else(|| Polynomial::symbol(Symbol::Bound(at)));
    [
        bound(0, &header.from),
        bound(1, &header.to),
        header.step.as_ref().map_or(Polynomial::constant(1), |step| bound(2, step)),
    ]
}

pub(super) fn accesses(header: &ForLoop, name: &str) -> Vec<Access> {
    let mut collector = Collector::new(header, name);
    collector.block(&header.body);
    collector.found
}

struct Collector<'a> {
    name: &'a str,
    /// The variables that the body assigns, with their values where those are known.
    locals: FxHashMap<Arc<str>, Option<Polynomial>>,
    /// The enclosing inner loops, outermost first: the range of each one's variable.
    inner_loops: Vec<Option<Reach>>,
    found: Vec<Access>,
}

impl<'a> Collector<'a> {
    fn new(header: &ForLoop, name: &'a str) -> Self {
        let mut locals: FxHashMap<_, _> =
            visit::assigned(&header.body).into_iter().map(|local| (local, None)).collect();
        locals.insert(header.variable.text.clone(), Some(Polynomial::symbol(Symbol::Index(0))));
        Self { name, locals, inner_loops: Vec::new(), found: Vec::new() }
    }

    fn block(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    /// A block that runs any number of times.
    fn uncertain_block(&mut self, statements: &[Statement], is_loop: bool, index: Option<(&Arc<str>, Polynomial)>) {
        let forget = |collector: &mut Self| {
            collector.locals.extend(visit::assigned(statements).into_iter().map(|local| (local, None)))
        };
        if is_loop {
            forget(self);
        }
        self.locals.extend(index.clone().map(|(name, symbol)| (name.clone(), Some(symbol))));
        self.block(statements);
        forget(self);
        self.locals.extend(index.map(|(name, _)| (name.clone(), None)));
    }

    fn statement(&mut self, statement: &Statement) {
        if let StatementKind::While { body, .. } = &statement.kind {
            self.uncertain_block(body, true, None);
        }
        let steers =
            matches!(statement.kind, StatementKind::If { .. } | StatementKind::While { .. } | StatementKind::For(_));
        visit::expressions(statement).into_iter().for_each(|expr| self.reads(expr, steers));
        for target in visit::targets(statement) {
            if *target.name.text == *self.name {
                self.record(target, true, false);
            }
            let value = match &statement.kind {
                StatementKind::Assign { value, .. } if target.is_whole() => self.polynomial(value),
                _ => None,
            };
            self.locals.insert(target.name.text.clone(), value);
        }
        match &statement.kind {
            StatementKind::If { branches, otherwise } => {
                branches
                    .iter()
                    .map(|(_, body)| body)
                    .chain([otherwise])
                    .for_each(|body| self.uncertain_block(body, false, None));
            }
            StatementKind::For(inner) => {
                self.inner_loops.push(self.inner_range(inner));
                let index = Polynomial::symbol(Symbol::Index(self.inner_loops.len()));
                self.uncertain_block(&inner.body, true, Some((&inner.variable.text, index)));
                self.inner_loops.pop();
            }
            _ => {}
        }
    }

    fn inner_range(&self, inner: &ForLoop) -> Option<Reach> {
        let (from, to) = (self.polynomial(&inner.from)?, self.polynomial(&inner.to)?);
        let one = Polynomial::constant(1);
        let Some(step) = &inner.step else {
            let (low, high) = if from.minus(&to)?.seems_positive() { (to, from) } else { (from, to) };
            // Otherwise it would count the other way.
            let premises = vec![high.minus(&low)?.plus(&one)?];
            return Some(Reach { low, high, premises });
        };
        let step = self.polynomial(step)?;
        Some(match step.seems_positive() {
            true => Reach { low: from, high: to, premises: vec![step] },
            false => Reach { low: to, high: from, premises: vec![step.negated()?] },
        })
    }

    fn reads(&mut self, expr: &Expr, steers: bool) {
        visit::subexpressions(expr, &mut |inner| {
            if let ExprKind::Read(target) = &inner.kind
                && *target.name.text == *self.name
            {
                self.record(target, false, steers);
            }
            extent_of_variable(inner).is_none()
        });
    }

    fn record(&mut self, target: &Target, writes: bool, steers: bool) {
        let reach = |selection: &Selection| match selection {
            Selection::All => None,
            Selection::One(one) => self.reach(one, one),
            Selection::Range(from, to) => self.reach(from, to),
        };
        let index = target.index.as_ref().filter(|_| target.elements.is_empty());
        let reaches = index.map_or([None, None], |index| [reach(&index.rows), reach(&index.cols)]);
        if !self.found.iter().any(|seen| (seen.writes, seen.steers) == (writes, steers) && seen.reaches == reaches) {
            self.found.push(Access { reaches, writes, steers, span: target.span });
        }
    }

    fn reach(&self, from: &Expr, to: &Expr) -> Option<Reach> {
        let mut premises = Vec::new();
        let low = self.extreme(self.polynomial(from)?, false, self.inner_loops.len(), &mut premises)?;
        let high = self.extreme(self.polynomial(to)?, true, self.inner_loops.len(), &mut premises)?;
        Some(Reach { low, high, premises })
    }

    /// The least or greatest value over the first `depth` inner loops.
    fn extreme(
        &self,
        mut value: Polynomial,
        greatest: bool,
        depth: usize,
        premises: &mut Vec<Polynomial>,
    ) -> Option<Polynomial> {
        const MOST_PREMISES: usize = 64;
        for (outer, range) in self.inner_loops[..depth].iter().enumerate().rev() {
            let index = Symbol::Index(outer + 1);
            if !value.symbols.contains(&index) {
                continue;
            }
            let ((slope, _), range) = (value.linear_in(&index)?, range.as_ref()?);
            let rises = slope.seems_positive();
            let steepness = if rises { slope } else { slope.negated().filter(Polynomial::seems_positive)? };
            value = value.at(&index, if rises == greatest { &range.high } else { &range.low })?;
            for premise in range.premises.iter().cloned().chain([steepness]) {
                let mut premise = (premises.len() < MOST_PREMISES).then_some(premise)?;
                premise.symbols.retain(|symbol| !matches!(symbol, Symbol::Index(inner) if *inner > outer));
                let least = self.extreme(premise, false, outer, premises)?;
                premises.push(least);
            }
        }
        Some(value)
    }

    fn polynomial(&self, expr: &Expr) -> Option<Polynomial> {
        match &expr.kind {
            ExprKind::Int(int) => Some(Polynomial::constant(*int)),
            ExprKind::Double(double) if double.fract() == 0.0 && double.abs() <= f64::from(i32::MAX) => {
                Some(Polynomial::constant(*double as i64))
            }
            ExprKind::Argument(name) => Some(Polynomial::symbol(Symbol::Argument(name.clone()))),
            ExprKind::Read(target @ Target { name, .. }) if target.is_whole() => self
                .locals
                .get(&name.text)
                .cloned()
                .unwrap_or_else(|| Some(Polynomial::symbol(Symbol::Variable(name.text.clone())))),
            ExprKind::Prefix(PrefixOp::Minus, operand) => self.polynomial(operand)?.negated(),
            ExprKind::Chain(first, rest) => {
                rest.iter().try_fold(self.polynomial(first)?, |left, (op, right)| match op {
                    InfixOp::Add => left.plus(&self.polynomial(right)?),
                    InfixOp::Subtract => left.minus(&self.polynomial(right)?),
                    InfixOp::Multiply => left.times(&self.polynomial(right)?),
                    _ => None,
                })
            }
            ExprKind::Call(call) if Builtin::AsInteger.signature.answers_to(&call.function.text) => {
                self.polynomial(&call.arguments.first()?.value)
            }
            _ => {
                let (extent, variable) = extent_of_variable(expr)?;
                let is_fixed = **variable == *self.name || !self.locals.contains_key(variable);
                is_fixed.then(|| Polynomial::symbol(Symbol::Extent(extent, variable.clone())))
            }
        }
    }
}

/// The size and the variable in `nrow(X)` and the like, which read no cell.
fn extent_of_variable(expr: &Expr) -> Option<(Extent, &Arc<str>)> {
    let ExprKind::Call(call) = &expr.kind else { return None };
    let ExprKind::Read(target) = &call.arguments.first()?.value.kind else { return None };
    let function =
        FUNCTIONS.iter().find(|own| call.namespace.is_none() && own.signature.answers_to(&call.function.text))?;
    let Form::Plain(Primitive::Extent(extent)) = function.form else { return None };
    target.is_whole().then_some((extent, &target.name.text))
}
