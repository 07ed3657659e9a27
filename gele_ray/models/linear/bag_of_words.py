"""The baselines on bags of words, with the cross-context paper's search spaces."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.tokenizers import SpacyWords
from gele_ray.features.vocabulary import RESERVED, Vocabulary, WordIds
from gele_ray.models.classifier import SCORES_AT_ONCE, Arrays
from gele_ray.models.contract import FittedPerClass
from gele_ray.models.linear.base import (
    LinearClassifier,
    LinearModel,
    is_pruned,
    pruned_margins,
    sparse_product,
)
from gele_ray.models.linear.pairs import related_counts
from gele_ray.models.linear.svm import Svm
from gele_ray.models.settings import setting
from gele_ray.models.spaces import Choice, Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task, WeightByNumber

UNLIMITED = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class BagOfWords(LinearModel):
    """A linear model of single words.

    Attributes:
        max_length: The words read; by default the dataset's limit, or all.
    """

    tf_idf: ClassVar[bool]

    max_length: int | None = setting(None, least=1)
    class_weight: ClassWeight = setting(None, added_later=True)

    @abstractmethod
    def fit(self, inputs: Any, labels: NDArray[np.int64], class_weight: WeightByNumber) -> Arrays:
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

        self.vocabulary = Vocabulary.fit(train.features.sides, UNLIMITED)
        # Its words within the length limit are the features.
        counts = self._counts(train.features, self.vocabulary)
        self.arrays["seen"] = seen = RESERVED + np.flatnonzero(counts.getnnz(axis=0)[RESERVED:])
        if self.model.tf_idf:
            self.arrays["idf"] = TfidfTransformer().fit(counts[:, seen]).idf_
        inputs = self._weighted(counts, train.features)
        weights = train.task.by_number(self.model.class_weight)
        self.arrays |= self.model.fit(inputs, train.labels, weights)
        return inputs

    def inputs(self, features: Features) -> Any:
        return self._weighted(self._counts(features, self.vocabulary), features)

    def margins(self, inputs: Any) -> Any:
        return self.model.margins(inputs, self.arrays)

    def weights(self) -> Arrays:
        return {**self.arrays, "vocabulary": self.vocabulary.to_array()}

    def load_weights(self, weights: Arrays) -> None:
        super().load_weights(weights)
        self.vocabulary = Vocabulary.from_array(self.arrays.pop("vocabulary"))

    def details(self) -> dict[str, Any]:
        return {**super().details(), "parameters": sum(a.size for a in self.arrays.values())}

    def _counts(self, features: Features, vocabulary: Vocabulary) -> Any:
        texts = vocabulary.encode(features.sides, self.model.max_length or UNLIMITED)
        return _count_matrix(texts, len(vocabulary))

    def _weighted(self, counts: Any, features: Features) -> Any:
        from sklearn.preprocessing import normalize

        seen = counts[:, self.arrays["seen"]]
        seen = normalize(seen.multiply(self.arrays["idf"]).tocsr()) if self.model.tf_idf else seen
        if not features.are_pairs:
            return seen
        every_word = Vocabulary.fit(features.sides, UNLIMITED)
        return related_counts(seen, self._counts(features, every_word))


def _count_matrix(texts: WordIds, words: int) -> Any:
    from scipy.sparse import csr_matrix

    parts = (np.ones(len(texts.ids)), texts.ids, texts.offsets)
    counts = csr_matrix(parts, shape=(len(texts.offsets) - 1, words), copy=True)
    counts.sum_duplicates()
    return counts


@dataclass(frozen=True, kw_only=True)
class LinearSvm(BagOfWords, Svm):
    """LSVM: a linear SVM on the tf-idf of words. It searches `loss`, `tol` and `C` by itself.

    Attributes:
        loss: "hinge" or "squared_hinge".
        tol: The solver's tolerance.
    """

    family = "linear_svm"
    method = "a linear SVM (Pedregosa et al. 2011) on the tf-idf of words"
    tf_idf = True

    loss: Literal["hinge", "squared_hinge"] = "squared_hinge"
    tol: float = setting(1e-4, above=0)
    C: float = setting(1.0, above=0)

    def default_space(self) -> Space:
        return {
            "C": Choice([0.5, 1.0]),
            "loss": Choice(["hinge", "squared_hinge"]),
            "tol": Choice([1e-2, 1e-3, 1e-4]),
        }

    def unused_settings(self) -> set[str]:
        return {"tol"} if self.rivals else set()

    def fit(self, inputs: Any, labels: NDArray[np.int64], class_weight: WeightByNumber) -> Arrays:
        settings = {"loss": self.loss, "tol": self.tol, "C": self.C}
        return self.fit_svm(inputs, labels, class_weight, **settings)

    def margins(self, inputs: Any, arrays: Arrays) -> NDArray[Any]:
        if is_pruned(arrays):
            return pruned_margins(inputs, arrays)
        return np.asarray(inputs @ arrays["coefficients"].T + arrays["intercepts"])

    def class_flops(self, words: float) -> float:
        return (100 if self.rivals else 3e3) * words


@dataclass(frozen=True, kw_only=True)
class NaiveBayes(BagOfWords, FittedPerClass):
    """MNB: multinomial Naive Bayes on word counts. It searches `alpha` and `fit_prior` by itself.

    Attributes:
        alpha: The smoothing that is added to each count.
        fit_prior: Whether common classes are likelier.
    """

    family = "naive_bayes"
    method = "multinomial Naive Bayes on word counts"
    tf_idf = False

    alpha: float = setting(1.0, least=0)
    fit_prior: bool = True

    def default_space(self) -> Space:
        return {"alpha": Choice([0.0, 0.25, 0.5, 0.75, 1.0]), "fit_prior": Choice([True, False])}

    def class_flops(self, words: float) -> float:
        return 500 + 30 * words  # only to score the text

    def fit(self, inputs: Any, labels: NDArray[np.int64], class_weight: WeightByNumber) -> Arrays:
        """scikit-learn's `MultinomialNB`, without its dense arrays of classes by rows or words.

        A word's log-probability in a class is that of an unseen word, `unseen`, plus a gain that
        is 0 unless the class has seen it. The gains are a sparse matrix, (words, classes).
        """
        from scipy.sparse import csr_matrix
        from sklearn.utils.class_weight import compute_sample_weight

        # At exactly 0, a word unseen in a class has probability 0, and some texts get no class.
        alpha, (rows, words) = max(self.alpha, 1e-10), inputs.shape
        if labels.ndim == 2:
            return self._fit_each_label(inputs, labels, alpha, class_weight)
        weights = compute_sample_weight(class_weight, labels)
        members = csr_matrix((weights, (np.arange(rows), labels)))
        counts, sizes = (inputs.T @ members).tocsr(), np.bincount(labels, weights)
        totals = np.asarray(counts.sum(axis=0)).ravel() + alpha * words
        return {
            "gains": np.log1p(counts.data / alpha),
            "gain_classes": counts.indices,
            "gain_starts": counts.indptr,
            "unseen": np.log(alpha / totals),
            "intercepts": np.log(sizes / rows) if self.fit_prior else np.zeros(len(sizes)),
        }

    def _fit_each_label(
        self, inputs: Any, labels: NDArray[Any], alpha: float, class_weight: WeightByNumber
    ) -> Arrays:
        """A two-class `MultinomialNB` for each label, as sparse counts, (words, labels)."""
        from scipy.sparse import csr_matrix

        counts = (inputs.T @ csr_matrix(labels, dtype=np.float64)).tocsr()
        totals = np.asarray(inputs.sum(axis=0)).ravel()
        rows = labels.sum(axis=0).clip(0.5, len(labels) - 0.5)
        # Each of these is (2, labels): for the texts with the label, and for those without it.
        sizes = np.stack([rows, len(labels) - rows])
        weights = len(labels) / 2 / sizes if class_weight == "balanced" else np.ones_like(sizes)
        if isinstance(class_weight, dict):
            weights[0] = list(class_weight.values())
            sizes = weights * sizes
        label_words = np.asarray(counts.sum(axis=0)).ravel()
        words = weights * np.stack([label_words, totals.sum() - label_words]) + alpha * len(totals)
        has_prior = self.fit_prior and class_weight != "balanced"
        return {
            "counts": counts.data,
            "count_labels": counts.indices,
            "count_starts": counts.indptr,
            "word_totals": totals,
            "smoothing": alpha / weights,
            "each_word": np.log(weights[0] / words[0]) - np.log(weights[1] / words[1]),
            "intercepts": np.log(sizes[0] / sizes[1]) if has_prior else np.zeros(len(rows)),
        }

    def margins(self, inputs: Any, arrays: Arrays) -> NDArray[np.float64]:
        from scipy.sparse import csr_matrix

        if "counts" in arrays:
            return _log_odds(inputs, arrays)
        parts = arrays["gains"], arrays["gain_classes"], arrays["gain_starts"]
        gains = csr_matrix(parts, shape=(inputs.shape[1], len(arrays["unseen"])))
        lengths = np.asarray(inputs.sum(axis=1))
        found = sparse_product(inputs, gains) + lengths * arrays["unseen"] + arrays["intercepts"]
        return np.asarray(found)


def _log_odds(inputs: Any, arrays: Arrays) -> NDArray[np.float64]:
    """Each text's log-odds of each label. Dense weights are made for a few words at a time."""
    from scipy.sparse import csr_matrix

    labels, smoothing = len(arrays["intercepts"]), arrays["smoothing"]
    parts = arrays["counts"], arrays["count_labels"], arrays["count_starts"]
    counts = csr_matrix(parts, shape=(inputs.shape[1], labels))
    found = np.asarray(inputs.sum(axis=1)) * arrays["each_word"] + arrays["intercepts"]
    used, by_word, size = np.unique(inputs.indices), inputs.tocsc(), SCORES_AT_ONCE // labels
    for words in np.split(used, range(size, len(used), size)):
        inside = counts[words].toarray()
        outside = arrays["word_totals"][words, None] - inside
        found += by_word[:, words] @ np.log((inside + smoothing[0]) / (outside + smoothing[1]))
    return np.asarray(found)
