"""Random forests."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from ferrodml.sklearn import _parameters
from ferrodml.sklearn._base import Array, Classifier, Estimator, numbered
from ferrodml.sklearn._module import Module, bundled

# The library's layout of a tree has no numbers for deeper nodes.
_DEEPEST = 28


class _Forest(Estimator):
    def __init__(
        self,
        n_estimators: int,
        criterion: str,
        max_depth: int | None,
        min_samples_split: float,
        min_samples_leaf: float,
        max_features: float | str | None,
        bootstrap: bool,
        max_samples: float | None,
        n_jobs: int | None,
        random_state: Any,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.max_samples = max_samples
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _module(self) -> Module:
        return bundled("forest", _parameters.threads(self.n_jobs))

    def _grow(self, X: Any, y: Array, impurities: dict[str, str]) -> None:
        rows, depth = X.shape[0], _DEEPEST if self.max_depth is None else self.max_depth
        arguments = {
            "X": X,
            "y": y,
            "impurity": impurities[_parameters.choice("criterion", self.criterion, impurities)],
            "count": _parameters.whole("n_estimators", self.n_estimators, 1),
            "draws": self._draws(rows),
            "max_depth": _parameters.whole("max_depth", depth, 1, _DEEPEST),
            "min_split": _count("min_samples_split", self.min_samples_split, rows, 2, math.ceil),
            "min_leaf": _count("min_samples_leaf", self.min_samples_leaf, rows, 1, math.ceil),
            "tries": self._tries(X.shape[1]),
        }
        # A deep tree has a billion cells, nearly all 0.
        model = self._module().call("fit", arguments, sparse=["trees"], seed=_parameters.seed(self.random_state))
        self._trees, self._shares = model["trees"], model["shares"]
        self.feature_importances_ = model["importances"][:, 0]

    def _draws(self, rows: int) -> int:
        if _parameters.flag("bootstrap", self.bootstrap):
            return rows if self.max_samples is None else _count("max_samples", self.max_samples, rows, 1, math.floor)
        if self.max_samples is not None:
            raise ValueError("max_samples needs bootstrap=True")
        return 0

    def _tries(self, features: int) -> int:
        if isinstance(self.max_features, str):
            rule = _parameters.choice("max_features, unless it is a number,", self.max_features, ["sqrt", "log2"])
            return max(math.isqrt(features) if rule == "sqrt" else int(math.log2(features)), 1)
        wanted = 1.0 if self.max_features is None else self.max_features
        return min(_count("max_features", wanted, features, 1, math.floor), features)


class RandomForestClassifier(Classifier, _Forest):
    """A forest of CART trees, whose probabilities are the mean shares of the classes in the leaves.

    Args:
        criterion: `"gini"`, `"entropy"` or its other name `"log_loss"`.
        max_depth: At most 28, which None stands for.
        min_samples_split, min_samples_leaf: Counts or shares of rows. A row that is drawn twice counts twice.
        max_features: How many features a node tries: a count, a share, `"sqrt"`, `"log2"`, or None for all.
        max_samples: The count or share of rows that `bootstrap` draws for a tree.
        n_jobs: The most threads of a call. None stands for all cores.

    Attributes:
        classes_, n_classes_: The sorted classes, and their number.
        feature_importances_: Each feature's share of the Gini impurity that the splits remove.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = "sqrt",
        bootstrap: bool = True,
        max_samples: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        sizes = (max_depth, min_samples_split, min_samples_leaf, max_features)
        super().__init__(n_estimators, criterion, *sizes, bootstrap, max_samples, n_jobs, random_state)

    def fit(self, X: Any, y: Any) -> RandomForestClassifier:
        """Fits the classes `y`, which may be of any type that sorts."""
        X, y = self._checked(X, y)
        classes, codes = numbered(y)
        self._grow(X, codes, {"gini": "gini", "entropy": "entropy", "log_loss": "entropy"})
        self.classes_, self.n_classes_ = classes, len(classes)
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_` for each row."""
        arguments = {"X": self._like_fitted(X), "trees": self._trees, "shares": self._shares}
        probabilities: Array = self._module().call("probabilities", {**arguments, "classes": self.n_classes_})["P"]
        return probabilities


class RandomForestRegressor(RegressorMixin, _Forest):
    """A forest of regression trees. Its `criterion` is `"squared_error"`; `RandomForestClassifier` tells the rest.

    Attributes:
        feature_importances_: Each feature's share of the squared error that the splits remove.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = 1.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        sizes = (max_depth, min_samples_split, min_samples_leaf, max_features)
        super().__init__(n_estimators, criterion, *sizes, bootstrap, max_samples, n_jobs, random_state)

    def fit(self, X: Any, y: Any) -> RandomForestRegressor:
        """Fits the vector `y`."""
        X, y = self._checked(X, y, y_numeric=True)
        self._grow(X, y.astype(np.float64), {"squared_error": "rss"})
        return self

    def predict(self, X: Any) -> Array:
        """The mean of the trees for each row."""
        means: Array = self._module().call("means", {"X": self._like_fitted(X), "trees": self._trees})["y"]
        return means[:, 0]


def _count(name: str, value: Any, total: int, least: int, rounded: Any) -> int:
    """A count as it is, or else that share of `total`."""
    if _parameters.is_whole(value):
        return _parameters.whole(name, value, least)
    share = _parameters.real(f"{name}, unless it is an int,", value, zero=False, most=1)
    # 0.07 of 100 is 7, although the product of the doubles is a little more.
    return max(int(rounded(round(share * total, 6))), least)
