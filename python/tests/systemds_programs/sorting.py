"""Sorting rows, and one-hot labels."""

import numpy as np
from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    X = sds.from_numpy(np.array([[3, 10], [1, 30], [2, 20], [1, 5]]))
    results = {
        "first column": X.order().compute(),
        "decreasing": X.order(by=2, decreasing=True).compute(),
        "places": X.order(2, index_return=True).compute(),
        "one hot": X[:, 0].to_one_hot(4).compute(),
    }
