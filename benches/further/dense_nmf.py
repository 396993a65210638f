import numpy as np
from twin import clock, noise, report, scaled

n = scaled(40000)
X, W, H = noise(n, 500, 1), noise(n, 12, 2) + 0.1, noise(12, 500, 3) + 0.1

start = clock()
for _ in range(15):
    H *= (W.T @ X) / (W.T @ W @ H + 1e-9)
    W *= (X @ H.T) / (W @ (H @ H.T) + 1e-9)
residual = W @ H
residual -= X
report(start, np.vdot(residual, residual))
