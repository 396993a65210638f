//! Runs the tests of the Python package on the extension that cargo has just built.
//!
//! It leaves an environment in `target/python` and the extension beside the package, so that afterwards
//! `PYTHONPATH=python target/python/bin/pytest` runs them directly.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[test]
fn python_package() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap();
    let python = environment(&repository.join("python/tests/requirements.txt"));
    place_extension(&repository.join("python/ferrodml"));
    succeed(
        Command::new(python)
            .args(["-m", "pytest"])
            .env("PYTHONPATH", repository.join("python"))
            .current_dir(repository),
    );
}

/// The interpreter of a virtual environment that meets the requirements.
fn environment(requirements: &Path) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("python");
    let (python, installed) = (folder.join("bin/python"), folder.join("requirements.txt"));
    if !python.exists() || fs::read(&installed).ok() != fs::read(requirements).ok() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&folder));
        let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", "-r"];
        succeed(Command::new(&python).args(install).arg(requirements));
        fs::copy(requirements, installed).unwrap();
    }
    python
}

fn place_extension(package: &Path) {
    let built = env::current_exe().unwrap().with_file_name(format!("{DLL_PREFIX}ferrodml_python{DLL_SUFFIX}"));
    // Writing over a library would crash a process that has it loaded.
    let staged = package.join("_native.new.so");
    fs::copy(built, &staged).unwrap();
    fs::rename(staged, package.join("_native.abi3.so")).unwrap();
}

#[track_caller]
fn succeed(command: &mut Command) {
    let status = command.status().unwrap_or_else(|cause| panic!("cannot start {command:?}: {cause}"));
    assert!(status.success(), "{command:?} ended with {status}");
}
