"""Several prints and writes as one node."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from ferrodml.operator.operation_node import OperationNode

if TYPE_CHECKING:
    from ferrodml.context import SystemDSContext


class Combine(OperationNode):
    """Runs nodes that have no result in one script, in order, so that what they share is computed once."""

    def __init__(
        self, sds_context: SystemDSContext, func: str = "", unnamed_input_nodes: Iterable[OperationNode] | None = None
    ) -> None:
        super().__init__(sds_context, func)
        self.unnamed_input_nodes = list(unnamed_input_nodes or ())
        for node in self.unnamed_input_nodes:
            if not isinstance(node, OperationNode) or node._result_count:
                raise ValueError(f"only nodes without a result, such as prints and writes, combine; {node} is not one")

    def code_line(self, var_name: str, unnamed_input_vars: Sequence[str], named_input_vars: Mapping[str, str]) -> str:
        return ""

    def __str__(self) -> str:
        return "Combine"
