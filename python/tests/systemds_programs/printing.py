"""What scripts print, captured line by line."""

import time

import numpy as np
from systemds.context import SystemDSContext

a = np.array([[1.0, -2.0, 3.5], [4.0, 0.0, -6.0]])


def printed(context):
    # The systemds package collects lines in a thread.
    time.sleep(0.2)
    return context.get_stdout()


with SystemDSContext(capture_stdout=True) as sds:
    X = sds.from_numpy(a)
    nodes = {"matrix": X, "text": X.to_string(decimal=1, sep='" | "'), "double": X.sum(), "int": X.nRow()}
    nodes |= {
        "boolean": X.sum() > 0,
        "string": sds.scalar("  padded "),
        "small": sds.scalar(1e-5),
        "third": X.max() / 3,
    }
    results = {name: [node.print().compute(), printed(sds)] for name, node in nodes.items()}
    results["consumed"] = sds.get_stdout()
