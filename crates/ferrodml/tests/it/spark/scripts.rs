//! Scripts that reach each operator of the back end, and must print what they do without it.

/// `digest` depends on each cell and its place, and collects nothing.
pub const PRELUDE: &str = r#"
    digest = function(matrix[double] M) return (string text) {
      weighted = sum(sqrt(seq(1, nrow(M))) * (M %*% log(seq(2, ncol(M) + 1))))
      text = nrow(M) + " x " + ncol(M) + ": " + weighted
    }
    X = rand(rows=11, cols=7, min=-1, seed=1)
    W = rand(rows=7, cols=40, seed=2)
    S = rand(rows=30, cols=40, sparsity=0.05, seed=3)
    labels = round(rand(rows=11, cols=1, min=1, max=4, seed=4))
"#;

/// Each is the argument of a `digest`.
pub const EXPRESSIONS: &[&str] = &[
    "exp(X - rowMaxs(X)) / colSums(X^2) + colVars(X) * var(X)",
    "t(X)",
    "t(S) * 2",
    "X %*% W",
    "t(W) %*% W",
    "S %*% t(W)",
    "t(S) %*% S",
    "t(W) %*% t(X)",
    "t(X) %*% (X %*% W[, 1])",
    "diag(t(X) %*% (X + 1)) * trace(X %*% t(X))",
    "diag(X %*% W[, 1:11])",
    "X[2:9, 3:5] + X[4:11, 1:3]",
    "S[5:29, 2:40]",
    "cbind(X, labels, X[, 1])",
    "rbind(X, t(W), X[2, ], matrix(0, 0, 7))",
    "rbind(S, W)",
    "matrix(X, 7, 11)",
    "matrix(W, 280, 1)",
    "cumsum(X) + cummax(X) - cummin(X)",
    "cumprod(X)",
    "cumsum(S)",
    "min(cumprod(10 ^ (200 * sign(cos(seq(1, 11))))), 9)",
    "aggregate(target=X[, 1], groups=labels, fn=\"variance\", weights=labels)",
    "aggregate(target=X, groups=labels, fn=\"mean\", ngroups=6) + aggregate(target=X, groups=labels, fn=\"count\", ngroups=6)",
    "aggregate(target=S, groups=ceil(seq(1, 30) / 7), fn=\"min\", ngroups=4)",
    "aggregate(target=S, groups=ceil(seq(1, 30) / 7), fn=\"centralmoment\", order=3, ngroups=5)",
    "applyTree(X, matrix(\"2 0.1 0 5 0 7\", 1, 6))",
    "table(seq(1, 11), labels)",
    "table(seq(1, 11), rowIndexMax(X), 11, 7)",
    "table(labels, rowIndexMin(X), X[, 1])",
    "table(labels * 20, labels * 9, 90, 30)",
    "removeEmpty(target=S, margin=\"rows\")",
    "removeEmpty(target=X, margin=\"rows\", select=labels > 2)",
    "rbind(removeEmpty(target=X, margin=\"rows\", select=seq(1, nrow(X)) != 2), X) * seq(1, 2 * nrow(X) - 1)",
    "outer(labels, t(seq(1, 4)), \"==\")",
    "replace(target=S, pattern=0, replacement=2)",
    "roll(X, 4) + roll(X, -13)",
    "X * median(X[, 1]) + moment(X[, 2], labels, 3) + cov(X[, 1], X[, 2]) + mean(X[, 3], labels)",
    "quantile(X[, 4], labels, seq(0, 1, 0.125)) + quantile(labels, 0.5) + contains(target=labels, pattern=3)",
    "pnorm(target=X, sd=2)",
    "rand(rows=5, cols=1100, pdf=\"normal\", seed=5)",
];

pub const ASSIGNMENTS: &str = "
    X[2:8, 2:3] = t(W[1:2, 1:7])
    X[11, 7] = 5
    S[4:10, ] = W
    print(digest(X) + digest(S) + as.scalar(X[3, 2]) + toString(S, rows=2, cols=3))
";

/// Each round reads the last one's matrix, so the lineage grows.
pub const LONG_LOOP: &str = "
    for (i in 1:20) X = X / sum(abs(X)) + i
    for (i in 1:120) X = cos(X) + labels
    print(digest(X))
";

pub const PARFOR: &str = "
    scaled = function(matrix[double] M, int by) return (matrix[double] R) {
      R = M
      for (step in 1:by) R = R + M
    }
    R = matrix(0, 9, 7)
    total = matrix(1, 7, 1)
    parfor (i in 1:9, mode=REMOTE_SPARK) {
      R[i, ] = scaled(X[i + 1, ], i) + rand(rows=1, cols=7)
      total += t(X[i, ])
    }
    print(digest(R) + digest(total) + sum(rand(rows=1, cols=1)))
";

