"""Scalars keep their types."""

import numpy as np
from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    n, x = sds.scalar(7), sds.scalar(-2.5)
    results = {
        "given": [sds.scalar(value).compute() for value in (7, 2.0, True, "text", '"quoted"', "3", np.int64(4))],
        "arithmetic": [node.compute() for node in (n + 1, n * n, n / 2, 1 - x, n * x)],
        "comparisons": [node.compute() for node in (n < 8, n == x, x >= -2.5)],
        "functions": [node.compute() for node in (x.abs(), n.abs(), x.floor(), x.sign(), n.sqrt(), n.log(), x.isNaN())],
        "casts": [node.compute() for node in (x.to_int(), n.to_boolean(), x.to_string(), n.to_matrix())],
        "joined": (sds.scalar("n = ") + n + '", x = "' + x).compute(),
    }
