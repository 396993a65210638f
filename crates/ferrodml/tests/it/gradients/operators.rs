//! The rule of each operator, and of each way of indexing and of control.

use ferrodml_kernels::{BinaryOp, UnaryOp};
use rayon::prelude::*;

use super::fault;

const FUNCTIONS: &str = "
    power = function(matrix[double] X, int n) return (matrix[double] P) {
      if (n == 1) P = X else P = tanh(X * power(X, n - 1))
    }
    ping = function(list[unknown] m, int n) return (matrix[double] P, double other) {
      P = m$W; other = m$s
      if (n == 0) return
      [Q, other] = pong(m, n - 1); P = P * Q + other
    }
    pong = function(list[unknown] m, int n) return (matrix[double] P, double other) {
      m$W = sin(m$W); [P, other] = ping(m, n); other = other * m$s
    }";

/// `S` is symmetric and positive definite, `Q` is square, and `I` has two images of 2 x 4 x 3.
const PRELUDE: &str = "S = t(A) %*% A + diag(t(r)); Q = t(A) %*% B + diag(t(r)); g = matrix('2 1 2 3', 4, 1)
    I = matrix(rbind(A, B, sin(9 * A), cos(9 * B)), 2, 24); at = matrix('3 1 3', 3, 1)";

/// Each assigns `Y`, or is an expression for it. One that starts with `!` has no second derivative.
const CASES: &[&str] = &[
    "ifelse(A > B, A * v, sqrt(B)) + ifelse(A > 0.5, s, r * B) + ifelse(s > 0, s * s, 1)",
    "if (s > 0) { P = exp(A); C = P }; Y = P * C",
    "r / A + v - B + as.matrix(s) * A",
    "sum(A) * mean(B ^ 2) + var(A) * sd(B) + prod(v) + max(A) * min(B) + r",
    "cbind(rowSums(A), rowMeans(B), rowVars(A), rowSds(B), rowProds(A), rowMaxs(A), rowMins(B)) ^ 2",
    "rbind(colSums(A), colMeans(B), colVars(A), colSds(B), colProds(A), colMaxs(A), colMins(B)) ^ 2",
    "rowProds(A * (B > 0.4)) * rowIndexMax(B)",
    "A %*% t(B) + t(t(A %*% Q %*% t(A))) + v %*% t(v) + t(B %*% t(A))",
    "t(Q) %*% t(A) %*% v + sum(A %*% Q) + sum(t(A) %*% B) * sum(A %*% t(B)) + sum(t(Q) %*% t(B)) + sum(t(A))",
    "P = A %*% t(B); Y = as.matrix(sum(2 * P - 1) - sum((v > 0.5) * log(P + s)))",
    "rowSums(A) + sum(colSums(A) * r) + sum(rowSums(A + r + s) * v)",
    "A[2:3, ] * B[1, ] + A[2:3, 2] * as.scalar(B[4, 3]) + A[1, 1]",
    "A[2, ] = r ^ 2; A[, 1] = v * A[, 2]; A[3, 3] = s; A[1:2, 2:3] = A[3:4, 1:2] * B[1:2, 1:2]; A[4, 3] += s; Y = A",
    "A[at, ] * B[at, t(at)] + A[at, 2] * t(B[1, at]) + sum(A[v > 0.5, ] ^ 2) + sum(B[, r > 0.5] ^ 2) + sum(A[v > 1, ])",
    "A[at, ] = Q; A[at, 2] = t(r); A[2:4, at] = A[1:3, ] * Q; B[v > 0.5, ] = s; B[, r < 0.5] = 0; Y = A * B",
    "cbind(A, v, matrix(0, 4, 0), B) * rbind(cbind(r, r, as.matrix(s)), matrix(s, 3, 7)) + append(A, cbind(v, B))",
    "cbind(list(A, v)) %*% rbind(list(r, Q))",
    "matrix(A, 2, 6) * matrix(B, 2, 6, byrow=FALSE) + rowProds(matrix(list(s, 2, s * s, 1), 2, 2, byrow=FALSE))",
    "rev(A) * roll(B, 1) + seq(s, s + 3.5 * s * s, s * s)",
    "diag(diag(Q)) * trace(Q %*% Q) + lower.tri(Q, values=TRUE) * upper.tri(S, diag=TRUE, values=TRUE) + lower.tri(Q)",
    "cumsum(A) * cumprod(B) + rowcumsum(A) * cumsumprod(A[, 1:2]) + cumprod(A * (B > 0.4))",
    "cummax(A) * cummin(B)",
    "outer(v, r, '*') * outer(v, r, '/') + outer(v, r, 'max') + outer(v, r, '>') + outer(v, r, '-')",
    "replace(target=A * (B > 0.5), pattern=0, replacement=s) ^ 2",
    "order(target=A, by=2, decreasing=TRUE) * B + order(target=A, index.return=TRUE)",
    "removeEmpty(target=A * (v > 0.5), margin='rows') %*% removeEmpty(target=Q, margin='cols', select=r > 0.4)",
    "[i, j, cells] = nonzeroCells(A * (B > 0.5)); Y = cells ^ 2 * i + j",
    "table(g, rev(g), v) ^ 2 + table(g, 2, v, 3, 3) * table(g, g, s, 3, 3) + sum(table(g, g, v ^ 2, 2, 2))",
    "Y = A[1:3, ]; names = list('sum', 'count', 'mean', 'variance', 'min', 'max')
     for (i in 1:6) Y = Y + aggregate(target=A, groups=g, fn=as.scalar(names[i]), ngroups=3) ^ 2",
    "aggregate(target=v, groups=g, fn='mean', weights=A[, 1]) * aggregate(target=v, groups=g, fn='centralmoment', order=2)",
    "unique(A) ^ 2 * countDistinct(B)",
    "mean(v, A[, 1]) * moment(v, 3) + moment(v, B[, 1], 2) * cov(v, A[, 2]) + cov(v, A[, 2], B[, 1] + 1) * cov(A)",
    "median(v) * quantile(v, 0.3) * interQuartileMean(v) + quantile(v, g, 0.6) * quantile(A[, 1], matrix('0.2 0.9', 2, 1))",
    "solve(Q, t(B)) %*% A + inv(Q) * det(Q)",
    "cholesky(S) * sqrtMatrixJava(S)",
    "[values, V] = eigen(S); Y = V ^ 2 * t(values)",
    "[U, D, V] = svd(A); Y = U ^ 2 %*% D %*% t(V ^ 2)",
    "[U, D, V] = svd(t(A)); Y = U %*% t(V) + sum(D)",
    "[P, L, U] = lu(Q); Y = P %*% L * U + L + U",
    "[H, R] = qr(A); Y = R ^ 2",
    "einsum('ij,kj->ik', A, B) * einsum('ij,i->', A, v) + einsum('ij,j->i', A, r) * einsum('ii,ij->', Q, S)",
    "einsum('ij,ij,k->ki', A, B, r) + einsum('ii->i', Q) + t(einsum('ij->i', A))",
    "X = cbind(A, v); [re, im] = fft(X); [a, b] = ifft(re * X, im ^ 2); Y = a * b + a",
    "X = cbind(A, v); [re, im] = fft_linearized(X); [a, b] = ifft_linearized(re * X, im ^ 2); Y = a * b + a",
    "pnorm(A, mean=s, sd=s * 2) * qnorm(B, mean=s, sd=s) + pexp(A, rate=s, lower.tail=FALSE) * qexp(B, rate=s)",
    "pchisq(A, df=3) * qchisq(B, df=3) + pt(A, df=4) * qt(B, df=4) + pf(A, df1=3, df2=5) * qf(B, df1=3, df2=5)",
    "cdf(A, dist='normal', mean=s) * icdf(s, dist='t', df=3)",
    "conv2d(I, matrix(rbind(A, B), 3, 8), input_shape=[2, 2, 4, 3], filter_shape=[3, 2, 2, 2], stride=[2, 1], padding=[1, 0]) ^ 2",
    "max_pool(I, input_shape=[2, 2, 4, 3], pool_size=[2, 2], stride=[1, 1], padding=[1, 1])
       * avg_pool(I, input_shape=[2, 2, 4, 3], pool_size=[2, 2], stride=[1, 1], padding=[1, 1])",
    "max_pool(I, input_shape=[2, 1, 4, 6], pool_size=[2, 2], stride=[2, 2], padding=[0, 0]) ^ 2",
    "max_pool(max(s / 9, I), input_shape=[2, 2, 4, 3], pool_size=[2, 2], stride=[1, 1], padding=[1, 1]) ^ 2",
    "bias_multiply(bias_add(I, v), t(r)) ^ 2",
    "[out, mean1, var1, used, inverse] = batch_norm2d(I, v, A[, 1], A[, 2], B[, 1], 'train', s, s / 2)
     Y = out * sum(mean1 * var1 + used * inverse)",
    "[out, mean1] = batch_norm2d(I, v, A[, 1], A[, 2], B[, 1], 'test', s, 0.9); Y = out * sum(mean1)",
    "!W = cbind(v, B); [out, c] = lstm(A, W[1:2, ], t(v), B[, 1], B[, 2], TRUE); Y = out * c",
    "decompress(compress(A)) * as.double(s) + rand(rows=4, cols=3, seed=1) * round(B) + as.integer(s + 1)",
    "L = list(a=A, b=list(c=B, d=s)); L$b$c[1, ] = r * L$b$d; L$e = L$a * L$b$c; L$a = v; Y = L$e * L$a + L$b$c",
    "L = list(A, s, B); L[2] = v; L = append(L, r); L = append(L, list(s)); [L, gone] = remove(L, 3)
     L[1:2] = list(as.matrix(L[1]) * as.matrix(gone), as.matrix(L[2]) ^ 2); M = L[2:4]
     Y = as.matrix(L[1]) * as.matrix(M[1]) * as.matrix(M[2]) * as.scalar(M[3]) + sum(as.matrix(list(s, s * s)))",
    "L = list(); for (i in 1:3) L = append(L, list(list(x=A * i, y=s)))
     Y = B; for (i in 1:3) { M = as.list(L[i]); Y = sin(Y * M$x) + as.scalar(M['y']) }",
    "power(A, 3) * power(B, 1)",
    "[Y, other] = ping(list(W=A, s=s, name='x'), 2); Y = Y * other",
    "Y = A; k = 0; while (sum(Y) < 12) { k += 1; if (k %% 2 == 0) next; Y = Y * 1.2 + B * s; if (k > 9) break }",
    "Y = A; for (i in 2:4) for (j in 2:3) { if (i != j) Y[i, j] = sum(sin(Y) * B) * s }; Y = Y ^ 2",
    "Y = A; for (i in 1:4) { old = Y; Y[i, ] = colSums(Y * v); Y[1, 1] = sum(old * B) }",
    "Y = B * 0; T = r; parfor (i in 1:4) { Y[i, ] = A[i, ] * r; T += A[i, ] ^ 2 }; Y = Y * T",
    "Y = A; x = s; for (i in seq(1, 0, 1)) Y = B; for (i in 1:3) { if (i == 2) x = x * v else x = x + s }; Y = Y * x",
    "Y = A; for (i in seq(s, 3, s)) { rows = ifelse(i > 1, 2, 1); Y = Y + i * Y[rows, ] / 9 }",
];

