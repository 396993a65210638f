"""Gradient-boosted trees."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from ferrodml.sklearn import _parameters
from ferrodml.sklearn._base import Array, Classifier, Estimator, check_two_classes, numbered, row_weights, weighted_rows
from ferrodml.sklearn._module import bundled

# The values of `xgboost`'s `sml_type`.
_QUANTITIES, _TWO_CLASSES, _CLASSES = 1, 2, 3
_DEEPEST = 20


class _Boosting(Estimator):
    _takes_gaps = True

    def __init__(
        self,
        *,
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        max_depth: int = 3,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        random_state: Any = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def _boost(self, X: Any, y: Array, weights: Array, sml_type: int) -> None:
        patience = self.n_iter_no_change
        arguments = {
            "X": X,
            "y": y,
            "weights": weights,
            "sml_type": sml_type,
            "count": _parameters.whole("n_estimators", self.n_estimators, 1),
            "learning_rate": _parameters.real("learning_rate", self.learning_rate, most=sys.float_info.max),
            "max_depth": _parameters.whole("max_depth", self.max_depth, 1, _DEEPEST),
            "patience": 0 if patience is None else _parameters.whole("n_iter_no_change", patience, 1),
            "held_out": _parameters.real("validation_fraction", self.validation_fraction, zero=False, most=1),
            "seed": _parameters.seed(self.random_state),
        }
        model = bundled("boosting").call("fit", arguments)
        self._model, self.n_estimators_ = model["M"], model["rounds"]
        self.feature_importances_ = model["importances"][:, 0]

    def _applied(self, function: str, X: Any) -> Array:
        found: Array = bundled("boosting").call(function, {"X": self._like_fitted(X), "M": self._model})["P"]
        if np.isnan(found).any():
            raise ValueError("X has NaN in a feature that had none in the fit, so the trees have no side for it")
        return found


class GradientBoostingClassifier(Classifier, _Boosting):
    """Boosted trees on the log loss, by the library's `xgboost`. A feature has at most 256 bins, and may have NaN.

    Args:
        max_depth: At most 20.
        n_iter_no_change: Ends the fit after so many rounds that do not lower the loss on the `validation_fraction` of
            the rows, which `random_state` picks. The rounds after the best are dropped.

    Attributes:
        classes_, n_classes_: The sorted classes, and their number.
        n_estimators_: The rounds that the model has.
        feature_importances_: Each feature's share of the loss that the splits remove.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> GradientBoostingClassifier:
        """Fits the classes `y`, which may be of any type that sorts."""
        X, y = self._checked(X, y)
        classes, _ = numbered(y)
        X, y, weights = weighted_rows(X, y, row_weights(sample_weight, X.shape[0]))
        check_two_classes(y)
        learnt, places = np.unique(y, return_inverse=True)
        if len(learnt) == 2:
            self._boost(X, places, weights, _TWO_CLASSES)
        else:
            self._boost(X, places + 1, weights, _CLASSES)
        self.classes_, self.n_classes_, self._learnt = classes, len(classes), np.searchsorted(classes, learnt)
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_` for each row."""
        found = self._applied("xgboostPredictClassification", X)
        # A class without weight keeps its column.
        probabilities = np.zeros((len(found), self.n_classes_))
        probabilities[:, self._learnt] = np.hstack([1 - found, found]) if len(self._learnt) == 2 else found
        return probabilities


class GradientBoostingRegressor(RegressorMixin, _Boosting):
    """Boosted trees on the squared error. `GradientBoostingClassifier` tells its parameters and attributes."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> GradientBoostingRegressor:
        """Fits the vector `y`."""
        X, y = self._checked(X, y, y_numeric=True)
        self._boost(*weighted_rows(X, y.astype(np.float64), row_weights(sample_weight, X.shape[0])), _QUANTITIES)
        return self

    def predict(self, X: Any) -> Array:
        """The target of each row."""
        return self._applied("xgboostPredictRegression", X)[:, 0]
