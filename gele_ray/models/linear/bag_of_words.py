"""What the bag-of-words baselines share: counting words, and predicting from the counts."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.tokenizers import SpacyWords
from gele_ray.features.vocabulary import RESERVED, Vocabulary, WordIds
from gele_ray.models.contract import Arrays, Classifier, Learner, Model, Schedule, TrainingSet
from gele_ray.models.settings import setting
from gele_ray.models.task import ClassWeight, Task

UNLIMITED = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Linear(Model):
    """`max_length` left at None is the dataset's limit, or the whole text if it has none."""

    revision = 1
    tf_idf: ClassVar[bool]

    max_length: int | None = setting(None, least=1)
    class_weight: ClassWeight = setting(None, added_later=True)

    @abstractmethod
    def fit(self, inputs: Any, labels: NDArray[np.int64]) -> Arrays:
        """The arrays that `margins` needs."""

    def margins(self, inputs: Any, arrays: Arrays) -> NDArray[np.float64]:
        """(texts, words) -> (texts, classes)."""
        return np.asarray(inputs @ arrays["coefficients"].T + arrays["intercepts"])

    def featurizer(self) -> Featurizer:
        return SpacyWords()

    def schedule(self) -> Schedule:
        return Schedule()

    def start(self, train: TrainingSet, seed: int, hardware: Hardware) -> Learner:
        return LinearLearner(self, train)

    def restore(self, weights: Arrays, task: Task, hardware: Hardware) -> Classifier:
        return LinearClassifier(self, task).loaded(weights)

    def flops(self, words: float) -> float:
        return 1e5 * words

    @property
    def gpu_share(self) -> float:
        return 0

    @property
    def fits_alike(self) -> bool:
        return True


class LinearClassifier(Classifier):
    vocabulary: Vocabulary

    def __init__(self, model: Linear, task: Task) -> None:
        self.model, self.task = model, task
        self.arrays: Arrays = {}

    def probabilities(self, features: Features) -> NDArray[np.float32]:
        margins = self.model.margins(self._weighted(self._counts(features)), self.arrays)
        return self.task.probabilities(margins)

    def weights(self) -> Arrays:
        return {**self.arrays, "vocabulary": self.vocabulary.to_array()}

    def load_weights(self, weights: Arrays) -> None:
        self.arrays = dict(weights)
        self.vocabulary = Vocabulary.from_array(self.arrays.pop("vocabulary"))

    def details(self) -> dict[str, Any]:
        return {
            "parameters": sum(array.size for array in self.arrays.values()),
            "model_bytes": sum(array.nbytes for array in self.weights().values()),
        }

    def _counts(self, features: Features) -> Any:
        texts = self.vocabulary.encode(features, self.model.max_length or UNLIMITED)
        counts = _count_matrix(texts, len(self.vocabulary))
        if "seen" not in self.arrays:  # the train split: keep the words within its length limit
            self.arrays["seen"] = RESERVED + np.flatnonzero(counts.getnnz(axis=0)[RESERVED:])
        return counts[:, self.arrays["seen"]]

    def _weighted(self, counts: Any) -> Any:
        from sklearn.preprocessing import normalize

        return (
            normalize(counts.multiply(self.arrays["idf"]).tocsr()) if self.model.tf_idf else counts
        )


class LinearLearner(LinearClassifier, Learner):
    def __init__(self, model: Linear, train: TrainingSet) -> None:
        super().__init__(model, train.task)
        self.train, self.vocabulary = train, Vocabulary.fit(train.features, UNLIMITED)

    def step(self, rows: NDArray[np.int64]) -> float:
        """All rows at once. The loss is the number of them that the fit gets wrong."""
        from sklearn.feature_extraction.text import TfidfTransformer

        counts = self._counts(self.train.features)
        if self.model.tf_idf:
            self.arrays["idf"] = TfidfTransformer().fit(counts).idf_
        self.arrays.update(self.model.fit(self._weighted(counts), self.train.labels))
        return self.train.errors_in(self.predict(self.train.features))


def _count_matrix(texts: WordIds, words: int) -> Any:
    from scipy.sparse import csr_matrix

    parts = (np.ones(len(texts.ids)), texts.ids, texts.offsets)
    counts = csr_matrix(parts, shape=(len(texts.offsets) - 1, words), copy=True)
    counts.sum_duplicates()
    return counts
