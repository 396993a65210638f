"""Builds and runs the script of a graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ferrodml.script_building._text import checked_name
from ferrodml.script_building.dag import DAGNode

if TYPE_CHECKING:
    from ferrodml.context import SystemDSContext


class DMLScript:
    """A script, made of lines of DML and of graphs of nodes.

    The text holds only the shape of a graph. Every number, string and table in it is an input, so graphs that differ
    in their data share one compiled script.
    """

    def __init__(self, context: SystemDSContext) -> None:
        self.sds_context = context
        self.dml_script = ""
        self.inputs: dict[str, Any] = {}
        self.out_var_name: list[str] = []
        self._variable_count = 0
        # Tells this script from one of the same text whose sourced files have other contents.
        self._source_versions: list[object] = []

    def add_code(self, code: str) -> None:
        """Appends DML."""
        self.dml_script += code + "\n"

    def add_input_from_python(self, var_name: str, input_var: Any) -> None:
        """Sets a variable before the first statement, to a Python value or that of a node made from one."""
        self.inputs[checked_name(var_name)] = input_var._local_data if isinstance(input_var, DAGNode) else input_var

    def build_code(self, dag_root: DAGNode) -> None:
        """Appends the DML that computes a node, and adds the variables of its results to `out_var_name`."""
        variables: dict[int, str] = {}
        lines = []
        pending: list[Any] = [dag_root]
        while pending:
            node = pending.pop()
            if id(node) in variables:
                continue
            if not isinstance(node, DAGNode) or node._local_data is not None:
                variables[id(node)] = name = self._new_variable()
                self.inputs[name] = node._local_data if isinstance(node, DAGNode) else node
                continue
            unnamed, named = node.unnamed_input_nodes, node.named_input_nodes
            if missing := [operand for operand in (*unnamed, *named.values()) if id(operand) not in variables]:
                pending += [node, *reversed(missing)]
                continue
            variables[id(node)] = name = self._new_variable()
            unnamed_variables = [variables[id(operand)] for operand in unnamed]
            named_variables = {key: variables[id(operand)] for key, operand in named.items()}
            lines.append(node.code_line(name, unnamed_variables, named_variables))
            if version := node._source_version():
                self._source_versions.append(version)
        self.dml_script += "".join([line + "\n" for line in lines if line])
        self.out_var_name += dag_root._result_variables(variables[id(dag_root)])

    def execute(self) -> dict[str, Any]:
        """Runs the script, and gives the variables of `out_var_name` by name."""
        return self._run(self.dml_script, self.out_var_name)

    def execute_with_lineage(self) -> tuple[dict[str, Any], str | list[str]]:
        """As `execute`, with the lineage trace of the one result, or a list with that of each."""
        traced = {f"{name}_lineage": name for name in self.out_var_name}
        lines = "".join(f"{trace} = lineage({name});\n" for trace, name in traced.items())
        results = self._run(self.dml_script + lines, [*self.out_var_name, *traced])
        traces = [results.pop(trace) for trace in traced]
        return results, traces[0] if len(traces) == 1 else traces

    def get_lineage(self) -> str | list[str]:
        """Runs the script, and gives only the traces of `execute_with_lineage`."""
        return self.execute_with_lineage()[1]

    def clear(self, dag_root: DAGNode) -> None:
        """Does nothing, since building a script leaves no state in the nodes."""

    def _new_variable(self) -> str:
        self._variable_count += 1
        return f"V{self._variable_count - 1}"

    def _run(self, text: str, outputs: list[str]) -> dict[str, Any]:
        return self.sds_context._run(text, self.inputs, tuple(outputs), tuple(self._source_versions))
