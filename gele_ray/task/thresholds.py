"""Chooses the score above which each label of a multi-label task is predicted."""

import numpy as np

from gele_ray.stats.metrics import Floats, Numbers

LEAST_POSITIVES = 10  # a label with fewer on validation takes the threshold that all labels share


def fit_thresholds(scores: Numbers, labels: Numbers, metric: str) -> Floats:
    """Returns the thresholds that give each label its best F1, or for accuracy its fewest errors.

    `scores` and `labels` are (texts, labels).
    """
    by_f1 = metric != "accuracy"
    thresholds = np.full(scores.shape[1], _best_cut(scores.ravel(), labels.ravel(), by_f1))
    for label in np.flatnonzero(labels.sum(axis=0) >= LEAST_POSITIVES):
        thresholds[label] = _best_cut(scores[:, label], labels[:, label], by_f1)
    return thresholds


def _best_cut(scores: Numbers, true: Numbers, by_f1: bool) -> float:
    """Returns a threshold midway between two scores, so that rounding cannot flip either."""
    positives, ordered = np.sort(scores[true]), np.sort(scores)
    if not len(positives):
        return 0.5
    # The best cut lies just below some positive's score. These count what each would predict.
    below = np.searchsorted(ordered, positives)
    predicted, hits = len(scores) - below, len(positives) - np.searchsorted(positives, positives)
    gain = hits / (predicted + len(positives)) if by_f1 else 2.0 * hits - predicted
    best = len(gain) - 1 - int(gain[::-1].argmax())
    if gain[best] < 0:
        return (float(ordered[-1]) + 1) / 2
    lower = float(ordered[below[best] - 1]) if below[best] else -float(np.finfo("f4").tiny)
    return (lower + float(positives[best])) / 2
