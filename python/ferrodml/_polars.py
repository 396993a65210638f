"""Polars tables as frames, and back. They cross as Arrow's."""

from __future__ import annotations

from typing import Any

import polars as pl

from ferrodml import _arrow
from ferrodml._columns import NO_ENCODING, Column


def columns(table: Any) -> list[Column]:
    """The columns of a DataFrame, or the one of a Series."""
    if isinstance(table, pl.Series):
        table = table.to_frame(table.name or "C1")
    for name, kind in table.schema.items():
        # Arrow would get the objects' addresses.
        if kind == pl.Object:
            raise TypeError(f"column `{name}`: a frame has no column type for Python objects")
        # Arrow has no integers of 128 bits.
        if kind.is_integer() and str(kind).endswith("128"):
            narrow = table[name].cast(pl.Int64, strict=False)
            if narrow.null_count() > table[name].null_count():
                raise ValueError(f"column `{name}`: an int is beyond DML's signed 64 bits; convert it to floats")
            table = table.with_columns(narrow)
    return _arrow.columns(table)


def data_frame(columns: list[Column]) -> Any:
    """A DataFrame that takes over the columns' arrays, or an Arrow table if Polars would lose something.

    It has no place for what an encoder holds beside its cells, nor for a second column of a name.
    """
    names = {name for name, _, _ in columns}
    if len(names) < len(columns) or any(encoding != NO_ENCODING for _, _, encoding in columns):
        return _arrow.table(columns)
    return pl.DataFrame({name: pl.Series(_arrow.array(cells)) for name, cells, _ in columns})
