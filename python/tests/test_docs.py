"""The examples of the manual give what they show."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ferrodml

DOCS = Path(__file__).parents[2] / "docs"


def check_commands(block):
    for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$).*\n)*)", block, re.MULTILINE):
        script = f'ferrodml() {{ "$0" -m ferrodml "$@"; }}; {command} 2>&1'
        ended = subprocess.run(["sh", "-c", script, sys.executable], stdout=subprocess.PIPE, text=True)
        assert (ended.stdout, ended.returncode) == (expected, expected.startswith("error")), command


def check_python(block, names):
    examples = doctest.DocTestParser().get_doctest(block, {}, "example", None, 0)
    examples.globs = names
    assert doctest.DocTestRunner().run(examples, clear_globs=False).failed == 0


PAGES = ["python.md", "scikit-learn.md", "tutorial.md", "moving-from-systemds.md", "language.md", "gradients.md"]


@pytest.mark.parametrize("page", PAGES)
def test_page(page, tmp_path, monkeypatch, notebook):
    monkeypatch.setenv("PYTHONPATH", str(Path(ferrodml.__file__).parent.parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```$", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL):
        if language == "r":
            Path(block.split()[1]).write_text(block)
        elif language == "console":
            check_commands(block)
        elif language == "ipython":
            notebook.run_cell(block).raise_error()
        else:
            assert language == "pycon"
            check_python(block, notebook.user_ns)


def test_the_packages_own_example():
    assert doctest.testmod(ferrodml) == (0, 2)


@pytest.mark.parametrize("word, text", [("for", "counts down"), ("parfor", "at once"), ("source", "prefix")])
def test_doc_knows_the_words_of_the_language(word, text):
    ended = subprocess.run([sys.executable, "-m", "ferrodml", "doc", word], stdout=subprocess.PIPE, text=True)
    assert text in ended.stdout
