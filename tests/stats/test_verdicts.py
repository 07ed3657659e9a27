from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score
from statsmodels.stats.multitest import multipletests

from benchmarks import failing_seeds
from benchmarks.calibration import METRICS, Setting, rates, simulate, too_high
from gele_ray.stats.contrast import Contrast, SeedPart, holm
from gele_ray.stats.evidence import Predictions, of_drop, of_metric
from gele_ray.stats.factors import effects
from gele_ray.stats.metrics import linearised
from gele_ray.stats.verdicts import verdicts_of


def model(right, deterministic=False):
    """From (seeds, examples) of whether each answer is right."""
    right = np.atleast_2d(right)
    labels = np.arange(right.shape[1]) % 2
    return Predictions(labels, labels ^ ~right, ["a", "b"], deterministic)


def difference(a, b, metric="accuracy"):
    return Contrast.of([(1, of_metric(metric, a)), (-1, of_metric(metric, b))])


def answers(accuracies, examples=400, seed=0):
    return np.random.default_rng(seed).random((len(accuracies), examples)) < np.c_[accuracies]


@given(st.lists(st.integers(0, 1000).map(lambda n: (n / 1000) ** 3), min_size=1, max_size=15))
def test_holm_equals_statsmodels(p_values):
    with patch("gc.collect"):  # which statsmodels calls every time
        np.testing.assert_allclose(holm(p_values), multipletests(p_values, method="holm")[1])


def test_two_deterministic_models_get_the_paired_test_over_examples():
    a, b = answers([0.8, 0.74])
    contrast = difference(model(a, True), model(b, True))
    t = stats.ttest_rel(a * 1.0, b * 1.0).statistic
    assert contrast.p() == pytest.approx(2 * stats.norm.sf(abs(t)))


def test_models_that_agree_on_every_example_may_still_differ_by_the_rule_of_three():
    same = model(answers([0.8], examples=300), True)
    assert difference(same, same).largest_gap(0.05) == pytest.approx(3 / 300, rel=0.01)


def test_a_gap_is_never_said_to_be_wider_than_the_scale():
    unstable, steady = model(answers([0.5, 0.5, 0.97])), model(answers([0.96] * 3, seed=1))
    assert difference(unstable, steady).largest_gap(0.005) == 1


def test_without_example_noise_it_is_welchs_test():
    a, b = np.array([0.80, 0.83, 0.81, 0.85]), np.array([0.78, 0.79, 0.785, 0.80])
    parts = [SeedPart(1, a.var(ddof=1), 4), SeedPart(-1, b.var(ddof=1), 4)]
    contrast = Contrast(a.mean() - b.mean(), parts, 0.0, disputed=500, examples=1000)
    welch = stats.ttest_ind(a, b, equal_var=False)
    assert contrast.p() == pytest.approx(welch.pvalue)
    assert contrast.interval() == pytest.approx(tuple(welch.confidence_interval()))


def test_the_examples_part_is_an_analysis_of_variance():
    shared = np.random.default_rng(3).random(400)
    a, b = answers([0.9] * 3, seed=1) & (shared < 0.8), answers([0.7] * 4, seed=2)

    def noise(right):
        residuals = right - right.mean(0) - right.mean(1, keepdims=True) + right.mean()
        return (residuals**2).sum() / ((len(right) - 1) * 399) / len(right)

    expected = (np.var(a.mean(0) - b.mean(0), ddof=1) - noise(a) - noise(b)) / 400
    assert expected > 0
    assert difference(model(a), model(b)).example_variance == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["macro_f1", "f1:b"])
def test_linearising_agrees_with_the_jackknife(metric):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 600, p=[0.6, 0.15, 0.25])
    predicted = np.where(rng.random(600) < 0.7, labels, rng.integers(3, size=600))

    def f1(kept):
        wanted = None if metric == "macro_f1" else [1]
        return f1_score(labels[kept], predicted[kept], labels=wanted, average="macro")

    score, influence = linearised(metric, labels, predicted, "abc")
    assert score == pytest.approx(f1(slice(None)))
    for i in range(25):
        assert influence[i] == pytest.approx(
            599 * (score - f1(np.arange(600) != i)), rel=0.03, abs=1e-9
        )


def test_drops_error_agrees_with_the_bootstrap():
    home, away = answers([0.85, 0.8], 2000, 1), answers([0.6, 0.7], 1000, 2)
    drops = [
        of_drop("accuracy", model(h, True), model(a, True)) for h, a in zip(home, away, strict=True)
    ]
    contrast = Contrast.of(list(zip((1, -1), drops, strict=True)))
    rng, resampled = np.random.default_rng(0), []
    for _ in range(1500):
        kept = away[:, rng.integers(1000, size=1000)].mean(1) / home[
            :, rng.integers(2000, size=2000)
        ].mean(1)
        resampled.append(kept[1] - kept[0])
    assert contrast.estimate == pytest.approx(np.diff(away.mean(1) / home.mean(1))[0])
    assert contrast.example_variance**0.5 == pytest.approx(np.std(resampled), rel=0.06)
    assert verdicts_of([contrast], lower_is_better=True)[0].word == "worse"
    assert of_drop("accuracy", model(home[0] & False), model(away[0])) is None


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "f1:a"])
def test_a_model_against_its_own_copy_gives_p_1(metric):
    own = model(answers([0.7, 0.8, 0.9]))
    (verdict,) = verdicts_of([difference(own, own, metric)])
    assert (verdict.word, verdict.difference, verdict.p, verdict.p_holm) == ("no evidence", 0, 1, 1)


