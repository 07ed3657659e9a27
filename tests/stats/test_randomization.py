from itertools import combinations, product

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import permutation_test
from sklearn.metrics import accuracy_score, f1_score

from analysis.cross_context_tests import only_class
from gele_ray.stats.evidence import Predictions
from gele_ray.stats.randomization import Randomized, randomize
from gele_ray.stats.tuning import expected_best, p_of_no_effect

SCORERS = {
    "accuracy": accuracy_score,
    "macro_f1": lambda y, p: f1_score(y, p, average="macro", zero_division=0),
    "f1:b": lambda y, p: f1_score(y, p, labels=[1], average="macro", zero_division=0),
}
R = 40_000


def case(seed, examples, classes=3):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=examples)
    guesses = rng.integers(classes, size=(2, examples))
    return labels, *np.where(rng.random((2, examples)) < [[0.7], [0.5]], labels, guesses)


def sides(*splits):
    return [
        [Predictions(split[0], split[side][None], "abc") for split in splits] for side in (1, 2)
    ]


def every_swap(labels, a, b, scorer):
    """Both scores under each way of exchanging the predictions that differ; unswapped first."""
    differ, scores = np.flatnonzero(a != b), []
    for chosen in product([False, True], repeat=len(differ)):
        swap = np.isin(np.arange(len(a)), differ[list(chosen)])
        scores.append([scorer(labels, np.where(swap, x, y)) for x, y in ((b, a), (a, b))])
    return np.array(scores)


def assert_matches(shuffled, gaps):
    exact = [np.mean(gaps >= gaps[0] - 1e-9), np.mean(abs(gaps) >= abs(gaps[0]) - 1e-9)]
    assert [shuffled.one_tailed[0] / R, shuffled.two_tailed[0] / R] == pytest.approx(
        exact, abs=0.01
    )


@pytest.mark.parametrize("metric", SCORERS)
@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_exact_enumeration(metric, seed):
    split = case(seed, 11)
    scores = every_swap(*split, SCORERS[metric])
    assert_matches(randomize(metric, *sides(split), R), scores[:, 0] - scores[:, 1])


def test_drop_p_shuffles_within_each_split():
    home, away = case(4, 14), case(5, 12)
    at_home, abroad = (every_swap(*split, SCORERS["macro_f1"]) for split in (home, away))
    drops = (1 - abroad[None] / at_home[:, None]).reshape(-1, 2)
    assert_matches(randomize("macro_f1", *sides(home, away), R), drops[:, 1] - drops[:, 0])


def test_the_positive_class_variant_sees_positives_only():
    labels, a, b = case(6, 24, classes=2)
    first, second = ([only_class(side[0], "b")] for side in sides((labels, a, b)))
    scores = every_swap(*(own[labels == 1] for own in (labels, a, b)), SCORERS["f1:b"])
    assert_matches(randomize("f1:b", first, second, R), scores[:, 0] - scores[:, 1])


def test_it_agrees_with_scipy():
    labels, a, b = case(7, 300)
    b[:240] = a[:240]

    def macro_f1(predicted):
        hits = [((predicted == c) & (labels == c)).sum(-1) for c in range(3)]
        occurrences = [(predicted == c).sum(-1) + (labels == c).sum() for c in range(3)]
        return (2 * np.array(hits) / occurrences).mean(0)

    theirs = permutation_test(
        (a, b),
        lambda x, y, axis: macro_f1(x) - macro_f1(y),
        permutation_type="samples",
        alternative="greater",
        rng=0,
    )
    ours = randomize("macro_f1", *sides((labels, a, b)), R)
    assert 0.02 < theirs.pvalue < 0.9
    assert ours.one_tailed[0] / R == pytest.approx(theirs.pvalue, abs=0.015)


def test_all_seed_pairs_and_harmonic_means():
    labels, a, _ = case(0, 50)
    copies = [[Predictions(labels, np.stack([a] * seeds), "abc")] for seeds in (2, 3)]
    assert randomize("accuracy", *copies, 99).two_tailed.tolist() == [99] * 6
    shuffled = Randomized(np.array([0, 10, 30]), np.array([10, 10, 40]), 100)
    assert shuffled.harmonic_means(1) == pytest.approx((0, 0.15, 3 / (101 * (1 + 1 / 11 + 1 / 31))))
    assert shuffled.harmonic_means(2)[:2] == pytest.approx((3 / 22.5,) * 2)
    assert Randomized(np.array([0]), np.array([0]), 99).harmonic_means(1) == (0, None, 0.01)


def test_expected_best_is_the_mean_over_all_subsets():
    scores = [0.3, 0.9, 0.5, 0.5, 0.1, 0.7]
    expected = [np.mean([max(own) for own in combinations(scores, k)]) for k in range(1, 7)]
    np.testing.assert_allclose(expected_best(scores), expected)


def test_whether_a_setting_matters_is_the_f_test_on_ranks():
    rng = np.random.default_rng(0)
    matters, idle = rng.choice(3, 30), rng.random(30)
    scores = (matters == 1) + rng.normal(0, 1, 30)
    fit = sm.OLS(scores.argsort().argsort(), np.eye(3)[matters]).fit()
    assert p_of_no_effect(matters.tolist(), scores, ordered=False) == pytest.approx(fit.f_pvalue)
    assert p_of_no_effect(idle, scores, ordered=True) > 0.05
    assert p_of_no_effect(idle, -((idle - 0.5) ** 2), ordered=True) < 1e-6
    assert p_of_no_effect([1, 2, 3], [0.1, 0.2, 0.4], ordered=True) == 1
