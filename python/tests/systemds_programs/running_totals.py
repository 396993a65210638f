"""Cumulative aggregates down columns."""

import numpy as np
from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    X = sds.from_numpy(np.array([[2.0, 0.5], [-1.0, 2.0], [3.0, -1.0]]))
    results = {name: getattr(X, name)().compute() for name in ["cumsum", "cumprod", "cummin", "cummax", "cumsumprod"]}
