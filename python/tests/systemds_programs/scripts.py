"""Building a script by hand."""

import time

from systemds.context import SystemDSContext
from systemds.script_building import DMLScript

with SystemDSContext(capture_stdout=True) as sds:
    script = DMLScript(sds)
    script.add_code("for (i in 1:2) print(i * 1.5)")
    script.build_code(sds.seq(4).sum().print())
    script.execute()
    time.sleep(0.5)
    results = {"lines": sds.get_stdout(), "start": script.dml_script.splitlines()[0]}
