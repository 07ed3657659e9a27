"""How class scores become answers. Training, the results and an export use the same `Decision`."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from gele_ray.task.calibration import Calibration, fit_calibration
from gele_ray.task.tasks import Scores, Targets, Task
from gele_ray.task.thresholds import fit_thresholds

CROSS_FITS = 5


@dataclass(frozen=True)
class Decision:
    """Without its fitted parts, it takes the highest score, or each label that scores over 0.5."""

    task: Task
    thresholds: tuple[float, ...] | None = None
    calibration: Calibration | None = None

    @staticmethod
    def needs_a_fit(task: Task) -> bool:
        """Whether the answers depend on a fit to validation."""
        return task.multi_label

    @classmethod
    def fitted(cls, task: Task, scores: Scores, labels: Targets, metric: str) -> Self:
        """Returns the decision that does best by the metric on these validation scores."""
        thresholds = fit_thresholds(scores, labels[:, : task.classes], metric)
        return cls(task, tuple(thresholds.tolist()))

    def calibrated(self, scores: Scores, labels: Targets) -> Self:
        """Returns it with confidences that fit these validation scores. No answer changes."""
        return replace(self, calibration=fit_calibration(scores, labels))

    def answers(self, scores: Scores) -> Targets:
        if self.task.multi_label:
            return np.asarray(scores > np.array(self.thresholds or 0.5))
        return np.asarray(scores.argmax(axis=1))

    def confidences(self, scores: Scores) -> Scores:
        """Returns the scores as probabilities, or as they are if it is not calibrated."""
        if self.calibration is None:
            return scores
        return self.calibration.apply(scores, self.task.multi_label).astype(np.float32)

    def to_json(self) -> dict[str, Any]:
        """Its fitted parts, as a run's details and an export's model.json hold them."""
        return {name: value for name, value in asdict(self).items() if name != "task"}

    @classmethod
    def from_json(cls, task: Task, stored: Mapping[str, Any]) -> Self:
        thresholds, fitted = stored.get("thresholds"), stored.get("calibration")
        return cls(
            task,
            tuple(thresholds) if thresholds else None,
            Calibration(fitted["temperature"], fitted["bias"]) if fitted else None,
        )


def cross_fitted(rows: int, predict: Callable[[Targets], Targets]) -> Targets:
    """Predicts each text with a fit on other texts, so that their score is not flattered by it.

    `predict` is given a mask of the held-out texts, and returns a row for each of those.
    """
    part_of = np.arange(rows) % CROSS_FITS
    found = np.concatenate([predict(part_of == part) for part in range(min(CROSS_FITS, rows))])
    return np.asarray(found[np.argsort(np.argsort(part_of, kind="stable"))])
