"""The metrics of a promise and of costs, the promised thresholds, and the test of slices."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import confusion_matrix, precision_recall_curve

from benchmarks import thresholds
from gele_ray import InputError
from gele_ray.results.slices import slice_scores
from gele_ray.stats.evidence import Predictions
from gele_ray.stats.metrics import check_metric, metric_of
from gele_ray.stats.promises import precision_at, recall_at
from gele_ray.task.decision import Decision
from gele_ray.task.operating_point import kept_threshold
from gele_ray.task.tasks import MultiLabel, SingleLabel

ROWS = st.lists(st.tuples(st.integers(-5, 5), st.booleans()), min_size=1, max_size=40)


@given(ROWS.filter(lambda rows: any(has for _, has in rows)), st.floats(0.05, 0.99))
def test_both_agree_with_scikit_learns_curve_also_with_ties(rows, share):
    evidence, has = map(np.array, zip(*rows, strict=True))
    precision, recall, _ = (part[:-1] for part in (*precision_recall_curve(has, evidence)[:2], [0]))
    expected = precision[recall >= share - 1e-9][-1]
    assert precision_at(share, evidence * 1.0, has)[0] == pytest.approx(expected)
    expected = recall[precision >= share - 1e-9].max(initial=0)
    assert recall_at(share, evidence * 1.0, has)[0] == pytest.approx(expected)


def test_a_cost_is_that_of_the_confusion_matrix_and_of_each_label():
    rng, metric = np.random.default_rng(0), metric_of("cost:a=10,b,c=0.5", ["a", "b,c", "d"])
    labels, predicted = rng.integers(3, size=(2, 200))
    errors = confusion_matrix(labels, predicted) * (1 - np.eye(3))
    assert metric.score(labels, predicted) == pytest.approx(-errors.sum(1) @ [10, 0.5, 1] / 200)
    assert metric.score(np.array([[True, True, False]]), np.array([[False, False, True]])) == -11.5


@pytest.mark.parametrize(
    "name",
    [
        *("cost:a", "cost:a=0", "cost:a=1e9", "cost:a=2,a=3", "cost:a=ten", "cost:=3", "cost:a=1-"),
        *("min_recall:a=95", "min_recall:a=1", "min_precision:a=0.9,b=0.9", "min_recall"),
    ],
)
def test_a_malformed_name_is_refused(name):
    with pytest.raises(InputError):
        check_metric(name)


@pytest.mark.parametrize("name", thresholds.METRICS)
def test_equal_models_are_seldom_called_different(name):
    rates = thresholds.verdict_rates(name, 600, 0.3, 1.5, studies=200)
    assert rates["called different"] <= 0.07 and rates["interval misses"] <= 0.1


def test_a_better_ranking_is_found():
    weak, strong = (
        next(thresholds.equal_models(np.random.default_rng(0), 2000, 0.3, d)) for d in (1.5, 2.2)
    )
    for name in thresholds.METRICS[:2]:
        sides = [(w, thresholds.of_metric(name, m)) for w, m in ((1, strong), (-1, weak))]
        assert thresholds.Contrast.of(sides).is_positive(0.01)


@pytest.mark.parametrize("kind", ["recall", "precision"])
def test_a_promised_threshold_fails_in_at_most_one_sample_in_twenty(kind):
    rng, metric, failed = np.random.default_rng(0), metric_of(f"min_{kind}:a=0.9"), []

    def sample():
        has = rng.random(800) < 0.3
        return rng.normal(size=800) + 3 * has, has

    for _ in range(300):
        threshold = kept_threshold(sample(), sample(), metric)
        hits, alarms = 0.3 * stats.norm.sf(threshold - 3), 0.7 * stats.norm.sf(threshold)
        failed.append(hits / (0.3 if kind == "recall" else hits + alarms) < 0.9)
    assert 0.005 < np.mean(failed) <= 0.06


def test_a_recall_of_95_takes_59_rows():
    def threshold(rows):
        outcomes = np.arange(rows) * 1.0, np.ones(rows, bool)
        return kept_threshold(outcomes, outcomes, metric_of("min_recall:a=0.95"))

    assert threshold(58) is None and threshold(59) < 0


@pytest.mark.parametrize("kind", [SingleLabel, MultiLabel])
def test_scores_that_are_no_probabilities_still_give_nearly_the_least_cost(kind):
    rng, task = np.random.default_rng(0), kind(3, names=("a", "b", "c"))
    metric = metric_of("cost:b=8", task.names)
    logits = 2 * rng.normal(size=(24_000, 3)) - 1
    chances = task.from_logits(logits)
    if kind is SingleLabel:
        labels = (rng.random((len(logits), 1)) > chances.cumsum(axis=1)).sum(axis=1)
        best = (chances * metric.costs).argmax(axis=1)
    else:
        labels, best = rng.random(chances.shape) < chances, chances * metric.costs > 1 - chances
    scores = task.probabilities(logits / 5 + [0, -0.2, 0])
    decision = Decision.fitted(task, scores[:4000], labels[:4000], metric)
    decision = Decision.from_json(task, decision.to_json())
    assert metric.score(labels, decision.answers(scores)) > 1.03 * metric.score(labels, best)


def test_a_new_class_does_not_inherit_one_labels_threshold():
    decision = Decision(SingleLabel(3, names=("a", "b", "c"))).with_threshold(1, -2.0)
    assert decision.for_classes(["b", "a", "c", "new"], [1, 0, 2, 1]).biases == (2, 0, 0, 0)


@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "cost:yes=10"])
def test_slices_of_random_values_are_seldom_named(name):
    assert thresholds.slice_rate(name, 400, 0.2, 2.0, values=5, studies=80) <= 0.05


def test_a_slice_of_a_few_bad_groups_is_not_named_and_one_of_bad_texts_is():
    wrong = np.arange(1000) % 10 == 0
    wrong[:40] = True  # all of two groups
    values = pl.DataFrame({"slice:country": np.where(np.arange(1000) < 200, "DE", "FR")})
    labels = np.arange(1000) % 2

    def worse(groups):
        model = Predictions(labels, (labels ^ wrong)[None], ["a", "b"], True, groups=groups)
        return slice_scores(metric_of("accuracy"), model, values).filter("worse")["value"].to_list()

    assert worse(None) == ["DE"] and worse(np.arange(1000) // 20) == []
