"""The rows that a model is fitted on."""

from dataclasses import dataclass, replace

import numpy as np

from gele_ray.features.featurizer import Features
from gele_ray.models.batches import nested_sample
from gele_ray.stats.metrics import is_right
from gele_ray.task.labels import strata
from gele_ray.task.tasks import ClassWeight, Targets, Task


@dataclass(frozen=True)
class TrainingSet:
    """All that a model may fit on: the job's training rows."""

    features: Features
    labels: Targets
    task: Task

    @classmethod
    def joined(cls, splits: list[tuple[Features, Targets]], task: Task) -> "TrainingSet":
        """The rows of several splits, less any whose class the first lacks."""
        if len(splits) == 1:
            return cls(*splits[0], task)
        known = [task.known(labels) for _, labels in splits]
        features = Features.joined([features for features, _ in splits])
        firsts = np.cumsum([0, *(len(labels) for _, labels in splits[:-1])])
        rows = np.concatenate([first + part[0] for first, part in zip(firsts, known, strict=True)])
        return cls(features.take(rows), np.concatenate([labels for _, labels in known]), task)

    def weighted(self, class_weight: ClassWeight) -> "TrainingSet":
        """The same rows, with a task whose loss follows a model's `class_weight`."""
        return replace(self, task=self.task.balanced(self.labels)) if class_weight else self

    def sampled(self, size: int, seed: int) -> "TrainingSet":
        rows = nested_sample(strata(self.labels), size, seed)
        return TrainingSet(self.features.take(rows), self.labels[rows], self.task)

    def errors_in(self, predicted: Targets) -> float:
        """Counts the rows that are predicted wrongly: the loss of a model fitted in one step."""
        return float(np.sum(~is_right(self.labels, predicted)))
