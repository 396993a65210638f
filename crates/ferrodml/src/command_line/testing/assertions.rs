//! Making a failed `assert(a == b)` show the values of `a` and `b`.
//!
//! It becomes `t1 = a; t2 = b; assert(t1 == t2, toString(t1) + " == " + toString(t2) + " is false")`. No operator of DML
//! skips an operand, so each is still evaluated once, and in the same order.

use ferrodml_syntax::Span;
use ferrodml_syntax::ast::*;

pub(super) fn show_values(script: &mut Script) {
    if script.functions.iter().all(|function| !matches!(&*function.name.text, "assert" | "toString")) {
        script.functions.iter_mut().for_each(|function| rewrite(&mut function.body));
    }
}

fn rewrite(body: &mut Vec<Statement>) {
    for mut statement in std::mem::take(body) {
        match &mut statement.kind {
            StatementKind::If { branches, otherwise } => {
                branches.iter_mut().map(|(_, body)| body).chain([otherwise]).for_each(rewrite);
            }
            StatementKind::While { body, .. } => rewrite(body),
            StatementKind::For(header) => rewrite(&mut header.body),
            StatementKind::Call(call) if call.namespace.is_none() && &*call.function.text == "assert" => {
                explain(call, body);
            }
            _ => {}
        }
        body.push(statement);
    }
}

/// Gives an `assert` its message, and adds to `before` the assignments that it needs.
fn explain(call: &mut Call, before: &mut Vec<Statement>) {
    let is = |argument: &Argument, own: &str| argument.name.as_ref().is_none_or(|name| &*name.text == own);
    let (condition, message) = match &call.arguments[..] {
        [condition] if is(condition, "condition") => (&condition.value, None),
        [condition, message] if is(condition, "condition") && is(message, "message") => {
            (&condition.value, Some(message.value.clone()))
        }
        _ => return,
    };
    if !is_logical(condition) {
        return;
    }
    let mut account = Account { before, parts: Vec::new(), span: call.span };
    if let Some(message) = message {
        account.parts.push((InfixOp::Add, message));
        account.say(": ");
    }
    let condition = account.condition(condition.clone());
    account.say(" is false");
    let empty = Expr { kind: ExprKind::String("".into()), span: call.span };
    let message = Expr { kind: ExprKind::Chain(empty.into(), account.parts), span: call.span };
    call.arguments = [condition, message].map(|value| Argument { name: None, value }).into();
}

/// The sign of an operator that gives a truth value.
fn sign(op: InfixOp) -> Option<&'static str> {
    Some(match op {
        InfixOp::Less => " < ",
        InfixOp::LessEqual => " <= ",
        InfixOp::Greater => " > ",
        InfixOp::GreaterEqual => " >= ",
        InfixOp::Equal => " == ",
        InfixOp::NotEqual => " != ",
        InfixOp::And => " & ",
        InfixOp::Or => " | ",
        _ => return None,
    })
}

fn is_logical(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Chain(_, steps) => steps.iter().any(|&(op, _)| sign(op).is_some()),
        ExprKind::Prefix(PrefixOp::Not, operand) => is_logical(operand),
        _ => false,
    }
}

/// The message of one assertion, as it is put together.
struct Account<'b> {
    before: &'b mut Vec<Statement>,
    parts: Vec<(InfixOp, Expr)>,
    span: Span,
}

impl Account<'_> {
    fn say(&mut self, text: &str) {
        self.parts.push((InfixOp::Add, Expr { kind: ExprKind::String(text.into()), span: self.span }));
    }

    /// The same condition, over variables that hold the values that it compares.
    fn condition(&mut self, expr: Expr) -> Expr {
        let kind = match expr.kind {
            _ if !is_logical(&expr) => return self.value(expr),
            ExprKind::Prefix(op, operand) => {
                self.say("!");
                ExprKind::Prefix(op, self.operand(*operand, true).into())
            }
            ExprKind::Chain(mut first, mut steps) => {
                // The operators of a chain get looser, so its arithmetic is all at the start.
                let logical = steps.split_off(steps.iter().take_while(|&&(op, _)| sign(op).is_none()).count());
                if let Some((_, last)) = steps.last() {
                    first = Box::new(Expr { span: first.span.to(last.span), kind: ExprKind::Chain(first, steps) });
                }
                let first = self.operand(*first, true);
                let mut rest = Vec::new();
                for (op, operand) in logical {
                    self.say(sign(op).unwrap_or_default());
                    let joins = |op| matches!(op, InfixOp::And | InfixOp::Or);
                    let has_joins =
                        matches!(&operand.kind, ExprKind::Chain(_, own) if own.iter().any(|step| joins(step.0)));
                    rest.push((op, self.operand(operand, has_joins || !joins(op))));
                }
                ExprKind::Chain(first.into(), rest)
            }
            other => other,
        };
        Expr { kind, span: expr.span }
    }

    fn operand(&mut self, expr: Expr, may_need_brackets: bool) -> Expr {
        let [open, close] = if may_need_brackets && is_logical(&expr) { ["(", ")"] } else { ["", ""] };
        self.say(open);
        let expr = self.condition(expr);
        self.say(close);
        expr
    }

    fn value(&mut self, value: Expr) -> Expr {
        let span = value.span;
        // No script can use this name, and no other assertion does.
        let name = Name { text: format!("the operand at {}", span.start).into(), span };
        let target = Target { name, elements: Vec::new(), index: None, span };
        let read = Expr { kind: ExprKind::Read(target.clone()), span };
        self.before.push(Statement { kind: StatementKind::Assign { target, value }, span });
        let (function, arguments) =
            (Name { text: "toString".into(), span }, vec![Argument { name: None, value: read.clone() }]);
        let shown = ExprKind::Call(Call { namespace: None, function, arguments, span }.into());
        self.parts.push((InfixOp::Add, Expr { kind: shown, span }));
        read
    }
}
