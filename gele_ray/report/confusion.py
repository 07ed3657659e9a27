"""Confusion matrices, over all of a model's seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gele_ray.stats.evidence import Predictions
from gele_ray.task.tasks import Task


@dataclass(frozen=True)
class Confusion:
    classes: Sequence[str]
    shares: list[list[float]]  # of each true class
    examples: list[int]

    @classmethod
    def of(cls, model: Predictions) -> "Confusion":
        size = len(model.classes)
        pairs = model.labels * size + model.predicted
        counts = np.bincount(pairs.ravel(), minlength=size**2).reshape(size, size)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        return cls(
            model.classes, shares.tolist(), np.bincount(model.labels, minlength=size).tolist()
        )


def has_a_matrix(task: Task, most_classes: int) -> bool:
    return task.classes_compete and task.classes <= most_classes
