"""Runs the programs in `systemds_programs` under the `systemds` package and under ferrodml, and compares the results.

    python python/tests/compare_with_systemds.py [--systemds PYTHON] [--record] [NAME ...]

PYTHON is an interpreter that has `systemds` 3.4.0, which needs Java 17. `--record` stores that package's results, which
the test suite checks ours against. A program leaves its results in the dict `results`.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).resolve().with_name("systemds_programs")
NAMES = sorted(path.stem for path in FOLDER.glob("*.py"))
RECORDED = FOLDER / "results.json"


def run(name, package):
    """The results of a program, as plain data, with `package` in its imports. It writes in the working folder."""
    path = FOLDER / f"{name}.py"
    text = re.sub(r"^(from|import) systemds\b", rf"\1 {package}", path.read_text(), flags=re.MULTILINE)
    variables = {"__name__": name}
    exec(compile(text, path, "exec"), variables)
    return {key: plain(value) for key, value in variables["results"].items()}


def plain(value):
    """A value as JSON, with its type and shape."""
    if isinstance(value, np.ndarray):
        return {"dtype": str(value.dtype), "shape": list(value.shape), "cells": value.ravel().tolist()}
    if isinstance(value, pd.DataFrame):
        return {"columns": [[name, column.dtype.kind, cells(column)] for name, column in value.items()]}
    if isinstance(value, list | tuple):
        return {type(value).__name__: [plain(item) for item in value]}
    assert value is None or type(value) in (bool, int, float, str), type(value)
    return value


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column.tolist()]


def agree(ours, theirs):
    """Whether two plain values have the same types, and numbers that differ by no more than rounding."""
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(agree(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    if isinstance(ours, float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-9) or (math.isnan(ours) and math.isnan(theirs))
    return ours == theirs


def differences(ours, theirs):
    """The results of one program that do not agree, as pairs."""
    pairs = {key: (ours.get(key, "missing"), theirs.get(key, "missing")) for key in ours | theirs}
    return {key: pair for key, pair in pairs.items() if not agree(*pair)}


def run_in_child(name, package, python):
    with tempfile.TemporaryDirectory() as folder:
        command = [python, Path(__file__).resolve(), "--child", package, name]
        ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
        if ended.returncode:
            return {"failed under " + package: ended.stderr.strip().rpartition("\n")[2]}
        return json.loads(Path(folder, "results.json").read_text())


def provide_layers():
    """The wheel of `systemds` has its layers only in a jar, and looks for them under `SYSTEMDS_ROOT`."""
    import systemds
    from systemds.context import SystemDSContext

    with zipfile.ZipFile(Path(systemds.__file__).with_name("SystemDS.jar")) as jar:
        jar.extractall(members=[name for name in jar.namelist() if name.startswith("scripts/nn/")])

    def enter(context):
        # Any earlier, the package would look for its jar there too.
        os.environ["SYSTEMDS_ROOT"] = os.getcwd()
        return context

    SystemDSContext.__enter__ = enter


def record(results):
    programs = (
        f"{json.dumps(name)}: {{\n"
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in results[name].items())
        + "\n}"
        for name in NAMES
        if name in results
    )
    RECORDED.write_text("{\n" + ",\n".join(programs) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES, metavar="NAME")
    parser.add_argument("--systemds", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        if arguments.child == "systemds":
            provide_layers()
        Path("results.json").write_text(json.dumps(run(*arguments.names, arguments.child)))
        return 0
    failures = 0
    for name in arguments.names:
        theirs = run_in_child(name, "systemds", arguments.systemds)
        if arguments.record and "failed under systemds" not in theirs:
            record(json.loads(RECORDED.read_text()) | {name: theirs})
        different = differences(run_in_child(name, "ferrodml", sys.executable), theirs)
        print(f"{name:28} {'DIFFERENT' if different else 'same':10} {len(theirs)} results", flush=True)
        for key, (our_value, their_value) in different.items():
            print(f"  {key}\n    ferrodml: {our_value}\n    systemds: {their_value}")
        failures += bool(different)
    print(f"{len(arguments.names) - failures} of {len(arguments.names)} programs give the same results")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
