//! What must hold on any cluster that is forced to use tiny blocks.

use std::fs;
use std::path::{Path, PathBuf};

use ferrodml_compiler::{Level, Options};
use ferrodml_error::ErrorKind;

use super::{Cluster, scripts};
use crate::command::{Ended, repository};
use crate::engine::{Record, at_level, run, run_on};
use crate::generator;
use crate::printed::difference;
use crate::random_programs::compare;
use crate::support::case::{Case, entries};

/// Runs the script after the prelude, on Spark and without. Gives the log of the former.
#[track_caller]
pub fn agrees(cluster: &Cluster, script: &str) -> Vec<String> {
    let (script, jobs) = (format!("{}{script}", scripts::PRELUDE), cluster.jobs());
    let local = run(&script, Options::default());
    assert!(local.failure.is_none(), "{:?}", local.failure);
    let spread = cluster.run(&script);
    assert_eq!(difference(&local.printed, &spread.printed, 1e-9), None, "{:?} in {script}", spread.failure);
    assert!(cluster.jobs() > jobs, "no job ran for {script}");
    spread.log
}

pub fn operators(cluster: &Cluster) {
    scripts::EXPRESSIONS.iter().for_each(|expression| _ = agrees(cluster, &format!("print(digest({expression}))")));
    agrees(cluster, scripts::ASSIGNMENTS);
    assert_eq!(cluster.statistic("collected for"), "");
}

pub fn sorting_trees_and_frames(cluster: &Cluster) {
    agrees(cluster, &format!("n = 60; {}", scripts::IN_PARTS));
    agrees(cluster, &format!("n = 300; {}", scripts::TALL));
}

pub fn tables(cluster: &Cluster) {
    agrees(cluster, &format!("n = 200; {}", scripts::TABLES));
    let collected = cluster.statistic("collected for");
    assert!(
        ["`merge`", "`rbind`", "`groupBy`", "`parseTime`", "`<`"].iter().all(|name| !collected.contains(name)),
        "{collected}"
    );
}

/// The table has so many rows.
pub fn pipeline(cluster: &Cluster, rows: usize) {
    let folder = tempfile::tempdir().unwrap();
    let [table, pipeline] = [scripts::TABLE, scripts::PIPELINE].map(|own| scripts::filled(own, folder.path(), rows));
    let local = run(&format!("{table}\n{pipeline}"), Options::default());
    assert_eq!(difference(&local.printed, &cluster.printed(&pipeline), 1e-6), None);
    assert!(local.failure.is_none() && folder.path().join("scores.csv").is_dir(), "{:?}", local.failure);
}

pub fn long_lineages(cluster: &Cluster) {
    agrees(cluster, scripts::LONG_LOOP);
    assert!(!cluster.statistic("Spark jobs").ends_with(" 0 checkpoints"));
}

pub fn parfor(cluster: &Cluster) {
    let log = agrees(cluster, scripts::PARFOR);
    assert!(log.iter().any(|line| line.starts_with("`parfor` runs on Spark")), "{log:?}");
    agrees(cluster, scripts::PARFOR_WITH_EFFECTS);
    let jobs = cluster.jobs();
    let (local, remote) = (run(scripts::FAILING_PARFOR, Options::default()), cluster.run(scripts::FAILING_PARFOR));
    let (wanted, got) = (local.failure.unwrap(), remote.failure.unwrap());
    assert_eq!((got.error, got.span, got.stack), (wanted.error, wanted.span, wanted.stack));
    assert_eq!((&*remote.printed, cluster.jobs()), ("1\n2\n3\n4\n", jobs + 1));
}

/// Every `step`th of the cases in `tests/cases/matrix`, or in the folder that MATRIX_CASES names.
pub fn matrix_cases(cluster: &Cluster, step: usize) {
    check_matrix_cases(step, |script| cluster.run(script));
}

