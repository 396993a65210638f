"""The operators and cell-wise functions that matrices and scalars share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ferrodml import operator as nodes
from ferrodml.operator import _operands
from ferrodml.operator.operation_node import OperationNode

if TYPE_CHECKING:
    from typing_extensions import Self

Node = TypeVar("Node", bound="Arithmetic")

# DML's `%/%` rounds toward zero, and Python's `//` down. `ifelse` keeps the quotient of two ints an int.
_FLOOR_QUOTIENT = "({0} %/% {1} - ifelse(sign({0} %% {1}) * sign({1}) < 0, 1, 0))"
_REMAINDER = "{0} %% {1} + ifelse(sign({0} %% {1}) * sign({1}) < 0, 1, 0) * {1}"


def _operator(form: str, reflected: bool = False) -> Callable[[Arithmetic, Any], Any]:
    def method(self: Arithmetic, other: Any) -> Any:
        return self._binary(form, other, reflected)

    return method


def same_kind(function: str, doc: str) -> Callable[[Node], Node]:
    """The method for a DML function of one argument whose result is of that argument's kind."""

    def method(self: Node) -> Node:
        return self._call(type(self), function)

    method.__name__ = method.__qualname__ = function
    method.__doc__ = doc
    return method


class Arithmetic(OperationNode):
    """A matrix or a scalar. The other operand of an operator may be a node, a scalar, an array or a sparse matrix."""

    _result_count = 1
    # With these, `array + node` is left to the node, and stays lazy.
    __array_priority__ = 1000
    __pandas_priority__ = 10000
    __hash__ = OperationNode.__hash__

    __add__ = _operator("{0} + {1}")
    __radd__ = _operator("{0} + {1}", reflected=True)
    __sub__ = _operator("{0} - {1}")
    __rsub__ = _operator("{0} - {1}", reflected=True)
    __mul__ = _operator("{0} * {1}")
    __rmul__ = _operator("{0} * {1}", reflected=True)
    __truediv__ = _operator("{0} / {1}")
    __rtruediv__ = _operator("{0} / {1}", reflected=True)
    __floordiv__ = _operator(_FLOOR_QUOTIENT)
    __rfloordiv__ = _operator(_FLOOR_QUOTIENT, reflected=True)
    __mod__ = _operator(_REMAINDER)
    __rmod__ = _operator(_REMAINDER, reflected=True)
    __pow__ = _operator("{0} ^ {1}")
    __rpow__ = _operator("{0} ^ {1}", reflected=True)
    __and__ = _operator("{0} & {1}")
    __rand__ = _operator("{0} & {1}", reflected=True)
    __or__ = _operator("{0} | {1}")
    __ror__ = _operator("{0} | {1}", reflected=True)
    __lt__ = _operator("{0} < {1}")
    __le__ = _operator("{0} <= {1}")
    __gt__ = _operator("{0} > {1}")
    __ge__ = _operator("{0} >= {1}")
    __eq__ = _operator("{0} == {1}")
    __ne__ = _operator("{0} != {1}")

    abs = __abs__ = same_kind("abs", "The absolute value of each cell.")
    sign = same_kind("sign", "-1, 0 or 1 by the sign of each cell.")
    sqrt = same_kind("sqrt", "The square root of each cell.")
    exp = same_kind("exp", "e to the power of each cell.")
    log = same_kind("log", "The natural logarithm of each cell.")
    floor = same_kind("floor", "Each cell rounded down.")
    ceil = same_kind("ceil", "Each cell rounded up.")
    round = same_kind("round", "The nearest whole number to each cell. Halves go up.")
    sin = same_kind("sin", "The sine of each cell.")
    cos = same_kind("cos", "The cosine of each cell.")
    tan = same_kind("tan", "The tangent of each cell.")
    asin = same_kind("asin", "The inverse sine of each cell.")
    acos = same_kind("acos", "The inverse cosine of each cell.")
    atan = same_kind("atan", "The inverse tangent of each cell.")
    sinh = same_kind("sinh", "The hyperbolic sine of each cell.")
    cosh = same_kind("cosh", "The hyperbolic cosine of each cell.")
    tanh = same_kind("tanh", "The hyperbolic tangent of each cell.")
    isNA = same_kind("isNA", "1 for each cell that is NaN, else 0.")
    isNaN = same_kind("isNaN", "1 for each cell that is NaN, else 0.")
    isInf = same_kind("isInf", "1 for each cell that is infinite, else 0.")

    def __neg__(self) -> Self:
        return self._from_form(self.sds_context, "-{0}", self)

    def __pos__(self) -> Self:
        return self

    def __invert__(self) -> Self:
        return self._from_form(self.sds_context, "!{0}", self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Computes the node for NumPy. Unlike `compute()`, a matrix always comes as a 2-D array."""
        return self._to_numpy(dtype, copy)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        # Otherwise `np.sum` and its like would call the methods of those names, with keywords that they lack.
        return function(*_computed(args), **{name: _computed(value) for name, value in kwargs.items()})

    def to_string(self, **kwargs: Any) -> nodes.Scalar:
        """The value as text. The keywords are those of DML's `toString`."""
        return self._to_string(kwargs)

    def _binary(self, form: str, other: Any, reflected: bool) -> Any:
        if _operands.is_matrix(other):
            other = self._broadcast(other, reflected)
        elif not isinstance(other, int | float | str | np.generic | OperationNode):
            return NotImplemented
        is_matrix = isinstance(self, nodes.Matrix) or isinstance(other, nodes.Matrix)
        kind = nodes.Matrix if is_matrix else nodes.Scalar
        return kind._from_form(self.sds_context, form, *((other, self) if reflected else (self, other)))

    def _broadcast(self, array: Any, on_the_left: bool) -> Any:
        """An array as the operand that it would be in NumPy, where a 1-D one is a row."""
        if array.ndim == 0:
            return array[()]
        matrix = self.sds_context.from_py(array.reshape((1, array.shape[0])) if array.ndim == 1 else array)
        rows, cols = matrix.shape
        if not (on_the_left and isinstance(self, nodes.Matrix) and 1 in (rows, cols)):
            return matrix
        # DML stretches only the right operand.
        size = f"rows=nrow({'{1}' if rows == 1 else '{0}'}), cols=ncol({'{1}' if cols == 1 else '{0}'})"
        return nodes.Matrix._from_form(self.sds_context, f"matrix(1, {size}) * {{0}}", matrix, self)


def _computed(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_computed, value))
    return np.asarray(value) if isinstance(value, Arithmetic) else value
