"""The four workloads for JAX in float64: `jax_twins.py SCALE NAME`. Each step is one compiled function of `grad`."""

import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from twin import clock, noise, report, scaled

jax.config.update("jax_enable_x64", True)

Timed = Callable[[], Any]


def cross_entropy(scores: Any, labels: Any) -> Any:
    return -(labels * jax.nn.log_softmax(scores)).sum()


def descent(loss: Callable[..., Any], start: list[Any], X: Any, Y: Any, batch: int, rate: float) -> Timed:
    """One epoch of SGD. It gives the sum of the losses, and the weights."""
    batches = [[jnp.array(own[first : first + batch]) for own in (X, Y)] for first in range(0, len(X), batch)]

    @jax.jit
    def step(total: Any, weights: list[Any], inputs: Any, labels: Any) -> tuple[Any, list[Any]]:
        value, gradients = jax.value_and_grad(loss)(weights, inputs, labels)
        return total + value, [own - rate * gradient for own, gradient in zip(weights, gradients, strict=True)]

    def timed() -> Any:
        state = jnp.zeros(()), [jnp.array(own) for own in start]
        for inputs, labels in batches:
            state = step(*state, inputs, labels)
        return state

    return timed


def mlp() -> Timed:
    X = noise(128 * max(scaled(200), 1), 400, 1) - 0.5
    Y = np.eye(10)[(X @ (noise(400, 10, 2) - 0.5)).argmax(axis=1)]
    start = [(noise(400, 200, 3) - 0.5) / 4, (noise(200, 100, 4) - 0.5) / 3, (noise(100, 10, 5) - 0.5) / 2]
    start += [np.full(width, 0.01) for width in (200, 100, 10)]

    def loss(weights: list[Any], inputs: Any, labels: Any) -> Any:
        W1, W2, W3, b1, b2, b3 = weights
        return cross_entropy(jax.nn.relu(jax.nn.relu(inputs @ W1 + b1) @ W2 + b2) @ W3 + b3, labels)

    epoch = descent(loss, start, X, Y, 128, 0.1 / 128)
    return lambda: epoch()[0]


def convnet() -> Timed:
    n = 64 * max(scaled(25), 2)
    # XLA's processor kernels are quickest with the channels last.
    X = (noise(n, 3 * 24 * 24, 1) - 0.5).reshape(n, 3, 24, 24).transpose(0, 2, 3, 1)
    Y = np.eye(10)[(noise(n, 1, 2).ravel() * 10).astype(int)]
    filters = [(noise(16, 27, 3).reshape(16, 3, 3, 3) - 0.5) / 2, (noise(32, 144, 4).reshape(32, 16, 3, 3) - 0.5) / 3]
    W = ((noise(32 * 6 * 6, 10, 5) - 0.5) / 10).reshape(32, 6, 6, 10).transpose(1, 2, 0, 3).reshape(-1, 10)

    def loss(weights: list[Any], images: Any, labels: Any) -> Any:
        for F in weights[:2]:
            A = jax.lax.conv_general_dilated(images, F, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
            images = jax.nn.relu(A).reshape(64, A.shape[1] // 2, 2, A.shape[2] // 2, 2, -1).max(axis=(2, 4))
        return cross_entropy(images.reshape(64, -1) @ weights[2], labels)

    epoch = descent(loss, [*(F.transpose(2, 3, 1, 0) for F in filters), W], X, Y, 64, 0.02 / 64)

    def timed() -> Any:
        total, (F1, F2, _) = epoch()
        return total / n + (F1**2).sum() + (F2**2).sum()

    return timed


def multinomial() -> Timed:
    n = scaled(200000)
    X = jnp.array(noise(n, 100, 1) - 0.5)
    Y = jnp.eye(10)[(X @ (noise(100, 10, 2) - 0.5) + noise(n, 10, 3)).argmax(axis=1)]

    @jax.jit
    def step(W: Any, velocity: Any, X: Any, Y: Any) -> tuple[Any, Any]:
        gradient = jax.grad(lambda W: cross_entropy(X @ W, Y) / n + 0.00005 * (W**2).sum())(W)
        velocity = 0.8 * velocity - 10 * gradient
        return W + velocity, velocity

    def timed() -> Any:
        W, velocity = jnp.array(noise(100, 10, 4) / 100), jnp.zeros((100, 10))
        for _ in range(15):
            W, velocity = step(W, velocity, X, Y)
        return (W**2).sum()

    return timed


def poisson_mf() -> Timed:
    """JAX would form the whole product, so the loss is written over the list of non-zeros."""
    n, m = scaled(50000), 20000
    rows, cols = jnp.repeat(jnp.arange(n), 40), jnp.array((noise(n, 40, 1).ravel() * m).astype(int))
    entries = rows, cols, jnp.array(np.floor(noise(n, 40, 2).ravel() * 5) + 1)
    start = jnp.array(noise(n, 16, 3) + 0.1), jnp.array(noise(m, 16, 4) + 0.1)

    @jax.jit
    def deviance(U: Any, V: Any, rows: Any, cols: Any, counts: Any) -> Any:
        return U.sum(axis=0) @ V.sum(axis=0) - counts @ jnp.log((U[rows] * V[cols]).sum(axis=1) + 1e-9)

    @jax.jit
    def step(U: Any, V: Any, *entries: Any) -> tuple[Any, Any]:
        U = U * (1 - jax.grad(deviance, 0)(U, V, *entries) / V.sum(axis=0))
        return U, V * (1 - jax.grad(deviance, 1)(U, V, *entries) / U.sum(axis=0))

    def timed() -> Any:
        U, V = start
        for _ in range(10):
            U, V = step(U, V, *entries)
        return deviance(U, V, *entries)

    return timed


def main() -> None:
    timed = {twin.__name__: twin for twin in (mlp, convnet, multinomial, poisson_mf)}[sys.argv[2]]()
    # The first run compiles, and is not counted.
    float(timed())
    start = clock()
    report(start, float(timed()))


if __name__ == "__main__":
    main()
