"""The lazy frame."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ferrodml.operator import _operands
from ferrodml.operator.nodes._grid import Grid
from ferrodml.operator.nodes.matrix import Matrix
from ferrodml.operator.nodes.multi_return import MultiReturn
from ferrodml.operator.nodes.scalar import Scalar

Spec = Scalar | str | Mapping[str, Any]


class Frame(Grid):
    """A table of named and typed columns that is yet to be computed."""

    def transform_encode(self, spec: Spec) -> MultiReturn:
        """The frame encoded as a matrix, and the metadata frame that records how. `spec` is JSON, or a dict."""
        results = [Matrix(self.sds_context, ""), Frame(self.sds_context, "")]
        return MultiReturn(self.sds_context, "transformencode", results, None, {"target": self, "spec": _json(spec)})

    def transform_apply(self, spec: Spec, meta: Frame) -> Matrix:
        """The frame encoded with the spec and the metadata of an earlier `transform_encode`."""
        return Matrix(self.sds_context, "transformapply", None, {"target": self, "spec": _json(spec), "meta": meta})

    def replace(self, pattern: Any, replacement: Any) -> Frame:
        """The frame with `replacement` in each cell that equals `pattern`. Quotes in either are part of the text."""
        options = {"target": self, "pattern": self._cell(pattern), "replacement": self._cell(replacement)}
        return Frame(self.sds_context, "replace", None, options)

    def to_string(self, **kwargs: Any) -> Scalar:
        """The frame as text. The keywords are those of DML's `toString`."""
        return self._to_string(kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Computes the node for NumPy."""
        return self._to_numpy(dtype, copy)

    def _cell(self, value: Any) -> Scalar:
        return value if isinstance(value, Scalar) else _operands.verbatim(self.sds_context, str(value))


def _json(spec: Spec) -> Scalar | str:
    # Importing it at the top would delay the first result of every program.
    import json

    return json.dumps(dict(spec)) if isinstance(spec, Mapping) else spec
