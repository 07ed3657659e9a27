"""`Blend`: a weighted sum of other rows' logits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gele_ray.common.errors import InputError
from gele_ray.models.classifier import SCORES_AT_ONCE, Arrays
from gele_ray.models.derived import Combination
from gele_ray.models.settings import setting
from gele_ray.stats.metrics import (
    ALL_SCORES_UP_TO_CLASSES,
    HIGHEST_SCORES,
    AnyMetric,
    Floats,
    metric_of,
)
from gele_ray.task.tasks import Scores, Targets, Task

# On the summed loss, for weights of logits with unit spread. It matters only where validation is
# so small or so easy that the loss alone would drive some weight without bound.
PENALTY = 0.1
LEAST_SHARE = 0.02  # a member with less is not worth its time and size


@dataclass(frozen=True)
class Blend(Combination):
    """Adds up other models' logits, with the non-negative weights of least log loss on validation.

    Attributes:
        weights: One for each member, in place of that fit.
        biases: With `weights`, a dict from classes to what is added to their logits.
    """

    family = "blend"
    revision = 2

    weights: tuple[float, ...] | None = setting(None, above=0, added_later=True)
    biases: dict[str, float] | None = setting(None, added_later=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.weights or self.biases) and len(self.weights or ()) != len(self.rows or [None]):
            raise InputError(
                "A Blend with weights needs its models named, and one weight for each."
            )

    def fit(
        self, members: Sequence[Scores], labels: Targets, task: Task, metric: AnyMetric
    ) -> Arrays:
        from scipy.optimize import minimize

        if self.weights and len(self.weights) == len(members):
            given = self.biases or {}
            bias = [given.get(name, max(given.values(), default=0)) for name in task.names]
            return _fitted(np.array(self.weights), np.ones(len(members)), np.array(bias))
        is_new = np.array(  # a member that repeats an earlier one adds nothing
            [
                not any(np.array_equal(m, other) for other in members[:n])
                for n, m in enumerate(members)
            ]
        )
        every = max(len(labels) * task.classes // SCORES_AT_ONCE, 1)  # bounds the memory
        known, targets = task.known(labels[::every])
        if not len(known):
            return _fitted(1.0 * is_new, np.ones(len(members)), 0)
        logits = np.stack([_logits(scores[::every][known], task) for scores in members])
        spreads = logits.std(axis=(1, 2)).clip(1e-9)
        logits /= spreads[:, None, None]  # (members, texts, classes)

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            weights, bias = point[:-1], point[-1]
            loss, slopes = task.loss_and_slopes(np.tensordot(weights, logits, 1) + bias, targets)
            gradient = np.tensordot(logits, slopes, 2) + PENALTY * weights
            return loss + PENALTY * (weights**2).sum() / 2, np.r_[gradient, slopes.sum()]

        start = np.r_[is_new / is_new.sum(), 0]
        bounds: list[tuple[int | None, int | None]] = [(0, None if new else 0) for new in is_new]
        bounds.append((0, 0) if task.classes_compete else (None, None))
        found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
        # Where no member helps, all weights are 0, and an even blend is as good as any.
        weights = found[:-1] if found[:-1].any() else 1e-3 * is_new
        if task.fits_decision(metric):  # which follows the metric
            return _fitted(weights, spreads, found[-1])
        # The likeliest class is seldom a rare one. Where the metric weighs all classes alike, each
        # class's probability is divided by a power of its frequency.
        metric, sizes = metric_of(metric), task.marks(targets).sum(axis=0)
        biases = [-power * np.log(sizes + 1) for power in metric.rarity_powers]
        if len(biases) > 1:
            blended = np.tensordot(weights, logits, 1)
            biases.sort(key=lambda bias: -metric.score(targets, (blended + bias).argmax(axis=1)))
        return _fitted(weights, spreads, biases[0])

    def fit_of_one(self) -> Arrays | None:
        return _fitted(np.ones(1), np.ones(1), 0)

    def for_classes(self, fitted: Arrays, places: Sequence[int]) -> Arrays:
        bias = fitted["bias"]  # one for all classes, or one for each
        return fitted | {"bias": bias if len(bias) == 1 else bias[list(places)]}

    def shares(self, fitted: Arrays) -> list[float]:
        least = min(0 if self.weights else LEAST_SHARE, fitted["shares"].max())
        return [share if share >= least else 0 for share in fitted["shares"].tolist()]

    def scores(self, members: Sequence[Scores], fitted: Arrays, task: Task) -> Scores:
        return task.probabilities(self.weighted_logits(members, fitted, task) + fitted["bias"])

    def weighted_logits(self, members: Sequence[Scores], fitted: Arrays, task: Task) -> Floats:
        weighted = zip(fitted["weights"], members, strict=True)
        return np.asarray(sum(weight * _logits(scores, task) for weight, scores in weighted))


def _fitted(weights: Floats, spreads: Floats, bias: Floats | float) -> Arrays:
    shares = weights / weights.sum()
    return {"weights": weights / spreads, "bias": np.array(bias, float, ndmin=1), "shares": shares}


def _logits(scores: Scores, task: Task) -> Floats:
    # A run stores only the highest of very many scores, so an export reads no more.
    if task.classes > ALL_SCORES_UP_TO_CLASSES:
        scores = np.maximum(scores, np.partition(scores, -HIGHEST_SCORES)[:, [-HIGHEST_SCORES]])
    return task.centred_logits(scores)
