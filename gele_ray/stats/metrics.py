"""Accuracy, macro-F1 and one class's F1. All run from 0 to 1.

`labels` and `predicted` hold positions in `classes`. As in scikit-learn, macro-F1 averages over the
classes that occur in either.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.errors import unknown

METRICS = ("accuracy", "macro_f1", "f1:<label>")

Floats = NDArray[np.float64]
Numbers = NDArray[np.integer[Any]]


def check_metric(metric: str) -> None:
    one_class = isinstance(metric, str) and metric.startswith("f1:") and metric != "f1:"
    if metric not in METRICS[:2] and not one_class:
        raise unknown("metric", metric, METRICS)


def check_metric_label(metric: str, classes: Sequence[str], owner: str) -> None:
    if metric.startswith("f1:") and metric[3:] not in classes:
        raise unknown("label", metric[3:], classes, f"metric {metric} on {owner}")


def metric_title(metric: str) -> str:
    return {"accuracy": "accuracy", "macro_f1": "macro-F1"}.get(metric, f"F1 of {metric[3:]}")


def class_counts(labels: Numbers, predicted: Numbers, classes: int) -> tuple[Floats, Floats]:
    """Per class: its hits, and its mentions as a label or a prediction. F1 is 2 hits / mentions."""
    hits = np.bincount(labels, weights=labels == predicted, minlength=classes)
    mentions = np.bincount(labels, minlength=classes) + np.bincount(predicted, minlength=classes)
    return hits.astype(np.float64), mentions.astype(np.float64)


def from_counts(metric: str, hits: Floats, mentions: Floats, classes: Sequence[str]) -> Floats:
    """(..., classes) -> (...)."""
    if metric == "accuracy":
        return np.asarray(2 * hits.sum(axis=-1) / mentions.sum(axis=-1))
    f1 = 2 * hits / np.maximum(mentions, 1)
    return np.asarray((f1 * _class_weights(metric, mentions, classes)).sum(axis=-1))


def score(metric: str, labels: Numbers, predicted: Numbers, classes: Sequence[str]) -> float:
    return float(from_counts(metric, *class_counts(labels, predicted, len(classes)), classes))


def linearised(
    metric: str, labels: Numbers, predicted: Numbers, classes: Sequence[str]
) -> tuple[float, Floats]:
    """The score, and each example's pull on it.

    The pulls average 0. On another sample of examples the score would move by about the mean of
    that sample's pulls, so their variance gives the score's sampling error, even for F1.
    """
    correct = labels == predicted
    if metric == "accuracy":
        accuracy = float(correct.mean())
        return accuracy, correct - accuracy
    hits, mentions = class_counts(labels, predicted, len(classes))
    weights = _class_weights(metric, mentions, classes)
    per_mention = weights * len(labels) / np.maximum(mentions, 1)
    f1 = 2 * hits / np.maximum(mentions, 1)
    cost = per_mention * f1
    pulls = correct * (2 * per_mention)[labels] - cost[labels] - cost[predicted]
    return float(weights @ f1), pulls


def _class_weights(metric: str, mentions: Floats, classes: Sequence[str]) -> Floats:
    if metric == "macro_f1":
        present = mentions > 0
        return np.asarray(present / present.sum(axis=-1, keepdims=True))
    return np.array([name == metric[3:] for name in classes], dtype=np.float64)
