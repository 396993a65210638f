"""The estimators keep scikit-learn's conventions, and work with its tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from ferrodml.sklearn import (
    PCA,
    DMLEstimator,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    KMeans,
    LinearRegression,
    LogisticRegression,
    RandomForestClassifier,
    RandomForestRegressor,
)

X, CLASSES = load_iris(return_X_y=True)
OWN = """
    ridge = function(matrix[double] X, matrix[double] y, double reg = 0.01) return (matrix[double] B) {
      B = lm(X, y, icpt=1, reg=reg, verbose=FALSE)
    }
    class_means = function(matrix[double] X, matrix[double] y) return (matrix[double] C) {
      members = table(y, seq(1, nrow(y)))
      C = members %*% X / rowSums(members)
    }
    means = function(matrix[double] X) return (matrix[double] M) { M = colMeans(X) }
    centred = function(matrix[double] X, matrix[double] M) return (matrix[double] Y) { Y = X - M }
"""
ESTIMATORS = [
    LinearRegression(),
    LogisticRegression(),
    RandomForestClassifier(n_estimators=3),
    RandomForestRegressor(n_estimators=3),
    GradientBoostingClassifier(n_estimators=3, learning_rate=0.5),
    GradientBoostingRegressor(n_estimators=3, learning_rate=0.5),
    KMeans(n_clusters=3),
    PCA(),
    DMLEstimator(OWN, "ridge", "lmPredict", args={"reg": 0.1}),
    DMLEstimator(OWN, "class_means", "kmeansPredict", kind="classifier"),
    DMLEstimator(OWN, "means", "centred", kind="transformer"),
]


def name_of(estimator):
    return getattr(estimator, "kind", type(estimator).__name__)


def answers(model, X):
    return model.predict(X) if hasattr(model, "predict") else model.transform(X)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name_of)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    failed = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert failed == {}
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    ("estimator", "parameter", "poor", "good"),
    [
        (LinearRegression(), "fit_intercept", False, True),
        (LogisticRegression(), "C", 1e-4, 10),
        (RandomForestClassifier(3, random_state=1), "min_samples_leaf", 0.6, 1),
        (RandomForestRegressor(3, random_state=1), "max_depth", 1, 4),
        (GradientBoostingClassifier(n_estimators=2), "learning_rate", 0, 0.5),
        (GradientBoostingRegressor(learning_rate=0.5), "n_estimators", 1, 5),
        (KMeans(random_state=1), "n_clusters", 1, 3),
        (DMLEstimator(OWN, "ridge", "lmPredict"), "args__reg", 1e4, 0.1),
    ],
    ids=name_of,
)
def test_a_search_over_a_pipeline_finds_the_better_value(estimator, parameter, poor, good):
    pipeline = make_pipeline(StandardScaler(), PCA(3), estimator)
    key = f"{pipeline.steps[-1][0]}__{parameter}"
    y = np.array(["a", "b", "c"])[CLASSES] if is_classifier(estimator) else CLASSES
    search = GridSearchCV(pipeline, {key: [poor, good]}, cv=KFold(2, shuffle=True, random_state=1), error_score="raise")
    assert search.fit(X, y).best_params_ == {key: good}
    assert isinstance(estimator, KMeans) or search.best_score_ > 0.8


def test_pickled_models_answer_alike_in_another_process(tmp_path, run_python):
    models = [clone(estimator).fit(X, CLASSES) for estimator in ESTIMATORS]
    (tmp_path / "models").write_bytes(pickle.dumps((X, models)))
    program = """
        import pathlib, pickle
        X, models = pickle.loads(pathlib.Path("models").read_bytes())
        found = [model.predict(X) if hasattr(model, "predict") else model.transform(X) for model in models]
        pathlib.Path("found").write_bytes(pickle.dumps(found))
    """
    run_python(program)
    for model, found in zip(models, pickle.loads((tmp_path / "found").read_bytes()), strict=True):
        assert_array_equal(found, answers(model, X))


def test_columns_are_known_by_name():
    table = pd.DataFrame(X, columns=list("abcd"))
    model = PCA(2).set_output(transform="pandas").fit(table)
    assert list(model.transform(table).columns) == ["pca0", "pca1"]
    with pytest.raises(ValueError, match="feature names"):
        model.transform(table[list("bacd")])


@pytest.mark.parametrize(
    ("estimator", "wrong"),
    [
        (LinearRegression(), {"fit_intercept": "no"}),
        (LogisticRegression(), {"C": 0}),
        (LogisticRegression(), {"tol": np.nan}),
        (LogisticRegression(), {"class_weight": "even"}),
        (RandomForestClassifier(), {"max_depth": 29}),
        (RandomForestClassifier(), {"max_features": 1.5}),
        (RandomForestClassifier(bootstrap=False), {"max_samples": 10}),
        (RandomForestRegressor(), {"n_jobs": 0}),
        (RandomForestRegressor(), {"criterion": "absolute_error"}),
        (GradientBoostingClassifier(), {"max_depth": None}),
        (GradientBoostingRegressor(), {"learning_rate": np.inf}),
        (KMeans(), {"init": "random"}),
        (KMeans(), {"init": X[:3]}),
        (KMeans(), {"n_clusters": 151}),
        (PCA(), {"n_components": 5}),
        (PCA(), {"n_components": "mle"}),
    ],
    ids=str,
)
def test_a_value_that_cannot_be_honoured_is_refused(estimator, wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        estimator.set_params(**wrong).fit(X, CLASSES)


def test_the_package_does_without_scikit_learn(run_python):
    program = """
        import sys
        sys.modules["sklearn"] = None
        import ferrodml
        print(ferrodml.run("x = 1 + 1", outputs=["x"]))
    """
    assert run_python(program) == "{'x': 2}\n"
