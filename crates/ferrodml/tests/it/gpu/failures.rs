//! Finding the libraries, and what happens without them or when the device fails.

use std::process::Command;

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
fn the_driver_comes_before_a_toolkits_stub() {
    let folder = tempfile::tempdir().unwrap();
    let [source, stub] = ["stub.cpp", "libcuda.so"].map(|name| folder.path().join(name));
    std::fs::write(&source, "extern \"C\" int cuInit(unsigned) { return 34; }").unwrap();
    let built = Command::new("g++").args(["-shared", "-fPIC", "-nostdlib", "-o"]).args([stub, source]).status();
    assert!(built.unwrap().success());
    install(&folder.path().join("libcuda.so.1"));
    let ended = simulate(PRODUCT, &["-gpu", "force"], &[("LD_LIBRARY_PATH", folder.path().to_str().unwrap())]);
    assert_eq!(ended.printed(), "150.0");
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
        by_cost.assert_says(0, &["the GPU refused some work", function]);
        assert_eq!(by_cost.printed(), "150.0");
        simulate(PRODUCT, &["-gpu", "force"], &settings).assert_says(1, &["the GPU failed", function]);
    }
    let lost = simulate(PRODUCT, &["--gpu"], &[("SIMULATED_GPU_FAILS", "cuMemcpyDtoHAsync_v2")]);
    lost.assert_says(1, &["the GPU failed", "without `--gpu`"]);
}

#[test]
fn only_a_lost_device_gets_no_more_work() {
    let script = "X = rand(rows=150, cols=150, min=1, max=1); s = 0
        for (i in 1:20) { X[1, 1] = i; P = rev(X %*% X); s = s + as.scalar(P[1, 2]) }
        print(s)";
    let run = |setting, warning: &str| {
        let ended = simulate(script, &["--gpu", "--stats", "--disable", "reuse"], &[(setting, "cublasDgemm_v2")]);
        assert_eq!((ended.printed(), ended.stderr.matches(warning).count()), ("3000.0", 1), "{}", ended.stderr);
        let (operators, kernels) = (figures(&ended.stderr, "GPU operators"), figures(&ended.stderr, "GPU kernels"));
        (operators[3], kernels[1])
    };
    // The products that were handed back, and the calls of cuBLAS.
    assert_eq!(run("SIMULATED_GPU_FAILS_ONCE", "the GPU refused some work"), (2.0, 19.0));
    assert_eq!(run("SIMULATED_GPU_FAILS", "the GPU refused some work"), (20.0, 5.0));
    assert_eq!(run("SIMULATED_GPU_BREAKS", "the rest runs on the CPU"), (1.0, 1.0));
}

#[test]
fn a_matrix_times_its_transpose_takes_one_triangle() {
    let script = "X = rand(rows=30, cols=20, min=1, max=1); print(max(t(X) %*% X) + min(X %*% t(X)))";
    let run = |function| simulate(script, &["-gpu", "force"], &[("SIMULATED_GPU_FAILS", function)]);
    assert_eq!(run("cublasDgemm_v2").printed(), "50.0");
    run("cublasDsyrk_v2").assert_says(1, &["cublasDsyrk_v2"]);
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
