"""Groups, repeated searches, margins and interactions, against statsmodels and in simulation."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.weightstats import ttost_paired

from benchmarks import study_designs
from benchmarks.design_rates import false_verdicts
from gele_ray.stats.contrast import Obstacle
from gele_ray.stats.factors import interactions
from gele_ray.stats.verdicts import verdicts_of
from tests.stats.test_verdicts import answers, difference, model


def grouped(groups, seed):
    a, b = answers([0.8, 0.6], len(groups), seed)
    contrast = difference(*(replace(model(own, True), groups=groups) for own in (a, b)))
    regression = sm.OLS(1.0 * a - b, np.ones(len(groups)))
    return contrast, regression.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)


@settings(max_examples=20)
@given(st.integers(8, 40), st.integers(10, 30), st.integers(0, 99))
def test_equal_groups_get_statsmodels_clustered_error_and_interval(count, size, seed):
    contrast, theirs = grouped(np.repeat(np.arange(count), size), seed)
    assert contrast.example_variance**0.5 == pytest.approx(theirs.bse[0])
    assert contrast.margin() == pytest.approx(np.ptp(theirs.conf_int()) / 2)


@settings(max_examples=20)
@given(st.lists(st.integers(1, 60), min_size=6, max_size=30), st.integers(0, 99))
def test_unequal_groups_get_the_bias_reduced_error(sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    contrast, theirs = grouped(groups, seed)
    adjusted = 0.0  # Bell and McCaffrey's, from its definition
    for group, size in enumerate(sizes):
        values, vectors = np.linalg.eigh(np.eye(size) - 1 / len(groups))
        adjusted += ((vectors / values**0.5) @ vectors.T @ theirs.resid[groups == group]).sum() ** 2
    assert contrast.example_variance == pytest.approx(adjusted / len(groups) ** 2)


def test_five_groups_give_no_verdict():
    contrast, _ = grouped(np.arange(1000) % 5, 0)
    assert (verdicts_of([contrast])[0].word, contrast.obstacle) == (
        "no verdict",
        Obstacle.FEW_GROUPS,
    )


def test_with_searches_as_the_replicates_the_seeds_part_is_over_their_means():
    right = answers([0.7, 0.72, 0.8, 0.81, 0.9, 0.88])
    searched = replace(model(right), replicates=np.repeat([0, 1, 2], 2))
    (part,) = difference(searched, model(right[0], True)).seed_parts
    assert part.seeds == 3
    assert part.variance == pytest.approx(right.reshape(3, -1).mean(axis=1).var(ddof=1))


def test_the_margins_test_is_close_to_statsmodels_and_never_bolder():
    a, b = answers([0.8, 0.8], 5000)
    contrast = difference(model(a, True), model(b, True))
    _, (_, lower, _), (_, upper, _) = ttost_paired(1.0 * a, 1.0 * b, -0.02, 0.02)
    for ours, theirs in ((contrast, lower), (contrast.negated(), upper)):
        assert 0.9 < stats.norm.isf(ours.p_above(-0.02)) / stats.norm.isf(theirs) < 1


@pytest.mark.parametrize(
    ("examples", "gained", "lower_is_better", "within"),
    [
        (5000, 0, False, "equivalent"),
        (100, 0, False, None),  # a loss of one point would often leave no trace in so few
        (5000, 200, False, "no worse"),
        (5000, -200, False, None),
        (5000, -200, True, "no worse"),
    ],
)
def test_what_a_margin_says(examples, gained, lower_is_better, within):
    rank = np.arange(examples)
    ours, theirs = (model(rank < examples // 2 + more, True) for more in (gained, 0))
    (verdict,) = verdicts_of([difference(ours, theirs)], 0.01, lower_is_better, margin=0.01)
    assert verdict.within_margin == within


def test_the_margin_is_corrected_for_the_family():
    same = difference(*[model(np.arange(500) < 400, True)] * 2)
    unclear = difference(*(model(own, True) for own in answers([0.7, 0.8], 500)))
    assert verdicts_of([same], margin=0.01)[0].within_margin == "equivalent"
    assert verdicts_of([same, *[unclear] * 5], margin=0.01)[0].within_margin is None


def test_an_interaction_is_a_difference_of_differences_where_the_grid_is_full():
    grid = {a + b: {"first": a, "second": b} for a in "nR" for b in "CD"}
    (found,) = interactions(grid, ["first", "second"])
    assert found.weights() == {"RD": 1, "nD": -1, "RC": -1, "nC": 1}
    del grid["RD"]
    assert not list(interactions(grid, ["first", "second"]))


def test_groups_mend_the_false_verdicts_that_single_examples_give():
    design = partial(study_designs.groups, 20, 0.8, 1.5, 1)

    def ungrouped(rng):
        return [(weight, replace(own, groups=None)) for weight, own in design(rng)]

    rng = np.random.default_rng(0)
    assert false_verdicts(design, "accuracy", 400, rng) < 0.08
    assert false_verdicts(ungrouped, "accuracy", 200, rng) > 0.2
