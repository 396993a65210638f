"""Compiling and running scripts."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ferrodml import _native, _settings
from ferrodml._errors import warn

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ferrodml._native import Plain
    from ferrodml._settings import Settings

Listener = Callable[[str], object]
Tables = Literal["pandas", "polars", "arrow"]

_PICKLE_VERSION = 1


class _Recipe(NamedTuple):
    """All that it takes to compile a script again, in another process."""

    text: str
    file: str | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    args: list[tuple[str, Plain]]
    seed: int | None
    settings: dict[str, Any]


class Script:
    """A compiled script, which `compile` makes. It can run any number of times, from many threads at once."""

    def __init__(self, recipe: _Recipe) -> None:
        # These import NumPy, which the command line does without.
        from ferrodml._inputs import Inputs
        from ferrodml._outputs import Outputs

        self._converters = (Inputs, Outputs)
        self._recipe = recipe
        self._input_set = frozenset(recipe.inputs)
        self._compile()

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the variables that each run sets."""
        return self._recipe.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the variables that each run gives back."""
        return self._recipe.outputs

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        seed: int | None = None,
        sparse: bool | Collection[str] | None = None,
        tables: Tables | None = None,
        on_print: Listener | None = None,
        on_warning: Listener | None = None,
        on_statistics: Listener | None = None,
    ) -> dict[str, Any]:
        """Runs the script on a value for each input, and gives the outputs by name, in their order.

        Args:
            inputs: Arrays, sparse matrices, tables, scalars, lists and dicts. They are only read. A table of numbers
                is a matrix if the script uses it as one.
            seed: Replaces that of `compile` for this run.
            sparse: Which outputs give their matrices as `scipy.sparse.csr_array`: all, none, or those named.
                By default a matrix that is mostly zeros does if an input is sparse, or if it is huge.
            tables: The library whose tables frames become. By default that of the inputs, or else pandas.
            on_print: Takes the text of each `print`, without the last line end, in place of `sys.stdout`.
            on_warning: Takes each warning, in place of `warnings.warn`.
            on_statistics: Takes the report of `--stats` when the run ends.

        Raises:
            Error: The script failed.
            TypeError, ValueError: An input is missing, or has no counterpart in DML.
        """
        recipe, (make_inputs, make_outputs) = self._recipe, self._converters
        inputs = {} if inputs is None else inputs
        if type(inputs) is not dict or inputs.keys() != self._input_set:
            self._check_inputs(inputs)
        given = make_inputs(self._matrix_inputs)
        results = make_outputs(given, recipe.outputs, sparse, tables)
        seed = recipe.seed if seed is None else _checked_seed(seed)
        request = (
            seed,
            print if on_print is None else on_print,
            warn if on_warning is None else on_warning,
            on_statistics,
        )
        values = self._compiled().run([given.convert(name, inputs[name]) for name in recipe.inputs], request)
        return {name: results.convert(name, value) for name, value in zip(recipe.outputs, values, strict=True)}

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        """`script(X=x)` is `script.run({"X": x})`."""
        return self.run(inputs)

    def explain(self) -> str:
        """The optimized program, as `--explain` shows it."""
        return self._compiled().explain()

    def __repr__(self) -> str:
        return f"<ferrodml.Script inputs={self.inputs} outputs={self.outputs}>"

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return _PICKLE_VERSION, self._recipe._asdict()

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        version, fields = state
        if version != _PICKLE_VERSION:
            raise ValueError("this script was pickled by a newer version of ferrodml")
        Script.__init__(self, _Recipe(**fields))

    def _compile(self) -> None:
        text, file, inputs, outputs, args, _, settings = self._recipe
        self._program = _settings.engine(**settings).compile(text, file, inputs, outputs, args)
        self._matrix_inputs = frozenset(self._program.matrix_inputs)
        self._forks = _settings.forks

    def _compiled(self) -> _native.Script:
        if self._forks != _settings.forks:
            self._compile()
        return self._program

    def _check_inputs(self, inputs: Mapping[str, Any]) -> None:
        given = _names_in(inputs)
        for name in given:
            if name not in self._input_set:
                known = ", ".join(f"`{own}`" for own in self.inputs) or "none"
                raise TypeError(f"the script has no input `{name}`; it has {known}")
        for name in self.inputs:
            if name not in given:
                raise TypeError(f"the script needs a value for its input `{name}`")


def compile(
    text: str | os.PathLike[str],
    inputs: Iterable[str] = (),
    outputs: Iterable[str] = (),
    *,
    args: Mapping[str, bool | int | float | str] | None = None,
    seed: int | None = None,
    on_warning: Listener | None = None,
    **settings: Unpack[Settings],
) -> Script:
    """Compiles a script once, to run it many times.

    Args:
        text: The script, or the `pathlib.Path` of its file.
        inputs: The variables that each run sets before the first statement. `X = read(...)` of one reads no file.
        outputs: The variables that each run gives back. `write(Y, ...)` of one writes no file.
        args: The values of `$name` in the script.
        seed: Makes every draw that the script leaves unseeded the same in each run.
        on_warning: Takes each warning of the compiler, in place of `warnings.warn`.
        settings: See `Settings`.

    Raises:
        Error: The script is not valid.
    """
    from ferrodml._inputs import scalar

    text, file = _text_and_file(text)
    constants: list[tuple[str, Plain]] = [(str(name), scalar(value)) for name, value in (args or {}).items()]
    seed = _checked_seed(seed)
    script = Script(_Recipe(text, file, _names(inputs), _names(outputs), constants, seed, _settings.checked(settings)))
    for warning in (*_settings.engine(**script._recipe.settings).warnings, *script._program.warnings):
        (warn if on_warning is None else on_warning)(warning)
    return script


def run(
    text: str | os.PathLike[str],
    inputs: Mapping[str, Any] | None = None,
    outputs: Iterable[str] = (),
    *,
    args: Mapping[str, bool | int | float | str] | None = None,
    seed: int | None = None,
    sparse: bool | Collection[str] | None = None,
    tables: Tables | None = None,
    on_print: Listener | None = None,
    on_warning: Listener | None = None,
    on_statistics: Listener | None = None,
    **settings: Unpack[Settings],
) -> dict[str, Any]:
    """Compiles a script and runs it once. `compile` and `Script.run` describe the arguments."""
    names = () if inputs is None else _names_in(inputs)
    return compile(text, names, outputs, args=args, seed=seed, on_warning=on_warning, **settings).run(
        inputs, sparse=sparse, tables=tables, on_print=on_print, on_warning=on_warning, on_statistics=on_statistics
    )


def _text_and_file(script: str | os.PathLike[str]) -> tuple[str, str | None]:
    if isinstance(script, os.PathLike):
        with open(script, encoding="utf-8-sig", errors="replace", newline="") as stream:
            return stream.read(), os.fsdecode(script)
    if not isinstance(script, str):
        raise TypeError(f"a script is a string or a pathlib.Path, not a value of type {type(script).__name__}")
    if script.endswith(".dml") and os.path.isfile(script):
        raise ValueError(f"a string is the text of a script; to run that file, pass pathlib.Path({script!r})")
    return script, None


def _names(names: Iterable[str]) -> tuple[str, ...]:
    distinct = (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))
    for name in distinct:
        if not isinstance(name, str):
            raise TypeError(f"the name of a variable is a string, and {name!r} is not")
    return distinct


def _names_in(inputs: Mapping[str, Any]) -> Collection[str]:
    if not isinstance(inputs, Mapping):
        raise TypeError(f"inputs must be a dict from names to values, not a value of type {type(inputs).__name__}")
    return inputs.keys()


def _checked_seed(seed: int | None) -> int | None:
    if seed is None:
        return None
    if not hasattr(seed, "__index__"):
        raise TypeError(f"a seed is an int, and {seed!r} is not")
    # Any int will do, such as the 128 bits that NumPy suggests.
    return (int(seed) + 2**63) % 2**64 - 2**63
