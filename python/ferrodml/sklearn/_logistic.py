"""Logistic regression."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight

from ferrodml.sklearn import _linear, _parameters
from ferrodml.sklearn._base import Array, Classifier, check_two_classes, numbered, row_weights, weighted_rows
from ferrodml.sklearn._module import bundled


class LogisticRegression(Classifier):
    """Binary or multinomial logistic regression with an L2 penalty, by Newton's method.

    Args:
        C: The weight of the loss against the penalty. With `numpy.inf` there is no penalty.
        tol: The fit ends when no slope of the mean loss, on standardized features, is larger.
        class_weight: A dict with a factor for the rows of each class, or `"balanced"` to make all classes weigh alike.
        random_state: Has no effect, as with scikit-learn's default solver.

    Attributes:
        classes_: The sorted classes.
        coef_: A row for each class, or for the second of two.
        intercept_: A number for each such row.
        n_iter_: An array of one number, that of Newton's steps.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        fit_intercept: bool = True,
        class_weight: Mapping[Any, float] | str | None = None,
        tol: float = 1e-10,
        max_iter: int = 100,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> LogisticRegression:
        """Fits the classes `y`, which may be of any type that sorts."""
        settings = {
            "C": _parameters.real("C", self.C, zero=False),
            "fit_intercept": _parameters.flag("fit_intercept", self.fit_intercept),
            "tol": _parameters.real("tol", self.tol),
            "max_iter": _parameters.whole("max_iter", self.max_iter, 0),
        }
        X, y = self._checked(X, y)
        classes, codes = numbered(y)
        weights = row_weights(sample_weight, X.shape[0])
        if self.class_weight is not None:
            weights = row_weights(weights * self._class_factors(classes, codes, weights), len(y))
        check_two_classes(y[weights > 0])
        X, codes, weights = weighted_rows(X, codes, weights)
        data = {"X": X, "y": codes, "classes": len(classes), "weights": weights}
        model = bundled("logistic").call("fit", {**data, **settings})
        self.classes_ = classes
        if model["separable"]:
            advice = "the classes are separable, so without a penalty there is no best fit; give a finite C"
            warnings.warn(advice, ConvergenceWarning, stacklevel=2)
        elif not model["converged"]:
            advice = f"LogisticRegression has not converged in {self.max_iter} steps; raise max_iter, or lower C"
            warnings.warn(advice, ConvergenceWarning, stacklevel=2)
        self.coef_, self.intercept_, self.n_iter_ = model["coef"], model["intercept"][:, 0], np.array([model["n_iter"]])
        return self

    def decision_function(self, X: Any) -> Array:
        """A score for each row and class. For two classes it is a vector: the log odds of the second."""
        scores = _linear.scores(self._like_fitted(X), self.coef_, self.intercept_)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, exact also where that rounds to 0."""
        logs: Array = bundled("logistic").call("log_probabilities", {"scores": self.decision_function(X)})["logs"]
        return logs

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_` for each row."""
        probabilities: Array = np.exp(self.predict_log_proba(X))
        return probabilities

    def _class_factors(self, classes: Array, codes: Array, weights: Array) -> Array:
        places = codes.astype(np.intp) - 1
        if isinstance(self.class_weight, Mapping):
            factors: Array = compute_class_weight(dict(self.class_weight), classes=classes, y=classes)
        else:
            _parameters.choice("class_weight, unless it is a dict,", self.class_weight, ["balanced"])
            totals = np.bincount(places, weights)
            factors = weights.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        return factors[places]
