//! The library and `paramserv` on private shards.

use super::Sites;

/// Column 2 is like a date. The rows lie around three centres.
fn private(rows: usize) -> Sites {
    let sites = Sites::new(&["--privacy", "private-aggregate"]);
    let make = format!(
        "n = {rows}; X = rand(rows=n, cols=4, pdf='normal', seed=1); u = rand(rows=n, cols=1, seed=2)
        score = X %*% matrix('0.5 -0.3 0.2 0.1', 4, 1)
        share(X + 9 * table(seq(1, n), ceil(3 * u), n, 4), 'blobs')
        share(score + u, 'y'); share(u < 1 / (1 + exp(-score)), 'yes'); share(floor(exp(score + 2 * u)), 'counts')
        share((score + 4 * u > 1) + (score + 4 * u > 3), 'classes'); share(exp(score / 4 + u), 'sizes')
        X[, 2] = X[, 2] + 2000; share(X, 'X')"
    );
    sites.run(&make).printed();
    sites
}

const FITS: &[&str] = &[
    "lm(X, stored('y'), icpt=1, verbose=FALSE)",
    "lmCG(X, stored('y'), icpt=2, reg=1, maxi=50, tol=1e-12, verbose=FALSE)",
    "glm(X, stored('counts'), vpow=1, icpt=1, verbose=FALSE)",
    "glm(X, stored('sizes'), vpow=2, icpt=2, verbose=FALSE)",
    "glm(X, stored('y'), icpt=1, verbose=FALSE)",
    "glm(X, stored('yes'), dfam=2, icpt=1, verbose=FALSE)",
    "glm(X, stored('yes'), dfam=2, link=3, icpt=1, verbose=FALSE)",
    "multiLogReg(X, stored('classes'), verbose=FALSE)",
    "l2svm(X - colMeans(X), stored('yes'), intercept=TRUE)",
    "msvm(X - colMeans(X), stored('classes') + 1)",
];

fn training() -> String {
    let fits: String = FITS.iter().map(|fit| format!("print(toString(t({fit}), decimal=7))\n")).collect();
    format!(
        "X = stored('X')\n{fits}[scores, V] = pca(X, 3); print(toString(rbind(V, colSds(scores)), decimal=7))
        [C, labels] = kmeans(stored('blobs'), 3, runs=2, seed=1, init=ifelse($local, 'rows', 'auto'))
        print(toString(order(target=C), decimal=7)); print(sum(table(labels, 1)^2))"
    )
}

#[test]
fn the_library_gives_the_local_results() {
    let sites = private(600);
    sites.agrees(&training(), 1e-5);
    sites.agrees("y = read('root/y.csv'); print(toString(lm(stored('X'), y, icpt=1), decimal=7))", 1e-6);
}

#[test]
fn its_traffic_does_not_grow_with_the_rows() {
    let bytes = |rows| {
        let ended = private(rows).run_with(&training(), false, &["--stats"]);
        let line = ended.stderr.lines().find(|line| line.trim_start().starts_with("site ")).unwrap().to_owned();
        let words: Vec<_> = line.split_whitespace().collect();
        let size = |first: usize| ferrodml::parse_size(&words[first..first + 2].concat()).unwrap() as f64;
        size(4) + size(7)
    };
    let (few, many) = (bytes(600), bytes(12_000));
    assert!(many < 1.25 * few, "{few} and {many} bytes");
}

#[test]
fn public_shards_train_as_local_rows_do() {
    let sites = Sites::new(&[]);
    sites.run("share(rand(rows=900, cols=5, seed=1), 'X')").printed();
    sites.agrees(
        "X = stored('X'); print(toString(kmeans(X, 4, runs=2, seed=5))); print(toString(lmCG(X, X[, 1], maxi=9)))",
        1e-9,
    );
}

const LINEAR: &str = "
    gradient = function(list[unknown] model, list[unknown] hyperparams, matrix[double] features, matrix[double] labels)
        return (list[unknown] gradients) {
      gradients = list(t(features) %*% (features %*% as.matrix(model[1]) - labels), nrow(features))
    }
    step = function(list[unknown] model, list[unknown] hyperparams, list[unknown] gradients) return (list[unknown] model) {
      model = list(as.matrix(model[1]) - 1e-4 * as.matrix(gradients[1]), as.scalar(model[2]) + as.scalar(gradients[2]))
    }
";

#[test]
fn paramserv_has_a_worker_for_each_shard() {
    let sites = private(600);
    // The model's second element counts the rows that it has seen. The shards have 360 and 240.
    let train = |options: &str| {
        let call = "paramserv(model=list(matrix(0, 4, 1), 0), features=stored('blobs'), labels=stored('y'), upd='gradient', agg='step'";
        format!(
            "{LINEAR}M = {call}, utype='BSP', freq='BATCH', seed=1, {options})\nprint(as.integer(as.scalar(M[2])))\n"
        )
    };
    let whole = train("epochs=3, batchsize=360, k=2") + "print(toString(as.matrix(M[1]), decimal=9))";
    sites.agrees(&whole, 1e-9);
    let rows_seen = [
        ("", 600),
        ("runtime_balancing='CYCLE_MIN'", 480),
        ("runtime_balancing='CYCLE_MAX'", 720),
        ("runtime_balancing='SCALE_BATCH', scheme='SHUFFLE'", 600),
        ("scheme='REPLICATE_TO_MAX'", 720),
        ("scheme='SUBSAMPLE_TO_MIN'", 480),
        ("scheme='BALANCE_TO_AVG'", 600),
        ("runtime_balancing='SCALE_BATCH', weighting=TRUE", 624),
    ];
    for (options, rows) in rows_seen {
        let options = format!("epochs=1, batchsize=60{}{options}", if options.is_empty() { "" } else { ", " });
        assert_eq!(sites.run(&train(&options)).printed(), rows.to_string(), "{options}");
    }
    sites.run(&train("epochs=1, batchsize=2")).assert_says(1, &["at least 5 rows", "in gradient"]);
    sites.run_with(&train("epochs=1, mode='FEDERATED'"), true, &[]).assert_says(1, &["only if its `features` are"]);
    sites.run(&train("epochs=1, he=TRUE")).assert_says(1, &["homomorphic encryption"]);
}

#[test]
fn convolutions_and_their_gradients_run_at_private_sites() {
    let shapes = "input_shape=[600,1,2,2], filter_shape=[3,1,1,2], stride=[1,1], padding=[0,0]";
    let pool = "input_shape=[600,3,2,1], pool_size=[2,1], stride=[1,1], padding=[0,0]";
    let script = format!(
        "X = stored('blobs'); F = rand(rows=3, cols=2, seed=1); H = bias_add(conv2d(X, F, {shapes}), seq(1, 3))
        dH = max_pool_backward(H, max_pool(H, {pool}), {pool})
        print(toString(conv2d_backward_filter(X, dH, {shapes}))); print(sum(conv2d_backward_data(F, dH, {shapes})))"
    );
    private(600).agrees(&script, 1e-9);
}
