"""An estimator of one's own DML functions."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ferrodml
from ferrodml.sklearn import DMLEstimator

X, CLASSES = load_iris(return_X_y=True)
LEVEL = """
    fit = function(matrix[double] X, matrix[double] y, string note = "") return (double level, string kept) {
      level = mean(y)
      kept = note
    }
    predict = function(matrix[double] X, double factor = 1, double level) return (matrix[double] y) {
      y = matrix(level * factor, rows=nrow(X), cols=1)
    }
    short = function(matrix[double] X) return (matrix[double] y) { y = X[1, ] }
    needy = function(matrix[double] X, double a, double b, double c) return (matrix[double] y) { y = X }
    noise = function(matrix[double] X) return (matrix[double] y) { y = rand(rows=nrow(X), cols=1) }
    # The text ends in a comment."""


def test_the_librarys_functions():
    model = DMLEstimator("", "lm", "lmPredict", args={"icpt": 1, "reg": 2, "verbose": False}).fit(X, CLASSES)
    assert_allclose(model.predict(X), Ridge(2).fit(X, CLASSES).predict(X))
    names = np.array(["c", "a", "b"])[CLASSES]
    model = DMLEstimator("", "multiLogReg", "multiLogRegPredict", kind="classifier", args={"verbose": False})
    assert model.fit(X, names).score(X, names) > 0.95


def test_each_argument_goes_to_the_function_that_has_it_and_text_stays_text():
    note = '"); stop("ran'
    model = DMLEstimator(LEVEL, args={"note": note, "factor": 3}).fit(X, CLASSES)
    assert model.model_ == {"level": 1, "kept": note}
    assert_array_equal(model.predict(X[:2]), [3, 3])


def test_results_go_to_the_parameters_of_their_names():
    source = """
        fit = function(matrix[double] X, matrix[double] y) return (double a, double b, double c) { a = 1; b = 2; c = 3 }
        predict = function(matrix[double] X, double other, double a, double c = 0) return (matrix[double] y) {
          y = matrix(100 * a + 10 * other + c, rows=nrow(X), cols=1)
        }
    """
    assert_array_equal(DMLEstimator(source).fit(X, CLASSES).predict(X[:1]), [123])


def test_a_transformer_names_its_columns():
    pipeline = make_pipeline(DMLEstimator("", "scale", "scaleApply", kind="transformer"), StandardScaler())
    table = pipeline.set_output(transform="pandas").fit(X).transform(X)
    assert list(table.columns) == [f"dmlestimator{place}" for place in range(4)]
    assert_allclose(table, StandardScaler().fit_transform(X), atol=1e-12)
    assert not hasattr(DMLEstimator(), "transform")


@pytest.mark.parametrize(
    ("name", "method"),
    [("multiLogReg", "predict_proba"), ("l2svm", "decision_function"), ("msvm", "decision_function")],
)
def test_a_classifier_gives_its_scores(name, method):
    y = np.where(CLASSES == 0, "yes", "no")
    model = DMLEstimator("", name, f"{name}Predict", kind="classifier", args={"verbose": False})
    assert not hasattr(model, method)
    model.set_params(response_method=method).fit(X, y)
    assert model.score(X, y) == get_scorer("roc_auc")(model, X, y) == 1


def test_gaps_reach_functions_that_take_them():
    gaps = np.where(X > 7, np.nan, X)
    assert DMLEstimator(LEVEL, allow_nan=True).fit(gaps, CLASSES).predict(gaps).shape == (150,)


def test_a_model_outlives_its_file(tmp_path):
    (path := tmp_path / "level.dml").write_text(LEVEL)
    stored = pickle.dumps(DMLEstimator(path).fit(X, CLASSES))
    path.unlink()
    assert_array_equal(pickle.loads(stored).predict(X[:1]), [1])


def test_the_seed_decides_the_draws():
    models = (DMLEstimator(LEVEL, "fit", "noise", random_state=seed).fit(X, CLASSES) for seed in (1, 1, 2))
    first, again, other = (model.predict(X).tolist() for model in models)
    assert first == again != other


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fit_function": 'fit(X, X); stop("ran")'}, "a function named"),
        ({"args": {"factr": 2}}, "'factr'"),
        ({"args": {"y": 2}}, "'y'"),
        ({"kind": "oracle"}, "kind"),
        ({"response_method": "predict_proba"}, "response_method of a regressor"),
        ({"kind": "classifier", "response_method": "decision_function"}, "each of 3 classes"),
        ({"predict_function": "describe"}, "the library's"),
        ({"fit_function": "short"}, "must take X and y"),
        ({"predict_function": "needy"}, "too few results"),
        ({"predict_function": "short"}, "150 rows"),
        ({"kind": "classifier", "args": {"factor": 2}}, "class numbers from 1 to 3"),
    ],
)
def test_mistakes_are_named(settings, words):
    with pytest.raises(ValueError, match=words):
        DMLEstimator(LEVEL, **settings).fit(X, CLASSES).predict(X)


def test_a_fault_in_the_text_has_its_line():
    with pytest.raises(ferrodml.Error) as caught:
        DMLEstimator(LEVEL.replace("mean(y)", "mean(z)")).fit(X, CLASSES)
    assert (caught.value.kind, caught.value.line) == ("name", 3)
