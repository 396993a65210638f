"""Writes the fixtures in this folder. Needs numpy, pyarrow and h5py."""

from datetime import date, datetime
from decimal import Decimal

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

cells = np.arange(-2, 4).reshape(2, 3)
np.save("by_column.npy", np.asfortranarray(cells, dtype="<f4"))
np.save("big_endian.npy", cells.astype(">i2"))
np.save("half.npy", cells.astype("<f2"))
np.save("truths.npy", np.array([True, False]))
np.save("cube.npy", np.zeros((1, 1, 1)))

for name, version in [("chunked.h5", "earliest"), ("version_1_10.h5", "v110")]:
    with h5py.File(name, "w", libver=(version, "v110")) as file:
        file.create_dataset("group/D", data=cells.astype("i4"), chunks=(1, 2), compression="gzip")

table = pa.table(
    {
        "text": ["Zoë", None, "Zoo"],
        "small": pa.array([-1, None, 7], pa.int8()),
        "large": pa.array([4_000_000_000, None, 0], pa.uint32()),
        "half": pa.array([0.5, None, -2], pa.float32()).cast(pa.float16()),
        "price": pa.array([Decimal("-12.34"), None, Decimal("0.10")], pa.decimal128(9, 2)),
        "day": [date(2024, 2, 29), None, date(1900, 1, 1)],
        "time": pa.array(
            [datetime(1969, 12, 31, 23, 59, 59, 500_000), None, datetime(2024, 1, 2, 3, 4, 5)], pa.timestamp("ns")
        ),
        "flag": [True, None, False],
    }
)
plain = {"store_schema": False, "write_statistics": False}
pq.write_table(table, "types.parquet", row_group_size=2, use_deprecated_int96_timestamps=True, **plain)
encodings = {"text": "DELTA_BYTE_ARRAY", "small": "DELTA_BINARY_PACKED", "price": "DELTA_BYTE_ARRAY"}
pq.write_table(
    table,
    "types_delta.parquet",
    compression="none",
    data_page_version="2.0",
    use_dictionary=False,
    column_encoding=encodings,
    **plain,
)
pq.write_table(pa.table({"lists": [[1, 2]]}), "nested.parquet", **plain)
