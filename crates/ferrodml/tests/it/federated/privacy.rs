//! What leaves a private site, and what does not.

use super::Sites;

/// The first site has the rows 1 to 120. Column 3 has three categories, and column 4 has one more, in two rows.
fn private(flags: &[&str]) -> Sites {
    let sites = Sites::new(&[&["--privacy", "private-aggregate"], flags].concat());
    let make = "X = rand(rows=200, cols=4, pdf='normal', seed=1); X[, 3] = seq(1, 200) %% 3 + 1; X[, 4] = X[, 3]
        X[7:8, 4] = matrix(4, 2, 1); X[2, 2] = 0; share(X, 'X')";
    sites.run(make).printed();
    sites
}

const START: &str =
    "X = stored('X'); x = X[, 1]; i = seq(1, 200); e = i == 7; noise = rand(rows=200, cols=1, seed=3)\n";

#[test]
fn nothing_that_rests_on_a_few_rows_leaves() {
    let sites = private(&[]);
    let attempts = [
        "toString(X)",
        "as.scalar(X[7, 1])",
        "sum(X[1:4, ])",
        "sum(X[118:130, 1])",
        "sum(local(rowSums(X)))",
        "sum(x * e)",
        "sum(t(e) %*% X)",
        "sum(t(X) %*% (i < 5))",
        "sum(t(e + 1e-9) %*% X)",
        "sum(t(1e6 * e + 1) %*% X)",
        "sum(x * e + 1)",
        "sum(x * e + noise)",
        "sum(ifelse(e, x, noise))",
        "sum((x - x) + x * e + sqrt(i))",
        "sum(rowSums(cbind(X * e, noise)))",
        "sum(min(x + 1e3 * (1 - e), 500))",
        "sum(x * (X[, 4] == 4))",
        "sum(X[, 4] == 4)",
        "sum(X[, 4] != 4)",
        "var(x * e)",
        "nrow(removeEmpty(target=x, margin='rows', select=X[, 4] != 4))",
        "sum(colSds(X * e))",
        "mean(x, e)",
        "cov(x, e)",
        "moment(x * e, 2)",
        "sum(abs(x) ^ 400)",
        "toString(colSums(cbind(x, x) / (1 - e)))",
        "prod(x ^ e)",
        "nrow(removeEmpty(target=X, margin='rows', select=X[, 4] == 4))",
        "sum(removeEmpty(target=X, margin='rows', select=e))",
        "sum(rbind(x[7, ], x[7, ], x[7, ], x[7, ], x[7, ]))",
        "sum(x[1:100, ] * e[1:100, ] + x[2:101, ] * e[2:101, ])",
        "sum(X * 0 + X[7, ])",
        "sum(matrix(X[7:8, ], 8, 1))",
        "sum(cumsum(x * e))",
        "sum(rowSums(t(X) * t(e)))",
        "sum(X %*% t(X))",
        "sum(table(X[, 4], 1))",
        "ncol(table(i, X[, 4]))",
        "toString(table(i, 1, x))",
        "sum(table(e + 1, 1, x))",
        "toString(colSums(table(i, X[, 4], 200, 4)))",
        "sum(aggregate(target=x, groups=X[, 4], fn='mean'))",
        "sum(aggregate(target=x, groups=e + 1, fn='sum', ngroups=2))",
        "sum(aggregate(target=x, groups=X[, 3], weights=i < 4, fn='sum'))",
        "sum(as.matrix(as.frame(x * e + noise)))",
        "max(x)",
        "sum(colMins(X))",
        "median(x)",
        "sum(aggregate(target=x, groups=X[, 3], fn='max'))",
        "sum(unique(X[, 3]))",
        "sum(order(target=X))",
    ];
    for attempt in attempts {
        let ended = sites.run(&format!("{START}print({attempt})"));
        assert_eq!((ended.status, &*ended.stdout), (Some(1), ""), "{attempt}: {}", ended.stderr);
        let rule = "\"X_a.csv\" is private-aggregate: only aggregates over at least 5 rows may leave";
        assert!(
            [rule, "main.dml:2:", "the site 127.0.0.1:"].iter().all(|part| ended.stderr.contains(part)),
            "{attempt}: {}",
            ended.stderr
        );
    }
    assert!(sites.log().matches(" owner was refused ").count() >= attempts.len());
}

#[test]
fn aggregates_of_enough_rows_leave_and_are_logged() {
    let sites = private(&[]);
    let results = [
        "colSums(X[1:5, 1:2])",
        "colMeans(X[, 1:3]) + colSds(X[, 1:3]) + var(x) + cov(x, X[, 2]) + moment(x, 3)",
        "t(i <= 5) %*% X[, 1:2]",
        "t(X[, 1:3]) %*% (noise - X %*% seq(1, 4))",
        "t(X[, 1:3]) %*% X[, 1:3]",
        "colMeans(removeEmpty(target=X[, 1:2], margin='rows', select=x > 0))",
        "table(X[, 3], (x > 0) + 1)",
        "colSums(table(i, X[, 3]))",
        "aggregate(target=x, groups=X[, 3], fn='variance')",
        "as.matrix(sum(is.nan(X)) + sum(x > 100) + nrow(X) + sum(e) * sum(rev(x) * rev(x)))",
        "cor(X[, 1:3])",
        "colMeans(scale(X[, 1:2]) ^ 2)",
    ];
    let printed: String = results.iter().map(|result| format!("print(toString({result}, decimal=9))\n")).collect();
    sites.agrees(&format!("{START}{printed}"), 1e-9);
    assert!(
        sites.log().contains(" owner was sent 72 B: `t() %*%` of 120 rows from \"X_a.csv\" (private-aggregate)"),
        "{}",
        sites.log()
    );
    let counts =
        sites.run(&format!("{START}print(toString(colSums(suppressRare(outer(X[, 4], t(seq(3, 4)), '==')))))"));
    assert_eq!(counts.printed(), "66.000 0.000");
}

