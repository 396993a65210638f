//! Functions of R and NumPy that DML lacks. The nearest name would often be another function, as `log` is for
//! `log10` and `sqrt` for `sort`.

/// The names, and how DML says it.
const SPELLINGS: &[(&str, &str)] = &[
    ("log10", "log(x, 10)"),
    ("log2", "log(x, 2)"),
    ("exp2", "2 ^ x"),
    ("asinh arcsinh", "sign(x) * log(abs(x) + sqrt(x ^ 2 + 1))"),
    ("acosh arccosh", "log(x + sqrt(x ^ 2 - 1))"),
    ("atanh arctanh", "log((1 + x) / (1 - x)) / 2"),
    ("arctan2", "atan2(y, x)"),
    ("trunc fix", "sign(x) * floor(abs(x))"),
    ("signif", "round(x / 10 ^ (ceil(log(abs(x), 10)) - digits)) * 10 ^ (ceil(log(abs(x), 10)) - digits)"),
    ("cummean", "cumsum(x) / seq(1, nrow(x))"),
    ("sort sorted", "order(target=x)"),
    ("argsort", "order(target=x, index.return=TRUE)"),
    ("rank rankdata", "rowSums(outer(x, t(x), \">\")) + (rowSums(outer(x, t(x), \"==\")) + 1) / 2"),
    ("argmax", "nrow(x) + 1 - rowIndexMax(t(rev(x)))"),
    ("argmin", "nrow(x) + 1 - rowIndexMin(t(rev(x)))"),
    ("norm", "sqrt(sum(x ^ 2))"),
    ("rnorm randn", "rand(rows=n, cols=1, pdf=\"normal\")"),
    ("runif", "rand(rows=n, cols=1)"),
    ("rexp", "-log(rand(rows=n, cols=1))"),
    ("dnorm", "exp(-x ^ 2 / 2) / sqrt(2 * pi)"),
    ("dexp", "exp(-x) * (x >= 0)"),
    ("lstsq", "lm(X=X, y=y, reg=0)"),
    ("pinv ginv", "[U, S, V] = svd(X); s = diag(S); V %*% (t(U) * ifelse(s > 1e-15 * max(s), 1 / s, 0))"),
    ("colMedians", "median(X[, j])"),
    ("rowMedians", "median(t(X[i, ]))"),
];

pub(super) fn spelling(name: &str) -> Option<&'static str> {
    SPELLINGS.iter().find(|(names, _)| names.split(' ').any(|own| own == name)).map(|&(_, spelling)| spelling)
}
