"""SciPy's sparse matrices, in and out."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import ferrodml

FORMATS = ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"]


def scattered(rows=60, cols=40):
    return sp.random_array((rows, cols), density=0.03, format="csr", random_state=np.random.default_rng(1))


@pytest.mark.parametrize("kind", [f"{name}_{family}" for name in FORMATS for family in ("array", "matrix")])
def test_every_format_comes_back_sparse(echo, kind):
    result = echo(getattr(sp, kind)(scattered()))
    assert type(result) is sp.csr_array
    result.check_format()
    assert_array_equal(result.toarray(), scattered().toarray())


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.float32])
def test_any_numeric_type_will_do(echo, dtype):
    matrix = (scattered() * 100).astype(dtype)
    assert_array_equal(echo(matrix).toarray(), matrix.toarray().astype(float), strict=True)


def test_duplicates_disorder_and_zeros_are_tidied_in_a_copy():
    parts = [1.0, 2.0, 3.0, 0.0, 4.0, -4.0], [900, 5, 900, 1, 7, 7], [0, 3, 6]
    matrix = sp.csr_array(parts, shape=(2, 1000))
    results = ferrodml.run("Y = X; n = sum(X != 0)", {"X": matrix}, ["Y", "n"])
    assert results["n"] == results["Y"].nnz == 2
    assert (results["Y"][0, 5], results["Y"][0, 900]) == (2, 4)
    assert (matrix.data.tolist(), matrix.indices.tolist(), matrix.indptr.tolist()) == parts


def test_duplicate_coordinates_add_up(echo):
    matrix = sp.coo_array(([1.0, 2.0], ([1, 1], [0, 0])), shape=(2, 2))
    assert_array_equal(echo(matrix, sparse=False), [[0, 0], [3, 0]])
    assert matrix.nnz == 2


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (5, 0), (50, 50)])
def test_empty_matrices_keep_their_shape(echo, shape):
    result = echo(sp.csr_array(shape), sparse=True)
    assert (result.shape, result.nnz) == (shape, 0)


def test_a_sparse_vector_is_a_column(echo):
    assert_array_equal(echo(sp.coo_array(np.array([0, 2.0, 0])), sparse=False), [[0], [2], [0]])


def test_a_huge_shape_is_never_made_dense():
    matrix = sp.coo_array(([3.0], ([99_999], [1_999_999_999])), shape=(100_000, 2_000_000_000))
    result = ferrodml.run("Y = X * 2", {"X": matrix}, ["Y"])["Y"]
    assert (result.shape, result.nnz, result[99_999, 1_999_999_999]) == (matrix.shape, 1, 6)
    with pytest.raises((ferrodml.Error, MemoryError)):
        ferrodml.run("Y = X", {"X": matrix}, ["Y"], sparse=False)


def test_products_agree_with_scipy():
    matrix, vector = scattered(300, 200), np.arange(200.0)
    assert_allclose(ferrodml.run("y = X %*% v", {"X": matrix, "v": vector}, ["y"])["y"].ravel(), matrix @ vector)


def test_results_are_dense_unless_sparse_is_expected():
    text = "D = diag(seq(1, 100)); F = matrix(1, 2, 2); L = list(D); H = matrix(0, 20000, 20000)"

    def which_are_sparse(**options):
        results = ferrodml.run(text, outputs=["D", "F", "L"], **options)
        return [sp.issparse(matrix) for matrix in (results["D"], results["F"], *results["L"])]

    assert which_are_sparse() == which_are_sparse(sparse=False) == [False, False, False]
    assert which_are_sparse(inputs={"S": scattered()}) == [True, False, True]
    assert which_are_sparse(inputs={"S": scattered()}, sparse=["F"]) == [False, True, False]
    assert which_are_sparse(sparse=True) == [True, True, True]
    assert sp.issparse(ferrodml.run(text, outputs=["H"])["H"])
    with pytest.raises(ValueError, match="`Z` is not an output"):
        which_are_sparse(sparse=["Z"])


@pytest.mark.parametrize(("part", "place", "value"), [("indices", -1, 40), ("indices", 0, -1), ("indptr", 0, 1)])
def test_a_damaged_matrix_is_refused(echo, part, place, value):
    matrix = scattered()
    getattr(matrix, part)[place] = value
    with pytest.raises(ValueError, match="input `x`"):
        echo(matrix)


def test_too_many_rows_are_refused_before_they_are_indexed(echo):
    with pytest.raises(ValueError, match="at most 2147483647 rows"):
        echo(sp.coo_array((2**40, 1)))


def test_complex_cells_are_refused(echo):
    with pytest.raises(TypeError, match="no complex numbers"):
        echo(scattered() * 1j)
