"""Compiling and running: arguments, settings, printing, errors and pickling."""

import contextlib
import copy
import io
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest

import ferrodml

UNSEEN_CATEGORY = """
    [X, M] = transformencode(target=as.frame("a"), spec="{recode: [C1]}")
    Y = transformapply(target=as.frame("b"), spec="{recode: [C1]}", meta=M)
"""


def test_a_compiled_script_takes_any_shape_and_type():
    script = ferrodml.compile("b = a * 2; c = sum(b + matrix(0, 1, 2))", ["a"], ["c", "b"])
    assert (script.inputs, script.outputs) == (("a",), ("c", "b"))
    assert list(script(a=2).items()) == [("c", 8), ("b", 4)]
    assert [script.run({"a": np.ones((rows, 2))})["c"] for rows in (1, 9000, 0)] == [4, 36000, 0]


def test_inputs_must_be_those_declared():
    script = ferrodml.compile("c = a + b", ["a", "b"], ["c"])
    with pytest.raises(TypeError, match="needs a value for its input `b`"):
        script(a=1)
    with pytest.raises(TypeError, match="no input `d`; it has `a`, `b`"):
        script(a=1, b=2, d=3)
    with pytest.raises(TypeError, match="inputs must be a dict"):
        script.run([1, 2])


def test_one_name_may_stand_alone():
    assert ferrodml.compile("twice = 2 * size", "size", "twice")(size=2) == {"twice": 4}


def test_a_name_is_never_script_text(capsys):
    with pytest.raises(ferrodml.Error, match="cannot be the name"):
        ferrodml.run("y = 1", {'x = 1; print("ran"); z': 1})
    assert capsys.readouterr().out == ""


def test_an_output_must_be_assigned():
    with pytest.raises(ferrodml.Error, match="totl"):
        ferrodml.run("total = 1", outputs=["totl"])
    with pytest.raises(ferrodml.Error, match="late"):
        ferrodml.run("if (flag) late = 1", {"flag": False}, ["late"])


def test_args_keep_their_type():
    args = {"a": "7", "b": np.int64(7), "c": True, "1": 0.5}
    assert ferrodml.run("d = ifdef($d, 2); L = list($a, $b, $c, $1, d)", outputs="L", args=args)["L"] == [
        "7",
        7,
        True,
        0.5,
        2,
    ]
    with pytest.raises(TypeError, match="ndarray"):
        ferrodml.run("", args={"a": np.ones(2)})


def test_a_path_is_a_file(tmp_path):
    (tmp_path / "main.dml").write_bytes(b"\xef\xbb\xbf# Latin-1: \xe9\r\ny = x / 2\r\nassert(y > 0)")
    assert ferrodml.run(tmp_path / "main.dml", {"x": 3.0}, ["y"]) == {"y": 1.5}
    with pytest.raises(ferrodml.Error) as raised:
        ferrodml.run(tmp_path / "main.dml", {"x": -3.0})
    assert (raised.value.file, raised.value.line) == (str(tmp_path / "main.dml"), 3)
    with pytest.raises(ValueError, match=r"pass pathlib\.Path"):
        ferrodml.run(str(tmp_path / "main.dml"))
    with pytest.raises(FileNotFoundError):
        ferrodml.run(tmp_path / "absent.dml")


def test_a_seed_repeats_the_draws():
    script = ferrodml.compile("x = sum(rand(rows=9, cols=9))", outputs=["x"])
    assert script.run(seed=1) == script.run(seed=1) != script.run(seed=2)
    assert script.run() != script.run()
    seeded = ferrodml.compile("x = sum(rand(rows=9, cols=9))", outputs=["x"], seed=1)
    assert seeded() == script.run(seed=1) != seeded.run(seed=2)


def test_the_library_setting_comes_first(tmp_path):
    (tmp_path / "builtin").mkdir()
    (tmp_path / "builtin/sigmoid.dml").write_text(
        "m_sigmoid = function(Matrix[Double] X) return (Matrix[Double] Y) { Y = X }"
    )
    text = "y = sum(sigmoid(matrix(0, 1, 1)))"
    assert [ferrodml.run(text, outputs="y", library=folder)["y"] for folder in (tmp_path, None)] == [0, 0.5]


