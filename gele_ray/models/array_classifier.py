"""A classifier whose whole state is a few arrays, and which is fitted in one step."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.features.featurizer import Features
from gele_ray.models.contract import Arrays, Learner, TrainingSet
from gele_ray.models.task import Task


class ArrayClassifier(Learner):
    """`train` is None in one that is restored from its weights."""

    def __init__(self, task: Task, train: TrainingSet | None) -> None:
        self.task, self.train = task, train
        self.arrays: Arrays = {}

    @abstractmethod
    def fit(self, train: TrainingSet) -> Any:
        """Sets `arrays`, and returns the inputs that it made of the training texts."""

    @abstractmethod
    def inputs(self, features: Features) -> Any:
        """A dense or sparse matrix, (texts, features)."""

    def step(self, rows: NDArray[np.int64]) -> float:
        """Fits all rows at once. The loss is the number of them that the fit gets wrong."""
        assert self.train
        inputs = self.fit(self.train)
        parts = (inputs[first : first + 1024] for first in range(0, inputs.shape[0], 1024))
        predicted = np.concatenate([self.task.predict(self._scores(part)) for part in parts])
        return self.train.errors_in(predicted)

    def probabilities(self, features: Features) -> NDArray[np.float32]:
        return self._scores(self.inputs(features))

    def margins(self, inputs: Any) -> Any:
        # In the weights' precision, or the product would first copy all of them into another.
        return inputs.astype(np.float32) @ self.arrays["coefficients"] + self.arrays["intercepts"]

    def _scores(self, inputs: Any) -> NDArray[np.float32]:
        return self.task.probabilities(np.asarray(self.margins(inputs)))

    def keep_linear(self, weights: Arrays) -> None:
        """Stores a linear model's weights, with the coefficients as (features, classes)."""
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
            "model_bytes": sum(array.nbytes for array in self.arrays.values()),
        }
