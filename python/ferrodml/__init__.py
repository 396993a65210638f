"""Runs DML, the language of Apache SystemDS, on NumPy, SciPy, pandas and Arrow data.

>>> import ferrodml
>>> ferrodml.run("total = sum(seq(1, n))", inputs={"n": 4}, outputs=["total"])
{'total': 10.0}
"""

from ferrodml._errors import Error, ScriptWarning
from ferrodml._functions import Function, Parameter, functions
from ferrodml._script import Script, compile, run
from ferrodml._settings import Settings

__all__ = ["Error", "Function", "Parameter", "Script", "ScriptWarning", "Settings", "compile", "functions", "run"]
