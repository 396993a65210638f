"""Writing a matrix in each format, and reading it back."""

from pathlib import Path

import numpy as np
from systemds.context import SystemDSContext

a = np.array([[1.0, -2.0, 3.5], [4.0, 0.0, -6.0]])

with SystemDSContext() as sds:
    results = {}
    for form in ["binary", "csv", "text"]:
        written = (sds.from_numpy(a) * 2).write(f"a.{form}", format=form).compute()
        results[form] = [written, sds.read(f"a.{form}").compute()]
    sds.from_numpy(a).write("named.csv", format="csv", header=True, sep='";"').compute()
    results["file"] = Path("named.csv").read_text()
    Path("plain.csv").write_text("x,y\n1,?\n3,4\n")
    results["no metadata"] = sds.read("plain.csv", header=True, naStrings=["?"]).compute()
