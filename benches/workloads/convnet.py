"""Activations are laid out as (channel, row, column, image), so each convolution is one matrix product."""
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from twin import Array, clock, noise, report, scaled

n = 64 * max(scaled(25), 2)
X = (noise(n, 3 * 24 * 24, 1) - 0.5).reshape(n, 3, 24, 24)
Y = np.eye(10)[(noise(n, 1, 2).ravel() * 10).astype(int)]
F1, F2 = (noise(16, 3 * 9, 3) - 0.5) / 2, (noise(32, 16 * 9, 4) - 0.5) / 3
W = (noise(32 * 6 * 6, 10, 5) - 0.5) / 10


def patches(A: Array) -> Array:
    windows = sliding_window_view(np.pad(A, ((0, 0), (1, 1), (1, 1), (0, 0))), (3, 3), axis=(1, 2))
    return windows.transpose(0, 4, 5, 1, 2, 3).reshape(len(A) * 9, -1)


def fold(columns: Array, side: int) -> Array:
    columns = columns.reshape(-1, 3, 3, side, side, 64)
    out = np.zeros((len(columns), side + 2, side + 2, 64))
    for i, j in np.ndindex(3, 3):
        out[:, i:i + side, j:j + side] += columns[:, i, j]
    return out[:, 1:-1, 1:-1]


def relu_pool(A: Array, side: int) -> tuple[Array, Array]:
    """Return the pooled activations and the mask of the cells they came from."""
    blocks = A.reshape(len(A), side // 2, 2, side // 2, 2, 64)
    pooled = np.maximum(blocks.max(axis=(2, 4)), 0)
    return pooled, blocks == pooled[:, :, None, :, None]


def unpool(D: Array, mask: Array) -> Array:
    return (mask * D[:, :, None, :, None]).reshape(len(D), -1)


start = clock()
loss = 0.0
for first in range(0, n, 64):
    labels = Y[first:first + 64]
    columns1 = patches(np.ascontiguousarray(X[first:first + 64].transpose(1, 2, 3, 0)))
    P1, mask1 = relu_pool(F1 @ columns1, 24)
    columns2 = patches(P1)
    P2, mask2 = relu_pool(F2 @ columns2, 12)
    features = P2.reshape(-1, 64)
    scores = features.T @ W
    E = np.exp(scores - scores.max(axis=1, keepdims=True))
    P = E / E.sum(axis=1, keepdims=True)
    loss -= np.vdot(labels, np.log(P))
    D = (P - labels) * (0.02 / 64)
    D2 = unpool((W @ D.T).reshape(P2.shape), mask2)
    D1 = unpool(fold(F2.T @ D2, 12), mask1)
    W -= features @ D
    F2 -= D2 @ columns2.T
    F1 -= D1 @ columns1.T
report(start, loss / n + np.vdot(F1, F1) + np.vdot(F2, F2))