#[test]
fn models_train_although_two_dummy_columns_rarely_meet() {
    let sites = Sites::new(&["--privacy", "private-aggregate"]);
    let make =
        "i = seq(1, 200); X = cbind(rand(rows=200, cols=2, seed=1), i %% 2, i %% 10 == 0 | i == 7); share(X, 'X')";
    sites.run(make).printed();
    let start = "X = stored('X'); y = X %*% seq(1, 4) + sin(99 * X[, 1])\n";
    sites.run(&format!("{start}print(sum(t(X) %*% X))")).assert_says(1, &["at least 5 rows"]);
    let fits = "print(sum(lm(X, y, icpt=1, tol=1e-12, verbose=FALSE))); print(sum(glm(X, y > 4, dfam=2, reg=1, tol=1e-12, verbose=FALSE)))";
    sites.agrees(&format!("{start}{fits}"), 1e-5);
    let clusters = "[C, Y] = kmeans(cbind(X[, 1] * 100, X[, 4]), k=4, runs=2, seed=1); print(nrow(C))";
    assert_eq!(sites.run(&format!("{start}{clusters}")).printed(), "4");
    sites.run(&format!("{start}b = lm(X, y / (X[, 1] > 0.01))")).assert_says(1, &["y must be finite"]);
}

#[test]
fn a_large_fused_pass_is_judged_by_its_late_rows_too() {
    let sites = Sites::new(&["--privacy", "private-aggregate"]);
    sites.run("share(cbind(rand(rows=20000, cols=2, seed=1), seq(1, 20000)), 'X')").printed();
    let start = "X = stored('X'); x = X[, 1]; id = X[, 3]\n";
    sites.agrees(&format!("{start}print(sum(X^2) + sum(x * (id > 11990)) + sum(t(X) %*% (x + 1)))"), 1e-9);
    for attempt in
        ["sum(x * (id == 9000))", "sum(x + 1e6 * x * (id == 9000))", "toString(t(X) %*% (1 + 1e7 * (id == 9000)))"]
    {
        sites.run(&format!("{start}print({attempt})")).assert_says(1, &["at least 5 rows"]);
    }
}

#[test]
fn the_owner_sets_the_rows_and_may_allow_extremes() {
    let sites = private(&["--allow-extremes", "--min-rows", "30"]);
    sites.agrees(&format!("{START}print(max(x) + median(x) + sum(colMins(X)) + sum(x[1:30, ]))"), 1e-12);
    for attempt in ["sum(x[1:29, ])", "max(x[1:29, ])", "max(x + 100 * e)", "median(x, e)"] {
        sites.run(&format!("{START}print({attempt})")).assert_says(1, &["at least 30 rows"]);
    }
}

#[test]
fn the_mark_of_a_file_wins_over_the_default_and_private_gives_nothing() {
    let sites = private(&[]);
    let with = |mark: &str, script: &str| {
        sites.put("root/X_a.csv.mtd", &format!("{{\"data_type\": \"matrix\", \"format\": \"csv\", {mark}}}"));
        sites.run(&format!("{START}print({script})"))
    };
    for mark in [
        "\"privacy\": \"private\"",
        "\"privacy\": \"public\", \"fine_grained_privacy\": {\"Private\": [[[0, 0], [1, 1]]]}",
    ] {
        for attempt in ["sum(X)", "sum(X * 0)", "nrow(removeEmpty(target=X, margin='rows'))"] {
            with(mark, attempt).assert_says(1, &["is private: nothing that is derived from it may leave"]);
        }
    }
    with("\"privacy\": \"public\"", "as.scalar(X[7, 4])").printed();
    with("\"privacy\": \"PrivateAggregation\"", "as.scalar(X[7, 4])").assert_says(1, &["private-aggregate"]);
    with("\"privacy\": \"secret\"", "sum(X)").assert_says(1, &["X_a.csv", "\"secret\""]);
}

#[test]
fn no_error_quotes_a_private_cell() {
    let sites = private(&[]);
    let ended = sites.run(&format!("{START}print(sum(aggregate(target=x, groups=X[, 3] - 12345 * e, fn='sum')))"));
    ended.assert_says(1, &["only the worker's log has it"]);
    assert!(!ended.stderr.contains("12343") && sites.log().contains("-12343"));
    sites.put("root/X_a.csv", "1,2,3,4\n1,Smith,3,4\n");
    let ended = sites.run("print(sum(stored('X')))");
    assert!(ended.status == Some(1) && !ended.stderr.contains("Smith") && sites.log().contains("Smith"));
}

#[test]
fn work_that_a_site_cannot_check_is_refused_with_the_reason() {
    let sites = Sites::new(&["--privacy", "private-aggregate"]);
    sites.run("share(rand(rows=400, cols=3, seed=1), 'X')").printed();
    for (statement, reason) in [
        ("[U, D, V] = svd(X); print(sum(D))", "`svd` does not run at the sites, since they cannot check which rows"),
        ("[H, R] = qr(X); print(sum(R))", "`qr` does not run at the sites"),
        ("print(sum(order(target=X, by=1)))", "`order` does not run at the sites, since it moves rows"),
        ("[C, R] = quantileBins(X, 4); print(sum(C))", "since bins and leaves tell of single rows"),
        ("print(toString(map(as.frame(X), 'x -> x.trim()')))", "what a lambda does to single rows"),
    ] {
        sites.run(&format!("X = stored('X'); {statement}")).assert_says(1, &[reason, "private-aggregate"]);
    }
}
