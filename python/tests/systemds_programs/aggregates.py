"""Aggregates of all cells, of columns and of rows."""

import numpy as np
from systemds.context import SystemDSContext

a = np.array([[1.0, -2.0, 3.5], [4.0, 0.0, -6.0]])

with SystemDSContext() as sds:
    X = sds.from_numpy(a)
    results = {
        name: [getattr(X, name)(axis).compute() for axis in (None, 0, 1)]
        for name in ["sum", "prod", "mean", "var", "min", "max", "argmin", "argmax"]
    }
    results |= {name: getattr(X, name)().compute() for name in ["sd", "nRow", "nCol"]}
    results["trace"] = (X @ X.t()).trace().compute()
