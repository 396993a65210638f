//! The syntax tree. Long sums and long `else if` ladders are flat lists, so only real nesting makes it deep.

use std::sync::Arc;

use crate::Span;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script {
    pub functions: Vec<Function>,
    pub imports: Vec<Import>,
    pub statements: Vec<Statement>,
}

/// `source("path") as alias`.
#[derive(Clone, Debug, PartialEq)]
pub struct Import {
    pub path: Arc<str>,
    /// What the last `setwd` before it named.
    pub directory: Option<Arc<str>>,
    pub alias: Name,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub text: Arc<str>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub name: Name,
    pub params: Vec<Param>,
    /// These have no defaults.
    pub results: Vec<Param>,
    pub body: Vec<Statement>,
    /// From the name to the last `)` before the body.
    pub header: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Param {
    pub declared: DeclaredType,
    pub name: Name,
    pub default: Option<Expr>,
}

/// `scalar[int]` is `Int`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeclaredType {
    Int,
    Double,
    Boolean,
    String,
    /// `unknown` or `scalar[unknown]`.
    AnyScalar,
    Matrix,
    Frame,
    List,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub kind: StatementKind,
    /// Of an `if` or a loop, the header alone.
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StatementKind {
    Assign {
        target: Target,
        value: Expr,
    },
    /// `target += value`.
    Accumulate {
        target: Target,
        value: Expr,
    },
    /// `target = ifdef($argument, default)`. The name has no `$`.
    AssignIfDefined {
        target: Target,
        argument: Name,
        default: Expr,
    },
    /// `[a, b] = call`.
    AssignMany {
        targets: Vec<Target>,
        call: Call,
    },
    Call(Call),
    /// `if`, each `else if`, and the last `else`.
    If {
        branches: Vec<(Expr, Vec<Statement>)>,
        otherwise: Vec<Statement>,
    },
    While {
        condition: Expr,
        body: Vec<Statement>,
    },
    For(Box<ForLoop>),
    Exit(Exit),
}

/// The statements that skip others, from the nearest to the farthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Next,
    Break,
    Return,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForLoop {
    pub parallel: bool,
    pub variable: Name,
    pub from: Expr,
    pub to: Expr,
    pub step: Option<Expr>,
    /// Whether it runs over `seq(...)`. The bounds of `from:to` are cut to whole numbers.
    pub is_sequence: bool,
    pub options: Vec<(Name, Expr)>,
    pub body: Vec<Statement>,
}

/// A variable, or part of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub name: Name,
    /// The `a` and `b` of `L$a$b`. An index applies to the last.
    pub elements: Vec<Name>,
    pub index: Option<Box<Index>>,
    pub span: Span,
}

impl Target {
    /// Whether it is the variable itself.
    pub fn is_whole(&self) -> bool {
        self.elements.is_empty() && self.index.is_none()
    }
}

/// `X[i]` has `cols` of `All`.
#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub rows: Selection,
    pub cols: Selection,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    All,
    One(Expr),
    Range(Expr, Expr),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The `ns` of `ns::f(...)`.
    pub namespace: Option<Name>,
    pub function: Name,
    pub arguments: Vec<Argument>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub name: Option<Name>,
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    /// Includes enclosing parentheses.
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Int(i64),
    Double(f64),
    Bool(bool),
    /// With its escapes applied.
    String(Arc<str>),
    /// `$name` or `$1`, without the `$`.
    Argument(Arc<str>),
    /// A name, perhaps indexed. `pi`, `Inf` and `NaN` are names here.
    Read(Target),
    Call(Box<Call>),
    /// `[a, b]`.
    List(Vec<Expr>),
    Prefix(PrefixOp, Box<Expr>),
    /// Applied from left to right: `a - b + c` is `a`, then `- b` and `+ c`. A `^` holds what follows it on its right.
    Chain(Box<Expr>, Vec<(InfixOp, Expr)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrefixOp {
    Minus,
    Plus,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InfixOp {
    Power,
    Product,
    Remainder,
    Quotient,
    Multiply,
    Divide,
    Add,
    Subtract,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    And,
    Or,
}
