"""Linear regression."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from ferrodml.sklearn import _parameters
from ferrodml.sklearn._base import Array, Estimator, row_weights, weighted_rows
from ferrodml.sklearn._module import bundled


class LinearRegression(MultiOutputMixin, RegressorMixin, Estimator):
    """Least squares by the library's `lm`. Of equally good fits, it gives that with the shortest coefficients.

    Attributes:
        coef_: A slope for each feature, or a row of them for each target.
        intercept_: A number, or one for each target.
    """

    def __init__(self, *, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> LinearRegression:
        """Fits a vector `y`, or each column of a matrix."""
        fit_intercept = _parameters.flag("fit_intercept", self.fit_intercept)
        X, y = self._checked(X, y, y_numeric=True, multi_output=True)
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        X, y, weights = weighted_rows(X, y, row_weights(sample_weight, X.shape[0]))
        model = bundled("linear").call("fit", {"X": X, "Y": y, "weights": weights, "fit_intercept": fit_intercept})
        coef, intercept = model["coef"].T, model["intercept"][0]
        self.coef_, self.intercept_ = (coef[0], intercept[0]) if y.ndim == 1 else (coef, intercept)
        return self

    def predict(self, X: Any) -> Array:
        """The targets of each row."""
        found = scores(self._like_fitted(X), self.coef_, self.intercept_)
        return found[:, 0] if self.coef_.ndim == 1 else found


def scores(X: Any, coef: Array, intercept: Any) -> Array:
    """A column of scores for each row of `coef`."""
    arguments = {"X": X, "coef": np.atleast_2d(coef), "intercept": np.atleast_1d(intercept)}
    found: Array = bundled("linear").call("scores", arguments)["scores"]
    return found
