"""Turns a model's scores into probabilities: as confident as the model is right."""

from dataclasses import dataclass

import numpy as np

from gele_ray.stats.metrics import ALL_SCORES_UP_TO_CLASSES, Floats, Numbers

BINS = 15
LEAST_SCORE, MOST_SCORE = 1e-38, 1 - 1e-7  # what float32 can tell from 0 and 1
_LOG_TEMPERATURES = (-4, 4)
# With several labels, the fit is on the highest scores: so many for each label that applies.
# The mass of labels that nobody would predict must not decide the confidence in those that are.
SCORES_PER_POSITIVE = 5


@dataclass(frozen=True)
class Calibration:
    """Divides the logits by a temperature and adds a bias, which keeps the scores' order.

    Classes that compete have no use for the bias. With several labels it is Platt's scaling.
    """

    temperature: float = 1.0
    bias: float = 0.0

    def apply(self, scores: Numbers, multi_label: bool) -> Floats:
        from scipy import special

        logits = logits_of(scores, multi_label) / self.temperature + self.bias
        return np.asarray(special.expit(logits) if multi_label else special.softmax(logits, -1))


def fit_calibration(scores: Numbers, labels: Numbers) -> Calibration:
    if labels.ndim == 1:
        return Calibration(fit_temperature(scores, labels))
    # Of very many labels, the low scores were stored as 0.
    known = scores[scores > 0] if scores.shape[1] > ALL_SCORES_UP_TO_CLASSES else scores.ravel()
    lowest = np.sort(known)[-SCORES_PER_POSITIVE * max(labels.sum(), 1) :].min()
    # A model that answers only 0 or 1 ties many scores, which must stay together.
    return fit_platt(scores[scores >= lowest], labels[scores >= lowest])


def fit_temperature(scores: Numbers, labels: Numbers) -> float:
    """Returns the temperature under which each text's one label is most likely.

    As in Platt's scaling, n texts support no more certainty than (n + 1) / (n + 2). Without that,
    a split with no error would drive the temperature to 0.
    """
    from scipy import optimize, special

    logits, doubt = logits_of(scores, multi_label=False), 1 / (len(labels) + 2)
    is_true = np.arange(logits.shape[1]) == labels[:, None]
    rival = np.where(is_true, np.log(LEAST_SCORE), logits).max(axis=1)
    target = (1 - doubt) * logits[is_true] + doubt * rival

    def loss(log_temperature: float) -> float:
        scale = np.exp(-log_temperature)
        return float((special.logsumexp(scale * logits, axis=1) - scale * target).mean())

    best = optimize.minimize_scalar(loss, bounds=_LOG_TEMPERATURES, method="bounded")
    return float(np.exp(best.x))


def fit_platt(scores: Numbers, applies: Numbers) -> Calibration:
    """Fits Platt's scaling to scores of labels, and whether each of those labels applies."""
    from scipy import optimize, special

    logits, positives = logits_of(scores, multi_label=True), applies.sum()
    targets = np.where(applies, (positives + 1) / (positives + 2), 1 / ((~applies).sum() + 2))

    def loss_and_gradient(scale_and_bias: Floats) -> tuple[float, Floats]:
        scaled = scale_and_bias[0] * logits + scale_and_bias[1]
        errors = special.expit(scaled) - targets
        loss = (np.logaddexp(0, scaled) - targets * scaled).sum()
        return float(loss), np.array([(errors * logits).sum(), errors.sum()])

    bounds = [np.exp(_LOG_TEMPERATURES), (None, None)]
    scale, bias = optimize.minimize(loss_and_gradient, [1, 0], jac=True, bounds=bounds).x
    return Calibration(float(1 / scale), float(bias))


def logits_of(scores: Numbers, multi_label: bool) -> Floats:
    from scipy import special

    scores = np.asarray(scores, dtype=np.float64).clip(LEAST_SCORE)
    return np.asarray(special.logit(scores.clip(max=MOST_SCORE)) if multi_label else np.log(scores))


def calibration_error(scores: Numbers, labels: Numbers) -> float:
    """Returns the expected calibration error: the mean gap from confidence to accuracy, in bins.

    It is over each text's best class; with several labels, over every label of every text.
    """
    if labels.ndim == 2:
        confidence, right = scores.ravel(), labels.ravel()
    else:
        confidence, right = scores.max(axis=1), scores.argmax(axis=1) == labels
    if not len(right):
        return 0.0
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right.astype(float))).sum() / len(right))
