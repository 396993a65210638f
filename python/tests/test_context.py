"""The context of lazy nodes: its scripts, its files and what it captures."""

import inspect
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ferrodml
from ferrodml.context import SystemDSContext
from ferrodml.operator import Matrix, MultiReturn, Scalar
from ferrodml.script_building import DMLScript

AWKWARD = ['say "hi"', "it's", 'x"); stop("no', "C:\\new\\table", "a\nb", "{0} $k # é", "", '"', '"a" + "b"', "TRUE"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("text", AWKWARD)
def test_text_stays_text(sds, text):
    node = sds.scalar(text) + sds.scalar("")
    assert node.compute() == text
    assert node.script_str == "V2 = V0 + V1;\n"
    assert sds.from_py(pd.DataFrame({"t": ["u"]})).replace("u", f"<{text}>").compute()["t"][0] == f"<{text}>"


def test_numbers_keep_all_their_bits(sds):
    for number in [0.1 + 0.2, 5e-324, -np.inf, 2**63 - 1]:
        assert (sds.scalar(number) * 1).compute() == number
    assert sds.full((1, 1), np.nan).replace(np.nan, 1).sum().compute() == 1


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("TRUE", True),
        ("-3", -3),
        ("1e3", 1000.0),
        ("-Inf", -np.inf),
        ('"3"', "3"),
        ("'a\\tb'", "a\tb"),
        ("rows", "rows"),
    ],
)
def test_an_argument_may_spell_a_literal(sds, written, value):
    (result,) = sds.list(written).compute()
    assert (result, type(result)) == (value, type(value))


def test_names_that_stand_in_the_script_are_checked(sds):
    X = sds.seq(3)
    with pytest.raises(ValueError, match="not a DML name"):
        sds.dict(**{'a=1); print("no"': X})
    with pytest.raises(ValueError, match="not a DML name"):
        X.write("x", **{"sep\n": ","})
    with pytest.raises(ValueError, match="not a DML name"):
        Matrix(sds, "t(V0); t", [X]).compute()


@pytest.mark.parametrize("name", ['a "b".csv', "it's {0}", "back\\n", "3"])
def test_any_path_is_a_path(sds, name):
    sds.seq(1, 3).T.write(Path(name), format="csv", sep=";").compute()
    assert Path(name).read_text() == "1.0;2.0;3.0\n"
    assert sds.read(name).compute().tolist() == [[1, 2, 3]]


def test_a_scalar_file(sds):
    sds.scalar(3).write("three").compute()
    node = sds.read("three")
    assert isinstance(node, Scalar) and node.compute() == 3


def test_faults_of_a_file_are_reported(sds):
    with pytest.raises(RuntimeError, match="absent"):
        sds.read("absent.csv").compute()
    Path("x.csv").write_text("1\n")
    Path("x.csv.mtd").write_text("[")
    with pytest.raises(RuntimeError, match=r"x\.csv\.mtd"):
        sds.read("x.csv").compute()
    with pytest.raises(ValueError, match="data_type must be one of"):
        sds.read("y", data_type="table")
    Path("x.csv.mtd").write_text(json.dumps({"format": "csv"}))
    assert sds.read("x.csv").compute().tolist() == [[1]]


def test_an_error_leaves_the_context_usable(sds):
    X = sds.full((2, 3), 1)
    with pytest.raises(ferrodml.Error, match="2 x 3"):
        (X @ X).compute()
    assert X.sum().compute() == 6


def test_federated_shards_stay_with_their_worker(start_python, tmp_path):
    for name in "ab":
        np.savetxt(tmp_path / f"{name}.csv", np.arange(1.0, 21).reshape(10, 2), delimiter=",")
        (tmp_path / f"{name}.csv.mtd").write_text('{"format": "csv", "privacy": "private-aggregate"}')
    worker = start_python("-m", "ferrodml", "worker", "0", "--keys", "keys", "--log", "log")
    site = worker.stderr.readline().split()[-1]
    with SystemDSContext(keys=tmp_path / "keys") as sds:
        X = sds.federated([f"{site}/a.csv", f"{site}/b.csv"], [([0, 0], [10, 2]), ([10, 0], [20, 2])])
        assert X.sum(axis=0).compute().tolist() == [[200, 220]]
        with pytest.raises(ferrodml.Error, match="only aggregates"):
            X.compute()


def test_graphs_that_differ_in_their_data_compile_once(sds):
    for size in range(2, 6):
        assert (sds.from_numpy(np.ones((size, size))) * (size + 0.5)).sum().compute() == size * size * (size + 0.5)
    assert sds._compiled.cache_info().misses == 1


def test_threads_share_a_context(sds):
    total = sds.seq(100).sum()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda n: (total + n).compute(), range(100))) == [5050 + n for n in range(100)]


