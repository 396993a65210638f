#!/usr/bin/env python3
"""Times ferrodml beside NumPy and SystemDS on the same workloads, and prints a Markdown table. See README.md."""

import argparse
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

HERE = Path(__file__).resolve().parent
START_UP = "hello"
CODE_GENERATION = """<root><sysds.codegen.enabled>true</sysds.codegen.enabled>
<sysds.codegen.compiler>janino</sysds.codegen.compiler></root>"""
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(HERE), "PYTHONDONTWRITEBYTECODE": "1"}


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    megabytes: float
    check: float


def run_once(command: list[str], folder: str, whole_process: bool) -> Timing:
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        usage = os.wait4(process.pid, 0)[2]
    elapsed = time.perf_counter() - start
    printed = dict(re.findall(r"^(seconds|check) (\S+)$", output, re.MULTILINE))
    if len(printed) < 2:
        sys.exit(f"no result from {shlex.join(command)}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Timing(elapsed if whole_process else float(printed["seconds"]), megabytes, float(printed["check"]))


def ways_to_run(script: Path, options: argparse.Namespace) -> dict[str, list[list[str]]]:
    """Each contender's commands, of which the fastest counts."""
    flags = ["-f", str(script), "-nvargs", f"scale={options.scale}"]
    ways = {
        "ferrodml": [options.engine + flags],
        "NumPy": [[sys.executable, str(script.with_suffix(".py")), options.scale]],
    }
    if options.systemds:
        reuse = [["-lineage", "reuse_hybrid"]] if "# systemds: lineage" in script.read_text() else []
        modes = [fusion + lineage for fusion in ([], ["-config", "codegen.xml"]) for lineage in [[], *reuse]]
        ways["SystemDS"] = [[*options.systemds, *flags, "-exec", "singlenode", *mode] for mode in modes]
    return ways


def measure(script: Path, options: argparse.Namespace) -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "codegen.xml").write_text(CODE_GENERATION)
        if (setup := script.with_suffix(".setup.py")).exists():
            subprocess.run([sys.executable, setup, options.scale], cwd=folder, env=ENVIRONMENT, check=True)

        def typical(command: list[str]) -> Timing:
            runs = [run_once(command, folder, script.stem == START_UP) for _ in range(options.repeat)]
            return Timing(median(run.seconds for run in runs), median(run.megabytes for run in runs), runs[0].check)

        timings = {name: min(map(typical, commands)) for name, commands in ways_to_run(script, options).items()}
    if not all(math.isclose(timing.check, timings["NumPy"].check, rel_tol=1e-6) for timing in timings.values()):
        sys.exit(f"the results of {script.stem} disagree: {timings}")
    return timings


def columns(timings: dict[str, Timing]) -> dict[str, float]:
    fastest_peer = min(timing.seconds for name, timing in timings.items() if name != "ferrodml")
    return {
        **{f"{name} s": timing.seconds for name, timing in timings.items()},
        "speed-up over the faster peer": fastest_peer / timings["ferrodml"].seconds,
        **{f"{name} MB": timing.megabytes for name, timing in timings.items()},
    }


def print_row(label: str, values: list[float]) -> None:
    print(f"| {label} |", " | ".join(f"{value:.0f}" if value >= 100 else f"{value:.3g}" for value in values), "|")


def chart(speed_ups: dict[str, float]) -> str:
    """Horizontal bars on a logarithmic scale, as SVG."""
    bars = sorted(speed_ups.items(), key=lambda bar: -bar[1])
    height, left, per_doubling = 20 * len(bars) + 50, 210, 90
    parts = ['<text x="10" y="20" font-weight="bold">Speed-up over the faster of NumPy and SystemDS</text>']
    for row, (name, speed_up) in enumerate(bars):
        top, end = 36 + 20 * row, left + per_doubling * math.log2(speed_up)
        parts += [
            f'<text x="10" y="{top + 12}">{name}</text>',
            f'<rect x="{min(left, end):.0f}" y="{top}" width="{abs(end - left):.0f}" height="15" fill="#b7410e"/>',
            f'<text x="{max(left, end) + 5:.0f}" y="{top + 12}">{speed_up:.1f}x</text>',
        ]
    parts.append(f'<path d="M{left} 32V{height - 12}" stroke="black"/>')
    header = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{height}" font-family="sans-serif"'
    return "\n".join([f'{header} font-size="13"><rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def command(text: str) -> list[str]:
    program, *flags = shlex.split(text)
    return [str(Path(program).resolve()) if os.sep in program else program, *flags]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", type=command, default="target/release/ferrodml", metavar="CMD")
    parser.add_argument("--systemds", type=command, metavar="CMD", help="the command of SystemDS, if you have it")
    parser.add_argument("--workloads", type=Path, default=HERE / "workloads", metavar="DIR")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--scale", default="1", help="multiplies the rows")
    parser.add_argument("--repeat", type=int, default=3, help="processes for each median")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    options = parser.parse_args()

    scripts = [path.resolve() for path in sorted(options.workloads.glob("*.dml"))]
    rows: dict[str, dict[str, float]] = {}
    for script in (script for script in scripts if script.stem in (options.only or [script.stem])):
        row = columns(measure(script, options))
        if not rows:
            print("| workload |", " | ".join(row), "|\n| --- |" + " ---: |" * len(row))
        rows[script.stem] = row
        print_row(script.stem, list(row.values()))
    rows.pop(START_UP, None)
    if rows:
        by_column = zip(*(row.values() for row in rows.values()), strict=True)
        print_row("**geometric mean**", [geometric_mean(column) for column in by_column])
    if options.chart:
        options.chart.write_text(chart({name: row["speed-up over the faster peer"] for name, row in rows.items()}))


if __name__ == "__main__":
    main()
