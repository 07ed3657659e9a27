"""How class scores become answers. Training, the results and an export use the same `Decision`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import median_low
from typing import Any, Self

import numpy as np

from gele_ray.stats.metrics import (
    ALL_SCORES_UP_TO_CLASSES,
    HIGHEST_SCORES,
    AnyMetric,
    Floats,
    metric_of,
)
from gele_ray.stats.promises import evidence_for
from gele_ray.task.calibration import Calibration, fit_temperature
from gele_ray.task.class_shares import share_ratios
from gele_ray.task.operating_point import best_threshold, least_cost_biases
from gele_ray.task.tasks import Scores, Targets, Task

CROSS_FITS = 5
CALIBRATED_AT_ONCE = 1 << 18  # scores, each of which takes several float64 on the way


@dataclass(frozen=True)
class Decision:
    """Without its fitted parts, it takes the highest score, or each label that scores over 0.5."""

    task: Task
    thresholds: tuple[float, ...] | None = None
    calibration: Calibration | None = None
    shift: tuple[float, ...] | None = None  # added to the logits, for other shares of the classes
    least_certainty: float | None = None  # below it, an export gives no answer
    biases: tuple[float, ...] | None = None  # added to the logits of which the highest is answered

    @classmethod
    def fitted(cls, task: Task, scores: Scores, labels: Targets, metric: AnyMetric) -> Self:
        """Returns the decision that does best by the metric on these validation scores."""
        metric = metric_of(metric)
        if metric.kind == "cost":
            biases = least_cost_biases(task, scores, labels, metric)
            if task.classes_compete:
                return cls(task, biases=tuple(biases.tolist()))
            return cls(task, tuple(task.from_logits(-biases).tolist()))
        thresholds = task.thresholds(scores, labels, metric)
        decision = cls(task, None if thresholds is None else tuple(thresholds.tolist()))
        is_open = metric.promises or (metric.moves_threshold and task.classes_compete)
        if not is_open or metric.label not in task.names or not len(labels):
            return decision
        label = task.names.index(metric.label)
        outcomes = decision.evidence(scores, label), task.marks(labels)[:, label]
        threshold = best_threshold(outcomes, metric)
        return decision if threshold is None else decision.with_threshold(label, threshold)

    def evidence(self, scores: Scores, label: int) -> Floats:
        """Each text's log-odds of the label, to which `with_threshold` applies."""
        return evidence_for(label, self._with_shift(scores), self.task.classes_compete)

    def with_threshold(self, label: int, threshold: float) -> Self:
        """Returns it so that it answers this label exactly where the evidence is above that."""
        is_its = np.arange(self.task.classes) == label
        if self.task.classes_compete:
            return replace(self, biases=tuple(np.where(is_its, -threshold, 0).tolist()))
        own = self.task.from_logits(np.array(threshold))
        return replace(
            self, thresholds=tuple(np.where(is_its, own, self.thresholds or 0.5).tolist())
        )

    def for_classes(self, names: Sequence[str], places: Sequence[int]) -> Self:
        """Returns it for other classes, each of which is treated as the one at its place."""

        def taken(values: tuple[float, ...] | None) -> tuple[float, ...] | None:
            return values and tuple(values[place] for place in places)

        fitted, biases = self.calibration, taken(self.biases)
        if biases and self.biases:  # what one label was given, a new one must not inherit
            usual = median_low(self.biases)
            pairs = zip(names, biases, strict=True)
            biases = tuple(own if name in self.task.names else usual for name, own in pairs)
        return replace(
            self,
            task=self.task.with_classes(names),
            thresholds=self.thresholds if self.task.order else taken(self.thresholds),
            calibration=fitted and replace(fitted, class_biases=taken(fitted.class_biases)),
            shift=taken(self.shift),
            biases=biases,
        )

    def shifted(self, scores: Scores, labels: Targets, target: Scores) -> Self:
        """Returns it for texts whose classes have the shares that the `target` scores show."""
        known = labels < self.task.classes
        calibration = Calibration(fit_temperature(scores[known], labels[known]))
        ratios = share_ratios(*(calibration.apply(s, self.task) for s in (scores, target)))
        return replace(self, shift=tuple((calibration.temperature * np.log(ratios)).tolist()))

    def answers(self, scores: Scores) -> Targets:
        scores = self._with_shift(scores)
        if self.biases:
            return np.asarray((self.task.logits(scores) + self.biases).argmax(axis=1))
        return self.task.answers(scores, self.thresholds)

    def confidences(self, scores: Scores) -> Scores:
        """Returns the scores as probabilities, or as they are if it is not calibrated."""
        if self.calibration is None:
            return self._with_shift(scores)
        found = np.empty(scores.shape, np.float32)
        size = max(CALIBRATED_AT_ONCE // self.task.classes, 1)
        for first in range(0, len(scores), size):
            part = self._with_shift(scores[first : first + size])
            found[first : first + size] = self.calibration.apply(part, self.task)
        return found

    def certainty(self, scores: Scores) -> Floats:
        """Returns each text's confidence that its whole answer is right."""
        answers = self.answers(scores)
        if self.task.classes > ALL_SCORES_UP_TO_CLASSES:  # a run stores only these
            lowest = np.partition(scores, -HIGHEST_SCORES)[:, [-HIGHEST_SCORES]]
            scores = np.where(scores >= lowest, scores, 0)
        return certainty_of(self.confidences(scores), answers)

    @property
    def may_abstain(self) -> bool:
        return self.least_certainty is not None

    def abstains(self, scores: Scores) -> Targets:
        if self.least_certainty is None:
            return np.zeros(len(scores), dtype=bool)
        return self.certainty(scores) < self.least_certainty

    def _with_shift(self, scores: Scores) -> Scores:
        if self.shift is None:
            return scores
        return self.task.probabilities(self.task.logits(scores) + self.shift)

    def to_json(self) -> dict[str, Any]:
        """Its fitted parts, as a run's details and an export's model.json hold them."""
        return {name: value for name, value in asdict(self).items() if name != "task"}

    @classmethod
    def from_json(cls, task: Task, stored: Mapping[str, Any]) -> Self:
        thresholds, fitted = stored.get("thresholds"), stored.get("calibration")
        biases = tuple(fitted["class_biases"]) if fitted and fitted.get("class_biases") else None
        return cls(
            task,
            tuple(thresholds) if thresholds else None,
            Calibration(fitted["temperature"], fitted["bias"], biases) if fitted else None,
            tuple(stored["shift"]) if stored.get("shift") else None,
            stored.get("least_certainty"),
            tuple(stored["biases"]) if stored.get("biases") else None,
        )


def certainty_of(probabilities: Scores, answers: Targets) -> Floats:
    """The probability of each text's answer. With several labels, all must be right."""
    if answers.ndim == 1:
        return np.asarray(probabilities[np.arange(len(answers)), answers], dtype=np.float64)
    each = np.where(answers[:, : probabilities.shape[1]], probabilities, 1 - probabilities)
    return np.asarray(each.prod(axis=1, dtype=np.float64))


def cross_fitted(rows: int, predict: Callable[[Targets], Targets]) -> Targets:
    """Predicts each text with a fit on other texts, so that their score is not flattered by it.

    `predict` is given a mask of the held-out texts, and returns a row for each of those.
    """
    part_of = np.arange(rows) % CROSS_FITS
    found = np.concatenate([predict(part_of == part) for part in range(min(CROSS_FITS, rows))])
    return np.asarray(found[np.argsort(np.argsort(part_of, kind="stable"))])
