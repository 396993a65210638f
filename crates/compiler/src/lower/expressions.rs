//! Expressions.

use ferrodml_error::{Error, error};
use ferrodml_ir::{Op, ValueId, Values};
use ferrodml_kernels::{BinaryOp, UnaryOp, cellwise, product};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Type, closest};
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::{self, Expr, ExprKind, InfixOp, PrefixOp};

use super::body::Body;

pub fn named_constant(name: &str) -> Option<f64> {
    match name {
        "pi" => Some(std::f64::consts::PI),
        "Inf" => Some(f64::INFINITY),
        "NaN" => Some(f64::NAN),
        _ => None,
    }
}

impl Body<'_, '_> {
    pub fn expression(&mut self, expr: &Expr) -> ValueId {
        let span = expr.span;
        match &expr.kind {
            ExprKind::Int(int) => self.constant(*int, span),
            ExprKind::Double(double) => self.constant(*double, span),
            ExprKind::Bool(truth) => self.constant(*truth, span),
            ExprKind::String(text) => self.constant(text.clone(), span),
            ExprKind::Argument(name) => self.script_argument(name, span),
            ExprKind::Read(target) => self.read_target(target),
            ExprKind::Call(call) => self.call(call, 1)[0],
            ExprKind::List(items) => {
                let items: Values = items.iter().map(|item| self.expression(item)).collect();
                self.emit(Op::builtin(Builtin::List), &items, span)
            }
            ExprKind::Prefix(op, operand) => self.prefix(*op, operand, span),
            ExprKind::Chain(first, rest) => {
                let mut value = self.expression(first);
                for (op, operand) in rest {
                    let right = self.expression(operand);
                    value = self.primitive(infix(*op), &[value, right], first.span.to(operand.span));
                }
                value
            }
        }
    }

    fn prefix(&mut self, op: PrefixOp, operand: &Expr, span: Span) -> ValueId {
        let op = match (op, &operand.kind) {
            (PrefixOp::Minus, ExprKind::Int(int)) => return self.constant(-int, span),
            (PrefixOp::Minus, ExprKind::Double(double)) => return self.constant(-double, span),
            (PrefixOp::Plus, _) => return self.expression(operand),
            (PrefixOp::Minus, _) => UnaryOp::Negate,
            (PrefixOp::Not, _) => UnaryOp::Not,
        };
        let operand = self.expression(operand);
        self.primitive(Primitive::Unary(op), &[operand], span)
    }

    fn script_argument(&mut self, name: &str, span: Span) -> ValueId {
        if let Some(value) = self.unit.arguments.get(name) {
            return self.constant(value.clone(), span);
        }
        if let Some(notes) = &mut self.unit.notes {
            notes.lacks_arguments = true;
            return self.param(None, Type::SCALAR);
        }
        let help = match closest(name, self.unit.arguments.keys().map(|given| &**given)) {
            _ if name.starts_with(|first: char| first.is_ascii_digit()) => {
                "give the values in order after `-args`".into()
            }
            Some(near) => format!("the command line has `{near}`: is one of the two misspelt?"),
            None => format!("add `{name}=VALUE` to the command line, or give a default with `ifdef(${name}, ...)`"),
        };
        self.fail(error!(Name, "the script needs the argument `${name}`, which was not given").with_help(help), span)
    }

    /// Reads a variable, or part of one.
    fn read_target(&mut self, target: &ast::Target) -> ValueId {
        let whole = match named_constant(&target.name.text) {
            Some(constant) => self.constant(constant, target.name.span),
            None => self.read(&target.name),
        };
        let index = self.index(target);
        self.part(whole, target, index.as_ref())
    }

    pub fn primitive(&mut self, primitive: Primitive, args: &[ValueId], span: Span) -> ValueId {
        if let Some(error) = self.shape_error(primitive, args) {
            self.fail_when_reached(error, span);
        }
        self.emit(Op::Primitive(primitive), args, span)
    }

    /// The error of an operator whose operands plainly do not fit.
    fn shape_error(&self, primitive: Primitive, args: &[ValueId]) -> Option<Error> {
        let shape =
            |at: usize| args.get(at).map(|&arg| self.facts(arg)).filter(|facts| facts.is(Type::MATRIX))?.shape();
        let (a, b) = (shape(0)?, shape(1)?);
        match primitive {
            Primitive::PRODUCT => product::result_shape(a, b).err(),
            Primitive::Binary(op) => {
                match cellwise::broadcast_shape(op, a, b) {
                    // SystemDS pairs a column with a row only where it cannot see their shapes.
                    Ok(shape) if shape != a && shape != b && self.is_users() => {
                        let error = error!(
                            Shape,
                            "the shapes of `{}` do not match: {a} on the left and {b} on the right",
                            op.name()
                        );
                        Some(error.with_help(
                            "transpose one of them with `t()`, or use `outer` for every pair of their cells",
                        ))
                    }
                    outcome => outcome.err(),
                }
            }
            _ => None,
        }
    }
}

pub(super) fn infix(op: InfixOp) -> Primitive {
    Primitive::Binary(match op {
        InfixOp::Product => return Primitive::PRODUCT,
        InfixOp::Power => BinaryOp::Power,
        InfixOp::Remainder => BinaryOp::Remainder,
        InfixOp::Quotient => BinaryOp::Quotient,
        InfixOp::Multiply => BinaryOp::Multiply,
        InfixOp::Divide => BinaryOp::Divide,
        InfixOp::Add => BinaryOp::Add,
        InfixOp::Subtract => BinaryOp::Subtract,
        InfixOp::Less => BinaryOp::Less,
        InfixOp::LessEqual => BinaryOp::LessEqual,
        InfixOp::Greater => BinaryOp::Greater,
        InfixOp::GreaterEqual => BinaryOp::GreaterEqual,
        InfixOp::Equal => BinaryOp::Equal,
        InfixOp::NotEqual => BinaryOp::NotEqual,
        InfixOp::And => BinaryOp::And,
        InfixOp::Or => BinaryOp::Or,
    })
}
