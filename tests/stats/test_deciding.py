"""Subset selection, a score's interval, failing seeds and ranks, against scipy and statsmodels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from benchmarks import intervals, selection
from gele_ray.stats.chance import FailureTest, Unstable
from gele_ray.stats.evidence import Predictions, of_metric
from gele_ray.stats.intervals import score_interval
from gele_ray.stats.ranks import Ranking, mean_with_interval
from gele_ray.stats.verdicts import beaten_by


def answering(*right, **design):
    """Predictions with a run for each array of whether it is right."""
    labels = np.arange(len(right[0])) % 2
    return Predictions(labels, labels ^ ~np.array(right), "ab", len(right) == 1, **design)


@pytest.mark.parametrize("seed", range(5))
def test_a_row_is_out_where_a_one_sided_paired_test_says_so(seed):
    right = np.random.default_rng(seed).random((6, 3000)) < np.c_[np.linspace(0.75, 0.8, 6)]
    found = beaten_by({n: of_metric("accuracy", answering(row)) for n, row in enumerate(right)})
    for n, row in enumerate(1.0 * right):
        p = [stats.ttest_rel(1.0 * other, row, alternative="greater").pvalue for other in right]
        assert set(found[n]) == set(np.flatnonzero(np.array(p) < 0.05 / 5))


def test_it_drops_a_row_six_points_behind_and_keeps_the_best():
    found = selection.ruled_out(selection.SPREAD_OUT, 60)
    assert found[6] > 0.85 and found[0] < 0.05


@given(st.integers(100, 3000), st.floats(0, 1))
def test_an_accuracys_interval_is_wilsons(rows, share):
    right = np.arange(rows) < round(share * rows)
    expected = proportion_confint(right.sum(), rows, method="wilson")
    assert score_interval("accuracy", answering(right)) == pytest.approx(expected, abs=1e-3)


def test_small_classes_that_are_never_found_widen_it():
    labels = np.repeat(range(4), [100, 100, 4, 4])
    low, high = score_interval("macro_f1", Predictions(labels, labels.clip(max=1)[None], "abcd"))
    assert low < 0.49 and high > 0.49 + 0.08  # finding one row of one such class adds 0.1


def test_copies_and_groups_count_once():
    right = np.arange(100) < 80
    alone = score_interval("accuracy", answering(right))
    for kind in ("texts", "groups"):
        repeated = answering(right.repeat(5), **{kind: np.arange(100).repeat(5)})
        assert score_interval("accuracy", repeated) == pytest.approx(alone, abs=0.003)


@pytest.mark.parametrize("number", [1, 3, 5, 6])
def test_intervals_cover(number):
    _, design, metrics = intervals.DESIGNS[number]
    assert 0.92 < intervals.coverage(design, metrics[-1], 150, 400) < 0.98


def test_three_good_seeds_cannot_exclude_the_failures_that_would_close_the_gap():
    runs = [np.arange(1000) < 900] * 3
    assert Unstable.of("accuracy", answering(*runs)) is None
    model = Unstable.of("accuracy", answering(*runs, may_fail=True))
    test = FailureTest.of(0.1, [(1, model)])  # a failure loses 0.4, so one in four closes 0.1
    assert test.equal_at == pytest.approx(0.25) and not test.passes(0.05)
    assert 0.75**10 > 0.05 > 0.75**20 and test.runs_needed(0.05) == 20
    assert FailureTest.of(-0.1, [(1, model)]) is None  # it is behind even so


def test_ranks_agree_with_scipy_and_with_demsars_table():
    scores = np.random.default_rng(0).normal(np.arange(4) / 2, 1, (14, 4)).round(1)
    found = Ranking.of(scores)
    np.testing.assert_allclose(found.mean_ranks, stats.rankdata(-scores, axis=1).mean(axis=0))
    assert found.p == pytest.approx(stats.friedmanchisquare(*scores.T).pvalue)
    assert found.critical_difference == pytest.approx(2.569 * (20 / 84) ** 0.5, abs=1e-3)
    expected = stats.ttest_rel(scores[:, 0], scores[:, 1]).confidence_interval()
    assert mean_with_interval(scores[:, 0] - scores[:, 1])[1:] == pytest.approx(expected)


def test_five_wins_of_five_are_not_enough_between_two_models():
    assert not Ranking.of(np.tile([0.9, 0.8], (5, 1))).differ(0, 1)
    assert Ranking.of(np.tile([0.9, 0.8], (6, 1))).differ(0, 1)
