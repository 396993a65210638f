//! What NVIDIA's real libraries can check without a device. `.ci/run` installs NVRTC and runs the first test.

use std::path::PathBuf;
use std::{env, fs};

use rayon::prelude::*;

use super::{Installation, Nvrtc, blas, solver, sparse};

#[test]
#[ignore = "needs NVRTC, and in KERNELS the sources that the tests on the simulated device leave"]
fn nvrtc_compiles_every_kernel() {
    const ARCHITECTURE: i32 = 90;
    let compiler = Installation::candidates(13).iter().find_map(|found| Nvrtc::open(found, ARCHITECTURE).ok());
    let compiler = compiler.expect("NVRTC is installed");
    let files =
        fs::read_dir(env::var_os("KERNELS").expect("KERNELS is set")).unwrap().map(|entry| entry.unwrap().path());
    let sources: Vec<PathBuf> = files.filter(|file| file.extension().is_some_and(|ending| ending == "cu")).collect();
    assert!(!sources.is_empty());
    sources.par_iter().for_each(|file| match compiler.compile(&fs::read_to_string(file).unwrap()) {
        Ok(binary) => assert!(binary.starts_with(b"\x7fELF"), "{} gives no cubin", file.display()),
        Err(fault) => panic!("{}: {fault}", file.display()),
    });
    assert!(compiler.compile("not CUDA").unwrap_err().to_string().contains("kernel.cu(1)"));
    println!("{compiler} compiled {} sources", sources.len());
}

#[test]
#[ignore = "needs cuBLAS, cuSPARSE and cuSOLVER"]
fn the_libraries_have_every_function() {
    let installation = Installation::candidates(13).remove(0);
    blas::Functions::load(installation.blas().unwrap()).unwrap();
    sparse::Functions::load(installation.sparse().unwrap()).unwrap();
    solver::Functions::load(installation.solver().unwrap()).unwrap();
}
