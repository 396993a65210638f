"""Compiling and running scripts."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ferrodml._settings import Settings

Listener = Callable[[str], object]


class Script:
    """A compiled script, which `compile` makes. It can run any number of times, from many threads at once."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        seed: int | None = None,
        sparse: bool | Collection[str] | None = None,
        on_print: Listener | None = None,
        on_warning: Listener | None = None,
        on_statistics: Listener | None = None,
    ) -> dict[str, Any]:
        """Runs the script on a value for each input, and gives the outputs by name, in their order.

        Args:
            inputs: Arrays, sparse matrices, pandas or Arrow tables, scalars, lists and dicts. None is ever changed.
            seed: Makes every draw that the script leaves unseeded repeatable.
            sparse: Which outputs give their matrices as `scipy.sparse.csr_array`: all, none, or those named.
                By default a matrix that is mostly zeros does if an input is sparse, or if it is huge.
            on_print: Takes the text of each `print`, without the last line end, in place of `sys.stdout`.
            on_warning: Takes each warning, in place of `warnings.warn`.
            on_statistics: Takes the report of `--stats` when the run ends.

        Raises:
            Error: The script failed.
            TypeError, ValueError: An input is missing, or has no counterpart in DML.
        """
        raise NotImplementedError

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        """`script(X=x)` is `script.run({"X": x})`."""
        return self.run(inputs)

    def explain(self) -> str:
        """The optimized program, as `--explain` shows it."""
        raise NotImplementedError


def compile(
    text: str | os.PathLike[str],
    inputs: Iterable[str] = (),
    outputs: Iterable[str] = (),
    *,
    args: Mapping[str, bool | int | float | str] | None = None,
    on_warning: Listener | None = None,
    **settings: Unpack[Settings],
) -> Script:
    """Compiles a script once, to run it many times.

    Args:
        text: The script, or the `pathlib.Path` of its file.
        inputs: The variables that each run sets before the first statement.
        outputs: The variables that each run gives back.
        args: The values of `$name` in the script.
        on_warning: Takes each warning of the compiler, in place of `warnings.warn`.
        settings: See `Settings`.

    Raises:
        Error: The script is not valid.
    """
    raise NotImplementedError


def run(
    text: str | os.PathLike[str],
    inputs: Mapping[str, Any] | None = None,
    outputs: Iterable[str] = (),
    *,
    args: Mapping[str, bool | int | float | str] | None = None,
    seed: int | None = None,
    sparse: bool | Collection[str] | None = None,
    on_print: Listener | None = None,
    on_warning: Listener | None = None,
    on_statistics: Listener | None = None,
    **settings: Unpack[Settings],
) -> dict[str, Any]:
    """Compiles a script and runs it once. `compile` and `Script.run` describe the arguments."""
    script = compile(text, inputs or (), outputs, args=args, on_warning=on_warning, **settings)
    return script.run(
        inputs, seed=seed, sparse=sparse, on_print=on_print, on_warning=on_warning, on_statistics=on_statistics
    )
