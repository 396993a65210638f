"""Reads and writes a matrix that is larger than the memory budget, beside the same work in memory and a plain copy."""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path


def measure(command: list[str]) -> tuple[float, float]:
    """The seconds and the peak resident megabytes of a command."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def copy_seconds(path: Path) -> float:
    start = time.perf_counter()
    with path.open("rb") as source, tempfile.TemporaryFile(dir=path.parent) as target:
        shutil.copyfileobj(source, target, 1 << 21)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="target/release/ferrodml")
    parser.add_argument("--memory", default="256M")
    parser.add_argument("--threads", default=str(os.cpu_count()))
    parser.add_argument("--shapes", nargs="+", default=["2000000x100", "2000x100000"])
    parser.add_argument("--formats", nargs="+", default=["binary", "csv"])
    options = parser.parse_args()
    print("| Shape | Format | Work | In memory | Under the budget | Ratio | Peak | Plain copy |")
    print("|---|---|---|---|---|---|---|---|")
    for shape in options.shapes:
        rows, cols = shape.split("x")
        for file_format in options.formats:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "X"
                scripts = {
                    "rand, write": f'write(rand(rows={rows}, cols={cols}, seed=1), "{path}", format="{file_format}")',
                    "read, sum": f'print(sum(read("{path}")))',
                }
                for work, script in scripts.items():
                    command = [options.engine, "-s", script, "--threads", options.threads, "--temp-dir", folder]
                    in_memory, _ = measure(command)
                    bounded, peak = measure([*command, "--memory", options.memory])
                    print(
                        f"| {rows} x {cols} | {file_format} | {work} | {in_memory:.2f} s | {bounded:.2f} s "
                        f"| {bounded / in_memory:.2f} | {peak:.0f} MB | {copy_seconds(path):.2f} s |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
