"""What a script raises and warns with."""

import sys
import warnings
from types import FrameType


class Error(RuntimeError):
    """A fault in a script or its data. `str()` gives the whole diagnostic, with the source line and the calls."""

    kind: str
    """What sort of fault it is, such as `"syntax"`, `"shape"` or `"stopped"`."""
    message: str
    """The fault in one sentence. After `stop(text)` it is that text."""
    help: str | None = None
    """The likely fix."""
    file: str | None = None
    line: int | None = None
    """Counted from 1, as `column` is."""
    column: int | None = None


class ScriptWarning(UserWarning):
    """Something in a script or its data that is allowed but probably not meant."""


def warn(text: str) -> None:
    """Issues a `ScriptWarning` at the line that called the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("ferrodml."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, ScriptWarning, stacklevel=level)


def within(place: str, error: TypeError | ValueError) -> TypeError | ValueError:
    """The same complaint about a value, with the place of that value before it."""
    return (TypeError if isinstance(error, TypeError) else ValueError)(f"{place}: {error}")
