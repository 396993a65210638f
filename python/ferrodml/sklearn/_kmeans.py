"""k-means clustering."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from ferrodml.sklearn import _parameters
from ferrodml.sklearn._base import Array, Estimator, row_weights
from ferrodml.sklearn._module import bundled


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Clusters by Lloyd's algorithm.

    Args:
        init: `"k-means++"`, or an array of the centres to start from.
        n_init: The number of runs, of which the best is kept. `"auto"` is one.
        tol: A run ends when the centres' squared moves add up to less than this share of the features' mean variance.

    Attributes:
        cluster_centers_: A row for each cluster.
        labels_: The cluster of each training row, from 0.
        inertia_: The weighted sum of their squared distances from their centres.
        n_iter_: The iterations of the best run.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> KMeans:
        """Finds the clusters. `y` is there for pipelines."""
        X, k = self._checked(X), _parameters.whole("n_clusters", self.n_clusters, 1)
        if X.shape[0] < k:
            raise ValueError(f"n_samples={X.shape[0]} rows cannot make n_clusters={k} clusters")
        arguments = {
            "X": X,
            "weights": row_weights(sample_weight, X.shape[0]),
            "k": k,
            "start": self._start(k, X.shape[1]),
            "runs": 1 if self.n_init == "auto" else _parameters.whole("n_init", self.n_init, 1),
            "max_iter": _parameters.whole("max_iter", self.max_iter, 1),
            "tol": _parameters.real("tol", self.tol),
        }
        model = bundled("kmeans").call("fit", arguments, seed=_parameters.seed(self.random_state))
        self.cluster_centers_, self.labels_ = model["centers"], _from_zero(model["labels"])
        self.inertia_, self.n_iter_, self._n_features_out = model["inertia"], model["n_iter"], k
        if (found := len(np.unique(self.labels_))) < k:
            advice = f"KMeans found only {found} of {k} clusters; X may have too few distinct rows"
            warnings.warn(advice, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """The nearest centre of each row."""
        return _from_zero(self._measured("nearest", X)["labels"])

    def transform(self, X: Any) -> Array:
        """The distance of each row from each centre."""
        distances: Array = self._measured("all_distances", X)["D"]
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The inertia of these rows, negated so that more is better."""
        distances = self._measured("nearest", X)["distances"][:, 0]
        return -float(row_weights(sample_weight, len(distances)) @ distances**2)

    def _measured(self, function: str, X: Any) -> dict[str, Any]:
        return bundled("kmeans").call(function, {"X": self._like_fitted(X), "centers": self.cluster_centers_})

    def _start(self, k: int, features: int) -> Array:
        if isinstance(self.init, str) or callable(self.init):
            _parameters.choice("init, unless it is an array,", self.init, ["k-means++"])
            return np.zeros((0, 0))
        start: Array = check_array(self.init, dtype=np.float64, input_name="init")
        if start.shape != (k, features):
            raise ValueError(f"init must have the shape {(k, features)}, but has {start.shape}")
        return start


def _from_zero(labels: Array) -> Array:
    return (labels[:, 0] - 1).astype(np.int32)
