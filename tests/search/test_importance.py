"""Importance where scores tie, as they do when trials diverge or a small split is all right."""

import numpy as np
import pytest

from benchmarks.importance import SPACE
from gele_ray.search.importance import importance


@pytest.mark.parametrize(
    "score",
    [
        lambda y: y if y > 0.55 else 0,
        lambda y: y if y > 0.8 else 0,
        lambda y: float(y > 0.6),
        lambda y: float(y > 0.3),
        lambda y: y if y > 0.75 or y < 0.03 else 0.5,
    ],
    ids=["half diverge", "most diverge", "two scores", "most are best", "a plateau"],
)
def test_the_setting_that_decides_the_score_has_most_of_the_importance(score):
    rng = np.random.default_rng(0)
    params = [{"x": rng.random(), "y": y, "z": rng.random()} for y in np.linspace(0, 1, 40)]
    found = importance(SPACE, params, [score(trial["y"]) for trial in params])
    assert found.standing_out == "y" and found.shares["y"] > 0.7
