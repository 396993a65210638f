"""The columns of a frame on their way to and from the engine, whichever library holds the table."""

from __future__ import annotations

import datetime
import decimal
import functools
import importlib.util
import uuid
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ferrodml._errors import within
from ferrodml._inputs import packed

Mask = NDArray[np.bool_]
Texts = tuple[NDArray[np.uint8], NDArray[np.int64]]
"""Arrow's buffers of text: the UTF-8 of all cells, and where each starts and the last ends."""
Cells = tuple[NDArray[Any] | Texts | list[str | None], Mask | None]
"""Numbers, booleans or `Texts` with a mask of the missing ones, or else a list of text in which `None` is missing."""
Encoding = tuple[int | None, str | None]
"""What the metadata from `transformencode` holds beside its cells: a count of categories, and a stand-in for gaps."""
Column = tuple[str, Cells, Encoding]

NO_ENCODING: Encoding = (None, None)
ENCODING_KEY = "ferrodml.encoding.1"
"""Where a table keeps encodings. Users store such tables, so another layout needs another key."""

_NUMBERS = (int, float, decimal.Decimal, np.integer, np.floating, np.bool_)
_WRITTEN_AS_TEXT = (str, *_NUMBERS, datetime.date, datetime.time, uuid.UUID)


@functools.cache
def has_arrow() -> bool:
    """Whether pyarrow is installed. Without it, pandas holds text as Python's strings."""
    return importlib.util.find_spec("pyarrow") is not None


def matrix(columns: list[Column]) -> NDArray[np.float64] | None:
    """The columns side by side with NaN for a missing cell, if there are any and none is text."""
    arrays = [(values, missing) for _, (values, missing), _ in columns if isinstance(values, np.ndarray)]
    if not arrays or len(arrays) < len(columns):
        return None
    by_column = np.array([values for values, _ in arrays], np.float64)
    for column, (_, missing) in zip(by_column, arrays, strict=True):
        if missing is not None:
            column[missing] = np.nan
    return np.ascontiguousarray(by_column.T)


def named(columns: Iterable[tuple[str, Any, Encoding]], convert: Callable[[Any], Cells]) -> list[Column]:
    """Converts each column, and names the one that fails."""
    converted = []
    for name, column, encoding in columns:
        try:
            converted.append((name, convert(column), encoding))
        except (TypeError, ValueError) as error:
            raise within(f"column `{name}`", error) from None
    return converted


def numbers(values: NDArray[Any], missing: Mask | None = None) -> Cells:
    """Numbers of any type as the narrowest column type that holds them. A duration counts its seconds."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    wide: type[np.generic]
    if kind == "m":
        values, wide = values / np.timedelta64(1, "s"), np.float64
    elif kind == "b":
        # A view can make any byte a boolean, but the extension may see only 0 and 1.
        values, wide = values.view(np.uint8) != 0, np.bool_
    elif kind == "f":
        wide = np.float32 if size <= 4 else np.float64
    elif kind in "iu":
        wide = np.int32 if np.can_cast(values.dtype, np.int32) else np.int64
        if kind == "u" and (largest := int(values.max(initial=0))) >= 2**63:
            raise ValueError(f"{largest} is beyond DML's signed 64 bits; convert the column to floats or text")
    else:
        raise TypeError(f"a frame has no column type for {values.dtype}")
    return packed(values, wide), packed(missing, np.bool_) if missing is not None and missing.any() else None


def objects(cells: list[Any]) -> Cells:
    """Python objects, with `None` for a missing one: numbers if all are, and otherwise text."""
    types = set(map(type, cells)) - {type(None)}
    if all(issubclass(each, str) for each in types):
        return cells, None
    missing = np.array([cell is None for cell in cells])
    if all(issubclass(each, datetime.timedelta) for each in types):
        return numbers(np.array([0.0 if cell is None else cell.total_seconds() for cell in cells]), missing)
    if all(issubclass(each, _NUMBERS) for each in types):
        is_boolean = all(issubclass(each, bool | np.bool_) for each in types)
        is_whole = all(issubclass(each, int | np.integer | np.bool_) for each in types)
        dtype = np.bool_ if is_boolean else np.int64 if is_whole else np.float64
        try:
            return numbers(np.array([0 if cell is None else cell for cell in cells], dtype), missing)
        except OverflowError:
            raise ValueError("an int is beyond DML's signed 64 bits; convert the column to floats or text") from None
    for each in types:
        if not issubclass(each, _WRITTEN_AS_TEXT):
            raise TypeError(f"a cell of a frame cannot hold a value of type {each.__name__}")
    return [None if cell is None else _text(cell) for cell in cells], None


def instants(values: NDArray[np.datetime64], missing: Mask | None) -> list[str | None]:
    """Instants in UTC as the text that a Parquet file gives for them."""
    texts = np.datetime_as_string(values).tolist()
    gaps = [False] * len(texts) if missing is None else missing.tolist()
    return [None if gap else _trimmed(text.replace("T", " ")) for text, gap in zip(texts, gaps, strict=True)]


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(datetime.timezone.utc).replace(tzinfo=None)
    return _trimmed(str(cell)) if isinstance(cell, datetime.datetime | datetime.time) else str(cell)


def _trimmed(time: str) -> str:
    """A time with 0, 3, 6 or 9 digits after the second: the fewest that hold it."""
    while "." in time and time.endswith("000"):
        time = time[:-3].removesuffix(".")
    return time


def repeated(distinct: Cells, codes: NDArray[Any]) -> Cells:
    """The cells of `distinct` that `codes` number. The code -1 is a missing cell."""
    values, missing = distinct
    if isinstance(values, list):
        return np.array([*values, None], object)[codes].tolist(), None
    if isinstance(values, tuple):
        from ferrodml import _arrow

        return _arrow.repeated(distinct, codes)
    missing = np.zeros(len(values), np.bool_) if missing is None else missing
    return numbers(np.append(values, np.zeros(1, values.dtype))[codes], np.append(missing, True)[codes])
