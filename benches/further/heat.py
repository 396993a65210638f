import numpy as np
from twin import clock, noise, report, scaled

U = noise(scaled(2000), 1000, 1)

start = clock()
around = np.empty_like(U[1:-1, 1:-1])
for _ in range(40):
    np.add(U[:-2, 1:-1], U[2:, 1:-1], out=around)
    around += U[1:-1, :-2]
    around += U[1:-1, 2:]
    around += U[1:-1, 1:-1]
    np.multiply(around, 0.2, out=U[1:-1, 1:-1])
report(start, np.einsum("ij,ij->", U, U))
