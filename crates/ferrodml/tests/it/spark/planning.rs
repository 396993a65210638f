//! Placing the steps of a plan together, and moving values ahead of their use. Neither may change what a script prints.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ferrodml_compiler::{Compiler, Options, Pass};
use ferrodml_ops::Settings;
use ferrodml_runtime::{FileSystem, Output, Run};

use super::Cluster;
use super::simulated::{hybrid, tiny};
use crate::engine::{Record, run, run_on};
use crate::printed::difference;

pub const MEMORY: usize = 8_000_000;
pub const TABLE: &str = "X = rand(rows=20000, cols=50, seed=1); print(sum(X))\n";
/// Only the driver runs `cumsumprod`.
pub const FETCHING: &str = "A = X[, 1:2]; print('between'); print(sum(cumsumprod(A)))";
/// The cluster has `W`, and the driver makes `B`.
pub const SENDING: &str = "W = rand(rows=1000, cols=1000, seed=1); print(sum(W))
    B = rand(rows=1000, cols=40, seed=2); print('between'); print(max(W %*% B))";

/// Gives the run, and the cluster with its counts.
#[track_caller]
fn without(passes: &[Pass], cluster: Cluster, script: &str) -> (Record, Cluster) {
    let record = run_on(&cluster.0, script, Options { disabled: passes.to_vec(), ..Options::default() });
    let wanted = run(script, Options::default());
    assert!(wanted.failure.is_none(), "{:?}", wanted.failure);
    assert_eq!(difference(&wanted.printed, &record.printed, 1e-10), None, "{:?}", record.failure);
    (record, cluster)
}

fn count(record: &Record, words: &str) -> usize {
    record.log.iter().filter(|line| line.contains(words)).count()
}

#[test]
fn a_vector_between_two_products_stays_in_the_cluster() {
    let script = format!(
        "{TABLE}w = matrix(0.01, 50, 1)
        for (i in 1:3) {{ v = X %*% w; u = exp(v - max(v)); w = t(X) %*% (u / sum(u)) }}
        print(sum(w))"
    );
    let (alone, slow) = without(&[Pass::Placement], hybrid(MEMORY), &script);
    assert_eq!(count(&alone, "sends 160.0 kB"), 3, "{:#?}", alone.log);
    let (together, quick) = without(&[], hybrid(MEMORY), &script);
    assert_eq!((count(&together, "sends"), quick.jobs()), (0, slow.jobs()), "{:#?}", together.log);
    let collected = |cluster: &Cluster| {
        let bytes = cluster.statistic("Spark bytes");
        bytes.rsplit_once(", ").unwrap().1.strip_suffix(" kB collected").unwrap().parse::<f64>().unwrap()
    };
    assert!(collected(&slow) > 480.0 && collected(&quick) < 10.0);
}

#[test]
fn a_small_result_that_the_driver_goes_on_with_is_still_collected() {
    let script = format!("{TABLE}v = rowMaxs(X); print('between'); u = exp(v); print(sum(u) + sum(cumsum(u)))");
    let [alone, together] = [&[Pass::Placement][..], &[]].map(|passes| without(passes, hybrid(MEMORY), &script).1);
    assert_eq!([together.jobs(), alone.jobs()], [2, 2]);
}

/// At the print "between", it waits until the cluster has moved some hundreds of kilobytes that way.
struct Watcher<'a>(&'a Cluster, &'a str);

