//! Random well-typed programs, with control flow, calls, aliasing, empty and sparse matrices, NaN and infinities.
//!
//! Variables hold whole numbers of bounded size, so that every order of arithmetic gives the same bits and a
//! comparison cannot turn a rounding into a different path. Inexact operators, large offsets and extreme scales
//! appear only right before a `print`.

mod extremes;
mod matrices;
mod scalars;
pub mod smooth;
mod statements;

use std::fmt::{self, Display, Write};

/// Ends a line whose result is printed, so that its failure may not be optimized away.
pub const MUST_FAIL_ALIKE: &str = "# used";

/// No variable holds a finite number of larger magnitude.
const VARIABLE_BOUND: f64 = 100.0;
const EXPRESSION_BOUND: f64 = 1e6;

pub struct Program {
    pub text: String,
    /// Those that are set at the end.
    pub variables: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Int,
    Double,
    Bool,
    /// An int on some paths and a double on others.
    Mixed,
    Matrix(usize, usize),
}

#[derive(Clone)]
struct Expr {
    text: String,
    /// On the magnitude of its finite values.
    bound: f64,
}

impl Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Expr {
    fn new(text: impl Into<String>, bound: f64) -> Self {
        Self { text: text.into(), bound }
    }

    fn within(self, bound: f64) -> Self {
        if self.bound <= bound { self } else { Self::new(format!("({self} %% 11)"), 11.0) }
    }
}

#[derive(Clone)]
struct Variable {
    name: String,
    kind: Kind,
    is_assignable: bool,
}

#[derive(Clone)]
struct Function {
    name: String,
    params: Vec<Variable>,
    result: Kind,
}

struct Generator {
    rng: fastrand::Rng,
    text: String,
    /// The few sizes that this program's matrices have, so that many of them fit together.
    sizes: Vec<usize>,
    has_nan: bool,
    compares_bits: bool,
    variables: Vec<Variable>,
    functions: Vec<Function>,
    names: usize,
    /// Inside a `parfor`, where the order of effects is open.
    is_quiet: bool,
}

pub fn program(seed: u64) -> Program {
    generate(seed, true)
}

/// A device has its own `exp` and the like, so this program does not compare their last bits.
pub fn program_for_device(seed: u64) -> Program {
    generate(seed, false)
}

fn generate(seed: u64, compares_bits: bool) -> Program {
    let mut rng = fastrand::Rng::with_seed(seed);
    let has_nan = rng.bool();
    // A matrix is stored sparse only from about 32 x 32 on.
    let mut sizes = vec![1, rng.usize(2..6), if rng.bool() { rng.usize(32..40) } else { rng.usize(2..9) }];
    sizes.push(sizes[2]);
    sizes.extend((has_nan && rng.u8(..4) == 0).then_some(0));
    let (text, variables, functions) = Default::default();
    let mut generator =
        Generator { rng, text, sizes, has_nan, compares_bits, variables, functions, names: 0, is_quiet: false };
    (0..generator.rng.usize(..4)).for_each(|_| generator.function());
    (0..4).for_each(|_| generator.definition());
    generator.statements(10, 2);
    generator.variables.clone().iter().for_each(|variable| generator.print_variable(variable));
    Program { text: generator.text, variables: generator.variables.into_iter().map(|own| own.name).collect() }
}

impl Generator {
    fn line(&mut self, text: impl Display) {
        writeln!(self.text, "{text}").unwrap();
    }

