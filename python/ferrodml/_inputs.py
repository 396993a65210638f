"""Python values as the engine takes them. SciPy, pandas and Arrow are imported only once their values are met."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ferrodml._errors import within
from ferrodml._native import Value

if TYPE_CHECKING:
    from ferrodml._columns import Column
    from ferrodml._native import Plain

_FLOAT64 = np.dtype(np.float64)
_INT64 = range(-(2**63), 2**63)
_REAL_KINDS = "biuf"
_LONGEST_SIDE = 2**31 - 1
_SCALAR_TYPES = (float, int, str, os.PathLike)
_NUMPY_TYPES = (np.ndarray, np.generic)


class Inputs:
    """Converts the inputs of one run, and notes their kinds, which the results then follow.

    A table of numbers becomes a matrix if its name is among `matrices`.
    """

    def __init__(self, matrices: Collection[str] = ()) -> None:
        self._matrices = matrices
        self.has_sparse = False
        self.has_pandas = False
        self.has_polars = False
        self.has_arrow = False
        # By id, with the container to keep its id in use. `None` marks one whose items are still being converted.
        self._lists: dict[int, tuple[object, Value | None]] = {}

    def convert(self, name: str, value: object) -> Plain:
        """The value of the variable `name`."""
        try:
            return self._convert(value, 0, name in self._matrices)
        except (TypeError, ValueError) as error:
            raise within(f"input `{name}`", error) from None

    def _convert(self, value: Any, depth: int, is_matrix: bool = False) -> Plain:
        if isinstance(value, _NUMPY_TYPES):
            return _from_numpy(value)
        if isinstance(value, _SCALAR_TYPES):
            return scalar(value)
        if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(value):
            self.has_sparse = True
            return _from_sparse(value)
        # A sparse matrix may be a dict too.
        if isinstance(value, list | tuple | Mapping):
            return self._list(value, depth)
        if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame | pandas.Series):
            from ferrodml import _pandas

            self.has_pandas = True
            return _from_columns(_pandas.columns(value), is_matrix)
        if hasattr(type(value), "__arrow_c_stream__") or hasattr(type(value), "__arrow_c_array__"):
            return _from_columns(self._arrow_columns(value), is_matrix)
        if hasattr(type(value), "__array__"):
            return _from_numpy(np.asanyarray(value))
        if isinstance(value, Value):
            return value
        what = "None" if value is None else f"a value of type {type(value).__name__}"
        raise TypeError(f"DML has nothing like {what}; pass a scalar, an array, a table, a list or a dict")

    def _arrow_columns(self, value: Any) -> list[Column]:
        from ferrodml import _columns

        if not _columns.has_arrow():
            raise ModuleNotFoundError(f"a {type(value).__name__} crosses to DML by pyarrow; install it", name="pyarrow")
        from ferrodml import _arrow

        if (polars := sys.modules.get("polars")) and isinstance(value, polars.DataFrame | polars.Series):
            from ferrodml import _polars

            self.has_polars = True
            return _polars.columns(value)
        self.has_arrow = True
        return _arrow.columns(value)

    def _list(self, container: list[Any] | tuple[Any, ...] | Mapping[Any, Any], depth: int) -> Value:
        if id(container) in self._lists:
            if (converted := self._lists[id(container)][1]) is None:
                raise ValueError(f"a {type(container).__name__} contains itself")
            return converted
        if depth == Value.DEEPEST_LIST:
            raise ValueError(f"lists and dicts are nested more than {Value.DEEPEST_LIST} deep")
        names = list(container) if isinstance(container, Mapping) else None
        for name in names or ():
            if not isinstance(name, str):
                raise TypeError(f"the keys of a dict must be strings, and {name!r} is not")
        self._lists[id(container)] = (container, None)
        items = container.values() if isinstance(container, Mapping) else container
        converted = Value.list([self._convert(item, depth + 1) for item in items], names)
        self._lists[id(container)] = (container, converted)
        return converted


def scalar(value: object) -> bool | int | float | str:
    """A Python or NumPy scalar, if DML has its like. A path is a string."""
    if type(value) is float:
        return value
    if isinstance(value, np.generic):
        if value.dtype.kind not in _REAL_KINDS + "U":
            raise TypeError(f"DML has no scalar of type {value.dtype}")
        # `item` leaves a long double as it is.
        value = float(value) if isinstance(value, np.floating) else value.item()
    if not isinstance(value, int | float | str):
        if isinstance(value, os.PathLike):
            return scalar(os.fsdecode(value))
        raise TypeError(f"a value of type {type(value).__name__} is not a boolean, a number or a string")
    if isinstance(value, int) and int(value) not in _INT64:
        raise ValueError(f"an int of {value.bit_length()} bits is beyond DML's signed 64; pass it as a float")
    if isinstance(value, str) and not value.isascii():
        value.encode()  # Raises for a lone surrogate.
    return value


def packed(array: Any, dtype: Any) -> Any:
    """A plain, aligned array of `dtype` in C order: `array` itself if it is one."""
    return np.require(array, dtype, ("C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"))


def _from_numpy(array: Any) -> Plain:
    if type(array) is np.ndarray and array.dtype is _FLOAT64 and 0 < array.ndim < 3 and array.flags.carray:
        return Value.dense(array)
    if (masked := sys.modules.get("numpy.ma")) and masked.is_masked(array):
        _check_matrix(array)
        array = array.astype(_FLOAT64).filled(np.nan)
    if array.ndim == 0:
        return scalar(np.asarray(array)[()])
    _check_matrix(array)
    return Value.dense(packed(array, _FLOAT64))


def _from_columns(columns: list[Column], is_matrix: bool) -> Value:
    from ferrodml import _columns

    matrix = _columns.matrix(columns) if is_matrix else None
    return Value.frame(columns) if matrix is None else Value.dense(matrix)


def _from_sparse(matrix: Any) -> Value:
    _check_matrix(matrix)
    rows = (matrix.reshape((matrix.shape[0], 1)) if matrix.ndim == 1 else matrix).tocsr()
    offsets = packed(rows.indptr, np.uintp)
    columns = packed(rows.indices[: rows.nnz], np.uint32)
    return Value.sparse(rows.shape, offsets, columns, packed(rows.data[: rows.nnz], _FLOAT64))


def _check_matrix(array: Any) -> None:
    if array.ndim > 2:
        raise ValueError(f"a matrix has at most 2 dimensions, and this array has shape {array.shape}; reshape it")
    # Converting it first could fill the memory.
    if max(array.shape, default=0) > _LONGEST_SIDE:
        raise ValueError(f"a matrix has at most {_LONGEST_SIDE} rows or columns, and this has shape {array.shape}")
    if array.dtype.kind == "c":
        raise TypeError("DML has no complex numbers; pass the real and imaginary parts separately")
    if array.dtype.kind not in _REAL_KINDS:
        raise TypeError(
            f"a matrix holds numbers, and this array has dtype {array.dtype}; "
            "convert it with astype(float), or pass a DataFrame"
        )
