"""Gives each function of `ferrodml.operator.algorithm` a module of its name, as the `systemds` package has."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from ferrodml.operator import _library


class _Importer:
    """Finds and fills those modules, which have no files."""

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, name = fullname.rpartition(".")
        if package != __name__ or name not in _library.names():
            return None
        return ModuleSpec(fullname, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__.rpartition(".")[2]
        setattr(module, name, _library.algorithm(name))


sys.meta_path.append(_Importer())
