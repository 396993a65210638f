//! Scalar expressions.

use super::{Expr, Generator, Kind, VARIABLE_BOUND};

pub(super) const COMPARISONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];

impl Generator {
    pub(super) fn scalar_literal(&mut self, kind: Kind) -> Expr {
        let number = self.pick(&[0, 0, 1, 1, 2, 3, -1, -2]);
        let text = match kind {
            Kind::Bool => self.pick(&["TRUE", "FALSE"]).into(),
            Kind::Double if self.has_nan && self.chance(6) => self.pick(&["NaN", "Inf", "(-Inf)"]).into(),
            Kind::Double => format!("({number}.0)"),
            _ => format!("({number})"),
        };
        Expr::new(text, 3.0)
    }

    pub(super) fn number(&mut self, depth: usize) -> Expr {
        let kind = self.pick(&[Kind::Int, Kind::Double, Kind::Double, Kind::Mixed]);
        if self.chance(3) { self.scalar_literal(kind) } else { self.expr(kind, depth) }
    }

    /// An exact operator that applies to scalars and matrices alike.
    pub(super) fn arithmetic(&mut self, a: &Expr, b: &Expr) -> Expr {
        match self.pick(&["+", "+", "-", "-", "*", "*", "*", "min", "max"]) {
            "*" => Expr::new(format!("({a} * {b})"), a.bound * b.bound),
            name @ ("min" | "max") => Expr::new(format!("{name}({a}, {b})"), a.bound.max(b.bound)),
            op => Expr::new(format!("({a} {op} {b})"), a.bound + b.bound),
        }
    }

    /// An exact operator that keeps the type of `x`.
    pub(super) fn unary(&mut self, x: &Expr) -> Expr {
        let forms = [
            "(-@)",
            "(-(-@))",
            "abs(@)",
            "(@ * 1)",
            "(1 * @)",
            "(@ + 0)",
            "(@ - 0)",
            "(0 - @)",
            "(@ * 0)",
            "(@ %% 3)",
            "(@ %/% 2)",
            "(@ - @)",
        ];
        Expr::new(self.pick(&forms).replace('@', &x.text), x.bound)
    }

    pub(super) fn scalar(&mut self, kind: Kind, depth: usize) -> Expr {
        match kind {
            Kind::Int => self.int(depth),
            Kind::Double => self.double(depth),
            Kind::Bool => self.bool(depth),
            _ if self.rng.bool() => self.number(depth),
            _ => {
                let (a, b) = (self.expr(Kind::Mixed, depth), self.number(depth));
                self.arithmetic(&a, &b)
            }
        }
    }

    fn any_matrix(&mut self, depth: usize) -> (Expr, f64) {
        let (rows, cols) = (self.size(), self.size());
        (self.expr(Kind::Matrix(rows, cols), depth), (rows * cols) as f64)
    }

    fn int(&mut self, depth: usize) -> Expr {
        let a = self.expr(Kind::Int, depth);
        match self.rng.u8(..6) {
            0 => Expr::new(format!("{}({})", self.pick(&["nrow", "ncol", "length"]), self.any_matrix(depth).0), 1600.0),
            1 => self.unary(&a),
            2 => Expr::new(format!("as.integer({} %% 5)", self.number(depth)), 5.0),
            _ => {
                let b = self.expr(Kind::Int, depth);
                self.arithmetic(&a, &b)
            }
        }
    }

    fn double(&mut self, depth: usize) -> Expr {
        let a = self.expr(Kind::Double, depth);
        match self.rng.u8(..12) {
            0..4 => {
                let (matrix, cells) = self.any_matrix(depth + 1 - usize::from(depth > 1));
                Expr::new(
                    format!("{}({matrix})", self.pick(&["sum", "sum", "sum", "min", "max"])),
                    matrix.bound * cells,
                )
            }
            4 => {
                let side = self.size();
                let square = self.expr(Kind::Matrix(side, side), depth);
                Expr::new(format!("trace({square})"), square.bound * side as f64)
            }
            5 if let Some((name, rows, cols)) = self.filled_matrix(false) => Expr::new(
                format!("as.scalar({name}[{}, {}])", self.position(rows), self.position(cols)),
                VARIABLE_BOUND,
            ),
            6 => {
                let cell = self.expr(Kind::Matrix(1, 1), depth);
                Expr::new(format!("as.scalar({cell})"), cell.bound)
            }
            7 => {
                let (kind, forms) = (
                    self.pick(&[Kind::Int, Kind::Bool, Kind::Double]),
                    ["as.double(@)", "as.scalar(as.matrix(@))", "(@ / 1)", "(@ ^ 1)", "(@ * 1.0)"],
                );
                let x = self.expr(kind, depth);
                Expr::new(self.pick(&forms).replace('@', &x.text), x.bound)
            }
            8 => self.unary(&a),
            9 => {
                let b = self.expr(Kind::Double, depth);
                Expr::new(format!("ifelse({}, {a}, {b})", self.expr(Kind::Bool, depth)), a.bound.max(b.bound))
            }
            _ => {
                let b = self.number(depth);
                if self.rng.bool() { self.arithmetic(&a, &b) } else { self.arithmetic(&b, &a) }
            }
        }
    }

    fn bool(&mut self, depth: usize) -> Expr {
        let text = match self.rng.u8(..6) {
            0 => format!("({}{})", self.pick(&["!", "!!"]), self.expr(Kind::Bool, depth)),
            1 => format!("({}{})", self.pick(&["!", "!!"]), self.number(depth)),
            2 => format!(
                "({} {} {})",
                self.expr(Kind::Bool, depth),
                self.pick(&["&", "|"]),
                self.expr(Kind::Bool, depth)
            ),
            _ => format!("({} {} {})", self.number(depth), self.pick(&COMPARISONS), self.number(depth)),
        };
        Expr::new(text, 1.0)
    }

    /// An index from 1 to `extent`.
    pub(super) fn position(&mut self, extent: usize) -> String {
        match self.variable(|variable| variable.kind == Kind::Int).filter(|_| self.rng.bool()) {
            Some(variable) => format!("abs({}) %% {extent} + 1", variable.name),
            None => self.rng.usize(1..=extent).to_string(),
        }
    }

    /// A size that the compiler may know, know as a symbol, or not know.
    pub(super) fn extent(&mut self, size: usize) -> String {
        match self.rng.u8(..4) {
            0 if let Some(variable) =
                self.variable(|variable| matches!(variable.kind, Kind::Matrix(rows, _) if rows == size)) =>
            {
                format!("nrow({})", variable.name)
            }
            1 => format!("sum(matrix(1, {size}, 1))"),
            _ => size.to_string(),
        }
    }
}
