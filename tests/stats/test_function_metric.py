from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from benchmarks.own_metric import as_metric, confusions, false_share, kappa, worst_recall
from benchmarks.study_designs import classes, made_worse, several_labels
from gele_ray.stats import resampling
from gele_ray.stats.contrast import Contrast
from gele_ray.stats.evidence import Predictions, of_drop, of_metric
from gele_ray.stats.intervals import score_interval
from gele_ray.stats.verdicts import verdicts_of


def macro_f1(labels, predicted):
    if labels.ndim == 2:
        return np.mean(2 * (labels & predicted).sum(0) / (labels.sum(0) + predicted.sum(0)))
    counts = confusions(labels, predicted)
    return np.mean(2 * counts.diagonal() / (counts.sum(0) + counts.sum(1)))


def contrast(metric, first, second):
    return Contrast.of([(1, of_metric(metric, first)), (-1, of_metric(metric, second))])


def pair(design, spoilt=0.0, **fields):
    (_, first), (_, second) = design(rng := np.random.default_rng(3))
    return replace(made_worse(first, spoilt, rng), **fields), replace(second, **fields)


def test_the_quick_functions_are_scikit_learns():
    model, _ = pair(partial(classes, (0.5, 0.3, 0.2), 200, 1))
    given = model.labels, model.predicted[0]
    assert kappa(*given) == pytest.approx(metrics.cohen_kappa_score(*given))
    assert macro_f1(*given) == pytest.approx(metrics.f1_score(*given, average="macro"))


@pytest.mark.parametrize("most_kinds", [1000, 0], ids=["jackknife", "bootstrap"])
@pytest.mark.parametrize(("spoilt", "word"), [(0, "no evidence"), (0.25, "worse")])
@pytest.mark.parametrize(
    ("design", "fields"),
    [
        (partial(classes, (0.6, 0.2, 0.1, 0.07, 0.03), 800, 3), {}),
        (partial(classes, (0.7, 0.3), 800, 3), {"groups": np.arange(800) % 40}),
        (partial(several_labels, (0.4, 0.2, 0.1), 800, 1), {}),
    ],
)
def test_macro_f1_as_a_function_has_the_built_in_verdicts_and_intervals(
    design, fields, spoilt, word, most_kinds, monkeypatch
):
    monkeypatch.setattr(resampling, "MOST_KINDS", most_kinds)
    models = pair(design, spoilt, **fields)
    own = as_metric(macro_f1, len(models[0].classes))
    assert of_metric(own, models[0]).samples[0].needs_bootstrap == (not most_kinds)
    ours, theirs = (verdicts_of([contrast(metric, *models)])[0] for metric in (own, "macro_f1"))
    assert ours.word == theirs.word == word
    assert ours.difference == pytest.approx(theirs.difference)
    assert ours.high - ours.low == pytest.approx(theirs.high - theirs.low, rel=0.1)
    ours, theirs = (score_interval(metric, models[0]) for metric in (own, "macro_f1"))
    assert ours == pytest.approx(theirs, abs=0.05 * (theirs[1] - theirs[0]))


def test_by_kappa_equal_models_are_seldom_called_different():
    assert 0 < false_share(kappa, (0.6, 0.3, 0.1), 300, 3, studies=200) <= 0.06


def test_a_function_that_is_not_smooth_gets_the_bootstraps_error():
    def rounded(labels, predicted):  # no single example moves it
        return round(np.mean(labels == predicted) * 25) / 25

    labels = np.arange(400) % 2
    model = Predictions(labels, (labels ^ (np.arange(400) < 80))[None], "01", deterministic=True)
    for function in (rounded, worst_recall):
        scores = of_metric(as_metric(function, 2), model)
        expected = stats.bootstrap(
            (labels, model.predicted[0]), function, paired=True, n_resamples=2000, rng=1,
            method="percentile",
        )  # fmt: skip
        error = np.sqrt(Contrast.of([(1, scores)]).example_variance)
        assert error == pytest.approx(expected.standard_error, rel=0.1)


def test_a_smooth_run_is_paired_with_one_that_needs_the_bootstrap(monkeypatch):
    first, second = pair(partial(classes, (0.5, 0.5), 1000, 1))
    smooth = of_metric(as_metric(macro_f1, 2), first)
    monkeypatch.setattr(resampling, "MOST_KINDS", 0)
    mixed = Contrast.of([(1, smooth), (-1, of_metric(as_metric(macro_f1, 2), second))])
    assert mixed.margin() == pytest.approx(contrast("macro_f1", first, second).margin(), rel=0.1)


def test_the_scale_and_sign_of_a_function_change_no_conclusion():
    def cost(labels, predicted):
        return 500 * macro_f1(labels, predicted) - 700

    models = pair(partial(classes, (0.7, 0.3), 500, 3), 0.1)
    plain, scaled = as_metric(macro_f1, 2), as_metric(cost, 2)
    (small,) = verdicts_of([contrast(plain, *models)], margin=0.2)
    (large,) = verdicts_of([contrast(scaled, *models)], margin=100)
    assert (large.word, large.within_margin) == (small.word, "equivalent")
    for name in ("difference", "low", "high", "detectable", "largest_gap"):
        assert getattr(large, name) == pytest.approx(500 * getattr(small, name))
    ends = np.array(score_interval(plain, models[0]))
    assert score_interval(scaled, models[0]) == pytest.approx(500 * ends - 700)
    # The first model is the worse, so going to it from the second is a loss.
    assert (of_drop(scaled, *models[::-1]).scores > 0).all()


@pytest.mark.parametrize(
    ("metric", "answered", "behind"),
    [("recall:1", 40, 30), ("precision:1", 12, 12), (as_metric(metrics.recall_score, 2), 40, 30)],
)
def test_a_perfect_score_on_one_label_has_the_interval_of_its_examples(metric, answered, behind):
    labels, answers = (1 * (np.arange(1000) < count) for count in (30, answered))
    expected = stats.binomtest(behind, behind).proportion_ci(method="wilson")
    found = score_interval(metric, Predictions(labels, answers[None], "01"))
    assert found == pytest.approx(tuple(expected))
