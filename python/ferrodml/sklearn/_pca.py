"""Principal component analysis."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from ferrodml.sklearn import _parameters
from ferrodml.sklearn._base import Array, Estimator
from ferrodml.sklearn._module import bundled


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Principal components by the library's `pca`. A sparse matrix is centred without being made dense.

    Args:
        n_components: How many to keep, or the share of the variance that they must exceed. None keeps all.
        whiten: Whether the scores are scaled to a variance of 1.
        random_state: Has no effect, as with scikit-learn's exact solvers.

    Attributes:
        components_: A row for each axis, by falling variance. Its largest entry is positive.
        explained_variance_, explained_variance_ratio_, singular_values_: A number for each axis.
        noise_variance_: The mean variance of the axes that were left out.
        mean_, n_components_, n_samples_: Those of the fit.
    """

    def __init__(self, n_components: float | None = None, *, whiten: bool = False, random_state: Any = None) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> PCA:
        """Finds the components. `y` is there for pipelines."""
        _parameters.flag("whiten", self.whiten)
        X = self._checked(X, ensure_min_samples=2)
        count, most, share = min(X.shape), min(X.shape), None
        if _parameters.is_whole(self.n_components):
            count = _parameters.whole(f"for X of shape {X.shape}, n_components", self.n_components, 1, most)
        elif self.n_components is not None:
            share = _parameters.real("n_components, unless it is an int,", self.n_components, zero=False, most=1)
        model = bundled("pca").call("fit", {"X": X, "k": count})
        variances, total = model["variances"][0], model["total"]
        if share is not None:
            count = min(int(np.sum(np.cumsum(variances) <= share * total)) + 1, most)
        self.components_, self.mean_ = model["components"][:count].copy(), model["mean"][0]
        self.explained_variance_ = variances[:count]
        self.explained_variance_ratio_ = variances[:count] / (total or 1)
        self.singular_values_ = np.sqrt(variances[:count] * (X.shape[0] - 1))
        self.noise_variance_ = max(total - variances[:count].sum(), 0) / (most - count) if count < most else 0.0
        self.n_samples_, self.n_components_, self._n_features_out = X.shape[0], count, count
        return self

    def transform(self, X: Any) -> Array:
        """The scores of each row."""
        arguments = {"X": self._like_fitted(X), "Clusters": self.components_.T / self._units()}
        scores: Array = bundled("pca").call("pcaTransform", {**arguments, "Centering": self.mean_[None]})["Y"]
        return scores

    def inverse_transform(self, X: Any) -> Array:
        """The rows that have these scores, and none on the axes that were left out."""
        check_is_fitted(self)
        scores = check_array(X, dtype=np.float64)
        if scores.shape[1] != self.n_components_:
            raise ValueError(f"X has {scores.shape[1]} columns, but there are {self.n_components_} components")
        arguments = {"Y": scores, "Clusters": self.components_.T * self._units(), "Centering": self.mean_[None]}
        rows: Array = bundled("pca").call("pcaInverse", arguments)["X"]
        return rows

    def _units(self) -> Array:
        """What divides the scores. An axis that holds only rounding error is left as it is."""
        spreads = np.sqrt(self.explained_variance_)
        return np.where(self.whiten & (spreads > 1e-14 * spreads.max()), spreads, 1.0)
