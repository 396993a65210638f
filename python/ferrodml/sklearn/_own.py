"""An estimator made of a user's pair of DML functions."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from ferrodml import _script
from ferrodml._functions import Function
from ferrodml.sklearn import _parameters
from ferrodml.sklearn._base import Array, Estimator, numbered
from ferrodml.sklearn._module import Module

_KINDS = ("regressor", "classifier", "transformer")
_ARGS = "args__"


def _transforms(estimator: DMLEstimator) -> bool:
    return estimator.kind == "transformer"


def _predicts(estimator: DMLEstimator) -> bool:
    return not _transforms(estimator)


class DMLEstimator(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Makes an estimator of two DML functions.

    Args:
        source: The text that defines them, or the `pathlib.Path` of its file. Other names are the library's.
        fit_function: Takes `X`, and then `y` unless this is a transformer. Classes are numbered from 1. Its results
            are the model.
        predict_function: Takes `X`. Its further parameters without a default take the results of the fit, in order.
            Its first result has a row for each row of `X`: for a classifier, a class number or a score for each class.
        kind: `"regressor"`, `"classifier"` or `"transformer"`.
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
        args: Mapping[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.source = source
        self.fit_function = fit_function
        self.predict_function = predict_function
        self.kind = kind
        self.args = args
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> DMLEstimator:
        """Calls `fit_function`."""
        kind = _parameters.choice("kind", self.kind, _KINDS)
        module = Module(*_script._text_and_file(self.source))
        learn, apply = module.function(self.fit_function), module.function(self.predict_function)
        data = self._training_data(kind, X, y)
        given, later = self._args_of(learn, len(data)), self._args_of(apply, 1)
        for name in (self.args or {}).keys() - given.keys() - later.keys():
            raise ValueError(f"args: neither `{learn.name}` nor `{apply.name}` has a parameter {name!r} for it")
        wanted = [each.name for each in apply.parameters[1:] if each.default is None and each.name not in later]
        if len(wanted) > len(learn.results):
            raise ValueError(f"`{apply.name}` needs {', '.join(wanted)}, but `{learn.name}` has too few results")
        given |= zip((parameter.name for parameter in learn.parameters), data, strict=False)
        self._seed = _parameters.seed(self.random_state)
        self.model_ = module.call(learn.name, given, seed=self._seed)
        # With the text, a pickled model predicts where the file is gone.
        self._application = (*module, apply.name, later | dict(zip(wanted, self.model_.values(), strict=False)))
        return self

    @available_if(_predicts)  # type: ignore[untyped-decorator]
    def predict(self, X: Any) -> Array:
        """Calls `predict_function`."""
        found = self._applied(X)
        if self.kind == "classifier":
            return self._classes_for(found)
        return found[:, 0] if found.shape[1] == 1 else found

    @available_if(_predicts)  # type: ignore[untyped-decorator]
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of a classifier, or the R² of a regressor."""
        scorer = ClassifierMixin if self.kind == "classifier" else RegressorMixin
        return float(scorer.score(self, X, y, sample_weight))

    @available_if(_transforms)  # type: ignore[untyped-decorator]
    def transform(self, X: Any) -> Array:
        """Calls `predict_function`."""
        return self._applied(X)

    @available_if(_transforms)  # type: ignore[untyped-decorator]
    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Calls both functions."""
        return self.fit(X, y)._applied(X)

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

    def _training_data(self, kind: str, X: Any, y: Any) -> list[Any]:
        if kind == "transformer":
            return [self._checked(X)]
        X, y = self._checked(X, y, y_numeric=kind == "regressor")
        if kind == "classifier":
            self.classes_, y = numbered(y)
        return [X, y.astype(np.float64)]

    def _args_of(self, function: Function, taken: int) -> dict[str, Any]:
        """Those of `args` that are for a function, whose first parameters are `taken` by the data."""
        if not isinstance(args := {} if self.args is None else self.args, Mapping):
            raise ValueError(f"args must be a dict, but is {args!r}")
        if len(function.parameters) < taken or not function.results:
            raise ValueError(f"`{function.name}` must take {'X and y' if taken == 2 else 'X'}, and have a result")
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

    def _classes_for(self, found: Array) -> Array:
        count = len(self.classes_)
        if found.shape[1] == count and not np.isnan(found).any():
            places: Array = found.argmax(axis=1)
        elif found.shape[1] == 1 and np.isin(found, np.arange(1, count + 1)).all():
            places = found[:, 0].astype(np.intp) - 1
        else:
            raise ValueError(
                f"`{self.predict_function}` must give a column of class numbers from 1 to {count}, "
                "or a column of scores for each class, without NaN"
            )
        return self.classes_[places]
