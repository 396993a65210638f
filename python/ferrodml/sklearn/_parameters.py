"""Checks of an estimator's parameters. Each gives the value as the type that DML is to get."""

from __future__ import annotations

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import cpu_count
from sklearn.utils import check_random_state

_LARGEST = 2**31 - 1


def whole(name: str, value: Any, least: int, most: int = _LARGEST) -> int:
    """An int from `least` to `most`."""
    if not is_whole(value) or not least <= value <= most:
        bounds = f"at least {least}" if most == _LARGEST and not is_whole(value) else f"from {least} to {most}"
        raise ValueError(f"{name} must be a whole number {bounds}, but is {value!r}")
    return int(value)


def is_whole(value: Any) -> bool:
    """Whether it is an int, which many parameters take as a count where a float is a share."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def real(name: str, value: Any, *, zero: bool = True, most: float = math.inf) -> float:
    """A number up to `most` that is not negative, and not 0 unless that is allowed."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not 0 <= number <= most or (number == 0 and not zero):
        bounds = ("at least 0" if zero else "above 0") + (f" and at most {most:g}" if most < math.inf else "")
        raise ValueError(f"{name} must be a number {bounds}, but is {value!r}")
    return number


def flag(name: str, value: Any) -> bool:
    """True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, but is {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of some words."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, but is {value!r}")
    return value


def seed(random_state: Any) -> int:
    """A seed for DML, from None, an int or a `RandomState`."""
    return int(check_random_state(random_state).randint(_LARGEST))


def threads(n_jobs: Any) -> int | None:
    """The threads that `n_jobs` asks for, or None for all. As in scikit-learn, -2 is all but one."""
    if n_jobs is None:
        return None
    if not is_whole(n_jobs) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, but is {n_jobs!r}")
    cores: int = cpu_count()
    count = int(n_jobs) if n_jobs > 0 else max(cores + 1 + int(n_jobs), 1)
    return count if count < cores else None
