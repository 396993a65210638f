"""The library's functions and layers as lazy calls."""

import importlib
import inspect
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ferrodml.context import SystemDSContext
from ferrodml.operator import Frame, List, Matrix, MultiReturn, Scalar, algorithm
from ferrodml.operator.nn.affine import Affine
from ferrodml.operator.nn.layer import Layer
from ferrodml.operator.nn.relu import ReLU
from ferrodml.operator.nn.sequential import Sequential

SIGNATURES = Path(__file__).with_name("systemds_programs") / "signatures.txt"
A = np.array([[1.0, -2.0], [4.0, 0.5], [-3.0, 2.0]])


def test_every_function_of_systemds_has_its_signature_and_its_module():
    lines = SIGNATURES.read_text().splitlines()[1:]
    assert len(lines) == 199
    for name, *expected in map(str.split, lines):
        function = getattr(algorithm, name)
        parameters = [p for p in inspect.signature(function).parameters.values() if p.kind != p.KEYWORD_ONLY]
        assert ["..." if p.kind == p.VAR_KEYWORD else p.name for p in parameters] == expected, name
        assert function.__name__ == name and function.__doc__
        assert getattr(importlib.import_module(f"ferrodml.operator.algorithm.builtin.{name}"), name) is function


def test_names_that_are_no_functions():
    assert not hasattr(algorithm, "kmean")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("ferrodml.operator.algorithm.builtin.kmean")


def test_a_star_imports_all():
    names = {}
    exec("from ferrodml.operator.algorithm import *", names)
    assert names["lm"] is algorithm.lm and "kmeans" in dir(algorithm)


def test_a_signature_shows_defaults_and_kinds():
    signature = inspect.signature(algorithm.kmeans)
    assert (signature.parameters["k"].default, signature.parameters["is_verbose"].default) == (10, False)
    assert (signature.parameters["X"].annotation, signature.return_annotation) == (Matrix, MultiReturn)


def test_a_result_has_the_kind_that_is_declared(sds):
    X = sds.from_numpy(A)
    assert isinstance(algorithm.frameSort(X.to_frame(), X), Frame)
    assert isinstance(algorithm.ffTrain(X, X, out_activation="sigmoid", loss_fcn="l2"), List)
    assert isinstance(algorithm.sigmoid(X), Matrix)
    area = algorithm.auc(sds.from_numpy(np.array([0, 1, 0])), X[:, 0])
    assert isinstance(area, Scalar) and area.compute() == 1


def test_arguments_may_be_plain_values(sds):
    X, y = sds.from_numpy(A), A @ [2.0, 3.0]
    assert_allclose(algorithm.lm(X, y, reg=0, icpt=None, verbose=False).compute(), [[2], [3]])
    assert algorithm.raSelection(X, 1, ">", 3).compute().tolist() == [[4, 0.5]]
    assert_allclose(algorithm.solve(b=[5, 9], a=sds.from_numpy(np.diag([5, 3]))).compute(), [[1], [3]])
    assert algorithm.cov(X[:, 0], y).compute() == pytest.approx(np.cov(A[:, 0], y)[0, 1])
    with pytest.raises(TypeError, match="needs a node"):
        algorithm.lm(A, y)


def test_grid_search_has_the_two_results_that_programs_unpack(sds):
    X, choices = sds.from_numpy(A), sds.list(sds.from_numpy(np.array([100.0, 0.0])))
    B, best = algorithm.gridSearch(X, A @ [2.0, 3.0], "lm", "lmPredict", sds.list("reg"), choices)
    assert isinstance(B, Matrix) and isinstance(best, Frame)


def test_an_unknown_keyword_is_reported_by_the_compiler(sds):
    with pytest.raises(RuntimeError, match="is_verbose"):
        algorithm.kmeans(sds.from_numpy(A), k=2, isverbose=False).compute()


def test_an_unbundled_function_needs_a_library(sds, tmp_path):
    names = list(inspect.signature(algorithm.sherlockPredict).parameters)[1:]
    weights = [2.0] * len(names)
    with pytest.raises(RuntimeError, match="does not bundle"):
        algorithm.sherlockPredict(sds.from_numpy(A), *weights).compute()
    (tmp_path / "builtin").mkdir()
    parameters = ", ".join(f"double {name}" for name in names)
    (tmp_path / "builtin/sherlockPredict.dml").write_text(
        f"m_sherlockPredict = function(matrix[double] X, {parameters}) return (matrix[double] Y) {{ Y = X * cW1 }}"
    )
    with SystemDSContext(library=tmp_path) as other:
        assert_allclose(algorithm.sherlockPredict(other.from_numpy(A), *weights).compute(), 2 * A)


def test_a_network_gives_each_layer_its_own_input_on_the_way_back(sds):
    first, last = Affine(sds, 2, 5, seed=1), Affine(sds, 5, 1, seed=2)
    gradient = Sequential(first, ReLU(sds), last).backward(sds.full((3, 1), 1), sds.from_numpy(A))
    W1, W2 = first.weight.compute(), last.weight.compute()
    assert_allclose(gradient.compute(), (W2.T * (A @ W1 > 0)) @ W1.T)


def test_weights_can_be_replaced(sds):
    layer = Affine(sds, 2, 2)
    layer.weight, layer.bias = sds.from_numpy(np.eye(2)), sds.full((1, 2), 1)
    assert_allclose(layer.forward(X=sds.from_numpy(A)).compute(), A + 1)


def test_of_several_results_a_network_passes_on_the_first(sds):
    class Noting(Layer):
        def _instance_forward(self, X):
            return MultiReturn(sds, "", [X + 1, "note"])

    assert_allclose(Sequential(Noting(), Noting()).forward(sds.from_numpy(A)).compute(), A + 2)
    with pytest.raises(NotImplementedError):
        Noting().backward(A, A)
