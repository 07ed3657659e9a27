"""What all linear models share: they are fitted in one step, and their state is a few arrays."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import SCORES_AT_ONCE, Arrays, Classifier, Learner
from gele_ray.models.contract import Model, Schedule
from gele_ray.models.linear.svm import is_pruned, pruned_margins
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.decision import Decision
from gele_ray.task.tasks import Task


@dataclass(frozen=True)
class LinearModel(Model):
    revision = 1

    @abstractmethod
    def classifier(self, task: Task) -> "LinearClassifier":
        """Returns the model's classifier, without weights."""

    def schedule(self) -> Schedule:
        return Schedule()

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> "LinearClassifier":
        classifier = self.classifier(train.task)
        classifier.train = train
        return classifier

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        return self.classifier(task).loaded(weights)

    @property
    def gpu_share(self) -> float:
        return 0  # an encoder's pass has a share of its own

    @property
    def deterministic(self) -> bool:
        return True


class LinearClassifier(Learner):
    train: TrainingSet  # not in one that is restored from its weights

    def __init__(self, task: Task) -> None:
        self.task = task
        self.arrays: Arrays = {}

    @abstractmethod
    def fit(self, train: TrainingSet) -> Any:
        """Sets `arrays`, and returns the inputs that it made of the training texts."""

    @abstractmethod
    def inputs(self, features: Features) -> Any:
        """A dense or sparse matrix, (texts, features)."""

    def step(self, rows: NDArray[np.int64]) -> float:
        """Fits all rows at once. The loss is the number of them that the fit gets wrong."""
        inputs, size = self.fit(self.train), max(SCORES_AT_ONCE // self.task.classes, 1)
        parts = (inputs[first : first + size] for first in range(0, inputs.shape[0], size))
        predicted = np.concatenate(
            [Decision(self.task).answers(self._scores(part)) for part in parts]
        )
        return self.train.errors_in(predicted)

    def probabilities(self, features: Features) -> NDArray[np.float32]:
        return self._scores(self.inputs(features))

    def margins(self, inputs: Any) -> Any:
        """(texts, features) -> (texts, classes)."""
        if is_pruned(self.arrays):
            return pruned_margins(inputs, self.arrays)
        # In the weights' precision, or the product would first copy all of them into another.
        return inputs.astype(np.float32) @ self.arrays["coefficients"] + self.arrays["intercepts"]

    def _scores(self, inputs: Any) -> NDArray[np.float32]:
        return self.task.probabilities(np.asarray(self.margins(inputs)))

    def keep_linear(self, weights: Arrays) -> None:
        """Stores a linear model's weights, with the coefficients as (features, classes)."""
        if is_pruned(weights):
            return self.arrays.update(weights)
        self.arrays["coefficients"] = np.ascontiguousarray(weights["coefficients"].T, np.float32)
        self.arrays["intercepts"] = weights["intercepts"].astype(np.float32)

    def weights(self) -> Arrays:
        return dict(self.arrays)

    def load_weights(self, weights: Arrays) -> None:
        self.arrays = dict(weights)

    def details(self) -> dict[str, Any]:
        fitted = self.arrays.keys() & {"coefficients", "kept_weights", "intercepts"}
        return {
            "parameters": sum(self.arrays[name].size for name in fitted),
            "model_bytes": sum(array.nbytes for array in self.weights().values()),
        }
