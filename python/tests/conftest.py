"""Fixtures that the tests share."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import ferrodml
from ferrodml.context import SystemDSContext


@pytest.fixture
def echo():
    """Sends a value through the engine and gives what comes back."""
    return lambda value, **options: ferrodml.run("y = x", {"x": value}, ["y"], **options)["y"]


@pytest.fixture
def sds():
    """A fresh context for lazy nodes."""
    with SystemDSContext() as context:
        yield context


@pytest.fixture
def start_python(tmp_path, monkeypatch):
    """Starts Python with these arguments in an empty folder. It does not outlive the test."""
    monkeypatch.setenv("PYTHONPATH", str(Path(ferrodml.__file__).parent.parent), prepend=os.pathsep)
    children = []

    def start(*arguments):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
        children.append(subprocess.Popen([sys.executable, "-u", *arguments], cwd=tmp_path, text=True, **options))
        return children[-1]

    yield start
    for child in children:
        with child, contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)


@pytest.fixture
def run_python(start_python):
    """Runs a program in a process of its own, and gives what it printed. It must succeed in silence."""

    def run(program):
        child = start_python("-c", textwrap.dedent(program))
        printed, complaints = child.communicate(timeout=60)
        assert (child.returncode, complaints) == (0, "")
        return printed

    return run


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """A fresh IPython shell, as a Jupyter kernel has."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    # The shell replaces the module.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    yield InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    InteractiveShell.clear_instance()
