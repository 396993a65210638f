//! Building the simulated device, and running tests where the back end finds it.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use crate::command::{Ended, command, repository};

const LIBRARIES: [&str; 4] = ["libnvrtc.so.12", "libcublas.so.12", "libcusparse.so.12", "libcusolver.so.11"];

/// A CUDA installation whose every library is the simulation. It is built again when its source changes.
static SIMULATION: LazyLock<PathBuf> = LazyLock::new(|| {
    let (sources, root) =
        (repository().join("tests/simulated_gpu"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("simulated_gpu"));
    let mut files: Vec<_> = fs::read_dir(&sources).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let mut hasher = DefaultHasher::new();
    files.iter().for_each(|file| (file, fs::read(file).unwrap()).hash(&mut hasher));
    let stamp = root.join(format!("{:016x}", hasher.finish()));
    if !stamp.exists() {
        fs::remove_dir_all(&root).ok();
        ["driver", "kernels"].iter().for_each(|name| fs::create_dir_all(root.join(name)).unwrap());
        let built = Command::new("g++")
            .args(["-std=c++17", "-O1", "-fPIC", "-shared", "-fvisibility=hidden", "-Wl,-z,nodelete", "-o"])
            .arg(root.join("driver/libcuda.so.1"))
            .arg(format!("-DKERNEL_FOLDER={:?}", root.join("kernels")))
            .arg(format!("-DKERNEL_HEADER={:?}", sources.join("kernel.h")))
            .args(files.iter().filter(|file| file.extension().is_some_and(|ending| ending == "cpp")))
            .args(["-ldl", "-pthread"])
            .status();
        assert!(built.expect("the simulated GPU needs g++").success());
        LIBRARIES.iter().for_each(|name| link(&root, &root.join("lib64").join(name)));
        fs::write(stamp, "").unwrap();
    }
    root
});

fn link(root: &Path, library: &Path) {
    fs::create_dir_all(library.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(root.join("driver/libcuda.so.1"), library).unwrap();
}

/// Puts the simulation at `library`.
pub fn install(library: &Path) {
    link(&SIMULATION, library);
}

fn environment() -> [(&'static str, OsString); 4] {
    [
        ("GPU", "simulated".into()),
        ("LD_LIBRARY_PATH", SIMULATION.join("driver").into()),
        ("CUDA_HOME", SIMULATION.clone().into()),
        ("XDG_CACHE_HOME", SIMULATION.join("cache").into()),
    ]
}

pub fn is_real() -> bool {
    env::var("GPU").is_ok_and(|kind| kind == "real")
}

/// The loader reads its path when a process starts. So unless there is a device, the test runs itself again.
pub fn with_device(test: impl FnOnce()) {
    if env::var_os("GPU").is_some() {
        return test();
    }
    let mut again = Command::new(env::current_exe().unwrap());
    let again = again.args(["--exact", std::thread::current().name().unwrap()]).envs(environment());
    let Ended { status, stdout, stderr } = again.output().unwrap().into();
    assert!(status == Some(0) && stdout.contains(" 1 passed"), "{stdout}\n{stderr}");
}

/// Runs a script on the simulation with two threads. `settings` are variables of its environment.
pub fn simulate(script: &str, flags: &[&str], settings: &[(&str, &str)]) -> Ended {
    let mut run = command();
    run.envs(environment()).envs(settings.iter().copied()).args(["-s", script, "--threads", "2"]).args(flags);
    run.output().unwrap().into()
}

/// The numbers in a line of the statistics.
#[track_caller]
pub fn figures(statistics: &str, label: &str) -> Vec<f64> {
    let line = statistics.lines().find_map(|line| line.trim_start().strip_prefix(label));
    let words: Vec<_> = line.unwrap_or_else(|| panic!("no {label} in {statistics}")).split([' ', ',']).collect();
    let unit =
        |at: usize| ["kB", "MB", "GB"].iter().position(|unit| words.get(at) == Some(unit)).map_or(0, |own| own + 1);
    let figure = |(at, word): (usize, &&str)| Some(word.parse::<f64>().ok()? * 1e3f64.powi(unit(at + 1) as i32));
    words.iter().enumerate().filter_map(figure).collect()
}
