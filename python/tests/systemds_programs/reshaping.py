"""Moving cells about."""

import numpy as np
from systemds.context import SystemDSContext

a = np.array([[1.0, -2.0, 3.5], [4.0, 0.0, -6.0]])

with SystemDSContext() as sds:
    X = sds.from_numpy(a)
    nodes = {"t": X.t(), "rev": X.rev(), "roll": X.t().roll(1), "roll back": X.t().roll(-1)}
    nodes |= {"reshape": X.reshape(3, 2), "flatten": X.reshape(6), "rbind": X.rbind(X * 2), "cbind": X.cbind(X.sum(1))}
    nodes |= {"diagonal matrix": X.sum(1).diag(), "diagonal": (X.t() @ X).diag()}
    results = {name: node.compute() for name, node in nodes.items()}
