"""Turns a model's scores into probabilities: as confident as the model is right."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gele_ray.stats.metrics import ALL_SCORES_UP_TO_CLASSES, Floats, Numbers
from gele_ray.task.tasks import MultiLabel, SingleLabel, Task

BINS = 15
MOST_SCORES = 2_000_000  # beyond so many, a sample of a thousand texts or more is fitted
_LOG_TEMPERATURES = (-4, 4)
# With several labels, the fit is on the highest scores: so many for each label that applies.
# The mass of labels that nobody would predict must not decide the confidence in those that are.
SCORES_PER_POSITIVE = 5
LEAST_DEVIATIONS = 2  # by which a class must be off, beyond luck, to get a bias of its own
BIAS_SPREAD = 2  # the standard deviation of the prior on such a bias

# From a scale of the logits and the classes' biases: the summed loss, and its slopes in both.
Loss = Callable[[float, Floats], tuple[float, float, Floats]]


@dataclass(frozen=True)
class Calibration:
    """Divides the logits by a temperature, and adds a bias and any that the classes have.

    Classes that compete have no use for the shared bias. With several labels it is Platt's scaling.
    """

    temperature: float = 1.0
    bias: float = 0.0
    class_biases: tuple[float, ...] | None = None

    def apply(self, scores: Numbers, task: Task | type[Task]) -> Floats:
        return task.from_logits(task.logits(scores) / self.temperature + self.biases)

    @property
    def biases(self) -> Floats:
        """All that is added to each class's logit, or one value for all."""
        return np.asarray(np.add(self.class_biases or (0.0,), self.bias))


