#!/usr/bin/env python3
"""Measures the planning of operators, joins, jobs and transfers, each beside a run without that pass."""

import argparse
import os
import tempfile

from compare import command, print_row
from memory import best

START = "start = time()\n"
REPORT = '\nprint("check " + check); print("seconds " + (time() - start) / 1e9)'

# Each has four intermediates of `n` x 1,000 cells.
GROUPS = {
    "nearest centres": """X = rand(rows=$n, cols=100, seed=1); C = rand(rows=1000, cols=100, seed=2)
{start}check = (sum(rowMaxs(X %*% t(C))) + sum(rowMaxs(X %*% t(C ^ 2)))
  + sum(rowMaxs(X %*% t(sqrt(C)))) + sum(rowMaxs(X %*% t(1 - C))))""",
    "ensemble of networks": """X = rand(rows=$n, cols=100, seed=1); W = rand(rows=100, cols=1000, min=-1, seed=2)
v = rand(rows=1000, cols=1, seed=3)
{start}check = (sum(max(X %*% W, 0) %*% v) + sum(max(X %*% (W + 0.1), 0) %*% v)
  + sum(max(X %*% (W - 0.1), 0) %*% v) + sum(max(X %*% (W * 2), 0) %*% v))""",
}
INTERMEDIATE_BYTES_PER_ROW = 4 * 1000 * 8

# Columns: customer, product, quantity; customer, region; product, price. One product in a hundred is on offer.
TABLES = """buyers = ceil($n / 20)
orders = ceil(rand(rows=$n, cols=3, seed=1) * cbind(as.matrix(buyers), as.matrix(5000), as.matrix(5)))
customers = cbind(seq(buyers, 1), ceil(rand(rows=buyers, cols=1, seed=2) * 20))
products = cbind(seq(1, 5000), rand(rows=5000, cols=1, seed=3)); offers = products[1:50, ]
"""
CUSTOMERS = 'raJoin(orders, 1, customers, 1, "hash")'
QUERIES = {
    "orders of one region": ("early-selection", f'raSelection({CUSTOMERS}, 5, "==", 7)'),
    "large orders": ("early-selection", f'raSelection({CUSTOMERS}, 3, ">", 4)'),
    "orders of offers": ("join-order", f'raJoin({CUSTOMERS}, 2, offers, 1, "hash")'),
    "an order that is already good": ("join-order", f'raJoin({CUSTOMERS}, 2, products, 1, "hash")'),
}

# A round has a job on each of two tables. The first rounds warm the JVM up.
ROUNDS = """A = rand(rows=$n, cols=20, seed=1); B = rand(rows=$n + 1, cols=20, seed=2); w = matrix(0, 20, 1)
for (i in 1:60) {{
  if (i == 11) {start}
  w = w - (t(A) %*% (1 / (1 + exp(-A %*% w)) - 1) + t(B) %*% (1 / (1 + exp(-B %*% w)))) / $n
}}
check = sum(w ^ 2)"""

# X is larger than the driver's memory, so it is on Spark. `solve` is the driver's work between a value and its use.
SPARK_ROUNDS = """X = rand(rows=$n, cols=200, seed=1); S = rand(rows=$side, cols=$side, seed=2); x = S[, 1]
w = matrix(0.01, 200, 1); check = sum(X)
for (i in 1:25) {{
  if (i == 6) {start}
  {round}
}}"""
LOCAL_WORK = "check = check + sum(solve(S + i, x)); if (check < 0) print(i)"
TRANSFERS = {
    "placement": "v = X %*% w; u = exp(v - max(v)); w = t(X) %*% (u / sum(u)); check = sum(w)",
    "prefetch": f"A = X[, i:(i + 1)]; {LOCAL_WORK}; check = check + max(cumsumprod(A))",
    "broadcast": f"B = rand(rows=$n, cols=4, seed=i); {LOCAL_WORK}; check = check + max(W %*% B)",
}


def operators(options: argparse.Namespace, folder: str) -> None:
    print("| group | ordered MiB | without MiB | ratio | ordered s | without s |\n| --- |" + " ---: |" * 5)
    rows = round(30_000 * options.scale)
    # Twice what the intermediates take together: the budget is near, but nothing has to spill.
    memory = f"{2 * rows * INTERMEDIATE_BYTES_PER_ROW // 1000}k"
    for name, text in GROUPS.items():
        run = [*options.engine, "-s", text.format(start=START) + REPORT, f"n={rows}", "--memory", memory]
        own, plain = best([run, [*run, "--disable", "operator-order"]], folder, options.repeat, whole_process=False)
        print_row(name, [own.megabytes, plain.megabytes, own.megabytes / plain.megabytes, own.seconds, plain.seconds])


def joins(options: argparse.Namespace, folder: str) -> None:
    print("| query | planned s | as written s | ratio |\n| --- |" + " ---: |" * 3)
    for name, (disabled, query) in QUERIES.items():
        # The checksum depends on the order of the rows.
        text = f"{TABLES}{START}Y = {query}\ncheck = sum(Y * seq(1, nrow(Y))){REPORT}"
        run = [*options.engine, "-s", text, f"n={round(4_000_000 * options.scale)}"]
        own, plain = best([run, [*run, "--disable", disabled]], folder, options.repeat, whole_process=False)
        print_row(name, [own.seconds, plain.seconds, own.seconds / plain.seconds])


def jobs(options: argparse.Namespace, folder: str) -> None:
    print("| blocks of each table | at once s | in turn s | ratio |\n| --- |" + " ---: |" * 3)
    for rows, blocks in [(50_000, 1), (500_000, 1), (500_000, 2)]:
        text = START + ROUNDS.format(start=START) + REPORT
        run = [*options.engine, "-s", text, f"n={rows}", "--spark", "local[2]", "-exec", "spark"]
        run += ["--spark-conf", f"spark.ferrodml.blockRows={rows // blocks + 1}"]
        own, plain = best([run, [*run, "--disable", "overlap"]], folder, options.repeat, whole_process=False)
        print_row(f"{rows:,} rows in {blocks}", [own.seconds, plain.seconds, own.seconds / plain.seconds])


def transfers(options: argparse.Namespace, folder: str) -> None:
    print("| pass | with s | without s | ratio |\n| --- |" + " ---: |" * 3)
    rows = round(200_000 * options.scale)
    for name, body in TRANSFERS.items():
        wide = "W = rand(rows=200, cols=$n, seed=3); print(sum(W))\n" if "W %*%" in body else ""
        text = START + wide + SPARK_ROUNDS.format(start=START, round=body) + REPORT
        run = [*options.engine, "-s", text, f"n={rows}", f"side={rows // 200}", "--memory", f"{rows}k"]
        run += ["--spark", "local[2]", "--spark-conf", "spark.driver.memory=2g"]
        own, plain = best([run, [*run, "--disable", name]], folder, options.repeat, whole_process=False)
        print_row(name, [own.seconds, plain.seconds, own.seconds / plain.seconds])


def main() -> None:
    on_spark = {"jobs": jobs, "transfers": transfers} if "SPARK_HOME" in os.environ else {}
    parts = {"operators": operators, "joins": joins} | on_spark
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", type=command, default="target/release/ferrodml", metavar="CMD")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--scale", type=float, default=1.0, help="1 needs about 1 GB of memory")
    parser.add_argument("--repeat", type=int, default=3, help="processes for each figure, of which the quickest counts")
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](options, folder)
        print()


if __name__ == "__main__":
    main()
