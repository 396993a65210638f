"""The signatures and manual entries of DML functions."""

import os
from typing import NamedTuple


class Parameter(NamedTuple):
    """A parameter or a result of a DML function."""

    name: str
    type: str
    """As the function declares it, such as `Matrix[Double]` or `int`."""
    default: str | None
    """A DML expression, or `None` if the argument is required."""


class Function(NamedTuple):
    """A function that is written in DML."""

    name: str
    parameters: tuple[Parameter, ...]
    results: tuple[Parameter, ...]
    doc: str


def functions(file: str | os.PathLike[str] | None = None) -> dict[str, Function]:
    """The functions of the bundled library by name, or those of `file`, which is found as `source()` finds it."""
    raise NotImplementedError
