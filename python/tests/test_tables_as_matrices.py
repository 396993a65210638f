"""A table of numbers goes in as a matrix where the script wants one."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ferrodml

COLUMNS = {"a": [4, 1, 0], "b": [0.5, 2.0, 3.0], "c": [True, False, True]}
CELLS = np.array(list(COLUMNS.values()), float).T


@pytest.mark.parametrize(
    "text",
    [
        "Y = X * 2",
        "Y = t(X) %*% X",
        "Y = inv(X)",
        "Y = colSums(X[1:2, ])",
        "Y = lm(X[, 1:2], X[, 3], verbose=FALSE)",
        "Y = cumsum(cbind(X, matrix(1, 3, 1)))",
        "Y = sum(X[seq(3, 2), ])",
        "Y = X[X[, 1] > 0, ] + 1",
        "Y = order(target=X, by=1)",
        "Z = X; for (i in 1:2) Z = rbind(Z, Z); if (nrow(Z) > 1) Z = Z[2:4, ]; Y = -Z",
        "f = function(matrix[double] M) return (matrix[double] N) { N = M }\nY = f(X)",
        "X = read('no such file'); Y = X ^ 2",
    ],
)
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_gives_what_its_array_does(text, make):
    script = ferrodml.compile(text, ["X"], ["Y"])
    assert_array_equal(script(X=make(COLUMNS))["Y"], script(X=CELLS)["Y"], strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "n = nrow(F); G = cbind(F[1:2, ], F[2:3, ]); s = toString(F)",
        "G = F[seq(3, 2), ]; H = F[seq(1, 3) > 1, ]",
        "G = F == F",
        "X = as.matrix(F) * 2",
        "names = colnames(F); if (nrow(F) > 3) X = F * 2",
        "G = F[, 'a']; if (nrow(F) > 3) X = F * 2",
        "f = function(frame[unknown] G) return (int n) { n = nrow(G) }\nif (f(F) > 3) X = F * 2",
        "[X, M] = transformencode(target=F, spec='{}'); X = X * 2",
    ],
)
def test_a_table_stays_a_frame_otherwise(text):
    assert list(ferrodml.run(text, {"F": pd.DataFrame(COLUMNS)}, ["F"])["F"].columns) == list(COLUMNS)


def test_each_input_is_judged_by_itself():
    inputs = {"X": pd.DataFrame(COLUMNS), "y": pd.Series(CELLS @ [1, 2, 3]), "F": pd.DataFrame(COLUMNS)}
    results = ferrodml.run("B = solve(X, y); names = colnames(F)", inputs, ["B", "names"])
    assert_allclose(results["B"].ravel(), [1, 2, 3])
    assert results["names"].iloc[0].tolist() == list(COLUMNS)


@pytest.mark.parametrize(
    "column", [pd.Series([1, None], dtype="Int64"), pl.Series([True, None]), pa.array([1.0, None])]
)
def test_a_missing_cell_is_nan(column):
    assert_array_equal(ferrodml.run("y = x + 1", {"x": column}, ["y"])["y"], [[2], [np.nan]])


def test_a_table_with_text_is_no_matrix():
    with pytest.raises(ferrodml.Error, match="frame"):
        ferrodml.run("Y = X * 2", {"X": pd.DataFrame({"a": [1], "b": ["x"]})}, ["Y"])
