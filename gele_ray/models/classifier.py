"""A model with weights: the `Classifier` that predicts, and the `Learner` that also trains."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, SupportsFloat

import numpy as np
from numpy.typing import NDArray

from gele_ray.features.featurizer import Features
from gele_ray.task.decision import Decision
from gele_ray.task.tasks import Scores, Targets, Task

Arrays = dict[str, NDArray[Any]]
SCORES_AT_ONCE = 1 << 22  # texts times classes


def slices(rows: int, size: int) -> Iterator[slice]:
    """Cuts so many rows into parts of that size, or of one."""
    size = max(size, 1)
    return (slice(first, first + size) for first in range(0, rows, size))


@dataclass(frozen=True)
class Attribution:
    """Why one text got its class."""

    method: str
    words: list[str]
    spans: dict[tuple[int, int], float]  # from a word up to another -> its push towards that class
    attention: list[float] | None  # per word


class Classifier(ABC):
    """A model with weights, which predicts."""

    task: Task
    device: str = "cpu"

    @abstractmethod
    def probabilities(self, features: Features) -> Scores:
        """Class scores, (texts, classes), each row summing to 1."""

    def probabilities_in_parts(self, features: Features) -> Iterator[Scores]:
        """The rows of `probabilities`, so few at a time that many classes fit in memory."""
        for part in slices(len(features), SCORES_AT_ONCE // self.task.classes):
            yield self.probabilities(features.slice(part.start, part.stop))

    def predict(self, features: Features) -> Targets:
        answers = Decision(self.task).answers
        return np.concatenate([answers(part) for part in self.probabilities_in_parts(features)])

    @abstractmethod
    def weights(self) -> Arrays:
        """A copy of all that prediction needs."""

    @abstractmethod
    def load_weights(self, weights: Arrays) -> None: ...

    def loaded(self, weights: Arrays) -> Self:
        self.load_weights(weights)
        return self

    def attribution(self, features: Features) -> Attribution | None:
        """For one text, where the model can tell from its own workings."""
        return None

    def text_vectors(self, features: Features) -> NDArray[np.float32] | None:
        """(texts, width), if it has vectors in which texts of like meaning lie close."""
        return None

    def details(self) -> dict[str, Any]:
        """Returns facts to store with the run, such as `parameters` and `model_bytes`."""
        return {}

    def reseed(self, seed: int) -> None:
        """Called after each check, so that a run resumed there draws the same random numbers."""
        return


class Learner(Classifier):
    """A classifier in training."""

    @abstractmethod
    def step(self, rows: NDArray[np.int64]) -> SupportsFloat:
        """Trains on these rows of the train split and returns their summed loss: a float, or a
        tensor that is still on the GPU."""

    def progress(self) -> Arrays:
        """What resuming needs besides the weights."""
        return {}

    def load_progress(self, progress: Arrays) -> None:
        return

    def plan_for(self, steps: int) -> None:
        """Called first if the run takes this many steps, in place of its schedule's epochs."""
        return

    def before_check(self) -> None:
        return

    def after_check(self, checks_without_gain: int) -> None:
        return
