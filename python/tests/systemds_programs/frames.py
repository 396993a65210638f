"""Selecting from frames, joining them and converting them."""

import pandas as pd
from systemds.context import SystemDSContext

people = pd.DataFrame({"town": ["Oslo", "Rome", "Oslo", "Lima"], "age": [31, 45, 27, 60], "pay": [2.5, 4.0, 1.5, 3.25]})

with SystemDSContext(data_transfer_mode=0) as sds:
    F = sds.from_pandas(people)
    nodes = {
        "row": F[1],
        "block": F[1:3, 0:2],
        "listed": F[[3, 0]],
        "rbind": F.rbind(F[0:1]),
        "cbind": F.cbind(F[:, 0]),
    }
    nodes |= {"replace": F.replace("Oslo", "Bergen"), "rows": F.nRow(), "columns": F.nCol(), "text": F.to_string()}
    nodes |= {"to matrix": F[:, 1:3].to_matrix(), "from matrix": sds.seq(2, 4).to_frame()}
    results = {name: node.compute() for name, node in nodes.items()}
    results["untouched"] = F.compute() is people
