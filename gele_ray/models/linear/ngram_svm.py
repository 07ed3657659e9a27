"""A linear SVM on word and character n-grams."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gele_ray.data.corpus import Split
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.ngrams import IDS_OF_A_KIND, NgramCounts, count_matrix, symbols_matter
from gele_ray.models.contract import AdaptsToData, FittedPerClass, Model
from gele_ray.models.linear.base import LinearClassifier, LinearModel, fit_svm
from gele_ray.models.settings import setting
from gele_ray.models.spaces import Choice, Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task

TOLERANCE = 0.01  # a tighter one takes twice as long, and changes next to no prediction


@dataclass(frozen=True, kw_only=True)
class NgramSvm(LinearModel, FittedPerClass, AdaptsToData):
    """A linear SVM on the tf-idf of word and character n-grams, for text in any script."""

    family = "ngram_svm"
    method = "a linear SVM (Pedregosa et al. 2011) on the tf-idf of word and character n-grams"

    C: float = setting(0.3, above=0)
    class_weight: ClassWeight = None

    def default_space(self) -> Space:
        return {"C": Choice([0.1, 0.3, 1.0, 3.0])}

    def for_data(self, train: Split) -> Model:
        """Where symbols say nothing, they would only change the ids of stored runs."""
        return NgramSvmWithSymbols(**vars(self)) if symbols_matter(train) else self

    def featurizer(self) -> Featurizer:
        return NgramCounts()

    def classifier(self, task: Task) -> LinearClassifier:
        return NgramClassifier(self, task)

    def flops(self, words: float) -> float:
        return 5e5 * words

    def class_flops(self, words: float) -> float:
        return 3e4 * words


@dataclass(frozen=True, kw_only=True)
class NgramSvmWithSymbols(NgramSvm):
    """What `NgramSvm` becomes on texts whose emoji, symbols or punctuation bear on the label."""

    family = "ngram_svm_symbols"

    def featurizer(self) -> Featurizer:
        return NgramCounts(symbols=True)

    def remarks(self) -> list[str]:
        return ["Emoji or other symbols matter in these texts, so each is a feature by itself."]


class NgramClassifier(LinearClassifier):
    """Its features are the n-grams of the train split, whose ids are in `ngrams`."""

    def __init__(self, model: NgramSvm, task: Task) -> None:
        super().__init__(task)
        self.model = model

    def fit(self, train: TrainingSet) -> Any:
        counts = count_matrix(train.features)
        ngrams, texts_with = np.unique(counts.indices, return_counts=True)
        idf = np.log((1 + counts.shape[0]) / (1 + texts_with)) + 1
        self.arrays = {"ngrams": ngrams, "idf": idf.astype(np.float32)}
        inputs = self._tf_idf(counts)
        weights = train.task.by_number(self.model.class_weight)
        fitted = fit_svm(inputs, train.labels, weights, C=self.model.C, tol=TOLERANCE, dual=True)
        self.keep_linear(fitted)
        return inputs

    def inputs(self, features: Features) -> Any:
        return self._tf_idf(count_matrix(features))

    def _tf_idf(self, counts: Any) -> Any:
        """Words, characters and symbols each get unit length, so that none swamps another."""
        from scipy.sparse import csr_matrix, hstack
        from sklearn.preprocessing import normalize

        ngrams, idf = self.arrays["ngrams"], self.arrays["idf"]
        columns = np.searchsorted(ngrams, counts.indices).clip(max=len(ngrams) - 1)
        values = (1 + np.log(counts.data)) * idf[columns] * (ngrams[columns] == counts.indices)
        matrix = csr_matrix((values, columns, counts.indptr), (counts.shape[0], len(ngrams)))
        matrix.eliminate_zeros()
        bounds = np.searchsorted(ngrams, IDS_OF_A_KIND * np.arange(4))
        kinds = [normalize(matrix[:, first:end]) for first, end in pairwise(bounds) if first < end]
        return hstack(kinds, format="csr")
