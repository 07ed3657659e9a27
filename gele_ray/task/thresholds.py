"""Chooses the score above which each label of a multi-label task is predicted, and for ordered
classes the expected place above which each is."""

import numpy as np

from gele_ray.stats.metrics import AnyMetric, Floats, Numbers, OrderRule, metric_of

LEAST_POSITIVES = 10  # a label with fewer on validation takes the threshold that all labels share
LEAST_CORRELATION = 0.05


def fit_thresholds(scores: Numbers, labels: Numbers, metric: AnyMetric) -> Floats:
    """Returns the thresholds that give each label its best F1, or what the metric calls for.

    `scores` and `labels` are (texts, labels). The last labels, which train lacks, have no scores.
    """
    metric, known = metric_of(metric), labels[:, : scores.shape[1]]
    found = [_thresholds(scores, known, beta) for beta in metric.threshold_betas]
    if len(found) > 1:
        return max(found, key=lambda thresholds: metric.score(labels, scores > thresholds))
    if metric.label is None or metric.threshold_betas == (1,):
        return found[0]
    is_its_label = metric.class_weights(labels)[: scores.shape[1]] > 0
    return np.where(is_its_label, found[0], _thresholds(scores, known, 1))


def order_cuts(rule: OrderRule, expected: Floats, true: Floats, places: int) -> Floats | None:
    """Returns the expected place at which an answer passes from each place to the next, or None
    for the likeliest class. `expected` and `true` are the texts' places in the order.

    Expected places keep to the middle, and kappa is highest once they are stretched to the labels'
    `spread`. With `shares`, each class is answered as often as it occurs, which also suits scores
    that are far from probabilities. With `mean`, it is the mean label of like texts.
    """
    between = np.arange(places - 1) + 0.5
    if rule == "likeliest":
        return None
    if len(values := np.unique(expected)) < 2 or not true.std():
        return np.asarray(between)
    if rule in ("spread", "mean"):
        scale = expected.std() / true.std()
        scale /= max(np.corrcoef(expected, true)[0, 1], LEAST_CORRELATION) if rule == "mean" else 1
        return np.asarray(expected.mean() + scale * (between - true.mean()))
    # A cut lies midway between two texts, so that rounding cannot flip either.
    cuts = np.r_[-1, (values[1:] + values[:-1]) / 2, places]
    below, wanted = (np.searchsorted(np.sort(a), b) for a, b in ((expected, cuts), (true, between)))
    return np.asarray(cuts[np.abs(below - wanted[:, None]).argmin(axis=1)])


def _thresholds(scores: Numbers, labels: Numbers, beta: float | None) -> Floats:
    """Each label's best by its F-beta score; for a `beta` of None, by its fewest errors."""
    thresholds = np.full(scores.shape[1], _best_cut(scores.ravel(), labels.ravel(), beta))
    for label in np.flatnonzero(labels.sum(axis=0) >= LEAST_POSITIVES):
        thresholds[label] = _best_cut(scores[:, label], labels[:, label], beta)
    return thresholds


def _best_cut(scores: Numbers, true: Numbers, beta: float | None) -> float:
    """Returns a threshold midway between two scores, so that rounding cannot flip either."""
    positives, ordered = np.sort(scores[true]), np.sort(scores)
    if not len(positives):
        return 0.5
    # The best cut lies just below some positive's score. These count what each would predict.
    below = np.searchsorted(ordered, positives)
    predicted, hits = len(scores) - below, len(positives) - np.searchsorted(positives, positives)
    gain = hits / (predicted + beta**2 * len(positives)) if beta else 2.0 * hits - predicted
    best = len(gain) - 1 - int(gain[::-1].argmax())
    if gain[best] < 0:
        return (float(ordered[-1]) + 1) / 2
    lower = float(ordered[below[best] - 1]) if below[best] else -float(np.finfo("f4").tiny)
    return (lower + float(positives[best])) / 2