impl Output for Watcher<'_> {
    fn print(&self, text: &str) -> std::io::Result<()> {
        let has_moved = || {
            let bytes = self.0.statistic("Spark bytes");
            bytes.split(", ").any(|own| own.starts_with("32") && own.ends_with(&format!("kB {}", self.1)))
        };
        let start = Instant::now();
        while text == "between" && !has_moved() {
            assert!(start.elapsed() < Duration::from_secs(60), "{}", self.0.statistic("Spark bytes"));
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    fn warn(&self, _: &str) {}
}

#[test]
fn transfers_go_on_while_the_driver_does_other_things() {
    for (script, way) in [(&*format!("{TABLE}{FETCHING}"), "collected"), (SENDING, "sent")] {
        let (cluster, mut compiler) = (hybrid(MEMORY), Compiler::new(Arc::new(FileSystem), Options::default()));
        let lowered = compiler.lower("test", script.into()).unwrap();
        let optimized = compiler.optimize(lowered.program);
        let executable = compiler.assemble(&optimized);
        Run::new(&Mutex::new(compiler), &cluster.0, Settings::default(), &Watcher(&cluster, way))
            .execute(&executable, Some(1), &mut Vec::new())
            .unwrap();
    }
}

#[test]
fn what_moves_ahead_moves_once_and_changes_no_bit() {
    let by_way_of_the_driver = "W = rand(rows=1000, cols=1000, seed=1); print(sum(W))
        B = W[, 1:40]; print('between'); print(max(W %*% B))";
    let within_a_plan = "W = rand(rows=1000, cols=1000, seed=1); B = rand(rows=1000, cols=40, seed=2); print(sum(W))
        print(max(t(B) %*% B) + max(W %*% exp(B)))";
    for (script, words) in [
        (&*format!("{TABLE}{FETCHING}"), "fetches 320.0 kB ahead"),
        (SENDING, "broadcasts 320.0 kB ahead"),
        (by_way_of_the_driver, "fetches and broadcasts 320.0 kB ahead"),
        (within_a_plan, "broadcasts 320.0 kB ahead"),
    ] {
        let (in_turn, slow) = without(&[Pass::Prefetch, Pass::Broadcast], hybrid(MEMORY), script);
        let (ahead, quick) = without(&[], hybrid(MEMORY), script);
        assert_eq!((count(&in_turn, "ahead"), count(&ahead, words)), (0, 1), "{:#?}", ahead.log);
        let moved = |cluster: &Cluster| cluster.statistic("Spark bytes").split_once("sent").unwrap().1.to_owned();
        assert_eq!((&ahead.printed, quick.jobs(), moved(&quick)), (&in_turn.printed, slow.jobs(), moved(&slow)));
        assert_eq!(count(&ahead, "broadcasts"), count(&in_turn, "broadcasts"), "{:#?}", ahead.log);
    }
}

#[test]
fn nothing_moves_for_a_use_that_may_not_come_or_without_room() {
    for script in [
        "A = X[, 1:2]; print('between'); if (sum(X[1, ]) < 0) print(sum(cumsumprod(A)))",
        "A = X[, 1:2]; for (i in 1:3) { A = X[, i:(i + 1)]; print(i) }; print(sum(cumsumprod(A)))",
        "A = X[, 1:2]; print('between'); print(sum(cumsum(A)))",
        &format!("L = rand(rows=250000, cols=1, seed=2); print(sum(L)); {FETCHING}; print(as.scalar(L[7, 1]))"),
    ] {
        let (record, _) = without(&[], hybrid(MEMORY), &format!("{TABLE}{script}"));
        assert_eq!(count(&record, "ahead"), 0, "{script}");
    }
}

#[test]
fn an_error_of_a_job_that_ran_ahead_waits_for_its_turn() {
    let script = "A = qnorm(target=rand(rows=9, cols=2, max=5, seed=1)); print('between'); print(sum(cumsumprod(A)))";
    let outcomes = [&[Pass::Prefetch][..], &[]].map(|passes| {
        let options = Options { disabled: passes.to_vec(), ..Options::default() };
        let record = run_on(&tiny().0, script, options);
        assert_eq!(count(&record, "ahead"), 1 - passes.len());
        let failure = record.failure.unwrap();
        (record.printed, failure.error, failure.span)
    });
    assert!(outcomes[0] == outcomes[1] && outcomes[0].0.ends_with("between\n"), "{outcomes:?}");
}

#[test]
fn a_value_that_a_loop_carries_is_computed_once_in_each_round() {
    let script = |rounds| format!("{TABLE}for (i in 1:{rounds}) {{ X = cos(X) * i; print(sum(X)) }}");
    let sent = |rounds| {
        let bytes = without(&[], hybrid(MEMORY), &script(rounds)).1.statistic("Spark bytes");
        bytes.split_once(" kB sent").unwrap().0.parse::<f64>().unwrap()
    };
    // The program of a job that computed the earlier rounds again would grow with each.
    let [few, more, most] = [8, 16, 24].map(sent);
    assert!(((most - more) - (more - few)).abs() < 0.25, "{few} {more} {most}");
}
