//! The GPU back end. These tests run on the simulated device of `tests/simulated_gpu`, or with `GPU=real` on a GPU.

mod device;
mod failures;
mod operators;
mod placement;

use device::{is_real, with_device};
use ferrodml_compiler::{Level, Options};
use ferrodml_gpu::Gpu;
use rayon::prelude::*;

use crate::command::{repository, run_in};
use crate::engine::{at_level, resources, run, run_on};
use crate::printed::difference;
use crate::support::case::{Case, all_are_forced};
use crate::{generator, random_programs};

/// The simulation is slow, so it leaves out the library's cases unless `FORCED=all`.
#[test]
fn cases_pass_on_the_device() {
    with_device(|| {
        let takes_all = is_real() || all_are_forced();
        // A device has its own `exp`, whose last bits are not those of a scalar's.
        let compares_bits = |case: &Case| case.name.contains("loop_and_scalar_functions_agree");
        let only = std::env::var("CASES").unwrap_or_default();
        let mut cases = Case::all();
        cases.retain(|case| case.name.contains(&only) && (takes_all || case.is_quick()) && !compares_bits(case));
        assert!(!cases.is_empty(), "no case for the device has {only:?} in its name");
        let fault = |case: &Case| Some(format!("{}: {}", case.name, case.check(&["-gpu", "force"], "").err()?));
        let faults: Vec<_> = cases.par_iter().filter_map(fault).collect();
        assert!(faults.is_empty(), "{} of {} cases fail:\n{}", faults.len(), cases.len(), faults.join("\n"));
    });
}

#[test]
fn random_programs_agree_on_the_device() {
    with_device(|| {
        // It keeps the device's context alive between the programs.
        let _first = Gpu::open(true, None).unwrap();
        let disagreement = |seed| Some((seed, disagreement(seed)?));
        if let Some((seed, fault)) = random_programs::seeds(10).into_par_iter().find_map_any(disagreement) {
            panic!("{}\nseed {seed}: {fault}", generator::program_for_device(seed).text);
        }
    });
}

fn disagreement(seed: u64) -> Option<String> {
    let program = generator::program_for_device(seed);
    let options = Options { plans_tiny_work: true, ..at_level(Level::Full) };
    // Every other program has so little room that it evicts and falls back.
    let budget = if seed.is_multiple_of(2) { 100_000_000 } else { 2_000 << (seed % 5) };
    let mut resources = resources();
    resources.backends.push(Box::new(Gpu::open(true, Some(budget)).unwrap()));
    let plain = run(&program.text, at_level(Level::Plain));
    random_programs::compare(&program.text, &plain, &run_on(&resources, &program.text, options))
}

#[test]
fn idle_memory_goes_back_to_the_driver() {
    with_device(|| {
        let mut resources = resources();
        resources.backends.push(Box::new(Gpu::open(true, None).unwrap()));
        let peak_and_now = || {
            let (_, line) = resources.backends[0].statistics().pop().unwrap();
            let figures = device::figures(&line, "");
            (figures[0], figures[2])
        };
        // The second run finds the pool as the sweeps have left it.
        for _ in 0..2 {
            let script = "print(sum(rand(rows=2000, cols=50, min=1, max=1) + 1))";
            assert_eq!(run_on(&resources, script, at_level(Level::Plain)).printed, "200000.0\n");
            let mut polls = (0..1200).map(|_| std::thread::sleep(std::time::Duration::from_millis(50)));
            assert!(polls.any(|()| peak_and_now().1 == 0.0) && peak_and_now().0 >= 1.6e6, "{:?}", peak_and_now());
        }
    });
}

#[test]
fn the_timed_workloads_give_the_checksums_of_the_cpu() {
    with_device(|| {
        let folder = repository().join("benches/workloads");
        let workloads = [
            ("cg_dense", 2e-4),
            ("cellwise", 1e-3),
            ("softmax", 1e-3),
            ("kmeans", 3e-3),
            ("multinomial", 3e-3),
            ("mlp", 5e-3),
        ];
        workloads.into_par_iter().for_each(|(name, scale)| {
            let (script, scale) = (format!("{name}.dml"), format!("scale={scale:?}"));
            let check = |flags: &[&str]| {
                let ended = run_in(&folder, &[&[script.as_str(), &scale], flags].concat());
                ended.printed().lines().next().unwrap().to_owned()
            };
            assert_eq!(difference(&check(&[]), &check(&["-gpu", "force"]), 1e-6), None, "{name}");
        });
    });
}
