"""Runs DML, the language of Apache SystemDS, on NumPy, SciPy, pandas, Polars and Arrow data.

>>> import ferrodml
>>> ferrodml.run("total = sum(seq(1, n))", inputs={"n": 4}, outputs=["total"])
{'total': 10.0}
"""

import importlib
from types import ModuleType
from typing import Any

from ferrodml._errors import Error, ScriptWarning
from ferrodml._functions import Function, Parameter, functions
from ferrodml._native import VERSION as _VERSION
from ferrodml._script import Script, compile, run
from ferrodml._settings import Settings

__all__ = ["Error", "Function", "Parameter", "Script", "ScriptWarning", "Settings", "compile", "functions", "run"]
__version__ = _VERSION

# Tracebacks and pickles then use the public names.
for _public in (Error, Function, Parameter, Script, ScriptWarning):
    _public.__module__ = __name__


def __getattr__(name: str) -> ModuleType:
    # `import systemds` gives these too. They are loaded on demand, since they need NumPy, as `sklearn` needs more.
    if name not in ("context", "operator", "script_building", "sklearn"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext ferrodml` calls this, to add the `%%dml` magic."""
    from ferrodml._magic import DML

    shell.register_magics(DML)
