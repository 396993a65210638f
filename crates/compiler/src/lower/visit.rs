//! Walks over the syntax tree.

use std::sync::Arc;

use ferrodml_syntax::ast::{Call, Exit, Expr, ExprKind, Name, Selection, Statement, StatementKind, Target};

use super::expressions::named_constant;

/// Visits each statement, and then those inside it.
pub fn statements<'a>(body: &'a [Statement], visit: &mut impl FnMut(&'a Statement)) {
    for statement in body {
        visit(statement);
        match &statement.kind {
            StatementKind::If { branches, otherwise } => {
                branches.iter().for_each(|(_, body)| statements(body, visit));
                statements(otherwise, visit);
            }
            StatementKind::While { body, .. } => statements(body, visit),
            StatementKind::For(header) => statements(&header.body, visit),
            _ => {}
        }
    }
}

/// The farthest that an exit among these statements leads out of them.
pub fn farthest_exit(body: &[Statement]) -> Option<Exit> {
    let of_loop = |body| farthest_exit(body).filter(|&exit| exit == Exit::Return);
    let exits = body.iter().filter_map(|statement| match &statement.kind {
        StatementKind::Exit(exit) => Some(*exit),
        StatementKind::If { branches, otherwise } => {
            branches.iter().map(|(_, body)| body).chain([otherwise]).filter_map(|body| farthest_exit(body)).max()
        }
        StatementKind::While { body, .. } => of_loop(body),
        StatementKind::For(header) => of_loop(&header.body),
        _ => None,
    });
    exits.max()
}

/// What a statement itself assigns to.
pub fn targets(statement: &Statement) -> &[Target] {
    match &statement.kind {
        StatementKind::Assign { target, .. }
        | StatementKind::Accumulate { target, .. }
        | StatementKind::AssignIfDefined { target, .. } => std::slice::from_ref(target),
        StatementKind::AssignMany { targets, .. } => targets,
        _ => &[],
    }
}

/// The variables that `body` may assign, the indices of its loops included, in order of name.
pub fn assigned(body: &[Statement]) -> Vec<Arc<str>> {
    let mut names = Vec::new();
    statements(body, &mut |statement| {
        names.extend(targets(statement).iter().map(|target| target.name.text.clone()));
        if let StatementKind::For(header) = &statement.kind {
            names.push(header.variable.text.clone());
        }
    });
    names.sort();
    names.dedup();
    names
}

/// The outermost expressions of a statement itself, with those in the indices of its targets.
pub fn expressions(statement: &Statement) -> Vec<&Expr> {
    let mut found: Vec<_> = targets(statement).iter().flat_map(bounds).collect();
    match &statement.kind {
        StatementKind::Assign { value, .. } | StatementKind::Accumulate { value, .. } => found.push(value),
        StatementKind::AssignIfDefined { default, .. } => found.push(default),
        StatementKind::AssignMany { call, .. } | StatementKind::Call(call) => {
            found.extend(call.arguments.iter().map(|argument| &argument.value))
        }
        StatementKind::If { branches, .. } => found.extend(branches.iter().map(|(condition, _)| condition)),
        StatementKind::While { condition, .. } => found.push(condition),
        StatementKind::For(header) => found.extend([&header.from, &header.to].into_iter().chain(&header.step)),
        StatementKind::Exit(_) => {}
    }
    found
}

/// The expressions in the index of a target, rows first.
pub fn bounds(target: &Target) -> impl Iterator<Item = &Expr> {
    let selections = target.index.iter().flat_map(|index| [&index.rows, &index.cols]);
    let ends = selections.flat_map(|selection| match selection {
        Selection::All => [None, None],
        Selection::One(one) => [Some(one), None],
        Selection::Range(from, to) => [Some(from), Some(to)],
    });
    ends.flatten()
}

/// Visits an expression, and those inside it if `visit` says so.
pub fn subexpressions<'a>(expr: &'a Expr, visit: &mut impl FnMut(&'a Expr) -> bool) {
    if !visit(expr) {
        return;
    }
    match &expr.kind {
        ExprKind::Int(_) | ExprKind::Double(_) | ExprKind::Bool(_) | ExprKind::String(_) | ExprKind::Argument(_) => {}
        ExprKind::Read(target) => bounds(target).for_each(|bound| subexpressions(bound, visit)),
        ExprKind::Call(call) => call.arguments.iter().for_each(|argument| subexpressions(&argument.value, visit)),
        ExprKind::List(items) => items.iter().for_each(|item| subexpressions(item, visit)),
        ExprKind::Prefix(_, operand) => subexpressions(operand, visit),
        ExprKind::Chain(first, rest) => {
            subexpressions(first, visit);
            rest.iter().for_each(|(_, operand)| subexpressions(operand, visit));
        }
    }
}

/// Each variable that an expression reads, once.
pub fn variables(expr: &Expr) -> Vec<&Name> {
    let mut names = Vec::new();
    subexpressions(expr, &mut |inner| {
        if let ExprKind::Read(target) = &inner.kind
            && named_constant(&target.name.text).is_none()
        {
            names.push(&target.name);
        }
        true
    });
    names.sort_by_key(|&name| &name.text);
    names.dedup_by(|a, b| a.text == b.text);
    names
}

pub fn calls<'a>(body: &'a [Statement], visit: &mut impl FnMut(&'a Call)) {
    statements(body, &mut |statement| {
        if let StatementKind::AssignMany { call, .. } | StatementKind::Call(call) = &statement.kind {
            visit(call);
        }
        for expr in expressions(statement) {
            subexpressions(expr, &mut |inner| {
                if let ExprKind::Call(call) = &inner.kind {
                    visit(call);
                }
                true
            });
        }
    });
}
