"""The same loop on Python lists, which are faster than arrays for single cells."""
from twin import clock, noise, report, scaled


def warp(a: list[float], b: list[float]) -> float:
    cost = [[1e9] * (len(b) + 1) for _ in range(len(a) + 1)]
    cost[0][0] = 0.0
    for here, above, row in zip(a, cost, cost[1:], strict=False):
        for j, there in enumerate(b):
            row[j + 1] = min(above[j], above[j + 1], row[j]) + abs(here - there)
    return cost[-1][-1]


a, b = noise(scaled(300), 1, 1), noise(1000, 1, 2)
start = clock()
report(start, warp(a.ravel().tolist(), b.ravel().tolist()))
