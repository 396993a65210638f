"""Medians and quantiles, with and without weights."""

import numpy as np
from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    x = sds.from_numpy(np.array([7.0, 1.0, 4.0, 9.0, 2.5]))
    w = sds.from_numpy(np.array([1, 3, 1, 2, 2]))
    p = sds.from_numpy(np.array([0.25, 0.5, 0.9]))
    results = {
        "median": [x.median().compute(), x.median(w).compute()],
        "one quantile": [x.quantile(0.3).compute(), x.quantile(0.7, weights=w).compute()],
        "several": [x.quantile(p).compute(), x.quantile(p, w).compute()],
        # Its node claims to be a matrix, so only text gets it out.
        "moment": [float(x.moment(2).to_string().compute()), float(x.moment(3, w).to_string().compute())],
    }
