"""Lists made in Python count from 0, and others from 1."""

import numpy as np
from systemds.context import SystemDSContext

a = np.array([[1.0, -2.0, 3.5], [4.0, 0.0, -6.0]])

with SystemDSContext() as sds:
    X = sds.from_numpy(a)
    pair = sds.array(X, X * 10)
    results = {"elements": (pair[0] + pair[1]).compute(), "mixed": sds.list(X, sds.scalar(4))[1].compute()}
    pair.write("pair").compute()
    stored = sds.read("pair")
    results["stored"] = [stored[place].as_matrix().compute() for place in (1, 2)]
    results["by name"] = sds.dict(xs=X, ys=X.t())['"ys"'].as_matrix().compute()
