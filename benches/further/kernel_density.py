import numpy as np
from twin import clock, noise, report, scaled

X, centres = noise(scaled(20000), 10, 1), noise(1000, 10, 2)

start = clock()
squares = (-2 * X) @ centres.T
squares += (X * X).sum(axis=1, keepdims=True)
squares += (centres * centres).sum(axis=1)
total, kernel = 0.0, np.empty_like(squares)
for i in range(1, 6):
    np.exp(np.multiply(squares, -i, out=kernel), out=kernel)
    total += np.log(kernel.mean(axis=1)).mean()
report(start, total)
