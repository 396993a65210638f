"""NumPy arrays, in and out."""

import gc
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferrodml

CELLS = np.arange(24.0).reshape(4, 6)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLqQefdg", ">f8", ">f4", ">i4", ">u2"])
def test_every_numeric_type_is_a_matrix_of_doubles(echo, dtype):
    array = CELLS.astype(dtype)
    assert_array_equal(echo(array), array.astype(float), strict=True)


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(CELLS),
        CELLS.T,
        CELLS[::2, 1::2],
        CELLS[::-1, ::-1],
        CELLS[1:3],
        np.broadcast_to(CELLS[0], (3, 6)),
        unaligned(CELLS),
        read_only(CELLS),
        CELLS.view(np.matrix),
        np.zeros((0, 3)),
        np.zeros((3, 0)),
        np.zeros((0, 0)),
        np.array([[np.nan, np.inf, -np.inf, -0.0]]),
    ],
)
def test_any_layout_gives_the_same_cells(echo, array):
    result = echo(array)
    assert type(result) is np.ndarray
    assert result.flags.c_contiguous and result.flags.writeable
    assert result.shape == array.shape
    assert result.tobytes() == array.tobytes()


@pytest.mark.parametrize("vector", [CELLS[1], CELLS[:, 2], np.arange(3), np.zeros(0)])
def test_a_vector_is_a_column(echo, vector):
    assert_array_equal(echo(vector), vector.astype(float)[:, None], strict=True)


def test_masked_cells_are_nan(echo):
    array = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    assert_array_equal(echo(array), [[1, np.nan], [3, 4]])
    assert array.data[0, 1] == 2
    assert_array_equal(echo(np.ma.array([[1.5]])), [[1.5]])
    assert np.isnan(echo(np.ma.masked))


def test_whatever_offers_an_array_is_one(echo):
    class Tensor:
        def __array__(self, dtype=None, copy=None):
            return CELLS

    assert_array_equal(echo(Tensor()), CELLS)


@pytest.mark.parametrize(
    ("array", "error", "words"),
    [
        (np.ones((2, 2), complex), TypeError, "no complex numbers"),
        (np.array([[1, None]]), TypeError, "dtype object"),
        (np.array([["a"]]), TypeError, "dtype <U1"),
        (np.zeros(2, "datetime64[s]"), TypeError, "dtype datetime64"),
        (np.zeros(2, [("a", float)]), TypeError, "holds numbers"),
        (np.zeros((2, 3, 4)), ValueError, r"shape \(2, 3, 4\)"),
        (np.zeros((2**31, 0)), ValueError, "2147483648"),
    ],
)
def test_what_is_no_matrix_is_refused_by_name(echo, array, error, words):
    with pytest.raises(error, match=f"input `x`: .*{words}"):
        echo(array)


@pytest.mark.parametrize("shape", [(3, 3), (600, 500)])
@pytest.mark.parametrize(
    "change",
    [
        "X[1, 1] = 7",
        "X = X + 1",
        "X = exp(-X) * 2",
        "X = t(X)",
        "X = cumsum(X)",
        "X = X[1:2, ]; X[1, ] = X[2, ]",
        "X = matrix(X, rows=length(X), cols=1); X[1, 1] = 7",
        "for (i in 1:3000) X[1, 1] = as.scalar(X[1, 1]) + 1",
        "parfor (i in 1:3) X[i, 1] = 7",
    ],
)
def test_the_callers_array_never_changes(change, shape):
    array = np.random.default_rng(1).random(shape)
    before = array.copy()
    result = ferrodml.run(change, {"X": array}, ["X"])["X"]
    assert_array_equal(array, before)
    assert not np.array_equal(result, before)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak of memory from /proc")
@pytest.mark.parametrize(
    "work",
    [
        'X = numpy.ones((4096, 2048)); X.flags.writeable = False; ferrodml.run("s = max(X)", {"X": X}, "s")',
        'X = ferrodml.run("X = matrix(1, 4096, 2048)", outputs="X")["X"]',
    ],
    ids=["in", "out"],
)
def test_an_array_crosses_without_a_copy(run_python, work):
    program = f"""
        import numpy, ferrodml

        def peak():
            with open("/proc/self/status") as status:
                return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))

        ferrodml.run("X = matrix(1, 2, 2)", outputs=["X"])
        before = peak()
        {work}
        print((peak() - before) / X.nbytes)
    """
    assert 0.9 < float(run_python(program)) < 1.5


@pytest.mark.parametrize("expression", ["X", "X[1:300, ]", "matrix(X, rows=500, cols=600)", "t(t(X))", "X * 1"])
def test_results_share_no_cells(expression):
    array = np.ones((600, 500))
    text = f"A = {expression}; B = X + 1; C = B; L = list(B, B)"
    results = ferrodml.run(text, {"X": array}, ["A", "B", "C", "L"])
    arrays = [array, results["A"], results["B"], results["C"], *results["L"]]
    assert not any(np.shares_memory(a, b) for place, a in enumerate(arrays) for b in arrays[:place])


def test_a_run_sees_no_change_to_earlier_results_and_every_change_to_inputs():
    script = ferrodml.compile("C = matrix(1, 2, 2); G = t(X) %*% X", ["X"], ["C", "G"])
    array = np.ones((3000, 60))
    for value in (1, 2, 3):
        array[:] = value
        results = script(X=array)
        assert (results["C"] == 1).all() and (results["G"] == 3000 * value**2).all()
        results["C"][:] = results["G"][:] = -1


def test_an_input_is_let_go_after_the_run():
    script = ferrodml.compile("Y = X[1:2, ]", ["X"], ["Y"])
    array = np.ones((500, 500))
    alive = weakref.ref(array)
    result = script(X=array)["Y"]
    del array
    assert alive() is None
    del script
    gc.collect()
    assert result.sum() == 1000
