"""The size, indexing and joining that matrices and frames share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ferrodml import operator as nodes
from ferrodml.operator.operation_node import OperationNode

if TYPE_CHECKING:
    from typing_extensions import Self

_SIZES = ("nrow", "ncol")
_MARGINS = ("rows", "cols")


class Grid(OperationNode):
    """A matrix or a frame."""

    _result_count = 1

    def nRow(self) -> nodes.Scalar:
        """The number of rows."""
        return self._call(nodes.Scalar, "nrow")

    def nCol(self) -> nodes.Scalar:
        """The number of columns."""
        return self._call(nodes.Scalar, "ncol")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns. Unless the node only holds data, this runs the graph."""
        if hasattr(self._local_data, "shape"):
            rows, cols = [*self._local_data.shape, 1][:2]
        else:
            rows, cols = self.sds_context.list(self.nRow(), self.nCol()).compute()
        return rows, cols

    def rbind(self, other: Any) -> Self:
        """The rows of this node, and then those of the other."""
        return self._call(type(self), "rbind", other)

    def cbind(self, other: Any) -> Self:
        """The columns of this node, and then those of the other."""
        return self._call(type(self), "cbind", other)

    def __getitem__(self, i: Any) -> Self:
        """Selects rows, or rows and columns. The result has two dimensions.

        An index or a bound is a number or a `Scalar`. It counts from 0, or from the end if negative, and must lie
        within the node. A list selects in stored order, each row or column once.
        """
        keys = i if isinstance(i, tuple) else (i,)
        if len(keys) > 2:
            raise ValueError(f"a {type(self).__name__} has 2 dimensions, and this index has {len(keys)}")
        if len(keys) == 2 and all(isinstance(key, list) for key in keys):
            raise NotImplementedError("only one index can be a list; select in two steps, as in X[rows][:, cols]")
        operands: list[Any] = [self]
        spans = ["", ""]
        for axis, key in enumerate(keys):
            if not isinstance(key, list):
                spans[axis] = _span(key, f"{_SIZES[axis]}({{0}})", operands)
        part = self._from_form(self.sds_context, f"{{0}}[{spans[0]}, {spans[1]}]", *operands)
        for axis, key in enumerate(keys):
            if isinstance(key, list):
                part = part._select(key, axis)
        return part

    def __iter__(self) -> Iterator[Any]:
        # Python would otherwise index from 0 until an IndexError, which a lazy node never raises.
        raise TypeError(f"a {type(self).__name__} is not iterable; call compute() first")

    def _select(self, positions: list[Any], axis: int) -> Self:
        for position in positions:
            if not _is_whole(position):
                raise TypeError(f"a list of positions holds whole numbers, and {position!r} is not one")
            if position < 0:
                raise ValueError(f"a list of positions counts from 0, and cannot hold {position}")
        # `table` drops what is out of range, so first cut at the last position, which fails if there is none such.
        count = max(positions, default=0) + 1
        part = self[:, :count] if axis else self[:count]
        mask = f"table({{1}} + 1, 1, {_SIZES[axis]}({{0}}), 1)"
        form = f'removeEmpty(target={{0}}, margin="{_MARGINS[axis]}", select={mask}, empty.return=FALSE)'
        return self._from_form(self.sds_context, form, part, np.array(positions, float))


def _span(key: Any, size: str, operands: list[Any]) -> str:
    """The form of one side of a DML index. It adds the values that it uses to `operands`."""
    if not isinstance(key, slice):
        return f"{_offset(key, size, operands)} + 1"
    if key.step is not None and not (_is_whole(key.step) and key.step == 1):
        raise ValueError(f"a slice cannot have a step, and this one has {key.step}; select with a list")
    if key.start is None and key.stop is None:
        return ""
    first = "1" if key.start is None else f"{_offset(key.start, size, operands)} + 1"
    last = size if key.stop is None else _offset(key.stop, size, operands)
    return f"{first}:{last}"


def _offset(index: Any, size: str, operands: list[Any]) -> str:
    """The form of the number of rows or columns before an index."""
    place = f"{{{len(operands)}}}"
    operands.append(index)
    if isinstance(index, nodes.Scalar):
        return f"ifelse({place} < 0, {size}, 0) + {place}"
    if not _is_whole(index):
        raise TypeError(f"an index is a whole number, a Scalar, a slice or a list, and {index!r} is none of these")
    return f"{size} + {place}" if index < 0 else place


def _is_whole(value: object) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool) and value % 1 == 0
