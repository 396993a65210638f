#!/usr/bin/env python3
"""Tests the GPU back end on a GPU, and times it beside the CPU and CuPy. See docs/gpu.md."""

import argparse
import json
import math
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean, median

from compare import ENVIRONMENT, HERE, Timing, print_row, run_once

ROOT = HERE.parent
BUILT = ROOT / "target/gpu-check"
ENGINE, TESTS = BUILT / "ferrodml", BUILT / "tests"
WORKLOADS = ["cg_dense", "cellwise", "softmax", "kmeans", "multinomial", "mlp"]
TARGET = 1.5


def build(profile: str) -> None:
    """Puts the engine and its tests into `BUILT`, from where they run on any machine that has this checkout."""
    command = ["cargo", "test", "--locked", "--profile", profile, "--test", "it", "--no-run"]
    command += ["--message-format", "json-render-diagnostics"]
    lines = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    BUILT.mkdir(parents=True, exist_ok=True)
    for artifact in map(json.loads, lines):
        if artifact.get("executable") and Path(artifact["manifest_path"]).parent == ROOT / "crates/ferrodml":
            shutil.copy(artifact["executable"], TESTS if artifact["profile"]["test"] else ENGINE)


def passes(command: list[str | Path], **variables: str) -> bool:
    return subprocess.run(command, cwd=ROOT, env=ENVIRONMENT | variables, check=False).returncode == 0


def run_tests(*selection: str, **variables: str) -> bool:
    return passes([TESTS, *selection], GPU="real", TESTED_REPOSITORY=str(ROOT), TESTED_ENGINE=str(ENGINE), **variables)


def operators(_: argparse.Namespace) -> bool:
    return run_tests("gpu::operators", "gpu::the_timed_workloads")


def programs(options: argparse.Namespace) -> bool:
    return run_tests("gpu::random_programs", PROGRAMS=str(options.programs))


def cases(_: argparse.Namespace) -> bool:
    return run_tests("gpu::cases")


def conformance(options: argparse.Namespace) -> bool:
    """The shared suite, without the part that needs SystemDS's own library."""
    folders = [path for path in options.shared.glob("conformance/*") if path.name != "upstream_library"]
    engine = shlex.join([str(ENGINE), "-gpu", "force"])
    tool = [sys.executable, options.shared / "tools/conform", "--known", "tests/known-failures.txt"]
    return passes([*tool, "--timeout", "300", "--engine", engine, *sorted(filter(Path.is_dir, folders))])


def measure(command: list[str], repeat: int) -> Timing:
    """The first run is not counted: it fills the caches of compiled kernels. One that fails gives NaN."""
    try:
        runs = [run_once(command, str(ROOT), whole_process=False) for _ in range(repeat + 1)][1:]
    except SystemExit as failure:
        print(failure, file=sys.stderr)
        return Timing(math.nan, math.nan, math.nan)
    return Timing(median(run.seconds for run in runs), runs[0].megabytes, runs[0].check)


def timing(options: argparse.Namespace) -> bool:
    peer, speed_ups, agree = options.peer, [], True
    print(f"| workload | CPU s | --gpu s | -gpu force s | {peer} s | --gpu over CPU | --gpu over {peer} |")
    print("| --- |" + " ---: |" * 6)
    for name in WORKLOADS:
        own = [str(ENGINE), str(HERE / f"workloads/{name}.dml"), f"scale={options.scale}"]
        twin = [sys.executable, str(HERE / "gpu_twins.py"), name, options.scale, peer]
        timings = [measure(command, options.repeat) for command in (own, [*own, "--gpu"], [*own, "--gpu=force"], twin)]
        cpu, gpu, _, other = timings
        speed_ups.append(other.seconds / gpu.seconds)
        print_row(name, [*(each.seconds for each in timings), cpu.seconds / gpu.seconds, speed_ups[-1]])
        if not all(math.isclose(each.check, cpu.check, rel_tol=1e-6) for each in timings):
            print(f"the results of {name} disagree: {[each.check for each in timings]}", file=sys.stderr)
            agree = False
    mean = geometric_mean(speed_ups) if agree else math.nan
    print(f"\nIn the geometric mean, --gpu is {mean:.2f} times as fast as {peer}. The target is {TARGET}.")
    return mean >= TARGET


def main() -> None:
    stages = {stage.__name__: stage for stage in (operators, timing, programs, cases, conformance)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build-only", action="store_true", help=f"stop after filling {BUILT.relative_to(ROOT)}")
    parser.add_argument("--no-build", action="store_true", help="use what is there; the default without cargo")
    parser.add_argument("--profile", default="release", help="of cargo")
    parser.add_argument("--only", nargs="+", choices=stages, default=list(stages))
    parser.add_argument("--shared", type=Path, metavar="DIR", help="default: shared or ../shared")
    parser.add_argument("--programs", type=int, default=200, help="how many random programs")
    parser.add_argument("--scale", default="1", help="multiplies the rows of the workloads")
    parser.add_argument("--repeat", type=int, default=3, help="processes for each median")
    parser.add_argument("--peer", choices=["cupy", "numpy"], default="cupy", help="the module that runs the twins")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

    if options.build_only or (shutil.which("cargo") and not options.no_build):
        build(options.profile)
    if options.build_only:
        return
    if not (os.access(ENGINE, os.X_OK) and os.access(TESTS, os.X_OK)):
        sys.exit(f"{BUILT} is not filled: run this with --build-only where there is cargo, and copy that folder here")
    # So that the engine finds NVIDIA's packages of this Python, whether or not its environment is active.
    ENVIRONMENT.setdefault("VIRTUAL_ENV", sys.prefix)
    if not passes([ENGINE, "-gpu", "force", "--stats=0", "-s", "print(sum(rand(rows=9, cols=9, seed=1)))"]):
        sys.exit("the GPU cannot be used, so nothing is checked")

    places = [options.shared.resolve()] if options.shared else [ROOT / "shared", ROOT.parent / "shared"]
    options.shared = next((place for place in places if (place / "conformance").is_dir()), None)
    outcomes = {}
    for name in options.only:
        print(f"\n== {name}")
        if name == "conformance" and not options.shared:
            outcomes[name] = "skipped, since the shared suite is not here"
        else:
            outcomes[name] = "passed" if stages[name](options) else "FAILED"
    print("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    sys.exit("FAILED" in outcomes.values())


if __name__ == "__main__":
    main()
