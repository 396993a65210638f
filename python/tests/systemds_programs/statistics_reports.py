"""Capturing and taking statistics."""

from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    node = sds.seq(9).exp()
    node.compute()
    results = {"off": sds.get_stats()}
    with sds.capture_stats_context():
        node.compute()
        node.compute()
    node.compute()
    report = sds.take_stats()
    results["reports"] = [report.count(text) for text in ("SystemDS Statistics:", "Total execution time:")]
    results["names the operation"] = "exp" in report.split("Heavy hitter instructions:")[1]
    results["taken"] = sds.get_stats()
    sds.capture_stats()
    node.compute()
    results["on"] = bool(sds.get_stats())
    sds.clear_stats()
    results["cleared"] = sds.get_stats()
