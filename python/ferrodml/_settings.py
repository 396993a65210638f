"""The settings of an engine."""

import os
from typing import TypedDict


class Settings(TypedDict, total=False):
    """The keywords of `run` and `compile` that choose the engine. Scripts with equal settings share one."""

    threads: int | None
    """By default, one for each core."""
    library: str | os.PathLike[str] | None
    """The `scripts` folder of a SystemDS installation, whose functions then come before the bundled ones."""
