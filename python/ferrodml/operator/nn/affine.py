"""The fully connected layer."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ferrodml.operator.nn.layer import Layer, bundled

if TYPE_CHECKING:
    from ferrodml.context import SystemDSContext
    from ferrodml.operator import Matrix


class Affine(Layer):
    """Computes `X @ weight + bias`.

    `weight` and `bias` are lazy nodes, and can be replaced. Without a seed, each `compute()` draws them anew.
    """

    weight: Matrix
    bias: Matrix

    def __init__(self, sds_context: SystemDSContext, d: int, m: int, seed: int = -1) -> None:
        """A layer of `d` inputs and `m` outputs."""
        super().__init__(sds_context, "affine.dml")
        self.weight, self.bias = self._source.init(d, m, seed)

    if TYPE_CHECKING:
        # The class and its instances take different arguments.
        forward: Any
        backward: Any
    else:

        @staticmethod
        def forward(X: Matrix, W: Matrix, b: Matrix) -> Matrix:
            """`X @ W + b`. An instance takes only `X`."""
            return bundled(X.sds_context, "affine.dml").forward(X, W, b)

        @staticmethod
        def backward(dout: Matrix, X: Matrix, W: Matrix, b: Matrix) -> Any:
            """The gradients of `X`, `W` and `b`, from that of the output. An instance takes only `dout` and `X`."""
            return bundled(X.sds_context, "affine.dml").backward(dout, X, W, b)

    def _instance_forward(self, X: Matrix) -> Any:
        return self._source.forward(X, self.weight, self.bias)

    def _instance_backward(self, dout: Matrix, X: Matrix) -> Any:
        return self._source.backward(dout, X, self.weight, self.bias)
