"""Scalars, lists and dicts, in and out."""

import enum
import pathlib
import types

import numpy as np
import pytest

import ferrodml


class Level(enum.IntEnum):
    HIGH = 3


@pytest.mark.parametrize(
    "value", [True, 0, 2**63 - 1, -(2**63), 1.0, -0.0, float("inf"), float("nan"), "", 'a "b" \\n \n\0 é 🙂 $x']
)
def test_scalars_keep_their_type_and_value(echo, value):
    assert repr(echo(value)) == repr(value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.True_, True),
        (np.uint8(3), 3),
        (np.float32(0.5), 0.5),
        (np.float64(0.5), 0.5),
        (np.longdouble(0.5), 0.5),
        (np.str_("a"), "a"),
        (np.array(3), 3),
        (np.array(0.5), 0.5),
        (Level.HIGH, 3),
        (pathlib.Path("a/b.csv"), "a/b.csv"),
    ],
)
def test_other_scalars_become_plain(echo, value, expected):
    assert repr(echo(value)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        (None, TypeError, "None"),
        (b"a", TypeError, "bytes"),
        ({1}, TypeError, "set"),
        (1j, TypeError, "complex"),
        (np.complex64(1), TypeError, "complex64"),
        (np.timedelta64(1, "ns"), TypeError, "timedelta64"),
        (np.ndarray, TypeError, "type"),
        (2**63, ValueError, "64 bits"),
        (np.uint64(2**63), ValueError, "64 bits"),
        ("\ud800", ValueError, "surrogate"),
        ({1: 2}, TypeError, "keys of a dict must be strings"),
        ([1, [None]], TypeError, "None"),
    ],
)
def test_what_dml_lacks_is_refused_by_name(echo, value, error, words):
    with pytest.raises(error, match=f"input `x`: .*{words}"):
        echo(value)


def test_lists_and_dicts_nest(echo):
    value = {"b": [1, 2.5, ["x", []]], "a": {"on": True}, "": {}}
    assert repr(echo(value)) == repr(value)
    assert echo((1, 2)) == [1, 2]
    assert echo(types.MappingProxyType({"a": 1})) == {"a": 1}


def test_a_script_indexes_them():
    inputs = {"model": {"W": np.eye(2), "bias": 3}, "sizes": [10, 20]}
    text = """s = sum(as.matrix(model["W"])) + as.scalar(model["bias"]) + as.scalar(sizes[2])"""
    assert ferrodml.run(text, inputs, ["s"]) == {"s": 25}


def test_repeated_names_lose_no_item():
    assert ferrodml.run("L = cbind(list(a=1), list(a=2))", outputs=["L"])["L"] == [("a", 1), ("a", 2)]


def test_a_cycle_is_refused(echo):
    cycle = {"items": []}
    cycle["items"].append(cycle)
    with pytest.raises(ValueError, match="a dict contains itself"):
        echo(cycle)


def test_deep_nesting_is_refused_both_ways(echo):
    nested = []
    for _ in range(99):
        nested = [nested]
    assert echo(nested) == nested
    with pytest.raises(ValueError, match=r"input `x`: .*more than 100 deep"):
        echo([nested])
    with pytest.raises(ValueError, match=r"output `L`: .*more than 100 deep"):
        ferrodml.run("L = list(); for (i in 1:5000) L = list(L)", outputs=["L"])


def test_a_list_that_is_held_many_times_is_not_spelt_out(echo):
    doubled = [7] * 1000
    for _ in range(80):
        doubled = [doubled, doubled]
    assert ferrodml.run("n = length(L)", {"L": doubled}, "n") == {"n": 2}
    with pytest.raises(ValueError, match="more than 10000000 items"):
        echo(doubled)


def test_a_tensor_can_be_handed_on():
    tensor = ferrodml.run("T = tensor(2, dims=matrix(2, 1, 3))", outputs="T")["T"]
    assert ferrodml.run("s = sum(T)", {"T": tensor}, "s") == {"s": 16}
