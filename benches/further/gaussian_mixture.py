import numpy as np
from twin import clock, noise, report, scaled

n, k = scaled(200000), 8
X = noise(n, 30, 1) + noise(k, 30, 3)[(noise(n, 1, 2).ravel() * k).astype(int)]

start = clock()
means, variances, weights = X[:k].copy(), np.ones((k, 30)), np.full(k, 1 / k)
squares = X * X
for _ in range(12):
    R = X @ (means / variances).T
    R -= squares @ (0.5 / variances).T
    R += np.log(weights) - 0.5 * (means**2 / variances + np.log(variances)).sum(axis=1)
    R -= R.max(axis=1, keepdims=True)
    np.exp(R, out=R)
    R /= R.sum(axis=1, keepdims=True)
    sizes = R.sum(axis=0)[:, None]
    means = R.T @ X / sizes
    variances = R.T @ squares / sizes - means**2 + 1e-6
    weights = sizes.ravel() / n
report(start, np.vdot(means, means) + variances.sum())
