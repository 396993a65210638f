"""What the script builder needs of a node."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any


class DAGNode:
    """A step of a lazy computation: data from Python, or a line of DML over other nodes and scalars."""

    unnamed_input_nodes: Sequence[Any]
    named_input_nodes: Mapping[str, Any]
    _local_data: Any = None

    @property
    def is_python_local_data(self) -> bool:
        """Whether the node stands for a Python value, with no operation."""
        return self._local_data is not None

    def code_line(self, var_name: str, unnamed_input_vars: Sequence[str], named_input_vars: Mapping[str, str]) -> str:
        """The DML that sets `var_name`, given the variables that hold the node's operands."""
        raise NotImplementedError

    def _result_variables(self, var_name: str) -> list[str]:
        """The variables that `code_line` sets."""
        return [var_name]

    def _source_version(self) -> object:
        """If the line loads a file, something hashable that changes when the file does."""
        return None
