//! Operators give the local results on shards of any kind.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ferrodml_compiler::{Level, Options};
use ferrodml_error::Result;
use ferrodml_federated::{Coordinator, Timeouts};
use ferrodml_formats::Shard;
use ferrodml_ops::{Builtin, Cells, Value, one};
use ferrodml_runtime::{Place, Quote, Request, Resources, Work};

use super::Sites;
use crate::engine::{at_level, resources, run, run_on};
use crate::printed::difference;
use crate::random_programs::{compare, seeds};
use crate::spark::scripts;
use crate::{command, generator};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cut {
    Rows,
    Columns,
    Tiles,
}

/// Deals out to two workers each matrix that a script makes from numbers.
struct Dealer {
    addresses: [String; 2],
    /// They take turns.
    cuts: Vec<Cut>,
    made: AtomicUsize,
}

impl Place for Dealer {
    fn quote(&self, request: &Request, args: &mut [Value]) -> Result<Option<Quote<'_>>> {
        let is_text = request.work.is_builtin(Builtin::Matrix) && matches!(args[0], Value::String(_));
        let deal = |request: &Request, args: &mut [Value]| {
            let matrix = request.work.run_here(request.host(), args)?.remove(0);
            let (shape, cut) = (matrix.shape().unwrap(), self.cuts[self.made.fetch_add(1, Relaxed) % self.cuts.len()]);
            let halves = |len: usize, is_cut| {
                if is_cut && len > 1 {
                    vec![0..len * 2 / 3, len * 2 / 3..len]
                } else {
                    std::iter::once(0..len).collect()
                }
            };
            let mut shards = Vec::new();
            for (down, rows) in halves(shape.rows, cut != Cut::Columns).into_iter().enumerate() {
                for (across, cols) in halves(shape.cols, cut != Cut::Rows).into_iter().enumerate() {
                    let address = self.addresses[(down + across) % 2].clone();
                    shards.push(Shard { address, path: String::new(), rows: rows.clone(), cols });
                }
            }
            let is_dealt = (1..1 << 20).contains(&shape.cells());
            Ok(Some(one(if is_dealt { request.host().federate(&shards, Cells::Local(&matrix))? } else { matrix })))
        };
        Ok((is_text || matches!(request.work, Work::Make(_))).then(|| Quote::new(Quote::FIRST, deal)))
    }
}

fn dealing(sites: &Sites, cuts: &[Cut]) -> Resources {
    let addresses = [0, 1].map(|own| sites.workers[own].address.clone());
    Resources {
        backends: vec![Box::new(Dealer { addresses, cuts: cuts.into(), made: 0.into() })],
        sites: Some(Box::new(Coordinator::new(Some(sites.path("keys")), Timeouts::default()))),
        ..resources()
    }
}

#[test]
fn operators_give_the_local_results() {
    let sites = Sites::new(&[]);
    let more = [
        "rev(X) + lower.tri(target=X, values=TRUE) - upper.tri(target=X, diag=TRUE)",
        "diag(X[1:7, ]) + rowVars(t(X)) + rowMeans(W)",
        "t(X) * t(labels) + t(colMaxs(X))",
        "rbind(t(X), t(labels))",
        "cbind(X, matrix(0, 11, 0) * t(t(labels)))",
        "conv2d(X[, 1:6], W[1:2, 1:4], input_shape=[11,1,2,3], filter_shape=[2,1,2,2], stride=[1,1], padding=[0,0])",
    ];
    let printed = scripts::EXPRESSIONS.iter().chain(&more).map(|expression| format!("print(digest({expression}))"));
    for script in printed.chain([scripts::ASSIGNMENTS.into()]).map(|own| format!("{}{own}", scripts::PRELUDE)) {
        let local = run(&script, Options::default());
        for cuts in [&[Cut::Rows][..], &[Cut::Columns], &[Cut::Tiles], &[Cut::Rows, Cut::Tiles, Cut::Columns]] {
            let dealt = run_on(&dealing(&sites, cuts), &script, Options::default());
            assert_eq!(
                difference(&local.printed, &dealt.printed, 1e-9),
                None,
                "{cuts:?}: {:?} in {script}",
                dealt.failure
            );
            assert!(dealt.log.iter().any(|line| line.contains(" runs at 127.0.0.1:")), "{script}");
        }
    }
}

