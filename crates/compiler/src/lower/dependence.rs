//! The dependency check of `parfor`: no iteration may touch a cell that another one writes.

use std::sync::Arc;

use ferrodml_ir::Diagnostic;
use ferrodml_kernels::error;
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::{Expr, ExprKind, ForLoop, InfixOp, PrefixOp, Selection, Statement, StatementKind, Target};
use rustc_hash::FxHashMap;

use super::polynomial::Polynomial;
use super::visit;

/// The first and last position that an index can reach in one iteration.
#[derive(Clone, PartialEq)]
struct Reach {
    low: Polynomial,
    high: Polynomial,
}

struct Access {
    /// For the rows and the columns; nothing where it is not known.
    reaches: [Option<Reach>; 2],
    writes: bool,
    /// Whether it is in the header of a branch or loop.
    steers: bool,
    span: Span,
}

pub(super) struct Dependence {
    pub failure: Diagnostic,
    /// Only conditions and ranges read what other iterations write. SystemDS does not look at those.
    pub only_steers: bool,
}

pub(super) fn is_read(header: &ForLoop, name: &str) -> bool {
    accesses(header, name).iter().any(|access| !access.writes)
}

/// Checks the indexed writes of `name` against each other and against its reads.
pub(super) fn check(header: &ForLoop, name: &str) -> Result<(), Dependence> {
    let all = accesses(header, name);
    let index = &header.variable.text;
    let span_of_index = Collector::new(header, name).trip_span(header);
    let apart = |write: &Access, other: &Access| {
        let mut pairs = write.reaches.iter().zip(&other.reaches).filter_map(|(a, b)| a.as_ref().zip(b.as_ref()));
        pairs.any(|(a, b)| never_meet(a, b, index, span_of_index.as_ref()) == Some(true))
    };
    let mut meeting = all.iter().filter(|other| all.iter().any(|write| write.writes && !apart(write, other)));
    let Some(other) = meeting.clone().find(|other| !other.steers).or_else(|| meeting.next()) else { return Ok(()) };
    let verb = if other.writes { "write" } else { "read" };
    let error = error!(
        Value,
        "the iterations of `parfor` depend on each other: this may {verb} a part of `{name}` that another iteration writes"
    );
    let help =
        format!("index `{name}` by `{index}`, use `for`, or add `check=0` if you know that the parts never overlap");
    Err(Dependence { failure: Diagnostic::at(error.with_help(help), other.span), only_steers: other.steers })
}

/// Whether `a` in one iteration and `b` in any other have no position in common.
fn never_meet(a: &Reach, b: &Reach, index: &str, span_of_index: Option<&Polynomial>) -> Option<bool> {
    let parts = [&a.low, &a.high, &b.low, &b.high].map(|end| end.linear_in(index));
    let [Some((slope, a_low)), Some((s2, a_high)), Some((s3, b_low)), Some((s4, b_high))] = parts else { return None };
    if [s2, s3, s4].iter().any(|other| *other != slope) {
        return None;
    }
    let stride =
        if slope.is_positive() || slope.is_zero() { slope } else { slope.negated().filter(Polynomial::is_positive)? };
    let overlaps = [a_high.minus(&b_low)?, b_high.minus(&a_low)?];
    let fits_in_stride = overlaps.iter().all(|overlap| stride.minus(overlap).is_some_and(|room| room.is_positive()));
    let travel =
        if stride.is_zero() { Some(stride.clone()) } else { span_of_index.and_then(|span| span.times(&stride)) };
    let gap_exceeds_travel = |overlap: &Polynomial| Some(overlap.plus(travel.as_ref()?)?.negated()?.is_positive());
    Some(
        (fits_in_stride && !stride.is_zero())
            || overlaps.iter().any(|overlap| gap_exceeds_travel(overlap) == Some(true)),
    )
}

fn accesses(header: &ForLoop, name: &str) -> Vec<Access> {
    let mut collector = Collector::new(header, name);
    collector.block(&header.body);
    collector.found
}

struct Collector<'a> {
    name: &'a str,
    /// The variables that the body assigns, with their values where those are known.
    locals: FxHashMap<Arc<str>, Option<Polynomial>>,
    /// The enclosing inner loops, outermost first: a symbol for the index, and its range.
    inner_loops: Vec<(Arc<str>, Option<Reach>)>,
    found: Vec<Access>,
}

