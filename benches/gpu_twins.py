"""The twins of six workloads for CuPy: `gpu_twins.py NAME SCALE [MODULE]`. With `numpy` as MODULE they need no GPU.

They follow the NumPy twins, but never fetch a number that the device could keep. Each builds its inputs on the device
and gives the part to time.
"""

import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

Timed = Callable[[], Any]

NAME, SCALE = sys.argv[1], float(sys.argv[2])
xp: Any = importlib.import_module(sys.argv[3] if len(sys.argv) > 3 else "cupy")


def scaled(rows: int) -> int:
    return int(rows * SCALE + 0.5)


def noise(rows: int, cols: int, seed: int) -> Any:
    p = 16777199
    k = xp.arange(1, rows + cols + 1, dtype=xp.int64) + 100003 * seed
    h = k * k % p * k % p
    return h[:rows, None] * h[None, rows:] % p / p


def one_hot(classes: Any, count: int) -> Any:
    return (classes[:, None] == xp.arange(count)).astype(xp.float64)


def cg_dense() -> Timed:
    n, m = scaled(100000), 500
    X = (noise(n, m, 1) - 0.5) * xp.sqrt(xp.arange(1, m + 1) / m)
    y = (X @ noise(m, 1, 2) + noise(n, 1, 3) - 0.5).ravel()

    def timed() -> Any:
        w, residual = xp.zeros(m), X.T @ y
        direction, size = residual.copy(), residual @ residual
        for _ in range(60):
            image = X.T @ (X @ direction) + 0.1 * direction
            step = size / (direction @ image)
            w += step * direction
            residual -= step * image
            previous, size = size, residual @ residual
            direction = residual + size / previous * direction
        return w @ w

    return timed


def cellwise() -> Timed:
    X, Y, Z = (noise(scaled(10000), 1000, seed) for seed in (1, 2, 3))

    def timed() -> Any:
        level, total = 0.5, 0.0
        for i in range(1, 21):
            level = (xp.abs(X - level) * Y + xp.square(Z - level * X) / (Y + level)).sum() / X.size + i / 100
            total += level
        return total

    return timed


def softmax() -> Timed:
    n, m = scaled(80000), 128
    X, gain, start = noise(n, m, 1), noise(1, m, 2) + 0.5, noise(n, m, 3) / m

    def timed() -> Any:
        P = start
        for _ in range(8):
            H = X + 2 * P
            H -= H.mean(axis=1, keepdims=True)
            H /= xp.sqrt(xp.square(H).mean(axis=1, keepdims=True) + 1e-5)
            H *= gain
            H -= H.max(axis=1, keepdims=True)
            P = xp.exp(H, out=H)
            P /= P.sum(axis=1, keepdims=True)
        return xp.square(P).sum()

    return timed


def kmeans() -> Timed:
    n, m, k = scaled(200000), 50, 32
    X = noise(n, m, 1) + 0.5 * one_hot(xp.floor(noise(n, 1, 2).ravel() * k), k) @ noise(k, m, 3)

    def timed() -> Any:
        C = X[:k]
        for _ in range(15):
            distance = X @ (-2 * C.T)
            distance += xp.square(C).sum(axis=1)
            member = one_hot(distance.argmin(axis=1), k)
            # As a product, the counts do not wait for a reduction over a few long columns.
            C = member.T @ X / xp.maximum(member.T @ xp.ones(n), 1)[:, None]
        return xp.square(C - 0.75).sum()

    return timed


def multinomial() -> Timed:
    n, m = scaled(200000), 100
    X = noise(n, m, 1) - 0.5
    Y = one_hot((X @ (noise(m, 10, 2) - 0.5) + noise(n, 10, 3)).argmax(axis=1), 10)

    def timed() -> Any:
        W, velocity = noise(m, 10, 4) / 100, xp.zeros((m, 10))
        for _ in range(15):
            P = X @ W
            P -= P.max(axis=1, keepdims=True)
            xp.exp(P, out=P)
            P /= P.sum(axis=1, keepdims=True)
            P -= Y
            velocity = 0.8 * velocity - 10 * (X.T @ P / n + 0.0001 * W)
            W += velocity
        return xp.square(W).sum()

    return timed


def mlp() -> Timed:
    n = 128 * max(scaled(200), 1)
    X = noise(n, 400, 1) - 0.5
    Y = one_hot((X @ (noise(400, 10, 2) - 0.5)).argmax(axis=1), 10)
    weights = (noise(400, 200, 3) - 0.5) / 4, (noise(200, 100, 4) - 0.5) / 3, (noise(100, 10, 5) - 0.5) / 2
    biases = [xp.full(width, 0.01) for width in (200, 100, 10)]

    def timed() -> Any:
        (W1, W2, W3), (b1, b2, b3), loss = weights, biases, 0.0
        for first in range(0, n, 128):
            inputs, labels = X[first : first + 128], Y[first : first + 128]
            H1 = xp.maximum(inputs @ W1 + b1, 0)
            H2 = xp.maximum(H1 @ W2 + b2, 0)
            scores = H2 @ W3 + b3
            E = xp.exp(scores - scores.max(axis=1, keepdims=True))
            P = E / E.sum(axis=1, keepdims=True)
            loss -= (labels * xp.log(P)).sum()
            D3 = (P - labels) * (0.1 / 128)
            D2 = (D3 @ W3.T) * (H2 > 0)
            D1 = (D2 @ W2.T) * (H1 > 0)
            W3 -= H2.T @ D3
            W2 -= H1.T @ D2
            W1 -= inputs.T @ D1
            b3 -= D3.sum(axis=0)
            b2 -= D2.sum(axis=0)
            b1 -= D1.sum(axis=0)
        return loss

    return timed


def main() -> None:
    timed = {twin.__name__: twin for twin in (cg_dense, cellwise, softmax, kmeans, multinomial, mlp)}[NAME]()
    # Fetching a product waits for the inputs, and starts cuBLAS before the clock does, as ferrodml's engine does.
    float((xp.ones((2, 2)) @ xp.ones((2, 2)))[0, 0])
    start = time.perf_counter()
    print("check", float(timed()))
    print("seconds", time.perf_counter() - start)


if __name__ == "__main__":
    main()
