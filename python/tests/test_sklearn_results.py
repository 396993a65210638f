"""The estimators agree with scikit-learn's where the result is unique, and fit as well where it is not."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, decomposition, ensemble, linear_model
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning

from ferrodml import sklearn as ours

RANDOM = np.random.default_rng(1)
# scikit-learn's trees round the features to floats.
X = RANDOM.normal(size=(120, 4)).astype(np.float32).astype(np.float64)
Y = X @ RANDOM.normal(size=(4, 2)) + np.sin(3 * X[:, :2]) + RANDOM.normal(size=(120, 2)) + 5
WEIGHTS = RANDOM.uniform(0.1, 3, size=120)


def classes(count):
    return np.array(list("zyxw"))[np.argsort(np.argsort(Y[:, 0])) ** 2 * count // len(Y) ** 2]


def assert_same(own, theirs, names, tolerance=1e-9):
    for name in names.split():
        assert np.shape(getattr(own, name)) == np.shape(getattr(theirs, name)), name
        assert_allclose(getattr(own, name), getattr(theirs, name), rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("y", [Y[:, 0], Y, Y[:, :1]], ids=["vector", "two", "column"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["even", "weighted"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_linear_regression(y, weights, fit_intercept):
    dependent = np.column_stack([X, X[:, 0] - X[:, 1], np.full(len(X), 0.1)])
    own = ours.LinearRegression(fit_intercept=fit_intercept).fit(dependent, y, weights)
    theirs = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(dependent, y, weights)
    assert_same(own, theirs, "coef_ intercept_" if fit_intercept else "coef_")
    assert_allclose(own.predict(dependent), theirs.predict(dependent), strict=True)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [{}, {"C": 0.02, "fit_intercept": False}, {"class_weight": "balanced"}, {"class_weight": {"z": 3}}, {"C": np.inf}],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Setting penalty=None")
def test_logistic_regression(count, settings):
    own = ours.LogisticRegression(**settings).fit(X, classes(count), WEIGHTS)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10, **settings).fit(X, classes(count), WEIGHTS)
    assert_same(own, theirs, "coef_ intercept_", 1e-6)
    assert_allclose(own.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert_array_equal(own.predict(X), theirs.predict(X))


def test_a_class_without_weight_keeps_its_column():
    y = classes(3)
    weights = WEIGHTS * (y != "y")
    own = ours.LogisticRegression().fit(X, y, weights)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y, weights)
    assert_allclose(own.predict_proba(X), theirs.predict_proba(X), atol=1e-6)
    boosted = ours.GradientBoostingClassifier(n_estimators=2).fit(X, y, weights)
    assert list(boosted.classes_) == ["x", "y", "z"]
    assert_array_equal(boosted.predict_proba(X).max(axis=0) > 0, [True, False, True])


def test_units_and_offsets_do_not_matter_to_logistic_regression():
    moved = X * [1e-6, 1, 1e6, 1] + [0, 1e7, 0, 0]
    plain, other = (ours.LogisticRegression(C=np.inf).fit(each, classes(3)) for each in (X, moved))
    assert_allclose(other.predict_proba(moved), plain.predict_proba(X), atol=1e-6)


def test_a_fit_that_has_not_converged_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        ours.LogisticRegression(max_iter=1).fit(X, classes(2))
    with pytest.warns(ConvergenceWarning, match="separa"):
        ours.LogisticRegression(C=np.inf).fit(X, X[:, 0] > 0)
    with pytest.warns(ConvergenceWarning, match="2 of 3"):
        ours.KMeans(3).fit([[0], [0], [1], [1]])


@pytest.mark.parametrize("estimator", [ours.LogisticRegression(C=np.inf), ours.KMeans(3), ours.PCA()], ids=str)
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_values_that_cannot_be_squared_are_an_error(estimator, unit):
    with pytest.raises(RuntimeError, match="change their unit"):
        estimator.fit(X * unit, classes(2))


def test_kmeans_from_a_given_start():
    own, theirs = (kind(5, init=X[:5], tol=0).fit(X, None, WEIGHTS) for kind in (ours.KMeans, cluster.KMeans))
    assert_same(own, theirs, "cluster_centers_ labels_ inertia_")
    assert_allclose(own.transform(X), theirs.transform(X))
    assert own.score(X[:9]) == pytest.approx(theirs.score(X[:9]))


def test_kmeans_finds_clear_clusters():
    points, _ = make_blobs(200, centers=5, cluster_std=0.2, random_state=1)
    own, theirs = (kind(5, n_init=3, random_state=1).fit(points) for kind in (ours.KMeans, cluster.KMeans))
    assert own.inertia_ == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize("data", [X * [1, 2, 3, 4] + 100, X.T], ids=["tall", "wide"])
@pytest.mark.parametrize("settings", [{"n_components": 3}, {"n_components": 0.6, "whiten": True}], ids=str)
def test_pca(data, settings):
    own, theirs = ours.PCA(**settings).fit(data), decomposition.PCA(svd_solver="full", **settings).fit(data)
    names = "components_ mean_ explained_variance_ explained_variance_ratio_ singular_values_ noise_variance_"
    assert_same(own, theirs, f"{names} n_components_")
    scores = theirs.transform(data)
    assert_allclose(own.transform(data), scores, atol=1e-9)
    assert_allclose(own.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "y", "criterion"),
    [
        ("RandomForestRegressor", Y[:, 0], "squared_error"),
        ("RandomForestClassifier", classes(3), "gini"),
        ("RandomForestClassifier", classes(3), "entropy"),
    ],
    ids=["rss", "gini", "entropy"],
)
def test_a_forest_without_chance(name, y, criterion):
    settings = {"bootstrap": False, "max_features": None, "max_depth": 3, "min_samples_leaf": 0.1}
    own, theirs = (getattr(each, name)(2, criterion=criterion, **settings).fit(X, y) for each in (ours, ensemble))
    method = "predict" if criterion == "squared_error" else "predict_proba"
    assert_allclose(getattr(own, method)(X), getattr(theirs, method)(X))
    if criterion != "entropy":
        assert_same(own, theirs, "feature_importances_")


def test_boosted_regression():
    settings = {"n_estimators": 6, "max_depth": 2, "learning_rate": 0.3}
    own, theirs = (each.GradientBoostingRegressor(**settings).fit(X, Y[:, 0], WEIGHTS) for each in (ours, ensemble))
    assert_allclose(own.predict(X), theirs.predict(X))
    assert_same(own, theirs, "feature_importances_ n_estimators_")


@pytest.mark.parametrize("count", [2, 4])
def test_the_first_round_of_boosted_classes(count):
    # Later rounds may split otherwise, as the curvature then differs from row to row.
    models = (each.GradientBoostingClassifier(n_estimators=1, max_depth=1) for each in (ours, ensemble))
    assert_allclose(*(model.fit(X, classes(count), WEIGHTS).predict_proba(X) for model in models))


@pytest.mark.parametrize("name", ["RandomForestClassifier", "GradientBoostingClassifier"])
def test_trees_classify_new_rows_as_well(name):
    data, y = make_classification(900, 6, n_informative=4, n_classes=3, random_state=1)
    models = (
        getattr(each, name)(n_estimators=15, random_state=1).fit(data[:400], y[:400]) for each in (ours, ensemble)
    )
    own, theirs = (model.score(data[400:], y[400:]) for model in models)
    assert own > theirs - 0.04


def test_the_seed_decides_a_forest():
    first, again, other = (
        ours.RandomForestRegressor(2, n_jobs=n_jobs, random_state=seed).fit(X, Y[:, 0])
        for seed, n_jobs in ((1, -1), (1, 1), (2, None))
    )
    assert_array_equal(first.predict(X), again.predict(X))
    assert not np.array_equal(first.predict(X), other.predict(X))


def test_a_tree_of_the_greatest_depth_stays_small():
    steps = np.arange(40.0)[:, None]
    forest = ours.RandomForestRegressor(1, bootstrap=False).fit(steps, 10 ** steps[:, 0])
    assert len(np.unique(forest.predict(steps))) == 29


def test_boosting_stops_early_and_takes_gaps():
    gaps = np.where(X > 1, np.nan, X)
    model = ours.GradientBoostingRegressor(learning_rate=0.8, n_iter_no_change=2, random_state=1).fit(gaps, Y[:, 0])
    assert 1 <= model.n_estimators_ < 20
    assert model.score(gaps, Y[:, 0]) > 0.5
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, Y[:, 0]).predict(gaps)


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (ours.LinearRegression(), "predict"),
        (ours.LogisticRegression(), "predict_proba"),
        (ours.RandomForestClassifier(2, random_state=1), "predict_proba"),
        (ours.GradientBoostingRegressor(n_estimators=2), "predict"),
        (ours.KMeans(3, random_state=1), "transform"),
        (ours.PCA(2), "transform"),
    ],
    ids=str,
)
def test_sparse_features_give_what_dense_ones_do(estimator, method):
    dense, y = X * (X > 0.8), np.round(Y[:, 0]) % 3
    expected, found = (getattr(estimator.fit(each, y), method)(each) for each in (dense, scipy.sparse.csc_array(dense)))
    assert_allclose(found, expected, atol=1e-8, strict=True)
