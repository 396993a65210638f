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
print("time", time.time())
from {package}.context import SystemDSContext

def small(sds, round):
    a = np.full((10, 10), round + 1.0)
    X = sds.from_py(a)
    assert (X @ X.t() + round).sum().compute() == 1000 * (round + 1) ** 2 + 100 * round

with SystemDSContext() as sds:
    small(sds, 0)
    print("time", time.time())
    for round in range(int(sys.argv[1])):
        started = time.perf_counter()
        small(sds, round)
        print("time", time.perf_counter() - started)
"""


def run(python: str, package: str, rounds: int) -> list[float]:
    """The seconds to a first result, from starting a process and from importing the package, and of each round."""
    started = time.time()
    command = [python, "-c", PROGRAM.format(package=package), str(rounds)]
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(f"the program failed under {package}:\n{ended.stderr}")
    importing, first, *again = (float(line[5:]) for line in ended.stdout.splitlines() if line.startswith("time "))
    return [first - started, first - importing, *again]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--systemds", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--starts", type=int, default=5, help="fresh processes for each package")
    parser.add_argument("--rounds", type=int, default=400, help="repetitions, of which the first half warm up")
    arguments = parser.parse_args()
    medians = []
    for python, package in ((arguments.systemds, "systemds"), (sys.executable, "ferrodml")):
        # This run also brings the package's files into memory.
        again = run(python, package, arguments.rounds)[2 + arguments.rounds // 2 :]
        starts = zip(*(run(python, package, 0) for _ in range(arguments.starts)), strict=True)
        medians.append([statistics.median(seconds) for seconds in (*starts, again)])
    print(f"{'median, ms':28} {'systemds':>10} {'ferrodml':>10} {'ratio':>8}")
    names = ("first result", "  once NumPy is imported", "repeated compute()")
    for name, theirs, ours in zip(names, *medians, strict=True):
        print(f"{name:28} {theirs * 1e3:10.3f} {ours * 1e3:10.3f} {theirs / ours:8.1f}")


if __name__ == "__main__":
    main()