#[test]
fn random_programs_agree() {
    let sites = Sites::new(&[]);
    let ways = [&[Cut::Rows][..], &[Cut::Columns], &[Cut::Rows, Cut::Tiles, Cut::Rows, Cut::Columns]];
    for seed in seeds(60) {
        let (program, cuts) = (generator::program(seed), ways[seed as usize % ways.len()]);
        let options = Options { plans_tiny_work: seed % 4 > 0, ..Options::default() };
        let (plain, dealt) =
            (run(&program.text, at_level(Level::Plain)), run_on(&dealing(&sites, cuts), &program.text, options));
        assert_eq!(compare(&program.text, &plain, &dealt), None, "seed {seed}:\n{}", program.text);
        let fault = dealt.failure.filter(|failure| failure.error.kind() == ferrodml_error::ErrorKind::Site);
        assert!(fault.is_none(), "seed {seed}: {fault:?}");
    }
}

#[test]
fn matrix_cases_pass() {
    let sites = Sites::new(&[]);
    crate::spark::check_matrix_cases(1, |script| run_on(&dealing(&sites, &[Cut::Rows]), script, Options::default()));
}

fn with_data() -> Sites {
    let sites = Sites::new(&[]);
    sites.run("share(rand(rows=2000, cols=10, seed=1), 'X')").printed();
    sites
}

/// Those of the first site.
fn requests(ended: &command::Ended) -> usize {
    let line = ended.stderr.lines().find(|line| line.trim_start().starts_with("site ")).unwrap();
    line.split_whitespace().nth(2).unwrap().parse().unwrap()
}

#[test]
fn a_fused_pass_is_one_round_trip() {
    let sites = with_data();
    let rounds = ["v = t(X) %*% (X %*% v - y) / 1e5", "E = exp(X %*% C); C = C - t(X) %*% (E / rowSums(E) - y) / 1e5"];
    for round in rounds {
        let count = |rounds: usize| {
            let start = "X = stored('X'); y = X[, 1]; v = matrix(1, 10, 1); C = matrix(seq(1, 30) / 30, 10, 3)";
            requests(&sites.run_with(
                &format!("{start}\nfor (i in 1:{rounds}) {{ {round} }}\nprint(sum(v) + sum(C))"),
                false,
                &["-fedStats"],
            ))
        };
        assert_eq!(count(6) - count(3), 3, "{round}");
    }
}

#[test]
fn a_fetch_is_told_once_with_its_size_and_explained() {
    let sites = with_data();
    let script = "X = stored('X')\nfor (i in 1:3) print(sum(order(target=X[i:2000, ] + 1)) > 0)\nprint(sum(unique(local(X))) > 0)";
    let ended = sites.run_with(script, false, &["--explain"]);
    let fetch = "`order` needs all of a 2000 x 10 matrix in one place, and fetches its 160.0 kB from the sites";
    ended.assert_says(0, &[fetch, "runs at 127.0.0.1:", "`order` fetches a 1999 x 10 matrix"]);
    assert_eq!(ended.stderr.matches("warning").count(), 1);
}

#[test]
fn a_shard_larger_than_the_memory_of_its_worker_is_taken_in_parts() {
    let sites = Sites::new(&["--memory", "2M"]);
    sites.run("share(rand(rows=30000, cols=20, seed=1), 'X')").printed();
    sites.agrees("X = stored('X'); L = rand(rows=30000, cols=20, seed=2); Z = cumsum(X) * L; print(sum(t(Z) %*% X) + sum(local(X)))", 1e-9);
}

#[test]
fn a_stored_map_has_no_cells_and_no_cache_outlives_a_change_at_the_site() {
    let sites = with_data();
    sites.run("write(stored('X'), 'map', format='federated')").printed();
    assert!(std::fs::metadata(sites.path("map")).unwrap().len() < 300);
    let total =
        || sites.run_with("print(round(sum(read('map')) / 1e4))", false, &["--cache", "cache"]).printed().to_owned();
    assert_eq!(total(), "1.0");
    sites.run("share(rand(rows=2000, cols=10, min=1, max=2, seed=1), 'X')").printed();
    assert_eq!(total(), "3.0");
    sites
        .run("write(stored('X') + 1, 'map', format='federated')")
        .assert_says(1, &["stores only what `federated` has read"]);
}
