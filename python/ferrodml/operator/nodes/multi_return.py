"""The lazy call with several results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ferrodml.operator.operation_node import OperationNode

if TYPE_CHECKING:
    from ferrodml.context import SystemDSContext


class MultiReturn(OperationNode):
    """The results of one call. It unpacks into nodes, which share that call within one `compute()`."""

    def __init__(
        self,
        sds_context: SystemDSContext,
        operation: str,
        output_nodes: Iterable[Any],
        unnamed_input_nodes: Iterable[Any] | None = None,
        named_input_nodes: Mapping[str, Any] | None = None,
    ) -> None:
        """`output_nodes` has a blank node for each result, such as `Matrix(sds_context, "")`, which gives its kind."""
        super().__init__(sds_context, operation, unnamed_input_nodes, named_input_nodes)
        self._outputs = list(output_nodes)
        self._result_count = len(self._outputs)

    def __len__(self) -> int:
        return self._result_count

    def __getitem__(self, key: int | slice) -> Any:
        places = range(self._result_count)[key]
        return self._result(places) if isinstance(places, int) else [self._result(place) for place in places]

    def __iter__(self) -> Iterator[Any]:
        return map(self._result, range(self._result_count))

    def _result(self, place: int) -> Any:
        output = self._outputs[place]
        if not isinstance(output, OperationNode) or output.operation or output._form or output.is_python_local_data:
            return output
        result = output._from_form(self.sds_context, f"{{0}}_{place}")
        result.unnamed_input_nodes = [self]
        return result

    def _result_variables(self, var_name: str) -> list[str]:
        return [f"{var_name}_{place}" for place in range(self._result_count)]

    def _target(self, var_name: str) -> str:
        return f"[{', '.join(self._result_variables(var_name))}] = "

    def _value(self, results: list[Any]) -> Any:
        return results
