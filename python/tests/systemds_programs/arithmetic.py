"""Operators between matrices, and with numbers on either side."""

import numpy as np
from systemds.context import SystemDSContext

a = np.array([[1.0, -2.0, 3.5], [4.0, 0.0, -6.0]])

with SystemDSContext() as sds:
    X, Y = sds.from_numpy(a), sds.from_numpy(a * a + 1)
    nodes = {"sum": X + Y, "difference": X - Y, "product": X * Y, "quotient": X / Y, "matrix product": X @ Y.t()}
    nodes |= {"number right": (X + 1) * 2.5 / 4 - 3, "number left": 1 + 2 * (3 - X) + 7 / Y, "pasted": X * "3"}
    nodes |= {"row": X - X.mean(0), "column": X * Y.sum(1), "scalar node": X / Y.max()}
    results = {name: node.compute() for name, node in nodes.items()}
