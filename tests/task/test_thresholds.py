"""Multi-label metrics and thresholds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from gele_ray.stats.metrics import linearised, metric_of, score
from gele_ray.task.tasks import MultiLabel
from gele_ray.task.thresholds import fit_thresholds
from gele_ray.training.scoring import SplitLabels

NAMES = list("abcd")


def sample(seed, rows=60, signal=0.3):
    rng = np.random.default_rng(seed)
    labels = rng.random((rows, 4)) < [0.5, 0.4, 0.3, 0.03]
    labels[:2] = [[True] * 4, [False] * 4]
    return labels, (0.7 * rng.random((rows, 4)) + signal * labels).round(2)


@given(st.integers(0, 999))
def test_multi_label_metrics_equal_scikit_learns(seed):
    labels, scores = sample(seed)
    predicted = scores > 0.5
    expected = {
        f"{how}_f1": metrics.f1_score(labels, predicted, average=how)
        for how in ("micro", "macro", "weighted")
    }
    expected["accuracy"] = metrics.accuracy_score(labels, predicted)
    expected["f1:b"] = metrics.f1_score(labels[:, 1], predicted[:, 1])
    expected["f2:b"] = metrics.fbeta_score(labels[:, 1], predicted[:, 1], beta=2)
    expected["recall:b"] = metrics.recall_score(labels[:, 1], predicted[:, 1])
    expected["precision:b"] = metrics.precision_score(labels[:, 1], predicted[:, 1])
    for metric, value in expected.items():
        assert score(metric, labels, predicted, NAMES) == pytest.approx(value)
    assert score("roc_auc", labels, scores, NAMES) == pytest.approx(
        metrics.roc_auc_score(labels, scores)
    )


@pytest.mark.parametrize("metric", ["micro_f1", "macro_f1", "weighted_f1", "f2:a", "recall:a"])
def test_a_texts_influence_is_what_leaving_it_out_changes(metric):
    labels, scores = sample(0, 3000)
    whole, influence = linearised(metric, labels, scores > 0.5, NAMES)
    for i in range(20):
        without = score(metric, np.delete(labels, i, 0), np.delete(scores, i, 0) > 0.5, NAMES)
        assert influence[i] == pytest.approx(2999 * (whole - without), rel=0.03, abs=0.003)


@given(st.integers(0, 999))
def test_a_common_label_gets_its_best_threshold_and_a_rare_one_the_shared_one(seed):
    labels, scores = sample(seed)
    predicted = scores > fit_thresholds(scores, labels, "macro_f1")

    def best_f1(true, own):
        precision, recall, _ = metrics.precision_recall_curve(true, own)
        return np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))

    assert metrics.f1_score(labels[:, 0], predicted[:, 0]) == pytest.approx(
        best_f1(labels[:, 0], scores[:, 0])
    )
    shared = scores > fit_thresholds(scores, labels, "macro_f1")[3]
    assert metrics.f1_score(labels, shared, average="micro") == pytest.approx(
        best_f1(labels.ravel(), scores.ravel())
    )


def test_f2_moves_the_threshold_of_its_own_label_alone():
    labels, scores = sample(0, 300, 0.2)
    found, by_f1 = (fit_thresholds(scores, labels, metric_of(m, NAMES)) for m in ("f2:b", "f1:b"))
    tried = [metrics.fbeta_score(labels[:, 1], scores[:, 1] >= s, beta=2) for s in {*scores[:, 1]}]
    assert score("f2:b", labels, scores > found, NAMES) == pytest.approx(max(tried))
    assert (found != by_f1).tolist() == [False, True, False, False]


def test_the_validation_score_is_not_flattered_by_its_own_thresholds():
    fresh_labels, fresh_scores = sample(10_000, 5000, 0.15)
    fitted, crossed, true = [], [], []
    for labels, scores in (sample(seed, 50, 0.15) for seed in range(200)):
        thresholds = fit_thresholds(scores, labels, "micro_f1")
        fitted.append(score("micro_f1", labels, scores > thresholds, NAMES))
        split = SplitLabels(None, NAMES, labels, MultiLabel(len(NAMES)))
        ((_, answers),) = split.held_out_answers([scores], "micro_f1")
        crossed.append(score("micro_f1", labels, answers, NAMES))
        true.append(score("micro_f1", fresh_labels, fresh_scores > thresholds, NAMES))
    assert np.mean(fitted) > np.mean(true) + 0.04
    assert np.mean(crossed) == pytest.approx(np.mean(true), abs=0.025)
