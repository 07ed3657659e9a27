"""Accuracy, macro-F1 and one class's F1. All run from 0 to 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.errors import unknown

METRICS = ("accuracy", "macro_f1", "f1:<label>")


def check_metric(metric: str) -> None:
    one_class = isinstance(metric, str) and metric.startswith("f1:") and metric != "f1:"
    if metric not in METRICS[:2] and not one_class:
        raise unknown("metric", metric, METRICS)


def check_metric_label(metric: str, classes: Sequence[str], owner: str) -> None:
    if metric.startswith("f1:") and metric[3:] not in classes:
        raise unknown("label", metric[3:], classes, f"metric {metric} on {owner}")


def metric_title(metric: str) -> str:
    return {"accuracy": "accuracy", "macro_f1": "macro-F1"}.get(metric, f"F1 of {metric[3:]}")


def score(
    metric: str, labels: NDArray[Any], predicted: NDArray[Any], classes: Sequence[str]
) -> float:
    """`labels` and `predicted` hold positions in `classes`.

    As in scikit-learn, macro-F1 averages over the classes that occur in either array.
    """
    correct = labels == predicted
    if metric == "accuracy":
        return float(correct.mean())
    hits = np.bincount(labels[correct], minlength=len(classes))
    mentions = np.bincount(np.concatenate([labels, predicted]), minlength=len(classes))
    f1 = 2 * hits / np.maximum(mentions, 1)
    if metric == "macro_f1":
        return float(f1[mentions > 0].mean())
    return float(f1[list(classes).index(metric[3:])])