    fn chance(&mut self, one_in: usize) -> bool {
        self.rng.usize(..one_in) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn size(&mut self) -> usize {
        self.sizes[self.rng.usize(..self.sizes.len())]
    }

    fn kind(&mut self) -> Kind {
        let matrix = Kind::Matrix(self.size(), self.size());
        self.pick(&[
            Kind::Int,
            Kind::Double,
            Kind::Double,
            Kind::Bool,
            Kind::Mixed,
            matrix,
            matrix,
            matrix,
            matrix,
            matrix,
        ])
    }

    fn fresh(&mut self, kind: Kind) -> Variable {
        self.names += 1;
        Variable { name: format!("v{}", self.names), kind, is_assignable: true }
    }

    fn variable(&mut self, suits: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let suitable: Vec<_> = self.variables.iter().filter(|variable| suits(variable)).cloned().collect();
        self.rng.choice(suitable)
    }

    /// A matrix variable that has cells, with its shape.
    fn filled_matrix(&mut self, is_assignable: bool) -> Option<(String, usize, usize)> {
        let variable = self.variable(|variable| {
            matches!(variable.kind, Kind::Matrix(1.., 1..)) && (variable.is_assignable || !is_assignable)
        })?;
        let Kind::Matrix(rows, cols) = variable.kind else { return None };
        Some((variable.name, rows, cols))
    }

    fn expr(&mut self, kind: Kind, depth: usize) -> Expr {
        if (depth == 0 || self.chance(5))
            && let Some(variable) = self.variable(|variable| variable.kind == kind)
        {
            return Expr::new(variable.name, if kind == Kind::Bool { 1.0 } else { VARIABLE_BOUND });
        }
        if depth > 0
            && self.chance(6)
            && let Some(call) = self.call(kind, depth - 1)
        {
            return call;
        }
        let expr = match (kind, depth.checked_sub(1)) {
            (Kind::Matrix(rows, cols), None) => self.matrix_literal(rows, cols),
            (Kind::Matrix(rows, cols), Some(depth)) => self.matrix(rows, cols, depth),
            (_, None) => self.scalar_literal(kind),
            (_, Some(depth)) => self.scalar(kind, depth),
        };
        expr.within(EXPRESSION_BOUND)
    }

    fn call(&mut self, kind: Kind, depth: usize) -> Option<Expr> {
        let suitable: Vec<_> =
            self.functions.iter().filter(|function| function.result == kind && !self.is_quiet).cloned().collect();
        let function = self.rng.choice(suitable)?;
        let is_named = self.chance(3);
        let argument = |param: &Variable| {
            let given = if param.kind == Kind::Double { self.pick(&[Kind::Double, Kind::Int]) } else { param.kind };
            let depth = if self.rng.bool() { 0 } else { depth };
            let value = self.expr(given, depth).within(VARIABLE_BOUND);
            if is_named { format!("{}={value}", param.name) } else { value.text }
        };
        let mut arguments: Vec<_> = function.params.iter().map(argument).collect();
        if is_named {
            self.rng.shuffle(&mut arguments);
        }
        let (name, arguments) = (function.name, arguments.join(", "));
        let text = match (kind, self.rng.u8(..6)) {
            (Kind::Matrix(..), 0) => format!("eval(\"{name}\", {arguments})"),
            (Kind::Matrix(..), 1) => format!("eval(\"{name}\", list({arguments}))"),
            (Kind::Double, 0) => format!("as.scalar(eval(\"{name}\", {arguments}))"),
            _ => format!("{name}({arguments})"),
        };
        Some(Expr::new(text, VARIABLE_BOUND))
    }

    fn function(&mut self) {
        let declarable = |generator: &mut Self| {
            let kind = Some(generator.kind()).filter(|&kind| kind != Kind::Mixed).unwrap_or(Kind::Double);
            generator.fresh(kind)
        };
        let declared = |variable: &Variable| {
            let name = &variable.name;
            match variable.kind {
                Kind::Int => format!("int {name}"),
                Kind::Double | Kind::Mixed => format!("double {name}"),
                Kind::Bool => format!("boolean {name}"),
                Kind::Matrix(..) => format!("matrix[double] {name}"),
            }
        };
        let (result, name) = (declarable(self), format!("f{}", self.functions.len()));
        let params: Vec<_> = (0..self.rng.usize(1..4)).map(|_| declarable(self)).collect();
        let header = params.iter().map(declared).collect::<Vec<_>>().join(", ");
        self.line(format!("{name} = function({header}, int again = 1) return ({}) {{", declared(&result)));
        self.variables = params.clone();
        let statements = self.rng.usize(..3);
        self.statements(statements, 1);
        self.assign(&result, 2);
        if self.chance(4) {
            let arguments: Vec<_> =
                params.iter().map(|param| self.expr(param.kind, 1).within(VARIABLE_BOUND).text).collect();
            self.line(format!("if (again > 0) {} = {name}({}, again - 1)", result.name, arguments.join(", ")));
        }
        self.line("}");
        self.variables.clear();
        self.functions.push(Function { name, params, result: result.kind });
    }
}
