"""A graph that a Python loop builds, and one that it rebuilds."""

import numpy as np
from systemds.context import SystemDSContext

a = np.sin(np.arange(60.0).reshape(20, 3) ** 2)
b = a @ [[2.0], [-1.0], [0.5]] + 3 + np.cos(np.arange(20.0)).reshape(20, 1) / 10

with SystemDSContext() as sds:
    X, y = sds.from_numpy(a), sds.from_numpy(b)
    w = sds.full((3, 1), 0)
    for _ in range(20):
        w = w - X.t() @ (X @ w - y) * 0.05
    results = {"one graph": w.compute()}
    weights = np.zeros((3, 1))
    for step in range(1, 6):
        w = sds.from_numpy(weights)
        weights = (w - X.t() @ (X @ w - y) * (0.1 / step)).compute()
    results["step by step"] = weights
