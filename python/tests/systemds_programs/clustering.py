"""Clusters and principal components."""

import numpy as np
from systemds.context import SystemDSContext
from systemds.operator.algorithm import kmeans, kmeansPredict, pca

points = np.array([[0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9.5]])

with SystemDSContext() as sds:
    X = sds.from_numpy(points)
    C, _ = kmeans(X, k=2, seed=3, is_verbose=False)
    C = C.order(by=1)
    results = {"centres": C.compute(), "members": kmeansPredict(X, C).compute()}
    scores, *_ = pca(X, K=1, center="TRUE", scale="FALSE")
    results["scores"] = scores.abs().compute()
