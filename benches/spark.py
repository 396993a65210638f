#!/usr/bin/env python3
"""Times ferrodml with `-exec spark` beside SystemDS and Spark MLlib on the same cluster, and counts ferrodml's jobs.

All workloads run in one application for each engine, so that none pays for a cold JVM more than once. Each matrix
is summed before the clock starts, since Spark would otherwise make it while the clock runs.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

WORKLOADS = Path(__file__).resolve().parent / "workloads"
NAMES = ["normal_equations", "kmeans", "multinomial", "cg_dense"]
CLOCK = "while (FALSE) {}\nstart = time()"
# The workloads' own `noise` reshapes each matrix into one column, which takes SystemDS minutes on Spark.
NOISE = """noise = function(int height, int width, int seed) return (matrix[double] U) {
  U = rand(rows=height, cols=width, seed=seed)
}
"""
JAVA_OPTIONS = "--add-modules=jdk.incubator.vector --add-opens=java.base/java.lang.ref=ALL-UNNAMED"
UNITS = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
LOOP = re.compile(r"for \(i in 1:(\d+)\)")
# For the twin of each workload in MLlib: the column of labels, and the figure that it is held to.
TWINS = {
    "normal_equations": ("y", "sum(w ^ 2)"),
    "kmeans": ("matrix(0, n, 1)", "sum((C - 0.75) ^ 2)"),
    "multinomial": (
        "rowIndexMax(Y) - 1",
        "((sum(log(rowSums(exp(X %*% W)))) - sum(Y * (X %*% W))) / n + 0.00005 * sum(W ^ 2)) / log(10)",
    ),
    "cg_dense": ("y", "(sum((X %*% w - y) ^ 2) + 0.1 * sum(w ^ 2)) / sum(y ^ 2)"),
}


def workload(name: str) -> str:
    """Its statements, without its function `noise`."""
    text = (WORKLOADS / f"{name}.dml").read_text()
    end = text.index("\n}\n") + 3
    inputs = [variable for variable in "XYy" if re.search(rf"^{variable} = ", text, re.MULTILINE)]
    sums = "".join(f'while (FALSE) {{}}\nprint("input " + sum({variable}))\n' for variable in inputs)
    return text[end:].replace(CLOCK, sums + CLOCK)


def run(command: list[str], script: str, folder: Path, environment: dict[str, str]) -> str:
    (folder / "main.dml").write_text(script)
    ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if ended.returncode or script.count('print("seconds') != len(re.findall(r"^seconds ", ended.stdout, re.MULTILINE)):
        sys.exit(f"no result from {command[0]}:\n{ended.stdout[-2000:]}{ended.stderr[-2000:]}")
    return ended.stdout + ended.stderr


def figures(label: str, output: str) -> list[float]:
    return [float(number) for number in re.findall(rf"^{label} (\S+)$", output, re.MULTILINE)]


def traffic(output: str) -> list[float]:
    """The jobs, and the bytes sent, shuffled and collected, as `--stats` gives them."""
    found = re.search(r"Spark jobs +(\d+).*\n +Spark bytes +(.*)", output)
    assert found, output
    return [float(found[1]), *(float(number) * UNITS[unit] for number, unit in re.findall(r"(\S+) (\S?B)", found[2]))]


def print_table(titles: list[str], rows: list[list[str]]) -> None:
    for row in [titles, ["---", *["---:"] * (len(titles) - 1)], *rows]:
        print("|", " | ".join(row), "|")
    print(flush=True)


def spark_environment(folder: Path) -> dict[str, str]:
    """For `spark-submit`: the workers of a local cluster write into Spark's home, so it gets a linked one."""
    home = Path(os.environ["SPARK_HOME"]).resolve()
    if not (folder / "home").exists():
        (folder / "home").mkdir()
        for name in ["bin", "jars", "python"]:
            (folder / "home" / name).symlink_to(home / name)
    scala = next((home / "jars").glob("spark-core_*.jar")).name.split("_")[1].split("-")[0]
    return {**os.environ, "SPARK_HOME": str(folder / "home"), "SPARK_SCALA_VERSION": scala}


def submit(options: argparse.Namespace, words: list[str], script: str, folder: Path) -> str:
    """Runs an application that reports as often as `script` does."""
    properties = {"spark.executor.memory": options.executor_memory, "spark.ui.enabled": "false"}
    properties |= {f"spark.{role}.extraJavaOptions": JAVA_OPTIONS for role in ["driver", "executor"]}
    command = [str(folder / "home/bin/spark-submit"), "--master", options.master, "--driver-memory", "4g"]
    command += [word for key, value in properties.items() for word in ["--conf", f"{key}={value}"]]
    loopback = {"SPARK_LOCAL_IP": "127.0.0.1"} if options.master.startswith("local") else {}
    python = {"PYSPARK_PYTHON": sys.executable, "PYTHONDONTWRITEBYTECODE": "1"}
    return run([*command, *words], script, folder, spark_environment(folder) | loopback | python)


