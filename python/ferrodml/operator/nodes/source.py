"""A file of DML functions as a Python object."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ferrodml._errors import Error
from ferrodml._functions import functions
from ferrodml.operator import _calls
from ferrodml.operator.operation_node import OperationNode
from ferrodml.script_building._text import quoted_path

if TYPE_CHECKING:
    from ferrodml.context import SystemDSContext


class Source(OperationNode):
    """Has a method for each function of a DML file, which gives the lazy node of a call."""

    def __init__(self, sds_context: SystemDSContext, path: str | os.PathLike[str], name: str) -> None:
        """`path` is a file, or a bundled one such as `nn/layers/relu.dml`. `name` is only for messages."""
        super().__init__(sds_context, "source")
        self._name = name
        is_file = os.path.exists(path)
        # The working folder may change before the script is compiled.
        self._path = (os.path.abspath(path) if is_file else os.fspath(path)).replace(os.sep, "/")
        self._quoted_path = quoted_path(self._path)
        # Sourcing the file again also reloads those that it sources in turn.
        self._load = object()
        try:
            found = functions(self._path)
        except Error:
            if is_file:
                raise
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self._path) from None
        for function in found.values():
            setattr(self, function.name, _calls.method(function, self))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        known = vars(self)
        raise AttributeError(f"the source `{known.get('_name')}`, {known.get('_path')}, has no function `{name}`")

    def compute(self, verbose: bool = False, lineage: bool = False) -> Any:
        """A source has no value. Call one of its functions, and compute that."""
        raise TypeError(f"the source `{self._name}` has no value; call one of its functions, and compute that")

    def code_line(self, var_name: str, unnamed_input_vars: Sequence[str], named_input_vars: Mapping[str, str]) -> str:
        return f"source({self._quoted_path}) as {var_name};"

    def _source_version(self) -> object:
        try:
            status = os.stat(self._path)
        except OSError:
            return self._load
        return self._load, status.st_mtime_ns, status.st_size
