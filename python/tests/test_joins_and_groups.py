"""Seeded random joins, groups and times agree with pandas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ferrodml

STATISTICS = {"count": "count", "sum": "sum", "mean": "mean", "sd": "std", "min": "min", "max": "max"}
STATISTICS |= {"median": "median", "first": "first"}


def random_table(random, rows, keys, value):
    """Two keys and a value, all with gaps, and the number of each row."""
    words = np.array([f"{'ü' * (key % 12)}k{key}" for key in range(keys)], dtype=object)
    table = pd.DataFrame(
        {
            "word": pd.Series(random.choice(words, rows), dtype="str"),
            "number": random.integers(-3, keys, rows) / 2,
            value: random.normal(1000, 5, rows),
        }
    )
    return table.mask(random.random(table.shape) < 0.1).assign(**{f"{value}_row": np.arange(rows, dtype=float)})


def random_keys(random):
    return [["word"], ["number"], ["word", "number"]][random.integers(3)]


def as_list(names):
    return "list(" + ", ".join(f'"{name}"' for name in names) + ")"


def assert_same(found, expected):
    assert list(found.columns) == list(expected.columns)
    for name in expected.columns:
        if name == "word":
            assert found[name].fillna("").tolist() == expected[name].fillna("").tolist()
        else:
            assert_allclose(found[name].astype(float), expected[name].astype(float), rtol=1e-10, err_msg=name)


def pandas_merge(left, right, by, how):
    """pandas matches a gap with a gap, and sorts an outer join."""
    joined = left.merge(right.dropna(subset=by), on=by, how="inner" if how == "inner" else "left")
    joined = joined.sort_values(["x_row", "y_row"])
    return pd.concat([joined, right[~right["y_row"].isin(joined["y_row"])]]) if how == "outer" else joined


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("how", ["inner", "left", "outer"])
def test_a_join(seed, how):
    random = np.random.default_rng(seed)
    rows, keys = (70_000, 2000) if seed == 0 else (random.integers(0, 200), random.integers(1, 40))
    left, by = random_table(random, rows, keys, "x"), random_keys(random)
    right = random_table(random, random.integers(0, 2 * keys), keys, "y")[[*by, "y", "y_row"]]
    found = ferrodml.run(f'J = merge(A, B, {as_list(by)}, how="{how}")', {"A": left, "B": right}, ["J"])["J"]
    assert_same(found, pandas_merge(left, right, by, how))


@pytest.mark.parametrize("seed", range(30))
def test_groups(seed):
    random = np.random.default_rng(seed)
    rows, keys = (70_000, 50) if seed == 0 else (random.integers(0, 500), random.integers(1, 30))
    table, by = random_table(random, rows, keys, "x"), random_keys(random)
    wanted = ", ".join(f'{name}=list("{name}", "x")' for name in STATISTICS)
    # Half of the time the numbers are text, as they are in a file.
    given = table.assign(x=table["x"].astype("str")) if seed % 2 else table
    found = ferrodml.run(f'G = groupBy(F, {as_list(by)}, n=list("count"), {wanted})', {"F": given}, ["G"])["G"]
    columns = {name: ("x", theirs) for name, theirs in STATISTICS.items()}
    assert_same(found, table.groupby(by, sort=False).agg(n=("x", "size"), **columns).reset_index())


def test_times():
    seconds = np.random.default_rng(0).integers(-(2**31), 2**32, 2000)
    times = pd.Series(pd.to_datetime(seconds, unit="s", utc=True))
    texts = pd.DataFrame({"time": times.dt.tz_convert("Etc/GMT-5").map(pd.Timestamp.isoformat)})
    parts = {part: getattr(times.dt, part) for part in ["year", "month", "day", "hour", "minute", "second"]}
    parts["weekday"] = times.dt.day_of_week + 1
    script = "T = parseTime(F); P = cbind(T, " + ", ".join(f'timePart(T, "{part}")' for part in parts) + ")"
    assert_array_equal(ferrodml.run(script, {"F": texts}, ["P"])["P"], np.column_stack([seconds, *parts.values()]))
