"""Several writes and prints share one run."""

import time

from systemds.context import SystemDSContext

with SystemDSContext(capture_stdout=True) as sds:
    R = sds.rand(2, 2)
    both = sds.combine(R.write("once"), (R * 2).write("twice"), sds.scalar(1).print(), sds.scalar(2).print())
    results = {"value": both.compute(), "same draw": (sds.read("twice") / sds.read("once")).compute()}
    time.sleep(0.5)
    results["lines"] = [sds.get_stdout(1), sds.get_stdout(0), sds.get_stdout(5)]
