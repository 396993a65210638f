"""The engine's values as Python values."""

from __future__ import annotations

import importlib.util
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np

from ferrodml import _columns
from ferrodml._errors import within
from ferrodml._inputs import Inputs
from ferrodml._native import Value

if TYPE_CHECKING:
    from ferrodml._native import Plain

# A sparse result with more cells than this, 1 GiB of them, is made dense only on request.
_MOST_DENSE_CELLS = 2**27


class Outputs:
    """Converts the results of one run. `Script.run` describes `sparse` and `tables`."""

    def __init__(
        self,
        inputs: Inputs,
        names: Collection[str] = (),
        sparse: bool | Collection[str] | None = None,
        tables: str | None = None,
    ) -> None:
        if tables not in (None, "pandas", "polars", "arrow"):
            raise ValueError(f'tables must be "pandas", "polars" or "arrow", not {tables!r}')
        if not (sparse is None or isinstance(sparse, bool)):
            if not isinstance(sparse, Collection):
                raise TypeError(f"sparse must be True, False or the names of outputs, not {sparse!r}")
            sparse = {sparse} if isinstance(sparse, str) else set(sparse)
            for name in sparse.difference(names):
                raise ValueError(f"sparse: `{name}` is not an output")
        self._inputs = inputs
        self._sparse = sparse
        self._tables = tables

    def convert(self, name: str, value: Plain) -> Any:
        """The value of the variable `name`."""
        if not isinstance(value, Value):
            return value
        try:
            value.check_extent()
        except ValueError as error:
            raise within(f"output `{name}`", error) from None
        return self._convert(value, name in self._sparse if isinstance(self._sparse, set) else self._sparse)

    def _convert(self, value: Value, sparse: bool | None) -> Any:
        match value.kind:
            case "dense" if not sparse:
                return value.take_dense()
            case "dense" | "sparse":
                rows, cols = value.shape
                if sparse is None:
                    sparse = self._inputs.has_sparse or rows * cols > _MOST_DENSE_CELLS
                return _csr_array(value) if sparse else value.take_dense()
            case "list":
                return self._list(value, sparse)
            case "frame":
                return self._table(value)
        return value

    def _list(self, value: Value, sparse: bool | None) -> Any:
        plain, names = value.take_items()
        items = [self._convert(item, sparse) if isinstance(item, Value) else item for item in plain]
        if names is None:
            return items
        pairs = list(zip(names, items, strict=True))
        return dict(pairs) if len(set(names)) == len(names) else pairs

    def _table(self, value: Value) -> Any:
        tables = self._tables or self._likely_tables()
        if tables == "arrow":
            from ferrodml import _arrow

            return _arrow.table(value.take_columns(packed=True))
        if tables == "polars":
            from ferrodml import _polars

            return _polars.data_frame(value.take_columns(packed=True))
        from ferrodml import _pandas

        return _pandas.data_frame(value.shape[0], value.take_columns(packed=_columns.has_arrow()))

    def _likely_tables(self) -> str:
        given = self._inputs
        if given.has_pandas or given.has_polars or given.has_arrow:
            return "pandas" if given.has_pandas else "polars" if given.has_polars else "arrow"
        for module, tables in (("pandas", "pandas"), ("pyarrow", "arrow")):
            if importlib.util.find_spec(module):
                return tables
        raise ModuleNotFoundError("a frame comes back as a table of pandas or pyarrow; install one", name="pandas")


def _csr_array(matrix: Value) -> Any:
    from scipy.sparse import csr_array

    if matrix.kind == "dense":
        return csr_array(matrix.take_dense())
    shape = matrix.shape
    offsets, columns, values = matrix.take_sparse()
    # Much of scikit-learn takes only 32-bit positions.
    position = np.int32 if len(values) < 2**31 else np.int64
    return csr_array((values, columns.view(np.int32), offsets.astype(position)), shape)