/// Every `step`th case must pass when `run` runs it.
pub fn check_matrix_cases(step: usize, run: impl Fn(&str) -> Record) {
    let folder = std::env::var_os("MATRIX_CASES").map_or(repository().join("tests/cases/matrix"), PathBuf::from);
    let cases = Case::all_in(&folder);
    let fault = |case: &Case| {
        let (stdout, error) = match ferrodml::Engine::new().compile(ferrodml::Source::text(&case.text)) {
            Ok(_) => {
                let Record { printed, failure, .. } = run(&case.text);
                match failure.map(|failure| failure.error) {
                    Some(error) if matches!(error.kind(), ErrorKind::Cluster | ErrorKind::Site) => {
                        return Some(format!("{}: {error}", case.name));
                    }
                    error => (printed, error.map(|error| error.to_string())),
                }
            }
            Err(error) => (String::new(), Some(error.message().to_owned())),
        };
        let status = Some(error.is_some().into());
        let stderr = error.map(|message| format!("error: {message}")).unwrap_or_default();
        Some(format!("{}: {}", case.name, case.judge(&Ended { status, stdout, stderr }).err()?))
    };
    let faults: Vec<_> = cases.iter().step_by(step).filter_map(fault).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

pub fn random_programs(cluster: &Cluster, count: u64) {
    for seed in 0..std::env::var("PROGRAMS").map_or(count, |count| count.parse().unwrap()) {
        let program = generator::program(seed);
        let options = Options { plans_tiny_work: seed % 4 > 0, ..Options::default() };
        let (plain, spread) = (run(&program.text, at_level(Level::Plain)), run_on(&cluster.0, &program.text, options));
        assert_eq!(compare(&program.text, &plain, &spread), None, "seed {seed}:\n{}", program.text);
    }
}

/// Spark reaches `folder` by the path `seen`.
pub fn files(cluster: &Cluster, folder: &Path, seen: &str) {
    let digest =
        |run: &dyn Fn(&str) -> String, matrix: &str| run(&format!("{}print(digest({matrix}))", scripts::PRELUDE));
    let local = |script: &str| {
        let record = run(script, Options::default());
        assert!(record.failure.is_none(), "{:?}", record.failure);
        record.printed
    };
    let formats = [("csv", ", header=TRUE, sep=\";\""), ("parquet", ""), ("binary", ", rows_in_block=4")];
    for ((format, options), matrix) in formats.into_iter().zip(["X", "W", "S"]) {
        let wanted = digest(&local, matrix);
        let write = |path: &str| format!("{}write({matrix}, {path:?}, format={format:?}{options})", scripts::PRELUDE);
        let (here, there) = (folder.join(format).display().to_string(), format!("{seen}/{format}"));
        let reads_back = || {
            assert_eq!(difference(&wanted, &digest(&local, &format!("read({here:?})")), 1e-12), None, "{format}");
            let got = digest(&|script| cluster.printed(script), &format!("read({there:?})"));
            assert_eq!(difference(&wanted, &got, 1e-12), None, "{format}");
        };
        local(&write(&here));
        reads_back();
        cluster.printed(&write(&there));
        assert!(entries(here.as_ref()).len() > 2, "{format}");
        reads_back();
    }
    assert!(entries(folder).iter().all(|entry| !entry.to_string_lossy().contains("ferrodml-")));

    fs::write(folder.join("bad.csv"), "1,2\n".repeat(200) + "3,x\n").unwrap();
    let script = format!("x = 1\nprint(sum(read(\"{seen}/bad.csv\")))");
    let failure = cluster.run(&script).failure.unwrap();
    assert!(failure.error.kind() == ErrorKind::File && failure.error.message().contains("cell 2"), "{failure:?}");
    assert!(script[failure.span.range()].starts_with("read("));

    fs::create_dir(folder.join("own")).and_then(|()| fs::write(folder.join("own/notes"), "")).unwrap();
    let failure = cluster.run(&format!("write(seq(1, 9), \"{seen}/own\", format=\"csv\")")).failure.unwrap();
    assert!(failure.error.message().contains("no part of an earlier output") && folder.join("own/notes").exists());
}
