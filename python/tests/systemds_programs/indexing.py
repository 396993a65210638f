"""Rows, ranges and lists of positions."""

import numpy as np
from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    X = sds.from_numpy(np.arange(20).reshape(4, 5))
    nodes = {"row": X[2], "cell": X[1, 3], "rows": X[1:3], "block": X[0:2, 2:5], "column": X[:, 4], "all": X[:, :]}
    nodes |= {"listed rows": X[[3, 0, 3]], "listed columns": X[:, [4, 1]], "by node": X[sds.scalar(1)]}
    results = {name: node.compute() for name, node in nodes.items()}
    results["as a number"] = X[3, 4].to_scalar().compute()
