"""Turns a graph of lazy nodes into a DML script, as the `systemds` package does."""

from ferrodml.script_building.dag import DAGNode
from ferrodml.script_building.script import DMLScript

__all__ = ["DAGNode", "DMLScript"]
