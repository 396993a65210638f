import numpy as np
from scipy.sparse import csr_array
from twin import clock, noise, report, scaled

n = scaled(200000)
places = np.arange(10 * n) // 10, (noise(n, 10, 1).ravel() * n).astype(int)
G = csr_array((np.full(10 * n, 0.1), places), shape=(n, n))
Y = (noise(n, 8, 2) > 0.7) + 0.01

start = clock()
F, prior = Y, 0.2 * Y
for _ in range(20):
    F = G @ F
    F *= 0.8
    F += prior
    F /= F.sum(axis=1, keepdims=True)
report(start, np.vdot(F, F))