def test_work_beyond_the_budget_goes_to_disk_and_leaves_nothing(run_python, tmp_path):
    program = """
        import os, ferrodml
        os.mkdir("spill")
        script = ferrodml.compile(
            "X = matrix(1, 20000, 250); s = 0; for (i in 1:2) s = s + sum(X %*% matrix(i, 250, 1))",
            outputs="s", memory="32M", temp_dir="spill", opt_level=0
        )
        os.chdir("/")
        print(script()["s"])
    """
    assert run_python(program) == "15000000.0\n"
    assert not list((tmp_path / "spill").iterdir())


def test_results_that_are_kept_leave_the_budget_to_the_engine():
    script = ferrodml.compile("X = matrix(1, 1000, 500)", outputs="X", memory=32_000_000)
    assert sum(result.sum() for result in [script()["X"] for _ in range(12)]) == 6e6


def test_a_cache_never_serves_the_result_for_other_cells(tmp_path):
    script = ferrodml.compile("G = t(X) %*% X", "X", "G", cache=tmp_path / "cache", cache_size="50M")
    array = np.ones((4000, 200))
    for value in (1, 2, 2, 1):
        array[-1, -1] = value
        assert script(X=array)["G"][-1, -1] == 3999 + value**2
    assert (tmp_path / "cache").is_dir()


def test_lineage_is_stored_on_request(tmp_path):
    for name, lineage in (("plain", False), ("traced", True)):
        ferrodml.run('write(seq(1, 3), $file, format="csv")', args={"file": tmp_path / name}, lineage=lineage)
    assert [file.name for file in tmp_path.glob("*.lineage")] == ["traced.lineage"]


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"thread": 2}, TypeError, "`thread` is neither a parameter nor one of the settings: threads"),
        ({"threads": 0}, ValueError, "threads"),
        ({"threads": -1}, ValueError, "threads"),
        ({"threads": 10**6}, ValueError, "threads"),
        ({"threads": "2"}, TypeError, "threads"),
        ({"library": "no/such/folder"}, ValueError, "no/such/folder"),
        ({"gpu": "always"}, ValueError, 'False, True and "force"'),
        ({"gpu_memory": "much"}, ValueError, "a size is"),
        ({"opt_level": 3}, ValueError, "levels are 0, 1 and 2"),
        ({"memory": "plenty"}, ValueError, "`memory` cannot be 'plenty'"),
        ({"lineage": "yes"}, TypeError, "lineage"),
        ({"seed": 0.5}, TypeError, "seed"),
    ],
)
def test_a_bad_setting_is_named(settings, error, words):
    with pytest.raises(error, match=words):
        ferrodml.run("x = 1", **settings)


def test_printing_goes_to_the_current_stdout_in_order():
    script = ferrodml.compile('for (i in 1:5000) print(i)\nprint("a\\né")\nstop("end")')
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        print("before")
        with pytest.raises(ferrodml.Error):
            script()
        print("after")
    assert stream.getvalue().split() == ["before", *map(str, range(1, 5001)), "a", "é", "after"]
    with contextlib.redirect_stdout(None):
        assert ferrodml.run("print(1); x = 2", outputs="x") == {"x": 2}


def test_listeners_replace_the_streams(capsys):
    printed, warned, reports = [], [], []
    listeners = {"on_print": printed.append, "on_warning": warned.append, "on_statistics": reports.append}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        ferrodml.run(UNSEEN_CATEGORY + 'print("a\\nb"); print(sum(Y))', **listeners)
    assert printed == ["a\nb", "NaN"]
    assert len(warned) == 1 and "C1" in warned[0]
    assert len(reports) == 1 and "transformencode" in reports[0]
    assert capsys.readouterr() == ("", "")


