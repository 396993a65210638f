"""Finding and replacing NaN and infinity."""

import numpy as np
from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    X = sds.from_numpy(np.array([[1.0, np.nan], [np.inf, 1.0]]))
    results = {name: getattr(X, name)().compute() for name in ["isNA", "isNaN", "isInf"]}
    results["number"] = X.replace(1, -7.5).compute()
    results["NaN"] = X.replace("NaN", 0).replace("Inf", 9).compute()
