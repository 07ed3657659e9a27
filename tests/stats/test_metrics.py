import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from gele_ray.stats.metrics import METRICS, linearised, metric_of, score


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=40))
def test_metrics_equal_scikit_learns(pairs):
    labels, predicted = np.array(pairs).T
    of_c = {"labels": [2], "average": "macro", "zero_division": 0}

    def f1(**options):
        return metrics.f1_score(labels, predicted, zero_division=0, **options)

    with warnings.catch_warnings(action="ignore"):
        expected = {
            "accuracy": metrics.accuracy_score(labels, predicted),
            "macro_f1": f1(labels=np.unique(labels), average="macro"),
            "micro_f1": f1(average="micro"),
            "weighted_f1": f1(average="weighted"),
            "f1:c": f1(labels=[2], average="macro"),
            "f2:c": metrics.fbeta_score(labels, predicted, beta=2, **of_c),
            "recall:c": metrics.recall_score(labels, predicted, **of_c),
            "precision:c": metrics.precision_score(labels, predicted, **of_c),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
            "mcc": metrics.matthews_corrcoef(labels, predicted),
        }
    for metric, value in expected.items():
        assert score(metric, labels, predicted, list("abcde")) == pytest.approx(value)


@given(st.integers(2, 4), st.integers(0, 999))
def test_roc_auc_equals_scikit_learns_with_ties(classes, seed):
    rng = np.random.default_rng(seed)
    labels, scores = np.arange(20) % classes, rng.integers(1, 4, (20, classes))
    scores = (scores / scores.sum(axis=1, keepdims=True)).round(9)
    given_to_them = scores[:, 1] if classes == 2 else scores
    expected = metrics.roc_auc_score(labels, given_to_them, multi_class="ovr")
    assert score("roc_auc", labels, scores, "abcd"[:classes]) == pytest.approx(expected)


@given(st.integers(2, 4), st.integers(0, 999), st.booleans())
def test_average_precision_equals_scikit_learns_with_ties(classes, seed, several):
    rng, names = np.random.default_rng(seed), "abcd"[:classes]
    labels, scores = np.arange(20) % classes, rng.integers(1, 6, (20, classes)) / 5
    marks = labels[:, None] == np.arange(classes)
    if several:
        labels = marks = marks | (rng.random(marks.shape) < 0.3)
    each = metrics.average_precision_score(marks, scores, average=None)
    assert score("average_precision", labels, scores, names) == pytest.approx(each.mean())
    assert score("average_precision:b", labels, scores, names) == pytest.approx(each[1])


# A promise's score moves in steps with its threshold, so test_promises.py simulates its variance.
SMOOTH = [
    name.replace("<label>", "a").replace("<cost>", "7") for name in METRICS if "<share>" not in name
]


@pytest.mark.parametrize("metric", SMOOTH)
def test_an_examples_influence_is_what_leaving_it_out_changes(metric):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 2000, p=[0.6, 0.15, 0.25])
    scores = 1.5 * np.eye(3)[labels] + rng.normal(size=(2000, 3))
    answers = scores if metric_of(metric).needs_scores else scores.argmax(axis=1)
    whole, influence = linearised(metric, labels, answers, "abc")
    for i in range(20):
        without = score(metric, np.delete(labels, i), np.delete(answers, i, axis=0), "abc")
        assert influence[i] == pytest.approx(1999 * (whole - without), rel=0.02, abs=0.003)
