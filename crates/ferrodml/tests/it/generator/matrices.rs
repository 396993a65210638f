//! Matrix expressions of a given shape.

use super::scalars::COMPARISONS;
use super::{Expr, Generator, Kind, VARIABLE_BOUND};

impl Generator {
    pub(super) fn matrix_literal(&mut self, rows: usize, cols: usize) -> Expr {
        let size = format!("rows={}, cols={}", self.extent(rows), self.extent(cols));
        if self.chance(4) {
            let kind = self.pick(&[Kind::Int, Kind::Double]);
            return Expr::new(format!("matrix(data={}, {size})", self.scalar_literal(kind)), 3.0);
        }
        let seed = if self.chance(8) && !self.is_quiet { -1 } else { self.rng.i32(0..4) };
        let drawn = format!(
            "round(rand({size}, min={}, max=3, sparsity={}, seed={seed}))",
            self.pick(&[-3, -3, 0]),
            self.pick(&[1.0, 1.0, 0.5, 0.05, 0.05])
        );
        if self.has_nan && self.chance(3) {
            return Expr::new(
                format!("replace(target={drawn}, pattern=3, replacement={})", self.pick(&["NaN", "Inf", "-Inf"])),
                3.0,
            );
        }
        Expr::new(drawn, 3.0)
    }

    pub(super) fn product(&mut self, rows: usize, cols: usize, depth: usize) -> Expr {
        let inner = self.size();
        let mut factor = |rows, cols| {
            let is_transposed = self.chance(3);
            let plain = self
                .expr(if is_transposed { Kind::Matrix(cols, rows) } else { Kind::Matrix(rows, cols) }, depth)
                .within(1e4);
            if is_transposed { Expr::new(format!("t({plain})"), plain.bound) } else { plain }
        };
        let (a, b) = (factor(rows, inner), factor(inner, cols));
        Expr::new(format!("({a} %*% {b})"), a.bound * b.bound * inner as f64)
    }

    pub(super) fn matrix(&mut self, rows: usize, cols: usize, depth: usize) -> Expr {
        let same = Kind::Matrix(rows, cols);
        match self.rng.u8(..20) {
            0..5 => self.product(rows, cols, depth),
            5..8 if let Some(shaped) = self.of_special_shape(rows, cols, depth) => shaped,
            8 => {
                let x = self.expr(Kind::Matrix(cols, rows), depth);
                Expr::new(format!("t({x})"), x.bound)
            }
            9 => {
                let x = self.expr(same, depth);
                self.unary(&x)
            }
            10 => {
                let forms = [
                    "(!@)",
                    "sign(@)",
                    "is.nan(@)",
                    "(@ ^ 0)",
                    "(@ ^ 1)",
                    "(@ / 1)",
                    "rev(rev(@))",
                    "rev(@)",
                    "floor(@ / 2)",
                    "t(t(@))",
                    "(@ == @)",
                ];
                let x = self.expr(same, depth);
                Expr::new(self.pick(&forms).replace('@', &x.text), x.bound.max(1.0))
            }
            11 => {
                let [test, yes, no] =
                    [(); 3].map(|()| if self.chance(3) { self.number(depth) } else { self.expr(same, depth) });
                let whole = self.expr(same, depth);
                let parts = self.pick(&[[&whole, &yes, &no], [&test, &whole, &no], [&test, &yes, &whole]]);
                Expr::new(
                    format!("ifelse({}, {}, {})", parts[0], parts[1], parts[2]),
                    parts[1].bound.max(parts[2].bound),
                )
            }
            12 if let Some(slice) = self.slice(rows, cols) => slice,
            13 => {
                let x = self.expr(same, depth);
                Expr::new(format!("({x} ^ 2)"), x.bound * x.bound)
            }
            _ => self.cellwise(rows, cols, depth),
        }
    }

    fn cellwise(&mut self, rows: usize, cols: usize, depth: usize) -> Expr {
        let whole = self.expr(Kind::Matrix(rows, cols), depth);
        let (a, b) = match self.rng.u8(..8) {
            0 => (self.number(depth), whole),
            1 | 2 => (whole, self.number(depth)),
            3 => (whole, self.expr(Kind::Matrix(rows, 1), depth)),
            4 => (whole, self.expr(Kind::Matrix(1, cols), depth)),
            _ => (whole, self.expr(Kind::Matrix(rows, cols), depth)),
        };
        let (a, b) = if self.chance(3) { (b, a) } else { (a, b) };
        if self.chance(4) {
            let op = if self.chance(4) { self.pick(&["&", "|"]) } else { self.pick(&COMPARISONS) };
            return Expr::new(format!("({a} {op} {b})"), 1.0);
        }
        self.arithmetic(&a, &b)
    }

    fn of_special_shape(&mut self, rows: usize, cols: usize, depth: usize) -> Option<Expr> {
        let other = self.size();
        let (name, source) = match (rows, cols, self.rng.u8(..4)) {
            (1, 1, 0 | 1) => {
                let number = self.number(depth);
                return Some(Expr::new(format!("as.matrix({number})"), number.bound));
            }
            (_, 1, 2) => ("diag", Kind::Matrix(rows, rows)),
            (_, 1, _) => {
                (self.pick(&["rowSums", "rowSums", "rowMaxs", "rowMins", "rowIndexMax"]), Kind::Matrix(rows, other))
            }
            (1, ..) => (self.pick(&["colSums", "colSums", "colMaxs", "colMins"]), Kind::Matrix(other, cols)),
            _ if rows == cols => ("diag", Kind::Matrix(rows, 1)),
            _ => return None,
        };
        let x = self.expr(source, depth);
        Some(Expr::new(format!("{name}({x})"), (x.bound + 1.0) * other.max(1) as f64))
    }

    fn slice(&mut self, rows: usize, cols: usize) -> Option<Expr> {
        let variable = self.variable(|variable| matches!(variable.kind, Kind::Matrix(all, wide) if all >= rows && wide >= cols && rows * cols > 0))?;
        let Kind::Matrix(all_rows, all_cols) = variable.kind else { return None };
        Some(Expr::new(
            format!("{}[{}, {}]", variable.name, self.span(rows, all_rows), self.span(cols, all_cols)),
            VARIABLE_BOUND,
        ))
    }

    /// An index that selects `count` of `extent`.
    pub(super) fn span(&mut self, count: usize, extent: usize) -> String {
        let first = self.position(extent - count + 1);
        match count {
            _ if count == extent && !self.chance(3) => String::new(),
            1 => first,
            _ => format!("({first}):({first} + {})", count - 1),
        }
    }
}
