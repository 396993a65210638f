"""Calling the functions of a DML text from Python."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ferrodml import _functions, _script
from ferrodml._functions import Function
from ferrodml._script import Script


class Module(NamedTuple):
    """A text that defines functions, the file that it came from, and the threads of a call unless it takes all."""

    text: str
    file: str | None = None
    threads: int | None = None

    def function(self, name: str) -> Function:
        """The text's function of that name, or else the library's."""
        if function := _own_functions(self).get(name) or _library().get(name):
            return function
        raise ValueError(f"neither the source nor the library has a function named {name!r}")

    def call(
        self, name: str, arguments: Mapping[str, Any], *, sparse: Collection[str] = (), seed: int | None = None
    ) -> dict[str, Any]:
        """The results of a function by name. Their matrices are dense, except in those that `sparse` names."""
        script = _calling(self, name, tuple(arguments))
        outputs = dict(zip((result.name for result in self.function(name).results), script.outputs, strict=True))
        inputs = dict(zip(script.inputs, arguments.values(), strict=True))
        results = script.run(inputs, sparse=[outputs[result] for result in sparse], seed=seed)
        return {result: results[output] for result, output in outputs.items()}


@functools.cache
def bundled(name: str, threads: int | None = None) -> Module:
    """One of the DML files beside this one."""
    path = Path(__file__).with_name(f"{name}.dml")
    return Module(path.read_text(encoding="utf-8"), str(path), threads)


@functools.cache
def _library() -> dict[str, Function]:
    return _functions.functions()


@functools.lru_cache(maxsize=64)
def _own_functions(module: Module) -> dict[str, Function]:
    return _functions.by_name(_compile(module, "", (), ())._program.functions())


@functools.lru_cache(maxsize=64)
def _calling(module: Module, name: str, parameters: tuple[str, ...]) -> Script:
    """The module with a call after it. Only names that the parser has found go into the text; values are inputs."""
    function = module.function(name)
    known = [parameter.name for parameter in function.parameters]
    for parameter in parameters:
        if parameter not in known:
            raise ValueError(f"`{name}` has no parameter {parameter!r}; it has {', '.join(known)}")
    inputs = tuple(f"given_{parameter}" for parameter in parameters)
    outputs = tuple(f"result_{result.name}" for result in function.results)
    arguments = ", ".join(f"{parameter}={given}" for parameter, given in zip(parameters, inputs, strict=True))
    # Without a statement before it, the bracket could index the module's last name.
    call = f"\nis_called = TRUE; [{', '.join(outputs)}] = {function.name}({arguments})\n"
    return _compile(module, call, inputs, outputs)


def _compile(module: Module, ending: str, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> Script:
    settings = {} if module.threads is None else {"threads": module.threads}
    return Script(_script._Recipe(module.text + ending, module.file, inputs, outputs, [], None, settings))
