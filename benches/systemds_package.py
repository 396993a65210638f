"""Times one program under the `systemds` package and under ferrodml: its first result, and a small `compute()` again.

    python benches/systemds_package.py --systemds PYTHON

This interpreter must have ferrodml, and PYTHON `systemds` 3.4.0, which needs Java 17.
"""

import argparse
import statistics
import subprocess
import sys
import time

# Each round builds its graph anew, on other data, as a loop in a program would.
PROGRAM = """
import sys, time
import numpy as np
from {package}.context import SystemDSContext

def small(sds, round):
    a = np.full((10, 10), round + 1.0)
    X = sds.from_py(a)
    assert (X @ X.t() + round).sum().compute() == 1000 * (round + 1) ** 2 + 100 * round

with SystemDSContext() as sds:
    small(sds, 0)
    print("first", time.time())
    for round in range(int(sys.argv[1])):
        started = time.perf_counter()
        small(sds, round)
        print("again", time.perf_counter() - started)
"""


def run(python: str, package: str, rounds: int) -> tuple[float, list[float]]:
    """The seconds from starting a process to its first result, and those of each further round."""
    started = time.time()
    command = [python, "-c", PROGRAM.format(package=package), str(rounds)]
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(f"the program failed under {package}:\n{ended.stderr}")
    first, *again = (float(line.split()[1]) for line in ended.stdout.splitlines() if line[:6] in ("first ", "again "))
    return first - started, again


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--systemds", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--starts", type=int, default=5, help="fresh processes for each package")
    parser.add_argument("--rounds", type=int, default=400, help="repetitions, of which the first half warm up")
    arguments = parser.parse_args()
    medians = []
    for python, package in ((arguments.systemds, "systemds"), (sys.executable, "ferrodml")):
        # This run also brings the package's files into memory.
        again = run(python, package, arguments.rounds)[1][arguments.rounds // 2 :]
        first = [run(python, package, 0)[0] for _ in range(arguments.starts)]
        medians.append((statistics.median(first), statistics.median(again)))
    print(f"{'median, ms':20} {'systemds':>10} {'ferrodml':>10} {'ratio':>8}")
    for name, theirs, ours in zip(("first result", "repeated compute()"), *medians, strict=True):
        print(f"{name:20} {theirs * 1e3:10.3f} {ours * 1e3:10.3f} {theirs / ours:8.1f}")


if __name__ == "__main__":
    main()