def fitted_part(scores: Numbers) -> slice:
    """Which of these texts are enough for `fit_calibration`."""
    return slice(None, None, max(min(scores.size // MOST_SCORES, len(scores) // 1000), 1))


def fit_calibration(scores: Numbers, labels: Numbers) -> Calibration:
    """Fits it to validation. A model that favours rare classes, as a blend under macro-F1 or one
    with class weights does, is too sure of those alone, which no temperature mends."""
    if labels.ndim == 1:
        return _fit_to_classes(scores, labels)
    # Of very many labels, the low scores were stored as 0.
    known = scores[scores > 0] if scores.shape[1] > ALL_SCORES_UP_TO_CLASSES else scores.ravel()
    lowest = np.sort(known)[-SCORES_PER_POSITIVE * max(labels.sum(), 1) :].min()
    # A model that answers only 0 or 1 ties many scores, which must stay together.
    return _fit_to_labels(scores, labels, scores >= lowest)


def _fit_to_classes(scores: Numbers, labels: Numbers) -> Calibration:
    from scipy import special

    logits, classes = SingleLabel.logits(scores), scores.shape[1]
    target, counts = _targets(logits, labels)

    def loss(scale: float, biases: Floats) -> tuple[float, float, Floats]:
        totals = special.logsumexp(scaled := scale * logits + biases, axis=1)
        shares = np.exp(scaled - totals[:, None])
        value = totals.sum() - scale * target.sum() - counts @ biases
        return value, (shares * logits).sum() - target.sum(), shares.sum(axis=0) - counts

    plain = Calibration(fit_temperature(scores, labels))
    shares = plain.apply(scores, SingleLabel)
    spreads = (shares * (1 - shares)).sum(axis=0)
    return _with_class_biases(plain, loss, spreads, np.bincount(labels, minlength=classes))


def _fit_to_labels(scores: Numbers, labels: Numbers, counted: Numbers) -> Calibration:
    from scipy import special

    label_of, classes = np.nonzero(counted)[1], scores.shape[1]
    logits, targets = MultiLabel.logits(scores[counted]), _platt_targets(labels[counted])

    def loss(scale: float, biases: Floats) -> tuple[float, float, Floats]:
        errors = special.expit(scaled := scale * logits + biases[label_of]) - targets
        value = (np.logaddexp(0, scaled) - targets * scaled).sum()
        return value, errors @ logits, np.bincount(label_of, errors, classes).astype(float)

    plain = fit_platt(scores[counted], labels[counted])
    shares = plain.apply(scores[counted], MultiLabel)
    spreads = np.bincount(label_of, shares * (1 - shares), classes).astype(float)
    return _with_class_biases(plain, loss, spreads, labels.sum(axis=0))


def _with_class_biases(
    plain: Calibration, loss: Loss, spreads: Floats, sizes: Numbers
) -> Calibration:
    """Adds a bias for each class that is off beyond luck, and one that grows with a class's rarity,
    for classes that are each too small to show it. `spreads` are the variances of their counts."""
    from scipy import optimize

    excess = loss(1 / plain.temperature, np.full(len(sizes), plain.bias))[2]
    rarity = -np.log(sizes + 1)
    rarity -= np.average(rarity, weights=spreads + 1e-9)
    is_off = np.abs(excess) > LEAST_DEVIATIONS * np.sqrt(spreads + 1)
    follows_rarity = abs(excess @ rarity) > LEAST_DEVIATIONS * np.sqrt(spreads @ rarity**2 + 1)
    if not (is_off.any() or follows_rarity):
        return plain

    def class_biases(point: Floats) -> Floats:  # the scale, the bias, that by rarity, the others
        biases = point[2] * rarity
        biases[is_off] += point[3:]
        return np.asarray(biases)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        value, scale_slope, slopes = loss(point[0], point[1] + class_biases(point))
        gradient = np.r_[scale_slope, slopes.sum(), slopes @ rarity, slopes[is_off]]
        gradient[2:] += (prior := point[2:] / BIAS_SPREAD**2)
        return value + float(prior @ point[2:]) / 2, gradient

    start = np.r_[1 / plain.temperature, plain.bias, np.zeros(1 + is_off.sum())]
    bounds = [np.exp(_LOG_TEMPERATURES), *((None, None) for _ in start[1:])]
    found = optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    return Calibration(float(1 / found[0]), float(found[1]), tuple(class_biases(found).tolist()))


def _targets(logits: Floats, labels: Numbers) -> tuple[Floats, Floats]:
    """Each text's logit of its label, and each class's texts, with some doubt given to a rival.

    As in Platt's scaling, n texts support no more certainty than (n + 1) / (n + 2). Without that,
    a split with no error would drive the temperature to 0.
    """
    rows, classes, doubt = np.arange(len(labels)), logits.shape[1], 1 / (len(labels) + 2)
    rivals = np.where(np.arange(classes) == labels[:, None], -np.inf, logits).argmax(axis=1)
    target = (1 - doubt) * logits[rows, labels] + doubt * logits[rows, rivals]
    counts = (1 - doubt) * np.bincount(labels, None, classes)
    return target, counts + doubt * np.bincount(rivals, None, classes)


def _platt_targets(applies: Numbers) -> Floats:
    positives = applies.sum()
    high, low = (positives + 1) / (positives + 2), 1 / ((~applies).sum() + 2)
    return np.asarray(np.where(applies, high, low))


def fit_temperature(scores: Numbers, labels: Numbers) -> float:
    """Returns the temperature under which each text's one label is most likely."""
    from scipy import optimize, special

    target, _ = _targets(logits := SingleLabel.logits(scores), labels)

    def loss(log_temperature: float) -> float:
        scale = np.exp(-log_temperature)
        return float((special.logsumexp(scale * logits, axis=1) - scale * target).mean())

    best = optimize.minimize_scalar(loss, bounds=_LOG_TEMPERATURES, method="bounded")
    return float(np.exp(best.x))


def fit_platt(scores: Numbers, applies: Numbers) -> Calibration:
    """Fits Platt's scaling to scores of labels, and whether each of those labels applies."""
    from scipy import optimize, special

    logits, targets = MultiLabel.logits(scores), _platt_targets(applies)

    def loss_and_gradient(scale_and_bias: Floats) -> tuple[float, Floats]:
        scaled = scale_and_bias[0] * logits + scale_and_bias[1]
        errors = special.expit(scaled) - targets
        loss = (np.logaddexp(0, scaled) - targets * scaled).sum()
        return float(loss), np.array([(errors * logits).sum(), errors.sum()])

    bounds = [np.exp(_LOG_TEMPERATURES), (None, None)]
    scale, bias = optimize.minimize(loss_and_gradient, [1, 0], jac=True, bounds=bounds).x
    return Calibration(float(1 / scale), float(bias))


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
