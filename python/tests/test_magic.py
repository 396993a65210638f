"""The `%%dml` magic, in a real IPython shell."""

import numpy as np
import pandas as pd
import pytest
from IPython.core.error import UsageError
from numpy.testing import assert_array_equal

import ferrodml


@pytest.fixture
def cell(notebook):
    """Runs a DML cell that must succeed, and gives its result."""
    notebook.run_cell("%load_ext ferrodml").raise_error()

    def run(text, options=""):
        outcome = notebook.run_cell(f"%%dml {options}\n{text}", store_history=True)
        outcome.raise_error()
        return outcome.result

    return run


def test_variables_go_both_ways(notebook, cell, capsys):
    notebook.run_cell("import numpy as np\nX = np.eye(2)\nk = 3")
    assert cell('Y = X * k\nprint("sum " + sum(Y))') is None
    assert capsys.readouterr().out == "sum 6.0\n"
    notebook.run_cell("Y[0, 1] = 4").raise_error()
    cell("k = sum(Y)")
    assert notebook.user_ns["k"] == 10
    notebook.run_cell("del Y")
    with pytest.raises(ferrodml.Error, match="`Y`"):
        cell("print(Y)")


def test_what_is_only_read_stays_the_same_object(notebook, cell):
    values = {"v": np.arange(3), "F": pd.DataFrame({"a": [1]}, index=["x"]), "L": (1, 2), "w": np.arange(2)}
    notebook.push(values)
    cell("n = sum(v) + nrow(F) + length(L)\nif (n < 0) w = 0")
    assert notebook.user_ns["n"] == 6
    assert [name for name, value in values.items() if notebook.user_ns[name] is not value] == []


def test_an_assignment_rebinds_and_leaves_the_old_array_alone(notebook, cell):
    notebook.push({"X": (old := np.zeros((1, 2)))})
    cell("X[1, 2] = 5")
    assert_array_equal(notebook.user_ns["X"], [[0, 5]])
    assert not old.any()


def test_functions_last_and_an_expression_is_the_result(cell):
    cell("twice = function(double x) return (double y) { y = 2 * x }")
    assert cell("twice(4)") == 8


def test_values_that_dml_lacks_matter_only_when_read(notebook, cell, capsys):
    notebook.push({"sum": np.sum, "rows": None, "Z": np.ones(2, complex), "TRUE": 0})
    assert cell("sum(TRUE * matrix(1, rows=2, cols=2))  # Z") == 4
    with pytest.raises(ferrodml.Error):
        cell("sum(Z)")
    assert "note: input `Z`: DML has no complex numbers" in capsys.readouterr().out


def test_an_error_shows_the_diagnostic_and_keeps_earlier_assignments(notebook, cell, capsys):
    with pytest.raises(ferrodml.Error):
        cell('a = 1\nstop("enough")\nb = 2')
    shown = capsys.readouterr().out
    assert "error: enough" in shown and 'stop("enough")' in shown and "Traceback" not in shown
    assert notebook.user_ns["a"] == 1 and "b" not in notebook.user_ns
    assert cell("a + 1") == 2


def test_a_variable_that_cannot_come_back_holds_up_no_other(notebook, cell):
    with pytest.warns(ferrodml.ScriptWarning, match="`L` was not passed"):
        cell("L = list(); for (i in 1:200) L = list(L); n = 1")
    assert notebook.user_ns["n"] == 1


def test_options_and_settings(notebook, cell, capsys):
    notebook.run_cell('%config DML.settings = {"threads": 1}').raise_error()
    cell("sum(rand(rows=3, cols=3))", "--stats")
    assert "rand" in capsys.readouterr().out
    with pytest.raises(UsageError, match="only --stats"):
        cell("1", "-i X")
    notebook.run_cell('%config DML.settings = {"thread": 1}')
    with pytest.raises(TypeError, match="`thread`"):
        cell("1")
