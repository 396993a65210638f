#!/usr/bin/env python3
"""Takes a CSV file with text to stored predictions: in memory, from disk, and with SPARK_HOME on two executors."""

import argparse
import os
import tempfile
from pathlib import Path

from compare import command, print_row, run_once
from memory import best

MAKE = r"""U = rand(rows=$rows, cols=7, seed=1)
city = ceil(U[, 1] * 12); job = ceil(U[, 2] * 300); age = 18 + floor(U[, 3] * 72); x = round(U[, 4] * 1e6) / 1e6
y = U[, 5] < 1 / (1 + exp(2 - 0.03 * age - 0.4 * city %% 3 + x - (job %% 7 == 0)))
cities = map(as.frame(city), "x -> \"City of number ?\".replace(\"?\", x)")
jobs = map(as.frame(job), "x -> \"occupation, class ?\".replace(\"?\", x)")
numbers = as.frame(cbind(age, round(exp(9 + 2 * U[, 7]) * 100) / 100, x, y))
write(cbind(as.frame(ceil(U[, 6] * $rows)), cities, jobs, numbers), "table.csv", format="csv")
check = 0"""
PIPELINE = """F = read("table.csv")
[D, M] = transformencode(target=F, spec='{"ids": true, "dummycode": [2], "recode": [3]}')
D = order(target=D, by=1); X = D[, 2:ncol(D) - 1]; y = D[, ncol(D)]
p = xgboostPredictClassification(X, xgboost(X, y, sml_type=2, num_trees=3))
Q = glmPredict(X=X, B=glm(X, y, dfam=2, icpt=1, verbose=FALSE), dfam=2)
write(cbind(D[, 1], p, Q[, 1]), "predictions.csv", format="csv")
check = sum((p + Q[, 1]) * seq(1, nrow(X)))"""
REPORT = '\nprint("check " + check); print("seconds 0")'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", type=command, default="target/release/ferrodml", metavar="CMD")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeat", type=int, default=1, help="processes for each figure, of which the quickest counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run_once([*options.engine, "-s", MAKE + REPORT, f"rows={options.rows}"], folder, True)
        size = Path(folder, "table.csv").stat().st_size
        tight = ["--memory", f"{size // 4000}k", "--temp-dir", folder]
        ways = {"in memory": [], "from disk": tight}
        if "SPARK_HOME" in os.environ:
            cluster = ["--spark", "local-cluster[2,1,2048]", "--spark-conf", "spark.executor.memory=2g"]
            ways["on two executors"] = [*tight, *cluster]
        runs = [[*options.engine, "-s", PIPELINE + REPORT, *flags] for flags in ways.values()]
        print(f"A file of {size / 1e6:.0f} MB, and a quarter of that as the budget\n")
        print("| | s | MiB |\n| --- | ---: | ---: |")
        for name, timing in zip(ways, best(runs, folder, options.repeat), strict=True):
            print_row(name, [timing.seconds, timing.megabytes])


if __name__ == "__main__":
    main()
