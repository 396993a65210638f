"""The `%%dml` cell magic. The notebook holds the variables, and a session of the engine the functions."""

from __future__ import annotations

import re
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand
from traitlets import Dict, observe

from ferrodml import _native, _settings
from ferrodml._errors import Error, warn
from ferrodml._inputs import Inputs
from ferrodml._outputs import Outputs

# Comments and strings are matched so that the words in them are passed over.
_NAMES = re.compile(r"""\#[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\b([A-Za-z]\w*)""", re.DOTALL)


@magics_class
class DML(Magics):
    """Runs DML in a notebook."""

    settings = Dict(help="The keywords of `ferrodml.Settings`. Changing them forgets the cells' functions.").tag(
        config=True
    )
    shell: Any
    _session: _native.Session | None = None

    @no_var_expand
    @cell_magic
    def dml(self, line: str, cell: str) -> Any:
        """Run the cell as DML.

        It reads the notebook's variables, and those that it assigns become the notebook's. Its functions stay defined
        for later cells. An expression at its end is its result. `%%dml --stats` also prints the statistics.
        """
        options = line.split()
        if options not in ([], ["--stats"]):
            raise UsageError(f"%%dml takes only --stats, not `{line}`; it shares the notebook's variables by itself")
        request = (None, print, warn, print if options else None)
        if self._session is None:
            engine = _settings.engine(**_settings.checked(self.settings))
            self._session = engine.session()
            for warning in engine.warnings:
                warn(warning)
        session, inputs = self._session, Inputs()
        outputs = Outputs(inputs)
        refused = self._offer(session, cell, inputs)
        try:
            result = session.run(f"<cell {self.shell.execution_count}>", cell, request)
        except Error as error:
            raise _as_shown(error, refused) from None
        finally:
            self._collect(session, outputs)
        return None if result is None else outputs.convert("_", result)

    def _offer(self, session: _native.Session, cell: str, inputs: Inputs) -> dict[str, Exception]:
        """Sets each variable of the notebook that the cell names, and gives the reasons for those that DML cannot hold.

        That is no error yet, since the cell may assign the name, or use it for a function or a parameter.
        """
        refused: dict[str, Exception] = {}
        for name in self.shell.user_ns.keys() & _NAMES.findall(cell):
            try:
                session.offer(name, inputs.convert(name, self.shell.user_ns[name]))
            except (TypeError, ValueError) as reason:
                refused[name] = reason
        return refused

    def _collect(self, session: _native.Session, outputs: Outputs) -> None:
        """Moves what the cell assigned to the notebook. One variable that fails does not hold back the others."""
        failures = []
        for name in session.variables:
            try:
                if (value := session.take(name)) is not None:
                    self.shell.user_ns[name] = outputs.convert(name, value)
            except (Error, ImportError, MemoryError, ValueError) as reason:
                failures.append(f"`{name}` was not passed to the notebook: {reason}")
        for failure in failures:
            warn(failure)

    @observe("settings")
    def _forget_session(self, change: object) -> None:
        self._session = None


def _as_shown(error: Error, refused: dict[str, Exception]) -> Error:
    """Makes IPython show the diagnostic in place of a traceback through this package."""
    lines = f"error: {error}".splitlines()
    if error.kind == "name":
        lines += [f"note: {reason}" for name, reason in refused.items() if f"`{name}`" in error.message]
    error.__dict__["_render_traceback_"] = lines.copy
    return error