/// Each call has the same large input, so only its effects keep it out of the cache.
pub const PARFOR_WITH_EFFECTS: &str = "
    prints = function(frame[unknown] F) return (matrix[double] R) {
      R = matrix(0, 2, 1); parfor (i in 1:2, mode=REMOTE_SPARK) { print('round'); R[i, 1] = nrow(F) }
    }
    draws = function(frame[unknown] F) return (matrix[double] R) {
      R = matrix(0, 2, 1); parfor (i in 1:2, mode=REMOTE_SPARK) R[i, 1] = rand(rows=1, cols=1) + nrow(F)
    }
    large = frame(data='a', rows=40000, cols=1, schema='STRING'); before = 0
    for (call in 1:2) { now = sum(prints(large)) + sum(draws(large)); print(now == before); before = now }";

pub const FAILING_PARFOR: &str = "
    check = function(int i) {
      if (i > 3) stop(\"too far: \" + i)
    }
    parfor (i in 1:6, mode=REMOTE_SPARK) {
      print(i)
      check(i)
    }
";

/// The matrix takes 16 MB.
pub const TRAINING: &str = r#"
    X = rand(rows=80000, cols=25, min=-1, seed=1)
    score = X %*% rand(rows=25, cols=1, min=-1, seed=2)
    print("made " + sum(score^2))
    print("lmCG " + sum(lmCG(X, score + X[, 1]^2, icpt=1, maxi=4, verbose=FALSE)^2))
    [C, Y] = kmeans(X, k=3, runs=1, max_iter=3, seed=3)
    print("kmeans " + sum(C^2) + " " + sum(Y))
    classes = 1 + (score > -1) + (score > 1)
    print("multiLogReg " + sum(multiLogReg(X, classes, maxi=2, maxii=2, verbose=FALSE)^2))
    [Z, components] = pca(X, K=2)
    print("pca " + sum(Z^2) + " " + sum(abs(components)))
"#;

/// Writes `table.csv` with `$rows` rows, of which two columns are text.
pub const TABLE: &str = r#"n = $rows; X = rand(rows=n, cols=5, seed=1)
    city = map(as.frame(ceil(X[, 1] * 6)), "x -> \"The city, of number ?\".replace(\"?\", x)")
    job = map(as.frame(ceil(X[, 2] * 40)), "x -> \"one of the many trades, the ?th\".replace(\"?\", x)")
    y = X[, 3] + (X[, 1] > 0.5) + X[, 4] > 1.5
    write(cbind(as.frame(round(X[, 5] * 1e3)), city, job, as.frame(cbind(X[, 3], y))), "$folder/table.csv", format="csv")"#;

/// From [`TABLE`] to stored predictions.
pub const PIPELINE: &str = r#"F = read("$folder/table.csv"); F = removeEmpty(target=F, margin="rows", select=as.matrix(F[, 1]) != 7)
    [D, M] = transformencode(target=F, spec='{"ids": true, "dummycode": [2], "recode": [3]}')
    D = order(target=D, by=1, decreasing=TRUE); X = D[, 2:ncol(D) - 1]; y = D[, ncol(D)]
    p = xgboostPredictClassification(X, xgboost(X, y, sml_type=2, num_trees=2, max_depth=3))
    b = glm(X, y, dfam=2, reg=1, verbose=FALSE)
    write(cbind(F[, 2], as.frame(cbind(p, X %*% b))), "$folder/scores.csv", format="csv", header=TRUE)
    S = read("$folder/scores.csv"); print(toString(S[nrow(S), 1])); print(toString(M[1:3, ]))
    print(toString(t(seq(1, nrow(S))) %*% as.matrix(S[, 2:3]) / nrow(S), decimal=6))"#;

/// A script above, with its arguments.
pub fn filled(script: &str, folder: &std::path::Path, rows: usize) -> String {
    script.replace("$folder", &folder.to_string_lossy().replace('\\', "/")).replace("$rows", &rows.to_string())
}

/// Sorting and its kin, trees and frames, on `n` rows.
pub const IN_PARTS: &str = r#"X = rand(rows=n, cols=3, min=-1, seed=1); X[, 2] = round(3 * X[, 2]); i = seq(1, n)
    G = X; G[, 1] = ifelse(X[, 1] > 0.9, NaN, X[, 1]); S = rand(rows=n, cols=40, sparsity=0.03, seed=2)
    O = order(target=G, by=1, decreasing=TRUE); print(sum(O[, 3] * i)); print(sum(order(target=S, by=2) * i))
    print(sum(order(target=G, by=matrix("2 1", 2, 1), index.return=TRUE) * i)); print(sum(order(target=X, by=2) * i))
    print(sum(rev(X) * i)); print(sum(rev(S) * i)); u = unique(round(G * n / 4)); print(countDistinct(X[, 2]))
    print(sum(replace(target=u, pattern=NaN, replacement=7) * seq(1, nrow(u))))
    [codes, ranges] = quantileBins(X, 20); print(sum(codes * i)); print(toString(ranges, decimal=9))
    y = X[, 1] * X[, 2] + X[, 3]^2
    [tree, fitted] = growTree(codes, ranges, y, impurity="rss", weights=X[, 3] > -0.5, maxDepth=3, minLeaf=4, lambda=1)
    print(toString(tree, decimal=9)); print(sum(fitted * i))
    [tree, fitted] = growTree(codes, ranges, round(y), maxDepth=3, minLeaf=4, tries=2, seed=5, categorical=matrix("0 1 0", 1, 3))
    print(toString(tree, decimal=9)); print(sum(fitted * i))
    F = as.frame(cbind(ifelse(i < n, i %% 2, 0.5), ifelse(i == 1, 16777217, 1 / 4), ifelse(i == 2, NaN, i)))
    print(toString(typeof(F))); print(toString(F[1:3, ])); print(sum(as.matrix(F[2:n, 1:2]) * seq(2, n)))"#;

/// Joins, groups and times, on `n` rows. Weights that grow with the row make the order count.
pub const TABLES: &str = r#"X = rand(rows=n, cols=3, seed=1); X[, 3] = ifelse(X[, 3] < 0.1, NaN, X[, 3])
    F = as.frame(cbind(ceil(X[, 1] * 40), ceil(X[, 2] * 25), X[, 3]), list("k", "day", "x"))
    F$date = gsub("^", "2024-02-", F$day); F[, "t"] = parseTime(F$date, "%Y-%m-%d"); F$one = 1
    B = as.frame(cbind(rbind(seq(3, 44), seq(5, 6)), seq(1, 44)), list("k", "v"))
    weigh = function(frame[unknown] T) return (double s) {
      s = sum(replace(target=as.matrix(T), pattern=NaN, replacement=-1) * seq(1, nrow(T)))
    }
    J = merge(F, B, "k"); print(weigh(J[, list("x", "v")])); J = merge(F, B, "k", how="outer")
    print(weigh(J[, list("k", "x", "v")])); print(sum(timePart(as.matrix(F$t), "weekday") * (0.5 < F$x)))
    G = groupBy(J, list("date", "k"), n=list("count"), s=list("sum", "x"), m=list("mean", "v"), d=list("sd", "x"),
      low=list("min", "x"), top=list("max", "day"), f=list("first", "x"))
    print(weigh(G[, 2:9])); print(weigh(groupBy(F, "k", m=list("median", "x"))))
    print(sum(grepl("-1", F$date) * seq(1, n))); print(weigh(F[rbind(seq(n, 1, -7), seq(3, 9)), seq(3, 1)]))
    print(weigh(F[seq(2, n, 2), seq(1, 6) < 3])); print(sum(X[, seq(1, 3) < 3] * seq(1, n)))
    print(nrow(F[which(F$one > 1), ]) + " " + ncol(F[, seq(1, 6) > 6]) + " " + nrow(X[, seq(1, 3) > 3]))
    print(toString(head(F, 3))); print(toString(summary(F[, list("k", "date")])))"#;

/// Factors of `n` rows, of columns that are nearly or wholly dependent too. It prints how far each is off.
pub const TALL: &str = r#"X = rand(rows=n, cols=5, min=-1, seed=1); [H, R] = qr(X)
    print(toString(R[1:6, ], decimal=8)); print(sum(H * sqrt(seq(1, n))))
    A = cbind(X, X[, 1] + 1e-11 * sin(seq(1, n)), X[, 2] - X[, 3], 0 * X[, 1]); [U, D, V] = svd(A)
    print(max(abs(U %*% D %*% t(V) - A)) < 1e-12); print(max(abs(t(U) %*% U - diag(matrix(1, 8, 1)))) < 1e-13)
    print(toString(t(diag(D)), decimal=8)); print(round(log(as.scalar(D[6, 6]), 2)))
    units = matrix("1 1e-20 1e30 1 1e-100", 1, 5); [H, R] = qr(X * units); print(toString(R[1:5, ] / units, decimal=8))"#;

/// Deep trees on `n` rows, with thousands of bins.
pub const DEEP_TREES: &str = r#"X = rand(rows=n, cols=6, seed=1); X[, 2] = round(3 * X[, 2]); i = seq(1, n)
    y = X[, 1] * X[, 2] + sin(9 * X[, 3]) + X[, 6]; [codes, ranges] = quantileBins(X, 4000)
    [tree, fitted] = growTree(codes, ranges, y, impurity="rss", weights=X[, 4] > 0.1, maxDepth=9, minLeaf=8)
    print(sum(tree * t(seq(1, ncol(tree))))); print(sum(fitted * i))
    [tree, fitted] = growTree(codes, ranges, round(2 * y), minLeaf=5, tries=2, seed=5, categorical=matrix("0 1 0 0 0 0", 1, 6))
    print(sum(tree * t(seq(1, ncol(tree))))); print(sum(fitted * i))"#;

/// A fiftieth of the `n` rows has all non-zeros, and those come first in the order.
pub const LOPSIDED: &str = "i = seq(1, n); H = rand(rows=50, cols=2000, sparsity=0.15, seed=2); H[, 1] = -seq(1, 50)
    S = table(i, i %/% 50 %% 50 + 1, i %% 50 == 0, n, 50) %*% H
    O = order(target=S, by=1); print(sum(rowSums(O) * i))";
