"""Comparisons give matrices of 0 and 1."""

import numpy as np
from systemds.context import SystemDSContext

a = np.array([[1.0, -2.0, 3.5], [4.0, 0.0, -6.0]])

with SystemDSContext() as sds:
    X, Y = sds.from_numpy(a), sds.from_numpy(np.abs(a))
    results = {
        "matrices": [node.compute() for node in (X < Y, X <= Y, X > Y, X >= Y, X == Y, X != Y)],
        "numbers": [node.compute() for node in (X < 1, X >= 1, X == 0, X != 0)],
        "count": (X > 0).sum().compute(),
    }