fn faults(cases: Vec<String>) {
    let check = |(number, case): (usize, &String)| {
        let (is_once, case) = case.strip_prefix('!').map_or((false, &**case), |rest| (true, rest));
        let assigns = case.contains("Y = ");
        let statements = format!("{PRELUDE}\n{}{case}", if assigns { "" } else { "Y = " });
        let runs = [(1, 0), (1, 1), (1, 2), (1, 3), (2, number as u64)];
        let wanted = runs.into_iter().filter(|&(order, _)| order == 1 || !is_once);
        wanted
            .into_iter()
            .find_map(|(order, mode)| fault(FUNCTIONS, &statements, order, mode))
            .map(|own| own.replace(PRELUDE, ""))
    };
    let faults: Vec<_> = cases.par_iter().enumerate().filter_map(check).collect();
    assert!(faults.is_empty(), "{} cases fail:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn operators_and_control_have_their_derivatives() {
    faults(CASES.iter().map(|&case| case.into()).collect());
}

/// The list of these operators is theirs, so a new one is tested too.
#[test]
fn cellwise_operators_have_their_slopes() {
    let unary = UnaryOp::ALL.into_iter().filter(|&op| op != UnaryOp::Trigamma).map(|op| {
        let once = if op == UnaryOp::Digamma { "!" } else { "" };
        format!("{once}B * ({0}(A)) + s * ({0}(s))", op.name())
    });
    let binary = BinaryOp::ALL.into_iter().filter(|&op| op != BinaryOp::Term).map(|op| {
        let pairs = [("A", "B"), ("A", "v"), ("r", "B"), ("s", "A"), ("B", "s"), ("s", "sum(r) / 4")];
        let applied = pairs.map(|(a, b)| match op.declaration().is_symbol() {
            true => format!("({a} {} ({b}))", op.name()),
            false => format!("{}({a}, {b})", op.name()),
        });
        format!("B * ({})", applied.join(" + "))
    });
    faults(unary.chain(binary).collect());
}
