"""Library functions, also from modules of their own."""

import numpy as np
from systemds.context import SystemDSContext
from systemds.operator.algorithm import cor, cov, dist, normalize, raSelection
from systemds.operator.algorithm.builtin.scale import scale
from systemds.operator.algorithm.builtin.scaleApply import scaleApply

a = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, -1.0], [0.5, -1.0, 5.0]])

with SystemDSContext() as sds:
    X = sds.from_numpy(a)
    Y, centre, spread = map(sds.from_numpy, scale(X, center=True, scale=True).compute())
    results = {"scale": Y.compute(), "again": scaleApply(X[0], centre, spread).compute()}
    results |= {"normalize": normalize(X).compute(), "cor": cor(X).compute(), "dist": dist(X).compute()}
    results["cov"] = cov(X[:, 0], X[:, 1], sds.full((3, 1), 2)).compute()
    results["string argument"] = raSelection(X, 1, '">"', 0.75).compute()
