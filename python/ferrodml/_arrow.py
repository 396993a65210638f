"""Arrow tables as frames, and back."""

from __future__ import annotations

import contextlib
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ferrodml import _columns
from ferrodml._columns import ENCODING_KEY, NO_ENCODING, Cells, Column, Encoding
from ferrodml._inputs import packed

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.null())
# The offsets of `pa.string()` have 32 bits.
_MOST_SHORT_TEXT = 2**31 - 1


def columns(data: Any) -> list[Column]:
    """Reads a table or a lone column of any library that offers Arrow's C interface. A pandas index is no column."""
    index = []
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.Table | pa.ChunkedArray):
        # Only as a table does it keep its metadata. A lone column is refused.
        with contextlib.suppress(pa.ArrowInvalid):
            data = pa.table(data)
    if isinstance(data, pa.Table):
        fields, arrays = data.schema, data.columns
        index = (fields.pandas_metadata or {}).get("index_columns", [])
    else:
        chunks = pa.chunked_array(data if hasattr(data, "__arrow_c_stream__") else [pa.array(data)])
        is_table = pa.types.is_struct(chunks.type)
        fields, arrays = (chunks.type, chunks.flatten()) if is_table else ([pa.field("C1", chunks.type)], [chunks])
    pairs = ((field, array) for field, array in zip(fields, arrays, strict=True) if field.name not in index)
    return _columns.named(((field.name, array, _encoding(field)) for field, array in pairs), cells)


def table(columns: list[Column]) -> Any:
    """A table that takes over the columns' arrays."""
    fields, arrays = [], []
    for name, column, encoding in columns:
        whole = array(column)
        is_short_text = whole.type == pa.large_string() and whole.nbytes <= _MOST_SHORT_TEXT
        arrays.append(whole.cast(pa.string()) if is_short_text else whole)
        metadata = None if encoding == NO_ENCODING else {ENCODING_KEY: json.dumps(encoding)}
        fields.append(pa.field(name, arrays[-1].type, metadata=metadata))
    return pa.table(arrays, schema=pa.schema(fields))


def array(column: Cells) -> Any:
    """An array that takes over the cells' buffers."""
    values, missing = column
    if not isinstance(values, tuple):
        return pa.array(values, mask=missing)
    text, offsets = values
    present = None if missing is None else pa.py_buffer(np.packbits(~missing, bitorder="little"))
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, [present, *map(pa.py_buffer, (offsets, text))])


def repeated(distinct: Cells, codes: NDArray[Any]) -> Cells:
    """As `_columns.repeated`, for packed text."""
    return _texts(pa.chunked_array([array(distinct).take(pa.array(codes, mask=codes < 0))]))


def cells(column: Any) -> Cells:
    """The cells of a chunked array."""
    kind = column.type
    if kind in _TEXT_TYPES or str(kind) == "string_view":
        return _texts(column)
    if pa.types.is_dictionary(kind):
        column = column.combine_chunks()
        codes = column.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return _columns.repeated(cells(pa.chunked_array([column.dictionary])), codes)
    if pa.types.is_float16(kind):
        return cells(column.cast(pa.float32()))
    if pa.types.is_decimal(kind):
        # Arrow's own cast can miss the nearest double; its parser does not.
        return cells(column.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind):
        return _instants(column)
    if pa.types.is_duration(kind):
        counts, missing = cells(column.cast(pa.int64()))
        return _columns.numbers(np.asarray(counts).view(f"timedelta64[{kind.unit}]"), missing)
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind):
        missing = _to_numpy(column.is_null()) if column.null_count else None
        return _columns.numbers(_to_numpy(column.fill_null(pa.scalar(0).cast(kind))), missing)
    if pa.types.is_nested(kind):
        raise TypeError(f"a frame has no column type for {kind}")
    # Bytes, which are refused, and extension types such as UUIDs, which only their Python classes can spell.
    return _columns.objects(column.to_pylist())


def _texts(column: Any) -> Cells:
    whole = column.cast(pa.large_string()).combine_chunks()
    if len(whole) == 0:
        return (np.zeros(0, np.uint8), np.zeros(1, np.int64)), None
    _, offsets, text = whole.buffers()
    ends = packed(np.frombuffer(offsets, np.int64, len(whole) + 1, 8 * whole.offset), np.int64)
    missing = whole.is_null().to_numpy(zero_copy_only=False) if whole.null_count else None
    return (np.frombuffer(text or b"", np.uint8), ends), missing


def _instants(column: Any) -> Cells:
    """Timestamps in UTC, dates or times, with the fewest groups of three digits after the second that hold them."""
    kind = column.type
    # Dropping a zone leaves the counts, which are in UTC.
    texts = (column.cast(pa.timestamp(kind.unit)) if pa.types.is_timestamp(kind) else column).cast(pa.large_string())
    if pc.any(pc.starts_with(texts, "<")).as_py():
        # Arrow writes a remark in place of a year beyond 32767.
        if pa.types.is_time(kind):
            raise ValueError("a time is not within a day")
        instants = _to_numpy(column).astype("datetime64[D]" if pa.types.is_date(kind) else f"datetime64[{kind.unit}]")
        return _columns.instants(instants, np.isnat(instants)), None
    return _texts(pc.replace_substring_regex(texts, r"\.(?:000)+$|(\.(?:\d{3})+?)(?:000)+$", r"\1"))


def _to_numpy(column: Any) -> Any:
    return column.combine_chunks().to_numpy(zero_copy_only=False)


def _encoding(field: Any) -> Encoding:
    stored = (field.metadata or {}).get(ENCODING_KEY.encode())
    return NO_ENCODING if stored is None else tuple(json.loads(stored))
