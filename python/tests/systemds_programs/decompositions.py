"""Inverses and factors."""

import numpy as np
from systemds.context import SystemDSContext
from systemds.operator.algorithm import solve

a = np.array([[4.0, 1.0, 0.5], [1.0, 3.0, -1.0], [0.5, -1.0, 5.0]])

with SystemDSContext() as sds:
    X = sds.from_numpy(a)
    results = {"inv": X.inv().compute(), "cholesky": X.cholesky().compute()}
    results |= {"qr": X.qr().compute(), "lu": X.lu().compute()}
    # The signs of the vectors are arbitrary.
    results["svd"] = [np.abs(part) for part in X.svd().compute()]
    results["eigen"] = [np.abs(part) for part in X.eigen().compute()]
    U, D, V = map(sds.from_numpy, X.svd().compute())
    results["rebuilt"] = (U @ D @ V.t()).compute()
    results["solve"] = solve(X, X[:, 1] + 1).compute()
