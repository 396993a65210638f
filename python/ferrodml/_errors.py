"""What a script raises and warns with."""


class Error(RuntimeError):
    """A fault in a script or its data. `str()` gives the whole diagnostic, with the source line and the calls."""

    kind: str
    """What sort of fault it is, such as `"syntax"`, `"shape"` or `"stopped"`."""
    message: str
    """The fault in one sentence. After `stop(text)` it is that text."""
    help: str | None
    """The likely fix."""
    file: str | None
    line: int | None
    """Counted from 1, as `column` is."""
    column: int | None


class ScriptWarning(UserWarning):
    """Something in a script or its data that is allowed but probably not meant."""
