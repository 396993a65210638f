"""The signatures and manual entries of DML functions."""

import os
from typing import TYPE_CHECKING, NamedTuple

from ferrodml import _settings

if TYPE_CHECKING:
    from ferrodml._native import Described


class Parameter(NamedTuple):
    """A parameter or a result of a DML function."""

    name: str
    type: str
    """`matrix`, `frame`, `list`, `int`, `double`, `boolean`, `string`, or `scalar` for any of the last four."""
    default: str | None
    """A DML expression, or `None` if the argument is required."""


class Function(NamedTuple):
    """A function that is written in DML."""

    name: str
    parameters: tuple[Parameter, ...]
    results: tuple[Parameter, ...]
    doc: str


def functions(file: str | os.PathLike[str] | None = None) -> dict[str, Function]:
    """The functions of the bundled library by name, or those of `file`, which is found as `source()` finds it.

    Of a function that has one form for matrices and another for frames, it gives the first.
    """
    return by_name(_settings.engine().functions(None if file is None else os.fspath(file)))


def by_name(described: list["Described"]) -> dict[str, Function]:
    """The functions that the extension describes, without the later forms of a name."""
    found: dict[str, Function] = {}
    for name, parameters, results, doc in described:
        function = Function(name, tuple(map(Parameter._make, parameters)), tuple(map(Parameter._make, results)), doc)
        found.setdefault(name, function)
    return found
