"""Encoding a frame, and new rows in the same way."""

import json
from pathlib import Path

import pandas as pd
from systemds.context import SystemDSContext

people = pd.DataFrame({"town": ["Oslo", "Rome", "Oslo", "Lima"], "age": [31, 45, 27, 60], "pay": [2.5, 4.0, 1.5, 3.25]})
bins = {"name": "age", "method": "equi-width", "numbins": 2}

with SystemDSContext(data_transfer_mode=0) as sds:
    Path("spec.json").write_text(json.dumps({"ids": False, "dummycode": ["town"], "bin": [bins]}))
    spec = sds.read("spec.json", data_type="scalar", value_type="string")
    F = sds.from_pandas(people)
    X, meta = F.transform_encode(spec=spec)
    results = {"encoded": X.rbind(F[2:4].transform_apply(spec=spec, meta=meta)).compute()}
    matrix, metadata = F.transform_encode(sds.scalar('{\\"ids\\": true, \\"recode\\": [1]}')).compute()
    results |= {"recoded": matrix, "codes": sorted(metadata["town"])}
