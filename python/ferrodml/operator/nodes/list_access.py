"""The lazy element of a list."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ferrodml import operator as nodes
from ferrodml.operator import _operands
from ferrodml.operator.operation_node import OperationNode

if TYPE_CHECKING:
    from ferrodml.context import SystemDSContext


class ListAccess(OperationNode):
    """An element of a list, whose kind is not known until the script runs."""

    _result_count = 1
    _form = "{0}[{1}]"

    def __init__(self, sds_context: SystemDSContext, list_source: nodes.List, key: Any) -> None:
        super().__init__(sds_context, "", [list_source, _operands.text(sds_context, key)])

    def as_matrix(self) -> nodes.Matrix:
        """The element, which is a matrix."""
        return self.to_matrix()

    def as_frame(self) -> nodes.Frame:
        """The element, which is a frame."""
        return self.to_frame()

    def as_scalar(self) -> nodes.Scalar:
        """The element, which is a scalar."""
        return self.to_scalar()

    def as_list(self) -> nodes.List:
        """The element, which is a list."""
        return self._call(nodes.List, "as.list")

    def _value(self, results: list[Any]) -> Any:
        # Indexing a DML list gives a list of one.
        (element,) = results[0].values() if isinstance(results[0], dict) else results[0]
        return element
