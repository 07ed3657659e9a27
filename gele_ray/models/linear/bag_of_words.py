"""What the bag-of-words baselines share: counting words, and predicting from the counts."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.tokenizers import SpacyWords
from gele_ray.features.vocabulary import RESERVED, Vocabulary, WordIds
from gele_ray.models.classifier import Arrays
from gele_ray.models.linear.base import LinearClassifier, LinearModel
from gele_ray.models.settings import setting
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task

UNLIMITED = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class BagOfWords(LinearModel):
    """`max_length` left at None is the dataset's limit, or the whole text if it has none."""

    tf_idf: ClassVar[bool]

    max_length: int | None = setting(None, least=1)
    class_weight: ClassWeight = setting(None, added_later=True)

    @abstractmethod
    def fit(self, inputs: Any, labels: NDArray[np.int64]) -> Arrays:
        """The arrays that `margins` needs."""

    @abstractmethod
    def margins(self, inputs: Any, arrays: Arrays) -> NDArray[Any]:
        """(texts, words) -> (texts, classes)."""

    def featurizer(self) -> Featurizer:
        return SpacyWords()

    def classifier(self, task: Task) -> LinearClassifier:
        return WordCountClassifier(self, task)

    def flops(self, words: float) -> float:
        return 1e5 * words


class WordCountClassifier(LinearClassifier):
    vocabulary: Vocabulary

    def __init__(self, model: BagOfWords, task: Task) -> None:
        super().__init__(task)
        self.model = model

    def fit(self, train: TrainingSet) -> Any:
        from sklearn.feature_extraction.text import TfidfTransformer

        self.vocabulary = Vocabulary.fit(train.features, UNLIMITED)
        counts = self._counts(train.features)  # its words within the length limit are the features
        self.arrays["seen"] = seen = RESERVED + np.flatnonzero(counts.getnnz(axis=0)[RESERVED:])
        if self.model.tf_idf:
            self.arrays["idf"] = TfidfTransformer().fit(counts[:, seen]).idf_
        self.arrays |= self.model.fit(inputs := self._weighted(counts), train.labels)
        return inputs

    def inputs(self, features: Features) -> Any:
        return self._weighted(self._counts(features))

    def margins(self, inputs: Any) -> Any:
        return self.model.margins(inputs, self.arrays)

    def weights(self) -> Arrays:
        return {**self.arrays, "vocabulary": self.vocabulary.to_array()}

    def load_weights(self, weights: Arrays) -> None:
        super().load_weights(weights)
        self.vocabulary = Vocabulary.from_array(self.arrays.pop("vocabulary"))

    def details(self) -> dict[str, Any]:
        return {**super().details(), "parameters": sum(a.size for a in self.arrays.values())}

    def _counts(self, features: Features) -> Any:
        texts = self.vocabulary.encode(features, self.model.max_length or UNLIMITED)
        return _count_matrix(texts, len(self.vocabulary))

    def _weighted(self, counts: Any) -> Any:
        from sklearn.preprocessing import normalize

        seen = counts[:, self.arrays["seen"]]
        return normalize(seen.multiply(self.arrays["idf"]).tocsr()) if self.model.tf_idf else seen


def _count_matrix(texts: WordIds, words: int) -> Any:
    from scipy.sparse import csr_matrix

    parts = (np.ones(len(texts.ids)), texts.ids, texts.offsets)
    counts = csr_matrix(parts, shape=(len(texts.offsets) - 1, words), copy=True)
    counts.sum_duplicates()
    return counts
