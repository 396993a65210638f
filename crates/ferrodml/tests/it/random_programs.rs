//! Random programs print the same with every rewrite as with none, also when values spill, stream and are reused.
//!
//! `PROGRAMS=100000 cargo test --release --test it random_programs` is the long run; `FIRST` sets its first seed.

use std::panic::catch_unwind;

use ferrodml_compiler::{Level, Options, Pass};
use ferrodml_runtime::Force;
use rayon::prelude::*;

use crate::engine::{Record, at_level, run, run_forced};
use crate::generator::{self, MUST_FAIL_ALIKE};
use crate::printed::difference;

#[test]
fn random_programs_agree() {
    let check = |seed| {
        catch_unwind(|| disagreement(seed)).unwrap_or_else(|_| Some("a panic".into())).map(|fault| (seed, fault))
    };
    if let Some((seed, fault)) = seeds(200).into_par_iter().find_map_any(check) {
        panic!("{}\nseed {seed}: {fault}", generator::program(seed).text);
    }
}

#[test]
fn most_random_programs_run_to_their_end() {
    let finished =
        (0..40).filter(|&seed| run(&generator::program(seed).text, at_level(Level::Plain)).failure.is_none());
    assert!(finished.count() >= 30);
}

pub fn seeds(usual_count: u64) -> std::ops::Range<u64> {
    let setting = |name, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("FIRST", 0);
    first..first + setting("PROGRAMS", usual_count)
}

fn disagreement(seed: u64) -> Option<String> {
    let program = generator::program(seed);
    let mut options = Options {
        plans_tiny_work: !seed.is_multiple_of(8),
        always_saves_memory: seed.is_multiple_of(3),
        ..at_level(if seed % 16 == 1 { Level::Memory } else { Level::Full })
    };
    // No pass may rely on another for its soundness.
    options.disabled.extend(Pass::ALL.get(fastrand::Rng::with_seed(!seed).usize(..4 * Pass::ALL.len())));
    let plain = run(&program.text, at_level(Level::Plain));
    let mut random = fastrand::Rng::with_seed(seed);
    let force = Force { spill: random.u8(..3) == 0, stream: random.u8(..3) > 0, reuse: random.bool(), compress: false };
    let compressing = Force { spill: random.u8(..6) == 0, stream: random.u8(..6) == 0, compress: true, ..force };
    [Force::default(), force, compressing].into_iter().find_map(|force| {
        let options = Options { has_lasting_cache: force.reuse, ..options.clone() };
        let fault = compare(&program.text, &plain, &run_forced(&program.text, options.clone(), force))?;
        Some(format!("{fault}, with {options:?} and {force:?}"))
    })
}

/// Unused work may be dropped with its failure, so the optimized run may get further, but never less far.
pub fn compare(script: &str, plain: &Record, optimized: &Record) -> Option<String> {
    let Some(failure) = &plain.failure else {
        let failure = optimized
            .failure
            .as_ref()
            .map(|failure| format!("it fails: {} at {:?}", failure.error, &script[failure.span.range()]));
        return failure.or_else(|| difference(&plain.printed, &optimized.printed, 1e-9));
    };
    let is_used = script[failure.span.start as usize..].lines().next().unwrap().ends_with(MUST_FAIL_ALIKE);
    if is_used && optimized.failure.is_none() {
        return Some(format!("it does not fail with: {}", failure.error));
    }
    let lines = if is_used { usize::MAX } else { plain.printed.lines().count() };
    let start: String = optimized.printed.split_inclusive('\n').take(lines).collect();
    difference(&plain.printed, &start, 1e-9)
}
