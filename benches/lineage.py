"""What tracing costs: each script without and with `-lineage`, and its replay.

python benches/lineage.py [--engine target/release/ferrodml] [--scale 1.0]
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

SCRIPTS = {
    "lmCG": "X = rand(rows=$n, cols=50); R = lmCG(X=X, y=rand(rows=$n, cols=1), tol=0, maxi=50, verbose=FALSE)",
    "kmeans": "[R, Y] = kmeans(X=rand(rows=$n / 5, cols=20), k=8, runs=2, max_iter=20, eps=1, seed=1)",
    "small matrices": "R = rand(rows=4, cols=4); for (i in 1:$n) R = R %*% t(R) / sum(R) + rand()",
    "scalars": "R = sum(rand()); for (i in 1:$n) { if (i %% 3 == 0) R = R / 2 else R = R + i }",
}


def measure(command: list[str], folder: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
    if status != 0:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", type=Path, default=Path("target/release/ferrodml"))
    parser.add_argument("--scale", type=float, default=1.0, help="1 is a million rows or rounds")
    args = parser.parse_args()
    engine = str(args.engine.resolve())
    print("| Script | Untraced, s | Traced, s | Ratio | Traced, MB | Trace, bytes | Replay, s |")
    print("|---|---|---|---|---|---|---|")
    for name, script in SCRIPTS.items():
        with tempfile.TemporaryDirectory() as folder:
            run = [engine, "-s", f'{script}\nwrite(R, "R", format="binary")', f"n={int(args.scale * 1e6)}"]
            plain, _ = measure(run, folder)
            traced, megabytes = measure([*run, "-lineage"], folder)
            replay, _ = measure([engine, "replay", "R.lineage", "--output", "again"], folder)
            if Path(folder, "R").read_bytes() != Path(folder, "again").read_bytes():
                raise SystemExit(f"the replay of {name} differs")
            size = Path(folder, "R.lineage").stat().st_size
        print(
            f"| {name} | {plain:.2f} | {traced:.2f} | {traced / plain:.2f} | {megabytes:.0f} | {size} | {replay:.2f} |"
        )


if __name__ == "__main__":
    main()
