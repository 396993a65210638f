"""What the estimators share: the checks of their data, and the numbering of classes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

Array = NDArray[Any]


class Estimator(BaseEstimator):
    """An estimator whose features are a dense or sparse matrix of numbers."""

    _takes_gaps = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._takes_gaps
        return tags

    def _checked(self, *data: Any, **options: Any) -> Any:
        """Checks `X`, or `X` and `y`, and notes the features' number and names."""
        finite = "allow-nan" if self._takes_gaps else True
        return validate_data(self, *data, accept_sparse="csr", dtype=np.float64, ensure_all_finite=finite, **options)

    def _like_fitted(self, X: Any) -> Any:
        """Checks `X` against the features of the fit."""
        check_is_fitted(self)
        return self._checked(X, reset=False)


class Classifier(ClassifierMixin, Estimator):
    """A classifier that predicts its most probable class."""

    classes_: Array

    def predict(self, X: Any) -> Array:
        """The class of each row."""
        best: Array = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def numbered(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and the number from 1 of each row's class."""
    check_classification_targets(y)
    classes, places = np.unique(y, return_inverse=True)
    return classes, places + 1.0


def check_two_classes(y: Array) -> None:
    """Refuses labels that are all the same."""
    if (y == y[0]).all():
        raise ValueError(f"y has only one class, {y[0]}, among the rows of any weight, so nothing can be learnt")


def row_weights(sample_weight: Any, rows: int) -> Array:
    """A weight for each row, from None, a number or a vector."""
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(rows, 1 if sample_weight is None else sample_weight)
    weights: Array = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight must have the shape ({rows},), but has {weights.shape}")
    if weights.min() < 0:
        raise ValueError("sample_weight must not be negative")
    if weights.max() == 0:
        raise ValueError("every sample weight is zero, so there is nothing to fit")
    return weights


def weighted_rows(X: Any, y: Array, weights: Array) -> tuple[Any, Array, Array]:
    """The data without its rows of weight 0, which would still bring in their thresholds."""
    kept = weights > 0
    return (X, y, weights) if kept.all() else (X[kept], y[kept], weights[kept])
