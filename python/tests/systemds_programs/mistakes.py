"""The exception that each mistake raises."""

import numpy as np
from systemds.context import SystemDSContext
from systemds.operator.algorithm import lm

KINDS = (ValueError, TypeError, IndexError, FileNotFoundError, NotImplementedError, RuntimeError)


def raised(mistake):
    try:
        mistake()
    except KINDS as error:
        return next(kind.__name__ for kind in KINDS if isinstance(error, kind))


with SystemDSContext() as sds:
    X = sds.full((2, 3), 1)
    mistakes = {
        "axis": lambda: X.sum(2),
        "quantile": lambda: X.quantile(1.5),
        "classes": lambda: X.to_one_hot(1),
        "density": lambda: sds.rand(2, 2, pdf="cauchy"),
        "size": lambda: sds.rand(-1, 2),
        "step": lambda: X[0:2:2],
        "three indices": lambda: X[0, 0, 0],
        "two lists": lambda: X[[0], [1]],
        "negative in a list": lambda: X[[-1]],
        "three dimensions": lambda: sds.from_numpy(np.zeros((2, 2, 2))),
        "no array": lambda: sds.from_py(3),
        "mixed list": lambda: sds.list(X, b=X),
        "combined value": lambda: sds.combine(X, X),
        "no such result": lambda: X.svd()[3],
        "no such file": lambda: sds.source("absent.dml", "absent"),
        "missing argument": lambda: lm(X),
        "keyword by position": lambda: lm(X, X, 1),
        "shapes": lambda: (X @ X).compute(),
    }
    results = {name: raised(mistake) for name, mistake in mistakes.items()}
