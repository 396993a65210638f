//! Random programs that have derivatives. Variables stay between -1 and 1, so differences keep their digits, and
//! branches depend on counters, so a small step never changes the path.

use fastrand::Rng;

pub struct Program {
    pub functions: String,
    /// They read `A`, `B`, `v`, `r` and `s`, and assign `Y`.
    pub statements: String,
}

/// Those of the variables: 4 x 3, a column, a row and a number.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Table,
    Column,
    Row,
    Number,
}

use Kind::{Column, Number, Row, Table};

struct Generator {
    rng: Rng,
    /// How many functions may be called.
    functions: usize,
    /// The counters of the enclosing loops, which run from 1 to at most 3.
    counters: Vec<String>,
    may_leave_loop: bool,
}

pub fn program(seed: u64) -> Program {
    let mut own = Generator { rng: Rng::with_seed(seed), functions: 0, counters: Vec::new(), may_leave_loop: false };
    let mut functions = String::new();
    for number in 0..own.rng.usize(..3) {
        let (before, after) = (own.block(1), own.block(1));
        let again = if own.rng.bool() {
            format!("if (n > 0) [B, s] = f{number}(B, A, v, r, s, n - 1)")
        } else {
            "if (n == 1) return".into()
        };
        functions += &format!(
            "f{number} = function(matrix[double] A, matrix[double] B, matrix[double] v, matrix[double] r, double s, int n)
               return (matrix[double] A, double s) {{\nL = list(W=B, x=s)\n{before}{again}\n{after}}}\n"
        );
        own.functions += 1;
    }
    let statements = format!("L = list(W=B, x=s)\n{}{}Y = A + B * v + r * s + L$W * L$x", own.block(3), own.block(2));
    Program { functions, statements }
}

impl Generator {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    /// A number from 1 to 3.
    fn position(&mut self) -> String {
        self.rng.choice(self.counters.clone()).unwrap_or_else(|| self.rng.usize(1..=3).to_string())
    }

    fn block(&mut self, depth: usize) -> String {
        (0..self.rng.usize(1..=3)).map(|_| self.statement(depth) + "\n").collect()
    }

    fn statement(&mut self, depth: usize) -> String {
        let (table, at) = (self.pick(&["A", "B", "L$W"]), self.position());
        let (target, kind) = match self.rng.u8(..16) {
            0..3 if depth > 0 => return self.repeat(depth - 1),
            3..5 if depth > 0 => {
                return format!("if ({at} != 2) {{\n{}}} else {{\n{}}}", self.block(depth - 1), self.block(depth - 1));
            }
            5 if self.functions > 0 => {
                let (number, argument) = (self.rng.usize(..self.functions), self.expr(Table, 1));
                return format!("[{table}, s] = f{number}(A, tanh({argument}), v, r, s, {at} - 1)");
            }
            6 if self.may_leave_loop => return format!("if ({at} == 2) {}", self.pick(&["next", "break"])),
            7 | 8 => (format!("{table}[{at}, ]"), Row),
            9 => (format!("{table}[, {at}]"), Column),
            10 => (format!("{table}[{at} + 1, {}]", self.position()), Number),
            11 => (format!("{table}[seq(1, 4) != {at}, {at}]"), Number),
            _ => {
                let (name, kind) = self.pick(&[
                    (table, Table),
                    (table, Table),
                    ("v", Column),
                    ("r", Row),
                    ("s", Number),
                    ("L$x", Number),
                ]);
                (name.into(), kind)
            }
        };
        format!("{target} = tanh({})", self.expr(kind, 3))
    }

    fn repeat(&mut self, depth: usize) -> String {
        let (counter, rounds) = (format!("i{}", self.counters.len()), self.pick(&[0, 1, 2, 3, 3]));
        let outer = std::mem::replace(&mut self.may_leave_loop, true);
        self.counters.push(counter.clone());
        let body = self.block(depth);
        self.counters.pop();
        self.may_leave_loop = outer;
        match self.rng.bool() {
            true => format!("for ({counter} in seq(1, {rounds}, 1)) {{\n{body}}}"),
            false => format!("{counter} = 0\nwhile ({counter} < {rounds}) {{\n{counter} += 1\n{body}}}"),
        }
    }

    /// In a form, `T`, `C`, `R` and `N` stand for an expression of that kind, `@` for one of its own, `~` for one that
    /// broadcasts to it, and `#` for a position.
    fn expr(&mut self, kind: Kind, depth: usize) -> String {
        let leaves: &[_] = match kind {
            Table => &["A", "B", "A", "B", "L$W", "matrix(0.5, 4, 3)"],
            Column => &["v", "A[, #]"],
            Row => &["r", "B[#, ]"],
            Number => &["s", "L$x", "0.3", "as.scalar(A[#, #])"],
        };
        let cellwise = &[
            "(@ + ~)",
            "(~ - @)",
            "(@ * ~)",
            "(~ * @)",
            "(@ / (2 + ~ ^ 2))",
            "(~ / (2 + sin(@)))",
            "sin(@)",
            "(-@)",
            "log1p(@ ^ 2)",
            "(@ * 0.5)",
        ];
        let own: &[_] = match kind {
            Table => &[
                "(T %*% (t(T) %*% T) / 9)",
                "(C %*% R)",
                "rev(T)",
                "cumsum(T)",
                "cbind(C, C, C)",
                "A[matrix('4 1 1 2', 4, 1), ]",
                "ifelse(matrix(seq(1, 12), 4, 3) > 5, T, N)",
                "t(matrix(T, 3, 4))",
            ],
            Column => &["rowSums(T)", "rowMeans(T)", "(T %*% t(R))", "rowVars(T)", "matrix(N, 4, 1)"],
            Row => &["colSums(T)", "colMeans(T)", "(t(C) %*% T)", "colProds(T)"],
            Number => &["mean(T)", "sum(C)", "sum(R)", "(sum(T %*% t(T)) / 9)", "as.scalar(t(C) %*% C)"],
        };
        let form = match self.rng.u8(..5) {
            _ if depth == 0 => self.pick(leaves),
            0 => self.pick(leaves),
            1 | 2 => self.pick(cellwise),
            _ => self.pick(own),
        };
        let part = |symbol| match symbol {
            '#' => self.position(),
            '@' => self.expr(kind, depth - 1),
            '~' => {
                let smaller =
                    if kind == Table { self.pick(&[Table, Column, Row, Number]) } else { self.pick(&[kind, Number]) };
                self.expr(smaller, depth - 1)
            }
            'T' => self.expr(Table, depth - 1),
            'C' => self.expr(Column, depth - 1),
            'R' => self.expr(Row, depth - 1),
            'N' => self.expr(Number, depth - 1),
            other => other.to_string(),
        };
        form.chars().map(part).collect()
    }
}
