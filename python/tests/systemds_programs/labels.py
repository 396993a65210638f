"""The classes of nodes, and their labels."""

from systemds.context import SystemDSContext
from systemds.operator import Matrix, OperationNode

with SystemDSContext() as sds:
    X = sds.seq(3)
    nodes = [X, X.sum(), X.sum(0), X.to_frame(), X.svd(), sds.array(X), sds.read("l", data_type="list")[1]]
    nodes.append(sds.combine(X.print()))
    results = {"labels": [str(node) for node in nodes], "classes": [type(node).__name__ for node in nodes]}
    results["all are operations"] = all(isinstance(node, OperationNode) for node in nodes)
    results["made by hand"] = Matrix(sds, "removeEmpty", named_input_nodes={"target": X, "margin": '"rows"'}).compute()
