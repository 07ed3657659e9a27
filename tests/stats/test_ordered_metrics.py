from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, mean_absolute_error

from benchmarks.design_rates import false_verdicts
from benchmarks.study_designs import RATINGS, ratings
from gele_ray.stats.evidence import Predictions, of_drop
from gele_ray.stats.intervals import score_interval
from gele_ray.stats.metrics import metric_of


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=2, max_size=40))
def test_they_equal_scikit_learns_in_any_numbering_and_over_an_empty_place(pairs):
    labels, predicted = np.array(pairs).T
    assume(np.ptp(pairs))
    kappa, distance = (
        replace(metric_of(name, "5132"), order="12345").score(labels, predicted)
        for name in ("kappa", "mean_distance")
    )
    values = np.array([5, 1, 3, 2])[[labels, predicted]]
    expected = cohen_kappa_score(*values, labels=range(1, 6), weights="quadratic")
    assert kappa == pytest.approx(expected)
    assert distance == pytest.approx(-mean_absolute_error(*values))


def test_an_answer_that_is_no_class_is_as_far_off_as_any():
    metric = replace(metric_of("mean_distance", "abcd?"), order="abcd")
    assert metric.score(np.arange(4), np.full(4, 4)) == -(3 + 2 + 2 + 3) / 4


def test_the_interval_and_the_drop_of_a_distance_of_several_places():
    labels, answers = np.random.default_rng(0).integers(10, size=(2, 2000))
    far, distances = Predictions(labels, answers[None], "0123456789"), abs(labels - answers)
    half = 1.96 * distances.std() / 2000**0.5
    expected = -distances.mean() - half, -distances.mean() + half
    assert score_interval("mean_distance", far) == pytest.approx(expected, abs=0.01)
    near = replace(far, predicted=(labels ^ 1)[None])
    assert of_drop("mean_distance", near, far).scores == pytest.approx(distances.mean() - 1)


def test_by_kappa_equal_models_are_seldom_called_different():
    rng = np.random.default_rng(0)
    designs = [partial(ratings, shares, 300, seeds, 0.02) for shares in RATINGS for seeds in (1, 3)]
    assert 0.02 < np.mean([false_verdicts(own, "kappa", 150, rng) for own in designs]) <= 0.06
