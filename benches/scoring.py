"""Times the scoring of one row from Python: a compiled script beside scikit-learn's `predict` on the same model.

The exit status is 1 if the script is the slower for any model.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression, LogisticRegression

import ferrodml

ROWS, FEATURES, CLASSES = 1000, 30, 4
ROUNDS = 9


def models(X: Any) -> Iterator[tuple[str, Any, str, dict[str, Any]]]:
    """Each model's name, its fitted estimator, and a script with the inputs that predict the same."""
    scores = X @ np.random.default_rng(1).normal(size=(FEATURES, CLASSES))
    linear = LinearRegression().fit(X, scores[:, 0])
    yield "linear", linear, "y = x %*% w + b", {"w": linear.coef_, "b": linear.intercept_}
    yield "lmPredict", linear, "y = lmPredict(X=x, B=B, icpt=1)", {"B": np.append(linear.coef_, linear.intercept_)}
    logistic = LogisticRegression().fit(X, scores.argmax(axis=1))
    weights = {"W": logistic.coef_.T.copy(), "b": logistic.intercept_[None, :]}
    yield "logistic", logistic, "y = rowIndexMax(x %*% W + b) - 1", weights
    clusters = KMeans(CLASSES, random_state=1).fit(X)
    yield "k-means", clusters, "y = rowIndexMin(t(rowSums((C - x) ^ 2))) - 1", {"C": clusters.cluster_centers_}


def microseconds(predict: Callable[[Any], Any], rows: list[Any]) -> float:
    """The mean time for one row."""
    start = time.perf_counter()
    for row in rows:
        predict(row)
    return (time.perf_counter() - start) / len(rows) * 1e6


def predict_with(script: ferrodml.Script, weights: dict[str, Any], row: Any) -> Any:
    return script(x=row, **weights)["y"]


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    X = np.random.default_rng(0).normal(size=(ROWS, FEATURES))
    rows = np.split(X, ROWS)
    print("| Model | ferrodml, µs | scikit-learn, µs | Speed-up |\n|---|---|---|---|")
    speed_ups = []
    for name, estimator, text, weights in models(X):
        predict = partial(predict_with, ferrodml.compile(text, ["x", *weights], ["y"]), weights)
        np.testing.assert_allclose([predict(row).item() for row in rows], estimator.predict(X), atol=1e-9)
        rounds = [(microseconds(predict, rows), microseconds(estimator.predict, rows)) for _ in range(ROUNDS)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        speed_ups.append(theirs / ours)
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f} |")
    return int(min(speed_ups) < 1)


if __name__ == "__main__":
    sys.exit(main())
