"""The node that reads a file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ferrodml.operator import Frame, List, Matrix, OperationNode, Scalar, _operands
from ferrodml.script_building._text import unquoted

if TYPE_CHECKING:
    from ferrodml.context import SystemDSContext

_KINDS: dict[str, type[OperationNode]] = {"matrix": Matrix, "frame": Frame, "scalar": Scalar, "list": List}


def read(context: SystemDSContext, path: str, options: dict[str, Any]) -> OperationNode:
    """See `SystemDSContext.read`."""
    described = _data_type_on_file(path)
    data_type = unquoted(described or options.get("data_type", "matrix")).lower()
    if data_type not in _KINDS:
        raise ValueError(f"data_type must be one of {', '.join(_KINDS)}, but is {data_type!r} for {path}")
    options["data_type"] = data_type
    if isinstance(options.get("value_type"), str):
        options["value_type"] = options["value_type"].lower()
    if data_type == "frame" and not described and "format" not in options and path.endswith(".csv"):
        options.setdefault("header", True)
    if isinstance(missing := options.get("naStrings"), list | tuple):
        options["naStrings"] = [_operands.verbatim(context, str(cell)) for cell in missing]
    return _KINDS[data_type](context, "read", [_operands.verbatim(context, path)], _operands.options(context, options))


def _data_type_on_file(path: str) -> str | None:
    # Importing it at the top would delay the first result of every program.
    import json

    try:
        with open(path + ".mtd", "rb") as file:
            data_type = json.load(file)["data_type"]
    except (OSError, ValueError, LookupError, TypeError):
        # The engine reads the file again, and reports what is wrong with it.
        return None
    return str(data_type)