impl<'a> Collector<'a> {
    fn new(header: &ForLoop, name: &'a str) -> Self {
        let mut locals: FxHashMap<_, _> =
            visit::assigned(&header.body).into_iter().map(|local| (local, None)).collect();
        locals.insert(header.variable.text.clone(), Some(Polynomial::symbol(header.variable.text.clone())));
        Self { name, locals, inner_loops: Vec::new(), found: Vec::new() }
    }

    /// How far the index goes, if it is known to go up.
    fn trip_span(&self, header: &ForLoop) -> Option<Polynomial> {
        let span = self.polynomial(&header.to)?.minus(&self.polynomial(&header.from)?)?;
        span.plus(&Polynomial::constant(1))?.is_positive().then_some(span)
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
                StatementKind::Assign { value, .. } if target.index.is_none() => self.polynomial(value),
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
                let symbol: Arc<str> = format!("inner index {}", self.inner_loops.len()).into();
                self.inner_loops.push((symbol.clone(), self.inner_range(inner)));
                self.uncertain_block(&inner.body, true, Some((&inner.variable.text, Polynomial::symbol(symbol))));
                self.inner_loops.pop();
            }
            _ => {}
        }
    }

    fn inner_range(&self, inner: &ForLoop) -> Option<Reach> {
        let (from, to) = (self.polynomial(&inner.from)?, self.polynomial(&inner.to)?);
        let descends = from.plus(&Polynomial::constant(1))?.minus(&to)?.is_positive();
        Some(if descends { Reach { low: to, high: from } } else { Reach { low: from, high: to } })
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
        let reaches = target.index.as_ref().map_or([None, None], |index| [reach(&index.rows), reach(&index.cols)]);
        if !self.found.iter().any(|seen| (seen.writes, seen.steers) == (writes, steers) && seen.reaches == reaches) {
            self.found.push(Access { reaches, writes, steers, span: target.span });
        }
    }

    fn reach(&self, from: &Expr, to: &Expr) -> Option<Reach> {
        Some(Reach {
            low: self.extreme(self.polynomial(from)?, false)?,
            high: self.extreme(self.polynomial(to)?, true)?,
        })
    }

    /// The least or greatest value over the inner loops.
    fn extreme(&self, mut value: Polynomial, greatest: bool) -> Option<Polynomial> {
        for (symbol, range) in self.inner_loops.iter().rev() {
            let (slope, rest) = value.linear_in(symbol)?;
            if !slope.is_zero() {
                let rises = if slope.is_positive() { true } else { slope.negated()?.is_positive().then_some(false)? };
                let range = range.as_ref()?;
                value = slope.times(if rises == greatest { &range.high } else { &range.low })?.plus(&rest)?;
            }
        }
        Some(value)
    }

    fn polynomial(&self, expr: &Expr) -> Option<Polynomial> {
        match &expr.kind {
            ExprKind::Int(int) => Some(Polynomial::constant(*int)),
            ExprKind::Double(double) if double.fract() == 0.0 => Some(Polynomial::constant(*double as i64)),
            ExprKind::Argument(name) => Some(Polynomial::symbol(format!("${name}").into())),
            ExprKind::Read(Target { name, index: None, .. }) => {
                self.locals.get(&name.text).cloned().unwrap_or_else(|| Some(Polynomial::symbol(name.text.clone())))
            }
            ExprKind::Prefix(PrefixOp::Minus, operand) => self.polynomial(operand)?.negated(),
            ExprKind::Chain(first, rest) => {
                rest.iter().try_fold(self.polynomial(first)?, |left, (op, right)| match op {
                    InfixOp::Add => left.plus(&self.polynomial(right)?),
                    InfixOp::Subtract => left.minus(&self.polynomial(right)?),
                    InfixOp::Multiply => left.times(&self.polynomial(right)?),
                    _ => None,
                })
            }
            ExprKind::Call(call) if &*call.function.text == "as.integer" => {
                self.polynomial(&call.arguments.first()?.value)
            }
            _ => {
                let (extent, variable) = extent_of_variable(expr)?;
                let is_fixed = variable == self.name || !self.locals.contains_key(variable);
                is_fixed.then(|| Polynomial::symbol(format!("{extent}({variable})").into()))
            }
        }
    }
}

/// The two names in `nrow(X)` and the like, which read no cell.
fn extent_of_variable(expr: &Expr) -> Option<(&str, &str)> {
    let ExprKind::Call(call) = &expr.kind else { return None };
    match (&*call.function.text, &call.arguments.first()?.value.kind) {
        (extent @ ("nrow" | "ncol" | "length"), ExprKind::Read(Target { name, index: None, .. })) => {
            Some((extent, &name.text))
        }
        _ => None,
    }
}
