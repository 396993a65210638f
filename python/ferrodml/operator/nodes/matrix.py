"""The lazy matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from ferrodml.operator import _operands
from ferrodml.operator.nodes._arithmetic import Arithmetic, same_kind
from ferrodml.operator.nodes._grid import Grid
from ferrodml.operator.nodes.multi_return import MultiReturn
from ferrodml.operator.nodes.scalar import Scalar


class Matrix(Arithmetic, Grid):
    """A matrix of doubles that is yet to be computed.

    An aggregate gives a `Scalar` for `axis=None`, a row with a value for each column for `axis=0`, and a column with a
    value for each row for `axis=1`.
    """

    t = same_kind("t", "The transpose.")
    rev = same_kind("rev", "The rows in reverse order.")
    diag = same_kind("diag", "The diagonal of a square matrix, or the diagonal matrix of a column.")
    inv = same_kind("inv", "The inverse.")
    cumsum = same_kind("cumsum", "The running sum down each column.")
    cumprod = same_kind("cumprod", "The running product down each column.")
    cummin = same_kind("cummin", "The running minimum down each column.")
    cummax = same_kind("cummax", "The running maximum down each column.")
    cumsumprod = same_kind("cumsumprod", "Of two columns y and w, the column z with z[i] = y[i] + w[i] * z[i - 1].")

    @property
    def T(self) -> Matrix:
        """The transpose."""
        return self.t()

    def __matmul__(self, other: Any) -> Matrix:
        if not (isinstance(other, Arithmetic) or _operands.is_matrix(other)):
            return NotImplemented
        return self._call(Matrix, "%*%", other)

    def __rmatmul__(self, other: Any) -> Matrix:
        if not _operands.is_matrix(other):
            return NotImplemented
        return self.sds_context.from_numpy(other.reshape((1, other.shape[0])) if other.ndim == 1 else other) @ self

    def sum(self, axis: int | None = None) -> Any:
        """The sum."""
        return self._aggregate(axis, "sum({0})", "colSums({0})", "rowSums({0})")

    def prod(self, axis: int | None = None) -> Any:
        """The product."""
        return self._aggregate(axis, "prod({0})", "colProds({0})", "rowProds({0})")

    def mean(self, axis: int | None = None) -> Any:
        """The mean."""
        return self._aggregate(axis, "mean({0})", "colMeans({0})", "rowMeans({0})")

    def var(self, axis: int | None = None) -> Any:
        """The variance, with a divisor of one less than the number of cells."""
        return self._aggregate(axis, "var({0})", "colVars({0})", "rowVars({0})")

    def min(self, axis: int | None = None) -> Any:
        """The smallest cell."""
        return self._aggregate(axis, "min({0})", "colMins({0})", "rowMins({0})")

    def max(self, axis: int | None = None) -> Any:
        """The largest cell."""
        return self._aggregate(axis, "max({0})", "colMaxs({0})", "rowMaxs({0})")

    def countDistinct(self, axis: int | None = None) -> Any:
        """The number of distinct values."""
        return self._aggregate(axis, "countDistinct({0})", "colCountDistinct({0})", "rowCountDistinct({0})")

    def countDistinctApprox(self, axis: int | None = None) -> Any:
        """The number of distinct values, which here is exact."""
        return self.countDistinct(axis)

    def unique(self, axis: int | None = None) -> Matrix:
        """The distinct values in ascending order: of all cells as a column, or of each column or row, padded with 0."""
        form = _by_axis(axis, "unique({0})", 'unique({0}, dir="c")', 'unique({0}, dir="r")')
        return Matrix._from_form(self.sds_context, form, self)

    def argmin(self, axis: int | None = None) -> Any:
        """The place of the smallest cell, counted from 1 and row by row. Either axis gives a column."""
        return self._place(axis, "rowIndexMin")

    def argmax(self, axis: int | None = None) -> Any:
        """The place of the largest cell, counted from 1 and row by row. Either axis gives a column."""
        return self._place(axis, "rowIndexMax")

    def sd(self) -> Scalar:
        """The standard deviation of all cells: the root of `var()`."""
        return self._call(Scalar, "sd")

    def trace(self) -> Scalar:
        """The sum of the diagonal."""
        return self._call(Scalar, "trace")

    def median(self, weights: Any = None) -> Scalar:
        """The median of a column."""
        return self._call(Scalar, "median", *_if_given(weights))

    def quantile(self, p: Any, weights: Any = None) -> Any:
        """The `p` quantile of a column as a `Scalar`, or a `Matrix` of them if `p` is a column."""
        is_column = isinstance(p, Matrix) or _operands.is_matrix(p)
        if not (is_column or isinstance(p, Scalar) or (isinstance(p, int | float | np.number) and 0 <= p <= 1)):
            raise ValueError(f"p must be a number from 0 to 1, or a column of such numbers, but is {p!r}")
        return self._call(Matrix if is_column else Scalar, "quantile", *_if_given(weights), p)

    def moment(self, moment: int, weights: Any = None) -> Scalar:
        """The central moment of order 2, 3 or 4 of a column."""
        return self._call(Scalar, "moment", *_if_given(weights), moment)

    def roll(self, shift: int | Scalar) -> Matrix:
        """The rows moved down by `shift`, wrapping round."""
        return self._call(Matrix, "roll", shift)

    def reshape(self, rows: int | Scalar, cols: int | Scalar = 1) -> Matrix:
        """The cells, row by row, in another shape."""
        return self._call(Matrix, "matrix", rows, cols)

    def order(self, by: Any = 1, decreasing: bool = False, index_return: bool = False) -> Matrix:
        """The rows sorted by the column `by`, or with `index_return` their numbers. Both count from 1."""
        options = {"target": self, "by": by, "decreasing": decreasing, "index.return": index_return}
        return Matrix(self.sds_context, "order", None, options)

    def to_one_hot(self, num_classes: int | Scalar) -> Matrix:
        """A row with a single 1 for each label of this column. Labels run from 1 to `num_classes`."""
        if not isinstance(num_classes, Scalar) and num_classes < 2:
            raise ValueError(f"num_classes must be at least 2, but is {num_classes}")
        return self._call(Matrix, "toOneHot", num_classes)

    def replace(self, pattern: Any, replacement: Any) -> Matrix:
        """The matrix with `replacement` in each cell that equals `pattern`. NaN equals NaN."""
        options = {"target": self, "pattern": pattern, "replacement": replacement}
        return Matrix(self.sds_context, "replace", None, options)

    def triu(self, include_diagonal: bool = True, return_values: bool = True) -> Matrix:
        """The upper triangle, or without `return_values` a mask of ones there."""
        return self._triangle("upper.tri", include_diagonal, return_values)

    def tril(self, include_diagonal: bool = True, return_values: bool = True) -> Matrix:
        """The lower triangle, or without `return_values` a mask of ones there."""
        return self._triangle("lower.tri", include_diagonal, return_values)

    def cholesky(self, safe: bool = False) -> Matrix:
        """The lower triangular L for which this is `L @ L.T`. The matrix is checked whatever `safe` says."""
        return self._call(Matrix, "cholesky")

    def svd(self) -> MultiReturn:
        """U, the diagonal matrix D and V, for which this is `U @ D @ V.T`."""
        return self._factors("svd", 3)

    def eigen(self) -> MultiReturn:
        """The eigenvalues as an ascending column, and the eigenvectors in columns."""
        return self._factors("eigen", 2)

    def qr(self) -> MultiReturn:
        """The Householder vectors of Q in columns, and R."""
        return self._factors("qr", 2)

    def lu(self) -> MultiReturn:
        """P, L and U, for which `P @ self` is `L @ U`."""
        return self._factors("lu", 3)

    def fft(self) -> MultiReturn:
        """The real and imaginary parts of the 2-D Fourier transform. Both sides must be powers of two."""
        return self._factors("fft", 2)

    def ifft(self, imag_input: Any = None) -> MultiReturn:
        """The real and imaginary parts of the inverse of `fft`, of which this is the real part."""
        return self._factors("ifft", 2, *_if_given(imag_input))

    def _aggregate(self, axis: int | None, *forms: str) -> Any:
        kind = Scalar if axis is None else Matrix
        return kind._from_form(self.sds_context, _by_axis(axis, *forms), self)

    def _place(self, axis: int | None, function: str) -> Any:
        of_all = f"as.scalar({function}(matrix({{0}}, rows=1, cols=length({{0}}))))"
        return self._aggregate(axis, of_all, f"{function}(t({{0}}))", f"{function}({{0}})")

    def _triangle(self, function: str, diagonal: bool, values: bool) -> Matrix:
        return Matrix(self.sds_context, function, None, {"target": self, "diag": diagonal, "values": values})

    def _factors(self, function: str, count: int, *others: Any) -> MultiReturn:
        results = [Matrix(self.sds_context, "") for _ in range(count)]
        return MultiReturn(self.sds_context, function, results, [self, *others])


def _by_axis(axis: int | None, of_all: str, of_columns: str, of_rows: str) -> str:
    if axis not in (None, 0, 1):
        raise ValueError(f"axis must be 0 for each column, 1 for each row or None for all cells, but is {axis!r}")
    return of_all if axis is None else of_rows if axis else of_columns


def _if_given(value: Any) -> list[Any]:
    return [] if value is None else [value]
