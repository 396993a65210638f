"""Frames in files, with and without metadata."""

from pathlib import Path

import pandas as pd
from systemds.context import SystemDSContext

people = pd.DataFrame({"town": ["Oslo", "Rome", "Oslo", "Lima"], "age": [31, 45, 27, 60], "pay": [2.5, 4.0, 1.5, 3.25]})

with SystemDSContext(data_transfer_mode=0) as sds:
    sds.from_pandas(people).write("people.csv", format="csv", header=True).compute()
    Path("plain.csv").write_text("p,q\nu,2\nv,4\n")
    results = {
        "kind": str(sds.read("people.csv")),
        "written": sds.read("people.csv").compute(),
        "header assumed": sds.read("plain.csv", data_type="frame").compute(),
        "format given": sds.read("plain.csv", data_type="frame", format="csv").compute(),
    }
