"""Lazy nodes with the interface of the `systemds` package. `compute()` runs the graph that leads to one."""

from ferrodml.operator import algorithm
from ferrodml.operator.nodes.combine import Combine
from ferrodml.operator.nodes.frame import Frame
from ferrodml.operator.nodes.list import List
from ferrodml.operator.nodes.list_access import ListAccess
from ferrodml.operator.nodes.matrix import Matrix
from ferrodml.operator.nodes.multi_return import MultiReturn
from ferrodml.operator.nodes.scalar import Scalar
from ferrodml.operator.nodes.source import Source
from ferrodml.operator.operation_node import OperationNode

__all__ = [
    "Combine",
    "Frame",
    "List",
    "ListAccess",
    "Matrix",
    "MultiReturn",
    "OperationNode",
    "Scalar",
    "Source",
    "algorithm",
]
