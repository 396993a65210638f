"""Counting and listing distinct values."""

import numpy as np
from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    X = sds.from_numpy(np.array([[1, 1, 2], [3, 1, 2], [3, 4, 2]]))
    results = {
        name: [getattr(X, name)(axis=axis).compute() for axis in (None, 0, 1)]
        for name in ["countDistinct", "countDistinctApprox"]
    }
    # The order of the values is not defined.
    results["unique"] = [np.sort(X.unique(axis).compute(), axis=axis or 0) for axis in (None, 0, 1)]
