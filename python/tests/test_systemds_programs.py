"""Programs written for the `systemds` package give the results that they gave under it."""

import json

import pytest
from compare_with_systemds import NAMES, RECORDED, agree, differences, run

THEIRS = json.loads(RECORDED.read_text())


@pytest.mark.parametrize("name", NAMES)
def test_program(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert differences(run(name, "ferrodml"), THEIRS[name]) == {}


def test_the_comparison_is_strict_about_all_but_rounding():
    assert agree({"list": [0.1 + 0.2, float("nan")]}, {"list": [0.3, float("nan")]})
    for ours, theirs in [(1, 1.0), (True, 1), (1.0, 1.000001), ([1], [1, 1]), ({"list": []}, {"tuple": []})]:
        assert not agree(ours, theirs)