def prepare_twin(options: argparse.Namespace, name: str, folder: Path) -> float:
    """Writes the workload's inputs for MLlib, and gives the figure that its twin is held to."""
    labels, figure = TWINS[name]
    script = NOISE + workload(name) + f'print("figure " + ({figure}))\n'
    script += f'write(cbind(X, {labels}), "{name}.parquet", format="parquet")\n'
    script += 'write(X[1:k, ], "centres.csv", format="csv")\n' if name == "kmeans" else ""
    command = [options.engine, "-f", "main.dml", "-nvargs", f"scale={options.scale}"]
    return figures("figure", run(command, script, folder, dict(os.environ)))[0]


def print_times(names: list[str], ours: str, peer: str, theirs: str) -> None:
    times = list(zip(names, figures("seconds", ours), figures("seconds", theirs), strict=True))
    rows = [[f"`{name}`", f"{own:.2f}", f"{other:.2f}", f"{other / own:.1f}"] for name, own, other in times]
    mean = geometric_mean(other / own for _, own, other in times)
    print_table(["Workload", "ferrodml s", f"{peer} s", "Speed-up"], [*rows, ["Geometric mean", "", "", f"{mean:.1f}"]])


def compare(options: argparse.Namespace, folder: Path) -> None:
    script = NOISE + "".join(workload(name) for name in options.only)
    flags = ["-f", "main.dml", "-exec", "spark", "-nvargs", f"scale={options.scale}"]
    memory = ["--spark-conf", f"spark.executor.memory={options.executor_memory}"]
    ours = run([options.engine, "--spark", options.master, *memory, *flags], script, folder, dict(os.environ))
    if options.systemds_jar:
        application = ["--class", "org.apache.sysds.api.DMLScript", options.systemds_jar, *flags]
        theirs = submit(options, application, script, folder)
        checks = list(zip(figures("check", ours), figures("check", theirs), strict=True))
        if not all(math.isclose(own, other, rel_tol=1e-6) for own, other in checks):
            sys.exit(f"the results disagree: {checks}")
        print_times(options.only, ours, "SystemDS", theirs)
    if options.mllib:
        twins = [f"{name}={prepare_twin(options, name, folder)}" for name in options.only]
        theirs = submit(options, [str(WORKLOADS.parent / "spark_mllib.py"), *twins], script, folder)
        print_times(options.only, ours, "MLlib", theirs)
        if counts := figures("iterations", theirs):
            print("Iterations of L-BFGS:", *(f"{count:.0f}" for count in counts), end="\n\n")


def count_jobs(options: argparse.Namespace, folder: Path) -> None:
    """What more rounds add. A driver that is its own executor starts sooner, and has the same jobs."""
    rows = []
    for name in options.only:
        statements = workload(name)
        command = [options.engine, "--spark", "local[2]", "-exec", "spark", "--stats", "-f", "main.dml"]
        command += ["--spark-conf", f"spark.driver.memory={options.executor_memory}", f"scale={options.scale}"]
        rounds = int(loop[1]) if (loop := LOOP.search(statements)) else 1
        more = LOOP.sub(f"for (i in 1:{2 * rounds})", statements)
        less = statements if loop else statements[: statements.index(CLOCK)]
        before, after = (traffic(run(command, NOISE + text, folder, dict(os.environ))) for text in [less, more])
        jobs, *sizes = ((late - early) / rounds for early, late in zip(before, after, strict=True))
        rows.append([f"`{name}`", f"{jobs:.1f}", *(f"{size / 1e3:.0f}" for size in sizes)])
    print_table(["For each iteration", "Jobs", "kB sent", "kB shuffled", "kB collected"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", type=os.path.abspath, default="target/release/ferrodml")
    parser.add_argument("--systemds-jar", type=os.path.abspath, help="time SystemDS too")
    parser.add_argument("--mllib", action="store_true", help="time Spark MLlib too; this Python needs NumPy")
    parser.add_argument("--master", default="local-cluster[2,1,2048]")
    parser.add_argument("--executor-memory", default="2g", help="that of a local cluster's workers")
    parser.add_argument("--scale", default="1", help="multiplies the rows")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--no-counts", action="store_true", help="leave out the jobs and bytes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.systemds_jar or options.mllib:
            compare(options, Path(folder))
        if not options.no_counts:
            count_jobs(options, Path(folder))


if __name__ == "__main__":
    main()
