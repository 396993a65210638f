"""The rectified linear unit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ferrodml.operator.nn.layer import Layer, bundled

if TYPE_CHECKING:
    from ferrodml.context import SystemDSContext
    from ferrodml.operator import Matrix


class ReLU(Layer):
    """Sets the negative cells to 0."""

    def __init__(self, sds_context: SystemDSContext) -> None:
        super().__init__(sds_context, "relu.dml")

    @staticmethod
    def forward(X: Matrix) -> Any:
        """`X` with 0 for its negative cells."""
        return bundled(X.sds_context, "relu.dml").forward(X)

    @staticmethod
    def backward(dout: Matrix, X: Matrix) -> Any:
        """The gradient of `X`, from that of the output."""
        return bundled(X.sds_context, "relu.dml").backward(dout, X)

    def _instance_forward(self, X: Matrix) -> Any:
        return self._source.forward(X)

    def _instance_backward(self, dout: Matrix, X: Matrix) -> Any:
        return self._source.backward(dout, X)
