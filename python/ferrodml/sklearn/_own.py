"""An estimator made of a user's pair of DML functions."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from ferrodml import _script
from ferrodml._functions import Function
from ferrodml.sklearn import _parameters
from ferrodml.sklearn._base import Array, Estimator, check_two_classes, numbered
from ferrodml.sklearn._module import Module

_KINDS = ("regressor", "classifier", "transformer")
_RESPONSES = ("predict", "predict_proba", "decision_function")
_ARGS = "args__"


def _transforms(estimator: DMLEstimator) -> bool:
    return estimator.kind == "transformer"


def _predicts(estimator: DMLEstimator) -> bool:
    return not _transforms(estimator)


def _responds(method: str) -> Callable[[DMLEstimator], bool]:
    return lambda estimator: estimator.kind == "classifier" and estimator.response_method == method


class DMLEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Makes an estimator of two DML functions.

    Args:
        source: The text that defines them, or the `pathlib.Path` of its file. Other names are the library's.
        fit_function: Takes `X`, and then `y` unless this is a transformer. Classes are numbered from 1. Its results
            are the model.
        predict_function: Takes `X`. A further parameter takes the fit's result of its name, and the others without a
            default take the remaining results in order. Its first result has a row for each row of `X`: for a
            classifier, a class number or a score for each class.
        kind: `"regressor"`, `"classifier"` or `"transformer"`.
        response_method: `"predict_proba"` or `"decision_function"` gives a classifier that method, and says that its
            scores are probabilities or margins. Of two classes, they may be only those of the second.
        allow_nan: Whether the functions take NaN in `X`.
        args: Further arguments, each for whichever of the two has a parameter of its name. To a search, the argument
            `name` is the parameter `args__name`.
        random_state: Decides the draws that the functions leave unseeded.

    Attributes:
        model_: The results of the fit, by name.
        classes_: The sorted classes of a classifier.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] = "",
        fit_function: str = "fit",
        predict_function: str = "predict",
        *,
        kind: str = "regressor",
        response_method: str = "predict",
        allow_nan: bool = False,
        args: Mapping[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.source = source
        self.fit_function = fit_function
        self.predict_function = predict_function
        self.kind = kind
        self.response_method = response_method
        self.allow_nan = allow_nan
        self.args = args
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> DMLEstimator:
        """Calls `fit_function`. A transformer also transforms `X`, since only that tells how many columns it gives."""
        if _transforms(self):
            self.fit_transform(X)
        else:
            self._learn(X, y)
        return self

    @available_if(_predicts)  # type: ignore[untyped-decorator]
    def predict(self, X: Any) -> Array:
        """Calls `predict_function`."""
        if self.kind != "classifier":
            found = self._applied(X)
            return found[:, 0] if found.shape[1] == 1 else found
        if self.response_method == "predict":
            return self._classes_for(self._applied(X))
        scores = getattr(self, self.response_method)(X)
        places: Array = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[places]

    @available_if(_responds("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_` for each row."""
        found = self._scores(X)
        found = np.hstack([1 - found, found]) if found.shape[1] == 1 else found
        if found.min() < 0 or not np.allclose(found.sum(axis=1), 1):
            raise ValueError(f"`{self.predict_function}` must give probabilities, which add up to 1 in each row")
        return found

    @available_if(_responds("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        """A score for each row and class. For two classes it is a vector, which is positive for the second."""
        found = self._scores(X)
        if found.shape[1] > 2:
            return found
        margins: Array = found[:, 0] if found.shape[1] == 1 else found[:, 1] - found[:, 0]
        return margins

    @available_if(_predicts)  # type: ignore[untyped-decorator]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor."""
        scorer = ClassifierMixin if self.kind == "classifier" else RegressorMixin
        return float(scorer.score(self, X, y, sample_weight))

    def transform(self, X: Any) -> Array:
        """Calls `predict_function`."""
        return self._applied(X)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Calls both functions."""
        self._learn(X, y)
        found = self._applied(X)
        self._n_features_out = found.shape[1]
        return found

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, and if `deep` also each of `args` as `args__name`."""
        args = self.args if deep and isinstance(self.args, Mapping) else {}
        return {**super().get_params(deep), **{f"{_ARGS}{name}": value for name, value in args.items()}}

    def set_params(self, **params: Any) -> DMLEstimator:
        """Sets parameters, and with `args__name` one of `args`."""
        super().set_params(**{name: value for name, value in params.items() if not name.startswith(_ARGS)})
        if args := {name.removeprefix(_ARGS): value for name, value in params.items() if name.startswith(_ARGS)}:
            self.args = {**(self.args or {}), **args}
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if _predicts(self):
            tags.estimator_type, tags.transformer_tags, tags.target_tags.required = self.kind, None, True
            tags.classifier_tags = ClassifierTags() if self.kind == "classifier" else None
            tags.regressor_tags = RegressorTags() if self.kind == "regressor" else None
        return tags

    @property
    def _takes_gaps(self) -> bool:  # type: ignore[override]
        return self.allow_nan

    def _learn(self, X: Any, y: Any) -> None:
        kind = _parameters.choice("kind", self.kind, _KINDS)
        responses = _RESPONSES if kind == "classifier" else _RESPONSES[:1]
        _parameters.choice(f"response_method of a {kind}", self.response_method, responses)
        _parameters.flag("allow_nan", self.allow_nan)
        module = Module(*_script._text_and_file(self.source))
        learn, apply = module.function(self.fit_function), module.function(self.predict_function)
        data = self._training_data(kind, X, y)
        given, later = self._args_of(learn, len(data)), self._args_of(apply, 1)
        for name in (self.args or {}).keys() - given.keys() - later.keys():
            raise ValueError(f"args: neither `{learn.name}` nor `{apply.name}` has a parameter {name!r} for it")
        results = _results_for(learn, apply, later)
        given |= zip((parameter.name for parameter in learn.parameters), data, strict=False)
        self._seed = _parameters.seed(self.random_state)
        self.model_ = module.call(learn.name, given, seed=self._seed)
        later |= {parameter: self.model_[result] for parameter, result in results.items()}
        # With the text, a pickled model predicts where the file is gone.
        self._application = (module.text, module.file, apply.name, later)

    def _training_data(self, kind: str, X: Any, y: Any) -> list[Any]:
        if kind == "transformer":
            return [self._checked(X)]
        X, y = self._checked(X, y, y_numeric=kind == "regressor")
        if kind == "classifier":
            classes, codes = numbered(y)
            check_two_classes(y)
            self.classes_, y = classes, codes
        return [X, y.astype(np.float64)]

    def _args_of(self, function: Function, taken: int) -> dict[str, Any]:
        """Those of `args` that are for a function, whose first parameters are `taken` by the data."""
        if not isinstance(args := {} if self.args is None else self.args, Mapping):
            raise ValueError(f"args must be a dict, but is {args!r}")
        if len(function.parameters) < taken or not function.results:
            raise ValueError(f"`{function.name}` must take {'X and y' if taken == 2 else 'X'}, and have a result")
        if (first := function.parameters[0]).type != "matrix":
            raise ValueError(
                f"`{function.name}` must take the matrix X first, but takes the {first.type} `{first.name}`; "
                "a name that the source does not define is the library's"
            )
        return {each.name: args[each.name] for each in function.parameters[taken:] if each.name in args}

    def _applied(self, X: Any) -> Array:
        X = self._like_fitted(X)
        text, file, name, arguments = self._application
        module = Module(text, file)
        first = module.function(name).parameters[0].name
        found, *_ = module.call(name, {first: X, **arguments}, seed=self._seed).values()
        if not isinstance(found, np.ndarray) or len(found) != X.shape[0]:
            raise ValueError(f"the first result of `{name}` must be a matrix with the {X.shape[0]} rows of X")
        return found

    def _scores(self, X: Any) -> Array:
        found, count = self._applied(X), len(self.classes_)
        if found.shape[1] not in ((1, 2) if count == 2 else (count,)) or np.isnan(found).any():
            raise ValueError(f"`{self.predict_function}` must give a column for each of {count} classes, without NaN")
        return found

    def _classes_for(self, found: Array) -> Array:
        count = len(self.classes_)
        if found.shape[1] == count and not np.isnan(found).any():
            places: Array = found.argmax(axis=1)
        elif found.shape[1] == 1 and np.isin(found, np.arange(1, count + 1)).all():
            places = found[:, 0].astype(np.intp) - 1
        else:
            raise ValueError(
                f"`{self.predict_function}` must give a column of class numbers from 1 to {count}, "
                "or a column of scores for each class, without NaN; one column of scores needs a response_method"
            )
        return self.classes_[places]


# As decorators, these would be lost when scikit-learn wraps the methods for `set_output`.
for _name in ("transform", "fit_transform", "get_feature_names_out"):
    setattr(DMLEstimator, _name, available_if(_transforms)(getattr(DMLEstimator, _name)))


def _results_for(learn: Function, apply: Function, given: Mapping[str, Any]) -> dict[str, str]:
    """Which result of the fit each open parameter of `apply` takes: that of its name, or else the next one."""
    results = [result.name for result in learn.results]
    parameters = [each for each in apply.parameters[1:] if each.name not in given]
    named = {each.name: each.name for each in parameters if each.name in results}
    wanted = [each.name for each in parameters if each.default is None and each.name not in named]
    others = [name for name in results if name not in named]
    if len(wanted) > len(others):
        raise ValueError(f"`{apply.name}` needs {', '.join(wanted)}, but `{learn.name}` has too few results")
    return named | dict(zip(wanted, others, strict=False))
