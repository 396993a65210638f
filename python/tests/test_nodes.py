"""What the lazy nodes do beyond the `systemds` package."""

import operator

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from ferrodml.operator import Frame, Matrix, Scalar

A = np.array([[1.0, -2.0, 3.5, 7.0], [4.0, 0.5, -6.0, 2.0], [-7.0, 8.0, 3.0, -1.0]])
B = np.array([[2.0, 2.0, -1.0, 3.0], [-3.0, 1.0, 4.0, 2.0], [2.0, -3.0, 3.0, 1.0]])
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod, operator.pow]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("function", ARITHMETIC + COMPARISONS)
@pytest.mark.parametrize(
    "other", [3, -2.0, np.float32(2), np.array(2), B, B[0], B[:1], B[:, :1], B[:1, :1]], ids=lambda x: str(np.shape(x))
)
def test_operators_agree_with_numpy_on_either_side(sds, function, other):
    X = sds.from_numpy(A)
    for node, expected in [(function(X, other), function(A, other)), (function(other, X), function(other, A))]:
        assert isinstance(node, Matrix)
        assert_allclose(node.compute(), expected.astype(float), strict=True)


@pytest.mark.parametrize(("a", "b"), [(7, 2), (-7, 2), (7, -2), (-7, -2), (6, -2), (-7.5, 2.0), (2**62 + 1, -3)])
def test_scalars_divide_as_in_python(sds, a, b):
    results = [(sds.scalar(a) // b).compute(), (a % sds.scalar(b)).compute()]
    assert [(result, type(result)) for result in results] == [(result, type(result)) for result in divmod(a, b)]


def test_unary_and_logical_operators(sds):
    X = sds.from_numpy(A)
    assert_array_equal((-(X**2)).compute(), -(A**2))
    assert_array_equal(abs(+X).compute(), abs(A))
    assert_array_equal(((X > 0) & (X < 4) | ~(X > -7)).compute(), (A > 0) & (A < 4) | ~(A > -7))
    assert_array_equal(((B > 0) & (X > 0)).compute(), (B > 0) & (A > 0))
    assert (-sds.scalar(3)).compute() == -3
    assert (True & (X.sum() > 0) | False).compute() is True


def test_matrix_products_take_arrays_and_sparse_matrices(sds):
    X = sds.from_numpy(A)
    assert_allclose((X @ B.T).compute(), A @ B.T)
    assert_allclose((B @ X.T).compute(), B @ A.T)
    assert_allclose((X @ B[0]).compute(), (A @ B[0])[:, None])
    assert_allclose((B[:, 0] @ X).compute(), (B[:, 0] @ A)[None])
    assert_allclose((X @ scipy.sparse.csr_array(B.T)).compute(), A @ B.T)


def test_a_scalar_with_a_matrix_is_a_matrix(sds):
    X = sds.from_numpy(A)
    assert_allclose((X.sum() - X).sum(0).compute(), (A.sum() - A).sum(0, keepdims=True))
    assert_allclose((X.max() * B).T.compute(), 8 * B.T)


def test_other_operands_are_refused(sds):
    X = sds.from_numpy(A)
    for mistake in [lambda: X + None, lambda: [1] * X, lambda: X @ 2, lambda: X.cbind(object()), lambda: list(X)]:
        with pytest.raises(TypeError):
            mistake()
    with pytest.raises(TypeError, match="3 results; unpack"):
        X + X.svd()
    with pytest.raises(TypeError, match="0 results"):
        X.print().print()


def test_shape(sds):
    assert sds.from_numpy(A).shape == (3, 4)
    assert sds.from_numpy(A[0]).shape == (4, 1)
    assert sds.from_numpy(A).T[1:].shape == (3, 3)
    assert sds.from_py(pd.DataFrame(A))[:2].shape == (2, 4)
    assert sds.full((10**6, 10**6), 0).shape == (10**6, 10**6)


def test_numpy_computes_nodes(sds):
    X = sds.from_numpy(A)
    assert_array_equal(np.asarray(X + 1), A + 1, strict=True)
    assert_array_equal(np.asarray(sds.from_numpy(np.array([1, 2]))), np.array([[1.0], [2.0]]), strict=True)
    assert np.array(X.sum(), np.float32) == np.float32(A.sum())
    assert not np.shares_memory(np.array(X), A)
    assert_allclose(np.exp(X), np.exp(A))
    assert_allclose(np.mean(X, axis=0), A.mean(0))
    assert_array_equal(np.concatenate([X, X]), np.concatenate([A, A]))
    assert (float(X.max()), int(X.nRow())) == (8.0, 3)
    assert np.asarray(sds.from_py(pd.DataFrame({"a": [1, 2]}))[1:]).tolist() == [[2]]


SLICES = [slice(None), slice(1, None), slice(None, 2), slice(-2, None), slice(None, -1), slice(-3, -1), slice(0, 2, 1)]


@pytest.mark.parametrize("rows", SLICES, ids=str)
def test_open_and_negative_slices(sds, rows):
    X = sds.from_numpy(A)
    assert_array_equal(X[rows].compute(), A[rows])
    for cols in SLICES:
        assert_array_equal(X[rows, cols].compute(), A[rows, cols])


def test_indices_of_every_kind(sds):
    X = sds.from_numpy(A)
    assert_array_equal(X[-1, np.int64(-2)].compute(), [[3.0]])
    assert_array_equal(X[sds.scalar(-2) : X.nRow(), : X.nCol() // 2].compute(), A[-2:, :2])
    assert_array_equal(X[[2, 0], 1:].compute(), A[[0, 2], 1:])
    assert_array_equal(X[-1, [3, 1]].compute(), A[-1:, [1, 3]])
    assert X[[]].compute().shape == (0, 4)
    assert_array_equal(sds.full((3, 2), 0)[[0, 1]].compute(), np.zeros((2, 2)))
    table = pd.DataFrame({"a": ["x", "y"], "b": [1, 2], "c": [0.5, 1.5]})
    assert sds.from_py(table)[-1:, [2, 0]].compute().to_dict("list") == {"a": ["y"], "c": [1.5]}


@pytest.mark.parametrize("key", [3, -4, slice(0, 4), slice(2, 2), [0, 3], (slice(None), [4])], ids=str)
def test_an_index_out_of_range_is_an_error(sds, key):
    with pytest.raises(RuntimeError):
        sds.from_numpy(A)[key].compute()


@pytest.mark.parametrize("key", ["1", 0.5, None, [True], [0.5], np.array([1, 0])], ids=str)
def test_an_index_of_the_wrong_type_is_an_error(sds, key):
    with pytest.raises(TypeError):
        sds.from_numpy(A)[key]


def test_a_sequence_does_not_turn_round(sds):
    with pytest.raises(RuntimeError, match="from 3 to 1 in steps of 1"):
        sds.seq(3, 1).compute()


def test_methods_that_fail_in_systemds(sds):
    x, s = sds.from_numpy(A[0]), sds.scalar(3)
    assert x.moment(2).compute() == pytest.approx(A[0].var())
    assert [node.compute() for node in (s.sum(), s.mean(), s.var(), s @ s)] == [3, 3, 0, 9]
    assert x.quantile(1).compute() == x.quantile(sds.scalar(1.0)).compute() == 7
    assert x.to_matrix() is x and s.to_scalar() is s
    assert_array_equal(sds.full((1, 2), True).compute(), [[1, 1]])


def test_several_results_index_as_a_list(sds):
    factors = sds.from_numpy(A).svd()
    assert len(factors) == 3
    assert_allclose(factors[1].diag().compute().ravel(), np.linalg.svd(A, compute_uv=False))
    U, D = factors[:2]
    assert_allclose((U @ D @ factors[-1].T).compute(), A)


def test_lists_compute(sds):
    X = sds.from_numpy(A)
    total, word, (inner,) = sds.list(X.sum(), "word", [X]).compute()
    assert (total, word) == (A.sum(), "word")
    assert_array_equal(inner, A)
    named = sds.dict(a=X, pi=2, self=sds.list(5, 6), f=X.to_frame())
    assert named.compute().keys() == {"a", "pi", "self", "f"}
    assert_array_equal(named["a"].as_matrix().compute(), A)
    assert named["pi"].compute() == named['"pi"'].as_scalar().compute() == 2
    assert named["self"].as_list()[2].compute() == 6
    assert named["f"].as_frame().shape == (3, 4)
    assert sds.list().compute() == []


def test_sparse_input_needs_no_setting_and_comes_back_dense(sds):
    S = scipy.sparse.random_array((200, 100), density=0.01, format="csc", random_state=0)
    assert_allclose((sds.from_py(S) * 2).compute(), 2 * S.toarray(), strict=True)
    assert sds.from_py(S).compute() is S


@pytest.mark.parametrize("table", [pd.Series([1, 2], name="n"), pa.table({"n": [1, 2]})], ids=["series", "arrow"])
def test_any_table_computes_to_a_data_frame(sds, table):
    F = sds.from_py(table)
    assert isinstance(F, Frame) and F.shape == (2, 1)
    pd.testing.assert_frame_equal(F[1:].compute(), pd.DataFrame({"n": [2]}))


@pytest.mark.parametrize("spec", ['{"ids": false, "recode": ["t"]}', {"recode": ["t"]}], ids=["json", "dict"])
def test_a_spec_needs_no_file(sds, spec):
    F = sds.from_py(pd.DataFrame({"t": ["b", "a", "b"]}))
    X, meta = F.transform_encode(sds.scalar(spec) if isinstance(spec, str) else spec)
    assert X.compute().tolist() == F.transform_apply(spec, meta).compute().tolist() == [[1], [2], [1]]


def test_nodes_can_be_made_by_hand(sds):
    X = Matrix(sds, "t", local_data=A)
    assert X.compute() is A
    assert Scalar(sds, "+", [Scalar(sds, "det", [X[:, :3]]), "1"]).compute() == pytest.approx(
        np.linalg.det(A[:, :3]) + 1
    )


def test_a_lineage_trace_comes_with_each_result(sds):
    R = sds.rand(2, 2, seed=7).exp()
    value, trace = R.compute(lineage=True)
    assert_array_equal(value, R.compute())
    assert trace == R.get_lineage_trace()
    assert "rand(" in trace and "exp(" in trace
    assert "sum(" in R.sum().get_lineage_trace()
    assert ["svd(" in trace for trace in R.svd().compute(lineage=True)[1]] == [True] * 3
    value, trace = sds.from_numpy(A).compute(lineage=True)
    assert value is A and "input(" in trace
    assert sds.combine().compute(lineage=True) == (None, [])


def test_a_result_is_not_the_input(sds):
    assert not np.shares_memory(sds.from_numpy(A)[:, :].compute(), A)


def test_a_long_chain_needs_no_recursion(sds):
    X = sds.from_numpy(A)
    for _ in range(3000):
        X = X + 1
    assert_array_equal(X.compute(), A + 3000)


def test_a_shared_node_is_computed_once(sds):
    x = sds.scalar(1.0)
    for _ in range(200):
        x = x + x
    assert x.compute() == 2.0**200
    assert len(x.script_str.splitlines()) == 200
