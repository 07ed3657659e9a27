"""The rows that a model is fitted on, and which of them each step sees."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gele_ray.features.featurizer import Features
from gele_ray.stats.metrics import is_right
from gele_ray.task.labels import strata
from gele_ray.task.tasks import ClassWeight, Targets, Task

INNER_FOLDS = 4


@dataclass(frozen=True)
class TrainingSet:
    """All that a model may fit on: the job's training rows."""

    features: Features
    labels: Targets
    task: Task
    folds: NDArray[np.int64] | None = None  # which keep copies and groups together

    @property
    def inner_folds(self) -> NDArray[np.int64]:
        """Each row's fold, for a fit that cross-validates within these rows."""
        if self.folds is None or not np.ptp(self.folds):
            return np.arange(len(self.labels)) % INNER_FOLDS
        return self.folds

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
        return replace(self, task=self.task.weighted(class_weight, self.labels))

    def sampled(self, size: int, seed: int) -> "TrainingSet":
        return self.take(nested_sample(strata(self.labels), size, seed))

    def take(self, rows: NDArray[np.int64]) -> "TrainingSet":
        folds = None if self.folds is None else self.folds[rows]
        return TrainingSet(self.features.take(rows), self.labels[rows], self.task, folds)

    def errors_in(self, predicted: Targets) -> float:
        """Counts the rows that are predicted wrongly: the loss of a model fitted in one step."""
        return float(np.sum(~is_right(self.labels, predicted)))


def shuffled_batches(rows: int, size: int | None, seed: int, epoch: int) -> list[NDArray[np.int64]]:
    """One epoch. A last batch of one row joins the one before, as batch norm needs two."""
    if size is None:
        return [np.arange(rows)]
    # RandomState's stream is frozen across numpy versions; Generator's is not.
    order = np.random.RandomState([seed, epoch]).permutation(rows)
    return np.split(order, range(size, rows - (size > 1), size))


def nested_sample(classes: NDArray[np.int64], size: int, seed: int) -> NDArray[np.int64]:
    """Draws a stratified sample with every class. Under one seed, a larger holds a smaller."""
    rng, counts = np.random.RandomState([seed, 0, 0]), np.bincount(classes)
    order = np.lexsort((rng.permutation(len(classes)), classes))
    sorted_classes = classes[order]
    rank = np.arange(len(order)) - (np.cumsum(counts) - counts)[sorted_classes]  # within its class
    # A class's rows are spread evenly from 0 to 1, but its first comes before all others.
    places = (rank + rng.random_sample(len(counts))[sorted_classes]) / counts[sorted_classes] - (
        rank == 0
    )
    return np.sort(order[np.argsort(places, kind="stable")[:size]])
