//! Finding the libraries, and what happens without them or when the device fails.

use super::device::{figures, install, simulate};
use crate::command::{Ended, command};

const PRODUCT: &str = "X = rand(rows=150, cols=150, min=1, max=1); print(max(X %*% X))";

#[test]
fn without_a_device_the_cpu_runs_unless_the_device_is_forced() {
    let run = |flags: &[&str]| -> Ended {
        command().env("CUDA_VISIBLE_DEVICES", "").args(["-s", PRODUCT]).args(flags).output().unwrap().into()
    };
    for flag in ["--gpu", "-gpu"] {
        let ended = run(&[flag]);
        assert_eq!(ended.printed(), "150.0");
        ended.assert_says(0, &["runs on the CPU, since no GPU can be used"]);
    }
    for flags in [&["-gpu", "force"][..], &["--gpu=force"], &["--gpu", "force"]] {
        let ended = run(flags);
        ended.assert_says(2, &["the GPU is forced, but none can be used"]);
        assert_eq!(ended.stdout, "");
    }
    run(&["--gpu=always"]).assert_says(2, &["takes force"]);
    run(&["--gpu-memory", "much"]).assert_says(2, &["takes a size"]);
}

#[test]
fn a_driver_that_cannot_be_used_says_why() {
    simulate(PRODUCT, &["--gpu"], &[("SIMULATED_GPU_FAILS", "cuInit")]).assert_says(0, &["no CUDA-capable device"]);
    simulate(PRODUCT, &["--gpu"], &[("SIMULATED_GPU_CUDA", "11")]).assert_says(0, &["the driver is for CUDA 11"]);
}

#[test]
fn the_packages_of_a_python_environment_are_found() {
    let of_12 = ["cuda_nvrtc/lib/libnvrtc.so.12", "cublas/lib/libcublas.so.12"];
    let of_13 = ["cu13/lib/libnvrtc.so.13", "cu13/lib/libcublas.so.13"];
    let environment = tempfile::tempdir().unwrap();
    let packages = environment.path().join("lib/python3.12/site-packages/nvidia");
    of_12.iter().chain(&of_13).for_each(|library| install(&packages.join(library)));
    for version in ["12", "13"] {
        let root = environment.path().to_str().unwrap();
        let unset = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "PYTHONPATH"].map(|name| (name, ""));
        let settings = [&unset[..], &[("VIRTUAL_ENV", root), ("SIMULATED_GPU_CUDA", version)]].concat();
        let script = "print(as.scalar(solve(rand(rows=1, cols=1, min=2, max=2), matrix(1, 1, 1))))";
        let ended = simulate(script, &["-gpu", "force", "--stats"], &settings);
        // Without cuSOLVER, only what needs it stays on the CPU.
        ended.assert_says(0, &[&format!("with CUDA {version} in {root}"), "cannot load cuSOLVER"]);
        assert_eq!(ended.printed(), "0.5");
    }
}

#[test]
fn a_failing_call_is_a_warning_unless_the_device_is_forced() {
    for function in
        ["cuMemcpyHtoDAsync_v2", "cublasDgemm_v2", "nvrtcCompileProgram", "cuModuleLoadData", "cuLaunchKernel"]
    {
        let cache = tempfile::tempdir().unwrap();
        let settings = [("SIMULATED_GPU_FAILS", function), ("XDG_CACHE_HOME", cache.path().to_str().unwrap())];
        let by_cost = simulate(PRODUCT, &["--gpu"], &settings);
        by_cost.assert_says(0, &["the rest runs on the CPU", function]);
        assert_eq!(by_cost.printed(), "150.0");
        simulate(PRODUCT, &["-gpu", "force"], &settings).assert_says(1, &["the GPU failed", function]);
    }
    let lost = simulate(PRODUCT, &["--gpu"], &[("SIMULATED_GPU_FAILS", "cuMemcpyDtoHAsync_v2")]);
    lost.assert_says(1, &["the GPU failed", "without `--gpu`"]);
}

#[test]
fn the_clock_waits_for_the_device() {
    let ended = simulate("print(time() > 0)", &["-gpu", "force"], &[("SIMULATED_GPU_FAILS", "cuStreamSynchronize")]);
    ended.assert_says(1, &["cuStreamSynchronize"]);
}

#[test]
fn a_second_run_compiles_nothing() {
    let cache = tempfile::tempdir().unwrap();
    let settings = [("XDG_CACHE_HOME", cache.path().to_str().unwrap())];
    let script = "for (n in 1:9) { print(sum(rand(rows=n, cols=n, min=1, max=1) + n)) }";
    let [first, second] =
        [(); 2].map(|()| figures(&simulate(script, &["-gpu", "force", "--stats"], &settings).stderr, "GPU kernels"));
    assert!((1.0..=3.0).contains(&first[2]), "other sizes need no other kernels: {first:?}");
    assert_eq!((first[4], second[2], second[4]), (0.0, 0.0, first[2]));
}
