"""Upper and lower triangles."""

import numpy as np
from systemds.context import SystemDSContext

a = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, -1.0], [0.5, -1.0, 5.0]])

with SystemDSContext() as sds:
    X = sds.from_numpy(a)
    results = {
        name: [getattr(X, name)(*flags).compute() for flags in [(), (False,), (True, False), (False, False)]]
        for name in ["triu", "tril"]
    }
