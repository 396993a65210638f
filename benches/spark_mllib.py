"""The twins of the Spark workloads in Spark MLlib. `spark.py` submits this, with `NAME=FIGURE` for each workload.

A workload's rows are in `NAME.parquet`, with the label last. They are cached before the clock starts, and no row passes
through Python. Where MLlib has the very algorithm, the figure is ferrodml's check, which the twin must give too. Where
it has only L-BFGS, the figure is the share of the starting loss that ferrodml ends with: an untimed fit finds how many
iterations get as far, and the timed fit takes no more.
"""

import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.functions import array_to_vector
from pyspark.ml.regression import LinearRegression
from pyspark.mllib.common import _py2java
from pyspark.mllib.linalg import Vectors
from pyspark.mllib.util import MLUtils
from pyspark.sql import SparkSession, functions

TOLERANCE = 1e-6
MOST_ITERATIONS = 100
PLAIN = {"fitIntercept": False, "standardization": False, "tol": 0.0}


def timed(work: Callable[[], Any]) -> Any:
    start = time.perf_counter()
    outcome = work()
    print("seconds", time.perf_counter() - start, flush=True)
    return outcome


def require_equal(got: float, wanted: float) -> None:
    if not math.isclose(got, wanted, rel_tol=TOLERANCE):
        sys.exit(f"the results disagree: {got} in MLlib and {wanted} in ferrodml")


def descend(estimator: Any, rows: Any, share: float) -> None:
    def shares(model: Any) -> list[float]:
        return [loss / model.summary.objectiveHistory[0] for loss in model.summary.objectiveHistory]

    goal, trial = share * (1 + TOLERANCE), shares(estimator.setMaxIter(MOST_ITERATIONS).fit(rows))
    needed = next((count for count, own in enumerate(trial) if own <= goal), MOST_ITERATIONS)
    reached = shares(timed(lambda: estimator.setMaxIter(needed).fit(rows)))[-1]
    if reached > goal:
        sys.exit(f"MLlib ends with {reached} of the loss after {needed} iterations, and ferrodml with {share}")
    print("iterations", needed, flush=True)


def ridge(rows: Any, solver: str, deviation: Any) -> Any:
    """For a penalty of 0.1. MLlib divides the squares by the rows, and the penalty by the labels' deviation."""
    count, spread = rows.agg(functions.count("label"), deviation("label")).first()
    return LinearRegression(solver=solver, regParam=0.1 * spread / count, **PLAIN)


def normal_equations(rows: Any, check: float) -> None:
    estimator = ridge(rows, "normal", functions.stddev_pop)
    require_equal((timed(lambda: estimator.fit(rows)).coefficients.toArray() ** 2).sum(), check)


def kmeans(rows: Any, check: float) -> None:
    """Only the interface for RDDs takes the centres to start from, and only in the JVM does it keep the rows there."""
    context = rows.sparkSession.sparkContext
    mllib = context._jvm.org.apache.spark.mllib
    vectors = MLUtils.convertVectorColumnsFromML(rows.select("features"))
    points = mllib.api.python.PythonMLLibAPI().createRowMatrix(vectors._jdf, 0, 0).rows().cache()
    points.count()
    start = [Vectors.dense(centre) for centre in np.loadtxt("centres.csv", delimiter=",")]
    estimator = mllib.clustering.KMeans().setK(len(start)).setMaxIterations(15).setEpsilon(0.0)
    estimator.setInitialModel(mllib.clustering.KMeansModel(_py2java(context, start)))
    centres = np.array([list(centre.toArray()) for centre in timed(lambda: estimator.run(points)).clusterCenters()])
    require_equal(((centres - 0.75) ** 2).sum(), check)
    points.unpersist(True)


def multinomial(rows: Any, share: float) -> None:
    descend(LogisticRegression(family="multinomial", regParam=0.0001, **PLAIN), rows, share)


def cg_dense(rows: Any, share: float) -> None:
    descend(ridge(rows, "l-bfgs", functions.stddev_samp), rows, share)


def main() -> None:
    twins = {twin.__name__: twin for twin in [normal_equations, kmeans, multinomial, cg_dense]}
    spark = SparkSession.builder.getOrCreate()
    spark.sparkContext.setLogLevel("WARN")
    for name, figure in (argument.split("=") for argument in sys.argv[1:]):
        table = spark.read.parquet(Path(f"{name}.parquet").resolve().as_uri())
        *features, label = (table[column] for column in table.columns)
        rows = table.select(array_to_vector(functions.array(*features)).alias("features"), label.alias("label"))
        rows = rows.repartition(spark.sparkContext.defaultParallelism).cache()
        rows.count()
        twins[name](rows, float(figure))
        rows.unpersist(True)
    spark.stop()


if __name__ == "__main__":
    main()
