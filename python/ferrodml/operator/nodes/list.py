"""The lazy list."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ferrodml.operator.nodes.list_access import ListAccess
from ferrodml.operator.operation_node import OperationNode

if TYPE_CHECKING:
    from ferrodml.context import SystemDSContext


class List(OperationNode):
    """A DML list that is yet to be computed. `compute()` gives a list, or a dict if the elements have names."""

    _result_count = 1

    def __init__(
        self,
        sds_context: SystemDSContext,
        func: str = "list",
        unnamed_input_nodes: Iterable[Any] | None = None,
        named_input_nodes: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(sds_context, func, unnamed_input_nodes, named_input_nodes)
        if func == "list" and self.unnamed_input_nodes and self.named_input_nodes:
            raise ValueError("either every element of a list has a name, or none has")

    def __getitem__(self, key: Any) -> Any:
        """An element, as the `systemds` package gives it.

        A list made in Python of unnamed elements acts as a Python list: it counts from 0 and gives the element itself.
        Any other takes a name or a position from 1, and gives a `ListAccess`.
        """
        if self._is_python_list() and not isinstance(key, OperationNode):
            return self.unnamed_input_nodes[key]
        return ListAccess(self.sds_context, self, key)

    def __iter__(self) -> Iterator[Any]:
        if not self._is_python_list():
            raise TypeError("the elements of this List are not known yet; call compute() first")
        return iter(self.unnamed_input_nodes)

    def _is_python_list(self) -> bool:
        return self.operation == "list" and not self.named_input_nodes
