"""The functions of the DML library, such as `lm` and `kmeans`, as lazy calls.

Each is made from its DML signature when first used, and `help()` shows its manual entry. Required parameters go by
position or name, and the others by name. One result gives a node, and several a `MultiReturn`.
"""

from collections.abc import Callable
from typing import Any


def __getattr__(name: str) -> Callable[..., Any]:
    if name.startswith("_") and name != "__all__":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ferrodml.operator import _library

    if name == "__all__":
        return _library.names()  # type: ignore[return-value]
    if name not in _library.names():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _library.algorithm(name)


def __dir__() -> list[str]:
    from ferrodml.operator import _library

    return _library.names()
