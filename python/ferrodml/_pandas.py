"""pandas tables as frames, and back."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ferrodml import _columns
from ferrodml._columns import ENCODING_KEY, NO_ENCODING, Cells, Column


def columns(table: Any) -> list[Column]:
    """The columns of a DataFrame, or the one of a Series. The index is left behind."""
    if isinstance(table, pd.Series):
        table = table.to_frame("C1" if table.name is None else str(table.name))
    encodings = table.attrs.get(ENCODING_KEY, {})
    all_named = ((str(name), column, tuple(encodings.get(name, NO_ENCODING))) for name, column in table.items())
    return _columns.named(all_named, _cells)


def data_frame(rows: int, columns: list[Column]) -> Any:
    """A DataFrame that takes over the columns' arrays."""
    # Names may repeat, so they cannot be the keys.
    arrays = {place: _array(cells) for place, (_, cells, _) in enumerate(columns)}
    table = pd.DataFrame(arrays, index=pd.RangeIndex(rows), copy=False)
    table.columns = pd.Index([name for name, _, _ in columns])
    if encodings := {name: encoding for name, _, encoding in columns if encoding != NO_ENCODING}:
        table.attrs[ENCODING_KEY] = encodings
    return table


def _cells(column: Any) -> Cells:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _columns.repeated(_cells(pd.Series(column.cat.categories)), column.cat.codes.to_numpy())
    if isinstance(column.array, pd.arrays.ArrowExtensionArray):
        from ferrodml import _arrow

        return _arrow.cells(column.array.__arrow_array__())
    if isinstance(dtype, pd.SparseDtype):
        return _cells(column.sparse.to_dense())
    if dtype.kind == "M":
        in_utc = column if column.dt.tz is None else column.dt.tz_convert(None)
        if _columns.has_arrow():
            return _cells(in_utc.convert_dtypes(dtype_backend="pyarrow"))
        return _columns.instants(in_utc.to_numpy(), column.isna().to_numpy()), None
    if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
        codes, distinct = column.factorize()
        return _columns.repeated(([str(cell) for cell in distinct], None), codes)
    if dtype.kind in "OSUT":
        cells = column.to_numpy(object, copy=True)
        cells[column.isna().to_numpy()] = None
        return _columns.objects(cells.tolist())
    if isinstance(dtype, np.dtype):
        return _columns.numbers(column.to_numpy())
    return _columns.numbers(column.to_numpy(dtype.numpy_dtype, na_value=0), column.isna().to_numpy())


def _array(cells: Cells) -> Any:
    values, missing = cells
    if isinstance(values, list):
        return pd.Series(values, dtype=str)
    if isinstance(values, tuple):
        from ferrodml import _arrow

        return _arrow.array(cells).to_pandas()
    if missing is None or values.dtype.kind == "f":
        return values
    return (pd.arrays.BooleanArray if values.dtype.kind == "b" else pd.arrays.IntegerArray)(values, missing)
