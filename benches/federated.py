"""Times `lmCG` and `kmeans` on two row shards on loopback, beside the same script on local data.

    python3 benches/federated.py [--engine target/release/ferrodml] [--rows 200000]
"""

import argparse
import contextlib
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

MAKE = """
n = $rows
X = rand(rows=n, cols=100, pdf="normal", seed=1)
X = X + 3 * table(seq(1, n), ceil(8 * rand(rows=n, cols=1, seed=2)), n, 100)
y = X %*% rand(rows=100, cols=1, seed=3) + rand(rows=n, cols=1, seed=4)
share = function(matrix[double] M, string name) {
  write(M, name + ".bin")
  write(M[1:nrow(M) / 2, ], name + "_a.bin")
  write(M[nrow(M) / 2 + 1:nrow(M), ], name + "_b.bin")
}
share(X * t(seq(1, 100)) + 300 * rowMeans(X), "correlated")
share(X, "X")
share(y, "y")
"""
PRELUDE = """
stored = function(string name, int m) return (matrix[double] X) {
  if ($a == "") X = read(name + ".bin")
  else X = federated(list($a + "/" + name + "_a.bin", $b + "/" + name + "_b.bin"),
    list(list(0, 0), list($rows / 2, m), list($rows / 2, 0), list($rows, m)))
}
"""
WORKLOADS = {
    "`lmCG`, 40 steps": ("correlated", "lmCG(X, y, maxi=40, tol=0, verbose=FALSE)"),
    "`kmeans`, 8 centres, up to 10 rounds": ("X", "kmeans(X, 8, runs=1, max_iter=10, eps=0, seed=1)"),
    "`kmeans`, 8 centres, defaults": ("X", "kmeans(X, 8, seed=1)"),
}
REPEATS = 7


@contextlib.contextmanager
def worker(engine: str, folder: str, privacy: str) -> Iterator[str]:
    """Gives the worker's address."""
    command = [engine, "worker", "0", "--keys", "keys", "--log", "log", "--privacy", privacy]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            yield process.stderr.readline().split()[-1]
        finally:
            process.kill()


def measure(engine: str, folder: str, script: str, arguments: list[str]) -> tuple[float, str]:
    """The seconds of the fit, and what the statistics say of the first site."""
    command = [engine, "-s", script, "--keys", "keys", "--stats", "-nvargs", *arguments]
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    site = re.search(r"(\d+ requests, .* received)", ended.stderr)
    return float(ended.stdout.split()[0]), site[1] if site else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="target/release/ferrodml")
    parser.add_argument("--rows", type=int, default=200_000)
    options = parser.parse_args()
    engine, rows = str(Path(options.engine).resolve()), f"rows={options.rows}"
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        subprocess.run([engine, "-s", MAKE, "-nvargs", rows], cwd=folder, check=True)
        places = {"local": ["a=", "b="]}
        for privacy in ("public", "private-aggregate"):
            places[privacy] = [f"{name}={stack.enter_context(worker(engine, folder, privacy))}" for name in "ab"]
        print("| Workload | Local | Shards | Time / local | Each site |\n|---|---|---|---|---|")
        for name, (table, fit) in WORKLOADS.items():
            start = f'X = stored("{table}", 100); y = stored("y", 1); start = time()'
            script = f"{PRELUDE}{start}; B = {fit}; print((time() - start) / 1e9); print(sum(B))"
            rounds = [
                {at: measure(engine, folder, script, [rows, *own]) for at, own in places.items()}
                for _ in range(REPEATS)
            ]
            seconds = {at: statistics.median(own[at][0] for own in rounds) for at in places}
            for at in list(places)[1:]:
                ratio = seconds[at] / seconds["local"]
                print(f"| {name} | {seconds['local']:.2f} s | `{at}` | {ratio:.2f} | {rounds[0][at][1]} |")


if __name__ == "__main__":
    main()
