"""The signatures behind `ferrodml.operator.algorithm`: the bundled library's, and where `systemds` has others."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ferrodml._functions import Function, Parameter, functions
from ferrodml.operator import _calls

# The `systemds` package takes these by position, although some have defaults.
_POSITIONAL = {
    "cov": "x y w",
    "knn": "Train Test CL START_SELECTED",
    "outlierByIQR": "X k max_iterations",
    "pcaInverse": "Y Clusters Centering ScaleFactor",
    "pcaTransform": "X Clusters Centering ScaleFactor",
}

# The `systemds` package gives only so many results of these, and programs unpack exactly that many.
_RESULT_COUNTS = {"gridSearch": 2}

_WEIGHTS = " ".join(f"{net}{part}{layer}" for net in "cwpsf" for layer in "123" for part in "Wb")

# The parameters, and the kinds of the results, of what the bundled library lacks. `...` stands for further keywords.
_UNBUNDLED = {
    "apply_pipeline": ("testData pip applyFunc hp exState iState ...", "matrix"),
    "bandit": (
        "X_train Y_train X_test Y_test metaList evaluationFunc evalFunHp lp lpHp primitives param baseLineScore cv ...",
        "frame matrix matrix frame",
    ),
    "executePipeline": (
        "pipeline Xtrain Ytrain Xtest Ytest metaList hyperParameters flagsCount verbose startInd endInd ...",
        "matrix matrix matrix matrix scalar matrix matrix scalar list",
    ),
    "fit_pipeline": (
        "trainData testData pip applyFunc hp evaluationFunc evalFunHp ...",
        "matrix matrix matrix list list",
    ),
    "sherlock": ("X_train y_train", "matrix " * 30),
    "sherlockPredict": (f"X {_WEIGHTS}", "matrix"),
    "topk_cleaning": (
        "dataTrain primitives parameters evaluationFunc evalFunHp ...",
        "frame matrix matrix scalar matrix frame",
    ),
    "xdummy1": ("X", "matrix"),
    "xdummy2": ("X", "matrix matrix"),
}
_UNBUNDLED_DOC = "A function of SystemDS's library that ferrodml does not bundle. The context needs `library=FOLDER`."

# Builtins, which take no names.
_NATIVE = {
    "cov": Function(
        "cov",
        (Parameter("x", "matrix", None), Parameter("y", "matrix", None), Parameter("w", "matrix", "<equal weights>")),
        (Parameter("c", "double", None),),
        "The covariance of the columns x and y, with the weights w.",
    ),
    "solve": Function(
        "solve",
        (Parameter("a", "matrix", None), Parameter("b", "matrix", None)),
        (Parameter("x", "matrix", None),),
        "The x for which a @ x is b.",
    ),
}


def names() -> list[str]:
    """The names of all algorithms."""
    return sorted({*_bundled(), *_NATIVE, *_UNBUNDLED})


@functools.cache
def algorithm(name: str) -> Callable[..., Any]:
    """The Python function for one of `names()`."""
    function = _NATIVE.get(name) or _bundled().get(name) or _unbundled(name)
    function = function._replace(results=function.results[: _RESULT_COUNTS.get(name)])
    required = [parameter.name for parameter in function.parameters if parameter.default is None]
    positional = _POSITIONAL[name].split() if name in _POSITIONAL else required
    has_keywords = len(positional) < len(function.parameters) or "..." in _UNBUNDLED.get(name, ("",))[0]
    made = _calls.algorithm(function, positional, has_keywords=has_keywords, by_name=name not in _NATIVE)
    made.__module__ = "ferrodml.operator.algorithm"
    return made


@functools.cache
def _bundled() -> dict[str, Function]:
    return functions()


def _unbundled(name: str) -> Function:
    required, kinds = _UNBUNDLED[name]
    parameters = tuple(Parameter(parameter, "unknown", None) for parameter in required.removesuffix("...").split())
    return Function(name, parameters, tuple(Parameter("", kind, None) for kind in kinds.split()), _UNBUNDLED_DOC)
