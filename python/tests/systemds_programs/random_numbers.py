"""A seed gives the same numbers, and no seed new ones each time."""

import numpy as np
from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    results = {
        "uniform": sds.rand(2, 3, seed=7).compute(),
        "range": sds.rand(rows=2, cols=2, min=-5, max=5, seed=0).compute(),
        "normal": sds.rand(3, 2, pdf="normal", seed=11).compute(),
        "poisson": sds.rand(2, 4, pdf="poisson", lamb=3, seed=5).compute(),
        "sparse": sds.rand(4, 5, sparsity=0.5, seed=3).compute(),
    }
    R = sds.rand(3, 3)
    results["repeats"] = np.array_equal(R.compute(), R.compute())
    results["one draw in a graph"] = (R - R).abs().sum().compute()