def test_under_three_seeds_of_a_random_model_there_is_no_verdict():
    fixed = model(answers([0.5]), True)
    two, three = (difference(model(answers([0.9] * seeds)), fixed) for seeds in (2, 3))
    untested, tested, unrun = verdicts_of([two, three, None])
    assert (untested.word, untested.p, untested.low) == ("no verdict", None, None)
    assert untested.difference > 0.3 and unrun.difference is None
    assert tested.word == "better" and tested.p == tested.p_holm


@pytest.mark.parametrize(
    ("disputed", "word"), [(1, "no evidence"), (5, "no evidence"), (6, "better")]
)
@pytest.mark.parametrize("examples", [6, 1000])
def test_a_handful_of_examples_proves_nothing(disputed, word, examples):
    worse = np.arange(examples) >= disputed
    (verdict,) = verdicts_of([difference(model(worse | True, True), model(worse, True))])
    assert verdict.word == word
    assert verdict.p >= stats.binomtest(disputed, disputed).pvalue


@given(st.integers(0, 10_000), st.integers(3, 6), st.integers(3, 6), st.integers(2, 60))
def test_p_and_the_interval_agree_and_the_test_is_symmetric(seed, seeds_a, seeds_b, examples):
    a = model(answers([0.85] * seeds_a, examples, seed))
    b = model(answers([0.7] * seeds_b, examples, seed + 1))
    forward, backward = difference(a, b, "macro_f1"), difference(b, a, "macro_f1")
    low, high = forward.interval()
    assert 0 < forward.p() <= 1 and forward.p() == pytest.approx(backward.p())
    assert (low <= 0 <= high) == (forward.p() > 0.05)


def test_seeds_needed():
    contrast = Contrast(0, [SeedPart(1, 1e-4, 5), SeedPart(-1, 1e-4, 5)], 0.0, 500, 10_000)
    # A two-sample t-test finds a gap of one s.d. four times in five with 17 a side.
    # One more allows for an s.d. that is itself estimated.
    assert contrast.seeds_needed(0.01) == 17 + 1
    assert replace(contrast, example_variance=0.004**2).seeds_needed(0.01) is None


def test_the_detectable_difference_is_found_about_four_times_in_five():
    setting, rng = Setting(5, 5, 1, 1600, False), np.random.default_rng(0)
    sizes = [difference(*simulate(setting, rng)[0]).detectable() for _ in range(30)]
    assert 0.7 < rates(replace(setting, gap=100 * np.mean(sizes)), 200)["accuracy"] < 0.9


@pytest.mark.parametrize(
    "setting",
    [
        Setting(5, 5, 0, 500, True),
        Setting(3, 0, 2, 500, False),
        Setting(3, 10, 2, 1600, True),
        Setting(5, 5, 1, 500, False, comparisons=13),
    ],
)
def test_equal_models_are_rarely_called_different(setting):
    found = rates(setting, 300)
    assert not any(too_high(found[metric], 300) for metric in METRICS), found


@pytest.mark.parametrize("baseline", ["deterministic", "fails as often"])
def test_models_whose_seeds_fail_are_rarely_called_different(baseline):
    assert not too_high(failing_seeds.rates(3, 0.3, baseline, True, 100)[0], 100)


def test_a_real_gap_is_found_and_the_papers_rule_finds_ones_that_are_not_there():
    assert rates(Setting(5, 5, 1, 1600, False, gap=3), 400)["accuracy"] >= 0.85
    assert rates(Setting(5, 5, 2, 5000, False), 30, paper_repeats=30)["paper's rule"] > 0.5


def test_an_effect_averages_the_pairs_that_differ_in_one_factor():
    grid = {
        "plain": {"encoder": "none"},
        "c-same": {"encoder": "c", "mode": "same"},
        "c-attend": {"encoder": "c", "mode": "attend"},
        "r-same": {"encoder": "r", "mode": "same"},
    }
    found = {(e.level, e.reference): e.weights() for e in effects(grid, ["encoder", "mode"])}
    assert found == {
        ("c", "none"): {"c-same": 0.5, "c-attend": 0.5, "plain": -1},
        ("r", "none"): {"r-same": 1, "plain": -1},
        ("attend", "same"): {"c-attend": 1, "c-same": -1},
    }