def test_printing_reaches_stdout_unless_captured(sds, capsys):
    sds.seq(1).print(decimal=1).compute()
    assert (capsys.readouterr().out, sds.get_stdout()) == ("0.0\n1.0\n\n", [])
    with SystemDSContext(capture_stdout=True) as capturing:
        capturing.scalar("hi").print().compute(verbose=True)
    assert capsys.readouterr().out == "SCRIPT:\nprint(V0);\n\nhi\n"


def test_warnings_are_captured_too():
    with SystemDSContext(capture_stdout=True) as sds:
        sds.seq(1, 9).reshape(3, 3).inv().compute()
        assert "singular" in " ".join(sds.get_stderr())
        assert sds.get_stderr() == []


def test_statistics_list_operators_and_functions():
    with SystemDSContext(capture_statistics=True) as sds:
        ferrodml.operator.algorithm.kmeans(sds.rand(20, 2), k=2).compute()
        heading, *rows = sds.get_stats().split("Heavy hitter instructions:\n")[1].splitlines()
    assert heading.split() == ["#", "Instruction", "Time(s)", "Count"]
    assert [row.split()[0] for row in rows] == [str(rank + 1) for rank in range(len(rows))]
    assert any(row.split()[1] == "kmeans" and row.split()[-1] == "1" for row in rows)


def test_a_script_by_hand_takes_inputs_and_gives_outputs(sds):
    script = DMLScript(sds)
    script.add_input_from_python("X", sds.from_numpy(np.ones(3)))
    script.add_code("total = sum(X)")
    script.out_var_name.append("total")
    script.build_code(sds.scalar(2) * 4)
    assert list(script.execute().values()) == [3, 8]


def test_the_package_reaches_its_modules_and_loads_no_more_than_numpy(run_python):
    program = """
        import sys, ferrodml
        with ferrodml.context.SystemDSContext() as sds:
            print(sds.seq(3).sum().compute(), {"pandas", "scipy", "pyarrow"} & set(sys.modules))
    """
    assert run_python(program) == "6.0 set()\n"


FUNCTIONS = """
both = function(frame[unknown] F, string label = "7", double lambda, int n = nrow(matrix(0, 2, 1)))
    return (frame[unknown] G, string text) { G = F; text = label + ":" + lambda + ":" + n }
nothing = function(matrix[double] X) { print(sum(X)) }
"""


def test_sourced_functions_of_any_signature(sds, capsys):
    Path('a "{0}".dml').write_text(FUNCTIONS)
    own = sds.source(Path('a "{0}".dml'), "any name")
    os.chdir("..")
    F = sds.seq(1).to_frame()
    assert isinstance(own.both(F, "007", 0.5), MultiReturn)
    assert own.both(F, "007", 0.5)[1].compute() == "007:0.5:2"
    assert own.both(F, lambda_=1.5, n=3)[1].compute() == own.both(F, n=3, **{"lambda": 1.5})[1].compute() == "7:1.5:3"
    assert own.nothing([[1, 2]]).compute() is None
    assert capsys.readouterr().out == "3.0\n"
    assert list(inspect.signature(own.both).parameters) == ["F", "label", "lambda_", "n"]
    with pytest.raises(TypeError, match="lambda"):
        own.both(F)
    with pytest.raises(TypeError, match="unexpected"):
        own.nothing(F, Y=1)
    with pytest.raises(AttributeError, match="no function `absent`"):
        own.absent()


def test_a_changed_file_is_compiled_again(sds):
    Path("outer.dml").write_text('source("inner.dml") as inner\nf = function() return (int n) { n = inner::f() }')
    for value in (1, 2):
        Path("inner.dml").write_text(f"f = function() return (int n) {{ n = {value} }}")
        own = sds.source("outer.dml", "own")
        assert own.f().compute() == value
    Path("outer.dml").write_text("f = function() return (int n) { n = 3 }")
    assert own.f().compute() == 3


def test_sources_with_one_name_and_bundled_ones(sds):
    first, second = (sds.source(f"nn/layers/{name}.dml", "layer") for name in ("relu", "sigmoid"))
    assert second.forward(first.forward(sds.full((1, 1), -3))).compute() == 0.5


def test_a_string_spells_a_list_where_one_is_declared(sds):
    Path("lists.dml").write_text("same = function(list[unknown] L) return (list[unknown] R) { R = L }")
    same = sds.source("lists.dml", "lists").same
    assert same("""list("7", -2, 1e-3, TRUE, ['a'])""").compute() == ["7", -2, 0.001, True, ["a"]]
    assert same("list(b=1, a=list())").compute() == {"b": 1, "a": []}
    with pytest.raises(ferrodml.Error, match="list"):
        same("list(print('pasted'))").compute()


def test_a_malformed_source_is_an_error(sds):
    Path("bad.dml").write_text("f = function( {")
    with pytest.raises(ferrodml.Error, match=r"bad\.dml"):
        sds.source("bad.dml", "bad")
