"""What all lazy nodes have in common."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ferrodml import operator as nodes
from ferrodml.operator import _operands
from ferrodml.script_building import DAGNode, DMLScript
from ferrodml.script_building._text import checked_name

if TYPE_CHECKING:
    from ferrodml.context import SystemDSContext

Node = TypeVar("Node", bound="OperationNode")

_INFIX = {"+", "-", "*", "/", "^", "%*%", "%/%", "%%", "<", "<=", ">", ">=", "==", "!=", "&", "|"}


class OperationNode(DAGNode):
    """A call of a DML function or operator that has not run yet. This base class has no result, like `print`.

    A node never changes, and keeps no result: each `compute()` runs the whole graph that leads to it.
    """

    _result_count = 0
    # An expression with `{0}`, `{1}`, ... for the unnamed operands and `{named}` for the rest, where no plain call
    # will do. It never holds a user's text, but for checked names.
    _form: str | None = None
    # The text of the script that last computed the node.
    script_str: str | None = None

    def __init__(
        self,
        sds_context: SystemDSContext,
        operation: str,
        unnamed_input_nodes: Iterable[Any] | None = None,
        named_input_nodes: Mapping[str, Any] | None = None,
        local_data: Any = None,
    ) -> None:
        """A call of `operation` on the inputs, or, if there is `local_data`, that Python value."""
        self._local_data = local_data
        self.sds_context = sds_context
        self.operation = operation
        self.unnamed_input_nodes = [_operands.operand(sds_context, value) for value in unnamed_input_nodes or ()]
        self.named_input_nodes = _operands.named_operands(sds_context, named_input_nodes) if named_input_nodes else {}

    @classmethod
    def _from_form(cls: type[Node], context: SystemDSContext, form: str, /, *unnamed: Any, **named: Any) -> Node:
        node = cls(context, "", unnamed, named)
        node._form = form
        return node

    def compute(self, verbose: bool = False, lineage: bool = False) -> Any:
        """Runs the graph, and gives the node's value.

        A matrix comes as a 2-D float64 array, a frame as a DataFrame, several results as a list, and none as `None`.
        A node that only holds Python data gives that object back.

        Args:
            verbose: Prints the script first, and afterwards the lines that the context has captured.
            lineage: Gives a pair of the value and its lineage trace.

        Raises:
            ferrodml.Error: The script failed. It is a `RuntimeError`, and the context stays usable.
        """
        if self._local_data is not None:
            return (self._local_data, self.get_lineage_trace()) if lineage else self._local_data
        script = self._script()
        if verbose:
            print("SCRIPT:", script.dml_script, sep="\n")
        results, trace = script.execute_with_lineage() if lineage else (script.execute(), None)
        if verbose:
            for line in self.sds_context.get_stdout() + self.sds_context.get_stderr():
                print(line)
        value = self._value(list(results.values()))
        return (value, trace) if lineage else value

    def get_lineage_trace(self) -> Any:
        """Runs the graph, and gives the text that tells how the value was made, or a list with one for each result."""
        return self._script().get_lineage()

    def code_line(self, var_name: str, unnamed_input_vars: Sequence[str], named_input_vars: Mapping[str, str]) -> str:
        named = [f"{name}={variable}" for name, variable in named_input_vars.items()]
        if self._form is not None:
            expression = self._form.format(*unnamed_input_vars, named=", ".join(named))
        elif self.operation in _INFIX:
            expression = f" {self.operation} ".join(unnamed_input_vars)
        else:
            expression = f"{checked_name(self.operation)}({', '.join([*unnamed_input_vars, *named])})"
        return f"{self._target(var_name)}{expression};"

    def write(self, destination: str | os.PathLike[str], format: str = "binary", **kwargs: Any) -> OperationNode:
        """A node that stores this one in a file. The keywords are those of DML's `write`."""
        path = _operands.verbatim(self.sds_context, os.fspath(destination))
        options = _operands.options(self.sds_context, {"format": format, **kwargs})
        return OperationNode(self.sds_context, "write", [self, path], options)

    def print(self, **kwargs: Any) -> OperationNode:
        """A node that prints this one. Keywords are those of `to_string`."""
        printed = self._to_string(kwargs) if kwargs else self
        return OperationNode(self.sds_context, "print", [printed])

    def to_matrix(self) -> nodes.Matrix:
        """The value as a matrix."""
        return self._cast(nodes.Matrix, "as.matrix")

    def to_frame(self) -> nodes.Frame:
        """The value as a frame."""
        return self._cast(nodes.Frame, "as.frame")

    def to_scalar(self) -> nodes.Scalar:
        """The one cell or element as a scalar."""
        return self._cast(nodes.Scalar, "as.scalar")

    def __str__(self) -> str:
        return type(self).__name__.removesuffix("Node") + "Node"

    def _cast(self, kind: type[Node], function: str) -> Node:
        return self if isinstance(self, kind) else self._call(kind, function)

    def _call(self, kind: type[Node], function: str, /, *others: Any, **named: Any) -> Node:
        return kind(self.sds_context, function, [self, *others], named)

    def _to_string(self, options: Mapping[str, Any]) -> nodes.Scalar:
        return self._call(nodes.Scalar, "toString", **_operands.options(self.sds_context, options))

    def _to_numpy(self, dtype: Any, copy: bool | None) -> Any:
        if copy is False:
            raise ValueError("a node has no array to share until it is computed")
        (value,) = self._script().execute().values()
        return np.array(value, dtype) if copy else np.asarray(value, dtype)

    def _script(self) -> DMLScript:
        script = DMLScript(self.sds_context)
        script.build_code(self)
        self.script_str = script.dml_script
        return script

    def _result_variables(self, var_name: str) -> list[str]:
        return [var_name] * self._result_count

    def _target(self, var_name: str) -> str:
        return f"{var_name} = " if self._result_count else ""

    def _value(self, results: list[Any]) -> Any:
        return results[0] if results else None
