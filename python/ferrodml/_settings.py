"""The settings of an engine, and the engines that are kept for them."""

import atexit
import functools
import os
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from ferrodml import _native


class Settings(TypedDict, total=False):
    """The keywords of `run` and `compile` that choose the engine. Scripts with equal settings share one.

    `None` stands for the default.
    """

    threads: int | None
    """How many a run uses. By default, one for each core."""
    library: str | os.PathLike[str] | None
    """The `scripts` folder of a SystemDS installation, whose functions then come before the bundled ones."""
    memory: int | str | None
    """The budget of all runs together, in bytes or as `"8G"`. What does not fit goes to disk."""
    temp_dir: str | os.PathLike[str] | None
    """The folder for what does not fit in memory."""
    cache: str | os.PathLike[str] | None
    """A folder that keeps costly results for later runs, also of other processes."""
    cache_size: int | str | None
    """The most that the `cache` may hold, in bytes or as `"8G"`."""
    spark: str | None
    """The master of a Spark cluster, such as `"spark://host:7077"`, for what does not fit in `memory`."""
    spark_conf: Mapping[str, str | int | float] | None
    """Spark's properties, such as `{"spark.executor.memory": "8g"}`."""
    execution: Literal["singlenode", "hybrid", "spark"] | None
    """Whether Spark is forbidden, used where it is needed, which is the default, or forced."""
    lineage: bool | None
    """Whether `write` stores how its value was made, in `FILE.lineage`."""
    gpu: bool | Literal["force"] | None
    """Whether costly work, or all that can, runs on an NVIDIA GPU. This is experimental, and has not run on a GPU."""
    gpu_memory: int | str | None
    """The most that matrices take on the GPU, in bytes or as `"8G"`."""
    keys: str | os.PathLike[str] | None
    """The folder of the keys for federated sites. By default, that which `ferrodml trust` uses."""
    opt_level: int | None
    """0 runs a script as it is written, 1 plans memory, and 2, the default, also rewrites and fuses."""


_FOLDERS = {"library", "temp_dir", "cache", "keys"}

forks = 0
"""How many forks lie between the first process and this one. An engine serves only the process that made it."""


def checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that are not defaults, in a form that means the same in any working directory."""
    for name in settings.keys() - Settings.__annotations__.keys():
        raise TypeError(
            f"`{name}` is neither a parameter nor one of the settings: {', '.join(Settings.__annotations__)}"
        )
    given = {name: value for name, value in sorted(settings.items()) if value is not None}
    if "spark_conf" in given:
        # Settings are the key of an engine, so they must be hashable.
        given["spark_conf"] = tuple(sorted((key, str(value)) for key, value in dict(given["spark_conf"]).items()))
    return {name: os.path.abspath(value) if name in _FOLDERS else value for name, value in given.items()}


@functools.lru_cache(maxsize=8, typed=True)
def engine(**settings: Any) -> _native.Engine:
    """The engine for `checked` settings. Keeping it keeps its threads, its buffers and its results for reuse."""
    return _native.Engine(list(settings.items()))


def _note_fork() -> None:
    global forks
    forks += 1
    engine.cache_clear()


os.register_at_fork(after_in_child=_note_fork)
# An engine removes its files when it is dropped.
atexit.register(engine.cache_clear)
