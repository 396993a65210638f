"""Constant matrices and sequences."""

from systemds.context import SystemDSContext

with SystemDSContext() as sds:
    nodes = {"full": sds.full((2, 3), 4.5), "zeros": sds.full((2, 2), 0), "from text": sds.full((2, 2), '"1 2 3 4"')}
    nodes |= {"to": sds.seq(3), "from, to": sds.seq(2, 5), "step": sds.seq(0, 1, 0.25), "down": sds.seq(5, 1, -2)}
    nodes["sized by nodes"] = sds.full((nodes["to"].nRow(), 1), nodes["full"].sum())
    results = {name: node.compute() for name, node in nodes.items()}
