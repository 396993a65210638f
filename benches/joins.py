"""Reads two CSV files, joins them and groups the result, beside pandas and Polars."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

STEPS = ["read", "join", "group"]

# Each prints the seconds of each step, and then the checksums. It runs in the folder of the files.
SCRIPT = """
start = time()
orders = read("orders.csv", data_type="frame", format="csv", header=TRUE)
customers = read("customers.csv", data_type="frame", format="csv", header=TRUE)
was_read = time()
joined = merge(orders, customers, by="customer")
was_joined = time()
sales = groupBy(joined, list("region", "product"), total=list("sum", "price"), units=list("mean", "units"),
  n=list("count"))
buyers = groupBy(joined, "customer", dearest=list("max", "price"))
was_grouped = time()
print((was_read - start) / 1e9); print((was_joined - was_read) / 1e9); print((was_grouped - was_joined) / 1e9)
print(nrow(joined)); print(nrow(sales)); print(sum(as.matrix(buyers$dearest)))
print(sum(as.matrix(sales$total) * as.matrix(sales$units) / as.matrix(sales$n)))
"""

PEER = """
from time import perf_counter as time
{setup}
start = time()
orders, customers = read("orders.csv"), read("customers.csv")
was_read = time()
joined = {join}
was_joined = time()
sales = {sales}
buyers = {buyers}
was_grouped = time()
print(was_read - start, was_joined - was_read, was_grouped - was_joined)
print(len(joined), len(sales), buyers["dearest"].sum(), (sales["total"] * sales["units"] / sales["n"]).sum())
"""

PANDAS = {
    "join": 'orders.merge(customers, on="customer")',
    "sales": 'joined.groupby(["region", "product"], sort=False)'
    '.agg(total=("price", "sum"), units=("units", "mean"), n=("price", "size"))',
    "buyers": 'joined.groupby("customer", sort=False).agg(dearest=("price", "max"))',
}

PEERS = {
    "pandas": PEER.format(setup="from pandas import read_csv as read", **PANDAS),
    "pandas, read by Arrow": PEER.format(
        setup='import pandas, pyarrow.csv; read = lambda path: pandas.read_csv(path, engine="pyarrow")', **PANDAS
    ),
    # It is not asked to keep any order, which ferrodml does.
    "Polars": PEER.format(
        setup="import polars as pl; read = pl.read_csv",
        join='orders.join(customers, on="customer")',
        sales='joined.group_by("region", "product")'
        '.agg(total=pl.col("price").sum(), units=pl.col("units").mean(), n=pl.len())',
        buyers='joined.group_by("customer").agg(dearest=pl.col("price").max())',
    ),
}


def write_tables(folder: Path, rows: int) -> None:
    """Orders, of which a few have no price or an unknown customer, and a customer for every 50."""
    random, buyers = np.random.default_rng(1), max(rows // 50, 1)
    orders = {
        "customer": 7 * random.integers(0, buyers + buyers // 50, rows) + 1000,
        "product": np.char.add("item-", random.integers(0, 200, rows).astype(str)),
        "units": random.integers(1, 10, rows),
        "price": np.where(random.random(rows) < 0.01, np.nan, random.integers(100, 50_000, rows) / 100),
    }
    customers = {
        "customer": 7 * random.permutation(buyers) + 1000,
        "region": np.char.add("region ", random.integers(0, 20, buyers).astype(str)),
        "age": random.integers(18, 90, buyers),
    }
    pd.DataFrame(orders).to_csv(folder / "orders.csv", index=False)
    pd.DataFrame(customers).to_csv(folder / "customers.csv", index=False)


def measure(command: list[str], folder: Path) -> tuple[list[float], list[float]]:
    """The seconds of each step and of all, and the checksums."""
    printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    numbers = [float(word) for word in printed.split()]
    seconds = numbers[: len(STEPS)]
    return [*seconds, sum(seconds)], numbers[len(STEPS) :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="target/release/ferrodml")
    parser.add_argument("--scale", type=float, default=1, help="of 5 million rows")
    parser.add_argument("--repeat", type=int, default=3)
    options = parser.parse_args()
    commands = {"ferrodml": [os.path.abspath(options.engine), "-s", SCRIPT]}
    commands |= {peer: [sys.executable, "-c", program] for peer, program in PEERS.items()}
    runs: dict[str, list[list[float]]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        write_tables(Path(folder), max(round(5_000_000 * options.scale), 100))
        expected: list[float] = []
        for _ in range(options.repeat):
            for name, command in commands.items():
                seconds, checks = measure(command, Path(folder))
                expected = expected or checks
                if not all(math.isclose(a, b, rel_tol=1e-9) for a, b in zip(checks, expected, strict=True)):
                    raise SystemExit(f"the checksums of {name} are {checks}, and those of ferrodml {expected}")
                runs[name].append(seconds)
    print("| Step | " + " | ".join([*commands, *(f"Over {peer}" for peer in PEERS)]) + " |")
    print("|---" * (2 * len(commands)) + "|")
    for at, step in enumerate([*STEPS, "all"]):
        own, *others = (statistics.median(run[at] for run in runs[name]) for name in commands)
        cells = [f"{seconds:.3f} s" for seconds in [own, *others]] + [f"{seconds / own:.2f}" for seconds in others]
        print(f"| {step} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
