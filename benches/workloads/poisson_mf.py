import numpy as np
from scipy.sparse import csr_array
from twin import Array, clock, noise, report, scaled

n, m = scaled(50000), 20000
row = np.arange(n, dtype=np.int32).repeat(40)
col = (noise(n, 40, 1).ravel() * m).astype(np.int32)
X = csr_array((np.floor(noise(n, 40, 2).ravel() * 5) + 1, (row, col)), shape=(n, m))
U, V = noise(n, 16, 3) + 0.1, noise(m, 16, 4) + 0.1


def predicted(U: Array, V: Array) -> Array:
    """U @ V.T at the stored cells of X, gathered in pieces that stay in cache."""
    out = np.empty(X.nnz)
    for first in range(0, X.nnz, 4096):
        piece = slice(first, first + 4096)
        np.einsum("ij,ij->i", U.take(row[piece], axis=0), V.take(col[piece], axis=0), out=out[piece])
    return out + 1e-9


start = clock()
row, col = X.nonzero()
ratio = X.copy()
for _ in range(10):
    ratio.data = X.data / predicted(U, V)
    U *= ratio @ V / V.sum(axis=0)
    ratio.data = X.data / predicted(U, V)
    V *= ratio.T @ U / U.sum(axis=0)
report(start, U.sum(axis=0) @ V.sum(axis=0) - X.data @ np.log(predicted(U, V)))
