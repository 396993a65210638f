"""The lazy scalar."""

from __future__ import annotations

from typing import Any

from ferrodml.operator.nodes._arithmetic import Arithmetic, same_kind


class Scalar(Arithmetic):
    """A number, a boolean or a string that is yet to be computed."""

    to_int = same_kind("as.integer", "The value as an int. A double is cut toward zero.")
    to_boolean = same_kind("as.logical", "The value as a boolean. Every number but 0 is true.")

    def sum(self) -> Scalar:
        """The value as a double."""
        return self.to_matrix()._call(Scalar, "sum")

    def mean(self) -> Scalar:
        """The value as a double."""
        return self.to_matrix()._call(Scalar, "mean")

    def var(self, axis: int | None = None) -> Scalar:
        """The variance of the one value, which is 0."""
        return self.to_matrix()._call(Scalar, "var")

    def __matmul__(self, other: Any) -> Any:
        return self * other

    def __float__(self) -> float:
        return float(self.compute())

    def __int__(self) -> int:
        return int(self.compute())
