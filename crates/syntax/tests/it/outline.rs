//! A tree as one line of text, with every operation in parentheses.

use ferrodml_syntax::ast::*;

fn joined<T>(items: &[T], separator: &str, show: impl Fn(&T) -> String) -> String {
    items.iter().map(show).collect::<Vec<_>>().join(separator)
}

pub fn block(statements: &[Statement]) -> String {
    joined(statements, "; ", statement)
}

fn statement(statement: &Statement) -> String {
    match &statement.kind {
        StatementKind::Assign { target: to, value } => format!("{} = {}", target(to), expr(value)),
        StatementKind::Accumulate { target: to, value } => format!("{} += {}", target(to), expr(value)),
        StatementKind::AssignIfDefined { target: to, argument, default } => {
            format!("{} = ifdef {} or {}", target(to), argument.text, expr(default))
        }
        StatementKind::AssignMany { targets, call: from } => {
            format!("[{}] = {}", joined(targets, ", ", target), call(from))
        }
        StatementKind::Exit(exit) => format!("{exit:?}").to_lowercase(),
        StatementKind::Call(alone) => call(alone),
        StatementKind::If { branches, otherwise } => {
            let branch =
                |(condition, body): &(Expr, Vec<_>)| format!("if {} {{{}}} else ", expr(condition), block(body));
            format!("{}{{{}}}", joined(branches, "", branch), block(otherwise))
        }
        StatementKind::While { condition, body } => format!("while {} {{{}}}", expr(condition), block(body)),
        StatementKind::For(each) => format!(
            "{}for {} from {} to {}{}{} {{{}}}",
            if each.parallel { "par" } else { "" },
            each.variable.text,
            expr(&each.from),
            expr(&each.to),
            joined(each.step.as_slice(), "", |step| format!(" by {}", expr(step))),
            joined(&each.options, "", |(name, value)| format!(" {}={}", name.text, expr(value))),
            block(&each.body),
        ),
    }
}

fn target(target: &Target) -> String {
    let selection = |selection: &Selection| match selection {
        Selection::All => String::new(),
        Selection::One(position) => expr(position),
        Selection::Range(first, last) => format!("{}:{}", expr(first), expr(last)),
    };
    match &target.index {
        Some(index) => format!("{}[{},{}]", target.name.text, selection(&index.rows), selection(&index.cols)),
        None => target.name.text.to_string(),
    }
}

fn call(call: &Call) -> String {
    let prefix = |name: &Option<Name>, mark: &str| joined(name.as_slice(), "", |name| format!("{}{mark}", name.text));
    let arguments = joined(&call.arguments, ", ", |argument| prefix(&argument.name, "=") + &expr(&argument.value));
    format!("{}{}({arguments})", prefix(&call.namespace, " :: "), call.function.text)
}

fn expr(tree: &Expr) -> String {
    match &tree.kind {
        ExprKind::Int(int) => int.to_string(),
        ExprKind::Double(double) => format!("{double:?}"),
        ExprKind::Bool(truth) => truth.to_string(),
        ExprKind::String(text) => format!("{text:?}"),
        ExprKind::Argument(name) => format!("${name}"),
        ExprKind::Read(variable) => target(variable),
        ExprKind::Call(inner) => call(inner),
        ExprKind::List(items) => format!("[{}]", joined(items, ", ", expr)),
        ExprKind::Prefix(op, operand) => format!("({op:?} {})", expr(operand)),
        ExprKind::Chain(first, steps) => {
            steps.iter().fold(expr(first), |left, (op, right)| format!("({left} {op:?} {})", expr(right)))
        }
    }
}
