"""The metrics, and each example's influence on them. Higher is better, and 1 is perfect.

With one label to a text, `labels` and `predicted` are (examples,) positions in `classes`. With
several, they are (examples, classes) booleans. For ROC AUC, `predicted` holds the class scores.
A macro average is over the classes that occur in `labels`, so every model is scored on the same
ones. scikit-learn's default also counts a class that is only predicted.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.errors import InputError, unknown

TITLES = {
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "weighted_f1": "weighted F1",
    "balanced_accuracy": "balanced accuracy",
    "mcc": "MCC",
    "roc_auc": "ROC AUC",
}
METRICS = (*TITLES, "f1:<label>")
SINGLE_LABEL_ONLY = ("balanced_accuracy", "mcc")
ALL_SCORES_UP_TO_CLASSES = 256  # a run stores every class's score, which ROC AUC needs, up to here
HIGHEST_SCORES = 32  # with more classes, a text's other scores are stored as 0 and pack away

Floats = NDArray[np.float64]
Numbers = NDArray[Any]


class Counts(NamedTuple):
    """For each class: its right predictions, its true examples, and all its predictions."""

    hits: Floats
    true: Floats
    predicted: Floats

    @classmethod
    def of(cls, labels: Numbers, predicted: Numbers, classes: int) -> "Counts":
        hits = labels & predicted if labels.ndim == 2 else labels[labels == predicted]
        return cls(*(class_rows(answers, classes) * 1.0 for answers in (hits, labels, predicted)))

    @property
    def f1(self) -> Floats:
        return 2 * self.hits / np.maximum(self.true + self.predicted, 1)


def class_rows(labels: Numbers, classes: int) -> Numbers:
    return labels.sum(axis=0) if labels.ndim == 2 else np.bincount(labels, minlength=classes)


def is_right(labels: Numbers, predicted: Numbers) -> NDArray[np.bool_]:
    """Returns whether each example's prediction is exactly its label or labels."""
    same = np.asarray(labels == predicted)
    return np.asarray(same.all(axis=-1)) if labels.ndim == 2 else same


def check_metric(metric: str) -> None:
    one_class = isinstance(metric, str) and metric.startswith("f1:") and metric != "f1:"
    if metric not in METRICS[:-1] and not one_class:
        raise unknown("metric", metric, METRICS)


def check_metric_applies(metric: str, classes: Sequence[str], owner: str) -> None:
    if metric.startswith("f1:") and metric[3:] not in classes:
        raise unknown("label", metric[3:], classes, f"metric {metric} on {owner}")
    if needs_scores(metric) and len(classes) > ALL_SCORES_UP_TO_CLASSES:
        raise InputError(
            f"roc_auc needs every class's score, which is stored for up to "
            f"{ALL_SCORES_UP_TO_CLASSES} classes, and {owner} has {len(classes):,}."
        )


def needs_scores(metric: str) -> bool:
    """Whether the metric ranks class scores, where the others count predictions."""
    return metric == "roc_auc"


def metric_title(metric: str) -> str:
    return TITLES.get(metric, f"F1 of {metric[3:]}")


def class_weights(metric: str, labels: Numbers, classes: Sequence[str]) -> Floats:
    """Returns the weight of each class in the metric; all zeros where only examples count."""
    if metric in ("accuracy", "micro_f1") or metric.startswith("f1:"):
        return np.array([metric == f"f1:{name}" for name in classes], dtype=np.float64)
    rows = class_rows(labels, len(classes))
    weights = rows if metric == "weighted_f1" else rows > 0
    return np.asarray(weights / max(weights.sum(), 1))


def score(metric: str, labels: Numbers, predicted: Numbers, classes: Sequence[str]) -> float:
    return linearised(metric, labels, predicted, classes)[0]


def linearised(
    metric: str, labels: Numbers, predicted: Numbers, classes: Sequence[str]
) -> tuple[float, Floats]:
    """Returns the score, and each example's influence on it.

    The influences average 0. On another sample of examples the score would move by about the mean
    of that sample's influences, so their variance gives the score's sampling error, even for F1.
    """
    if metric == "accuracy":
        right = is_right(labels, predicted)
        return float(right.mean()), right.astype(np.float64) - float(right.mean())
    if metric == "roc_auc":
        return _roc_auc(labels, predicted)
    counts = Counts.of(labels, predicted, len(classes))
    value, slopes = _with_slopes(metric, counts, class_weights(metric, labels, classes))
    if labels.ndim == 2:
        parts = zip((labels & predicted, labels, predicted), slopes, strict=True)
        terms = sum(np.einsum("ec,c->e", marks, slope) for marks, slope in parts)
    else:
        terms = (labels == predicted) * slopes.hits[labels] + slopes.true[labels]
        terms += slopes.predicted[predicted]
    return value, np.asarray(len(labels) * (terms - np.mean(terms)))


def _with_slopes(metric: str, counts: Counts, weights: Floats) -> tuple[float, Counts]:
    """Returns the metric's value, and its derivative by each count."""
    hits, true, predicted = counts
    ones = np.ones_like(hits)
    if metric == "micro_f1":
        total = max(true.sum() + predicted.sum(), 1)
        value = 2 * hits.sum() / total
        return float(value), Counts(2 * ones / total, -value * ones / total, -value * ones / total)
    if metric == "balanced_accuracy":
        recall, slope = hits / np.maximum(true, 1), weights / np.maximum(true, 1)
        return float(weights @ recall), Counts(slope, -slope * recall, 0 * ones)
    if metric == "mcc":
        n = true.sum()
        true_spread, predicted_spread = n**2 - true @ true, n**2 - predicted @ predicted
        if not (scale := np.sqrt(true_spread * predicted_spread)):
            return 0.0, Counts(0 * ones, 0 * ones, 0 * ones)
        value = (n * hits.sum() - true @ predicted) / scale
        by_true = value * true / true_spread - predicted / scale
        by_predicted = value * predicted / predicted_spread - true / scale
        return float(value), Counts(n * ones / scale, by_true, by_predicted)
    value, slope = float((counts.f1 * weights).sum()), weights / np.maximum(true + predicted, 1)
    by_true = -slope * counts.f1
    if metric == "weighted_f1":  # the weights are counts too
        by_true = by_true + (counts.f1 - value) / max(true.sum(), 1)
    return value, Counts(2 * slope, by_true, -slope * counts.f1)


def _roc_auc(labels: Numbers, scores: Numbers) -> tuple[float, Floats]:
    """The mean of each class's area against the rest, with DeLong's terms as the influences."""
    areas, influence = [], np.zeros(len(labels))
    for number, column in enumerate(scores.T):
        positive = labels[:, number] if labels.ndim == 2 else labels == number
        if 0 < (share := positive.mean()) < 1:
            beats = _share_below(column[positive], column[~positive])
            beaten = 1 - _share_below(column[~positive], column[positive])
            areas.append(area := beats.mean())
            influence[positive] += (beats - area) / share
            influence[~positive] += (beaten - area) / (1 - share)
    return (float(np.mean(areas)), influence / len(areas)) if areas else (0.5, influence)


def _share_below(values: Numbers, others: Numbers) -> Floats:
    """For each value, the share of the others that are lower. A tie counts half."""
    ordered = np.sort(others)
    places = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.asarray(places / (2 * len(others)))