def test_a_warning_points_at_the_caller():
    script = ferrodml.compile(UNSEEN_CATEGORY, outputs="Y")
    for run in (script, script.run, lambda: ferrodml.run(UNSEEN_CATEGORY, outputs="Y")):
        with pytest.warns(ferrodml.ScriptWarning, match="C1") as warned:
            run()
        assert warned[0].filename == __file__


def test_a_failing_listener_ends_the_script():
    def refuse(text):
        raise LookupError(text)

    with pytest.raises(LookupError, match="once"):
        ferrodml.run('print("once"); i = 0; while (i >= 0) i = (i + 1) %% 7', outputs="i", on_print=refuse)


def test_an_error_carries_its_diagnostic_and_leaves_the_script_usable():
    script = ferrodml.compile("n = 1\nC = A %*% B", ["A", "B"], ["C"])
    with pytest.raises(ferrodml.Error) as raised:
        script(A=np.ones((2, 3)), B=np.ones((2, 3)))
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert (error.kind, error.line) == ("shape", 2)
        assert "2 x 3" in error.message and "t(" in error.help
        assert error.message in str(error) and "C = A %*% B" in str(error) and "\x1b" not in str(error)
    assert script(A=np.ones((1, 3)), B=np.ones(3))["C"] == 3


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("x = (", "syntax"),
        ("x = " + "(" * 100_000, "limit|syntax"),
        ("x = nothing(1)", "name"),
        ('stop("no")', "stopped"),
        ('x = read("no/such/file.csv")', "file"),
        ("x = solve(matrix(0, 2, 2), matrix(1, 2, 1))", "numerical"),
        ("x = matrix(1, 1e9, 1e9)", "limit"),
        ("f = function(int n) return (int m) { m = f(n + 1) }\nx = f(1)", "limit"),
    ],
    ids=lambda text: text[:20],
)
def test_errors_have_kinds(text, kind):
    with pytest.raises(ferrodml.Error) as raised:
        ferrodml.run("x = 0\n" + text, outputs="x")
    assert raised.value.kind in kind.split("|")


def test_explain_shows_the_optimized_program():
    assert "%*%" in ferrodml.compile("G = t(X) %*% X", "X", "G").explain()


def test_a_script_pickles_with_its_text_and_settings(tmp_path):
    file = tmp_path / "draw.dml"
    file.write_text("y = x * $k + sum(rand(rows=1, cols=1))")
    script = ferrodml.compile(file, "x", "y", args={"k": 3}, seed=5, threads=1)
    file.unlink()
    for twin in (pickle.loads(pickle.dumps(script)), copy.deepcopy(script)):
        assert twin(x=2) == script(x=2)


def test_the_first_form_of_pickle_still_loads():
    assert pickle.loads((Path(__file__).parent / "script-1.pickle").read_bytes())(x=2) == {"y": 6}


def test_functions_describe_the_library_and_files(tmp_path):
    lm = ferrodml.functions()["lm"]
    assert [(each.name, each.default) for each in lm.parameters[:3]] == [("X", None), ("y", None), ("icpt", "0")]
    assert [each.name for each in lm.results] == ["B"] and lm.doc
    assert "forward" in ferrodml.functions("nn/layers/relu.dml")
    (tmp_path / "own.dml").write_text("f = function(int n = 2) return (double x) { x = n }")
    (own,) = ferrodml.functions(tmp_path / "own.dml").values()
    assert (own.name, own.parameters[0].default, own.results[0].name) == ("f", "2", "x")
    with pytest.raises(ferrodml.Error, match="absent"):
        ferrodml.functions(tmp_path / "absent.dml")


def test_only_numpy_is_imported(run_python):
    program = """
        import sys, numpy, ferrodml
        ferrodml.run("Y = diag(seq(1, 99)); L = list(X, a)", {"X": numpy.ones(2, int), "a": [1]}, ["Y", "L"])
        print(*{"scipy", "pandas", "pyarrow", "IPython", "typing_extensions"} & set(sys.modules))
    """
    assert run_python(program) == "\n"
