"""A linear SVM on word and character n-grams."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.data.corpus import Split
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.ngrams import IDS_OF_A_KIND, NgramCounts, lists_in_order, symbols_matter
from gele_ray.models.classifier import slices
from gele_ray.models.contract import Model
from gele_ray.models.linear.base import LinearClassifier
from gele_ray.models.linear.pairs import related_counts
from gele_ray.models.linear.svm import Svm
from gele_ray.models.ordered_head import fit_ordered
from gele_ray.models.settings import setting
from gele_ray.models.spaces import Choice, Space
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import ClassWeight, Task

TOLERANCE = 0.01  # a tighter one takes twice as long, and changes next to no prediction
BYTES_AT_ONCE = 1 << 24  # of counts; weighing them takes several times that


@dataclass(frozen=True, kw_only=True)
class NgramSvm(Svm):
    """NGRAM: a linear SVM on word and character n-grams, for any script. It searches `C`."""

    family = "ngram_svm"
    method = "a linear SVM (Pedregosa et al. 2011) on the tf-idf of word and character n-grams"

    C: float = setting(0.3, above=0)
    class_weight: ClassWeight = None

    def default_space(self) -> Space:
        return {"C": Choice([0.1, 0.3, 1.0, 3.0])}

    def for_data(self, train: Split) -> Model:
        """Where symbols say nothing, they would only change the ids of stored runs."""
        model = super().for_data(train)
        return NgramSvmWithSymbols(**vars(model)) if symbols_matter(train) else model

    def featurizer(self) -> Featurizer:
        return NgramCounts()

    def classifier(self, task: Task) -> LinearClassifier:
        return NgramClassifier(self, task)

    def flops(self, words: float) -> float:
        return 5e5 * words

    def class_flops(self, words: float) -> float:
        return (500 if self.rivals else 3e4) * words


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
        from scipy.sparse import csr_matrix

        rows = len(texts := train.features.sides)
        size = int(rows * BYTES_AT_ONCE / max(sum(s.nbytes for s in train.features.shards), 1))
        parts = [texts.slice(part.start, part.stop) for part in slices(rows, size)]
        ngrams, texts_with = _texts_with_each(parts)
        idf = np.log((1 + rows) / (1 + texts_with)) + 1
        self.arrays = {"ngrams": ngrams, "idf": idf.astype(np.float32)}
        # Filled part by part, as stacking the parts would hold them twice.
        values, columns = (np.empty(texts_with.sum(), kind) for kind in (np.float32, np.int32))
        starts = [0]
        for part in map(self.inputs, parts):
            span = slice(starts[-1], starts[-1] + part.nnz)
            values[span], columns[span] = part.data, part.indices
            starts += (part.indptr[1:].astype(np.int64) + span.start).tolist()
        pa.default_memory_pool().release_unused()
        inputs = csr_matrix((values, columns, starts), (rows, len(ngrams)))
        if train.features.are_pairs:
            self.arrays["unseen_idf"] = idf.max(keepdims=True).astype(np.float32)
            inputs = related_counts(inputs, inputs)
        if train.task.order:  # with the penalty that C gives an SVM's squared loss
            self.keep_linear(
                fit_ordered(inputs, train, 0.5 / self.model.C, self.model.class_weight)
            )
            return inputs
        weights = train.task.by_number(self.model.class_weight)
        settings = {"C": self.model.C, "tol": TOLERANCE, "dual": True}
        self.keep_linear(self.model.fit_svm(inputs, train.labels, weights, **settings))
        return inputs

    def inputs(self, features: Features) -> Any:
        if not features.are_pairs:
            return self._tf_idf(features, self.arrays["ngrams"], self.arrays["idf"])
        # A pair's likeness also rests on its unseen n-grams, which count as the rarest.
        seen, own = self.arrays["ngrams"], _texts_with_each([features.sides])[0]
        places = np.searchsorted(seen, own).clip(max=len(seen) - 1)
        is_seen = seen[places] == own
        idf = np.where(is_seen, self.arrays["idf"][places], self.arrays["unseen_idf"])
        whole = self._tf_idf(features.sides, own, idf)
        known = whole[:, is_seen]
        known.resize(known.shape[0], len(seen))
        known.indices = places[is_seen].astype(known.indices.dtype)[known.indices]
        return related_counts(known, whole)

    def _tf_idf(self, features: Features, ngrams: NDArray[np.int32], idf: NDArray[Any]) -> Any:
        """Words, characters and symbols each get unit length, so that none swamps another."""
        from scipy.sparse import csr_matrix

        lists, counts = (lists_in_order(features, column) for column in ("ids", "counts"))
        ids, coded = lists.values.to_numpy(), lists.values.dictionary_encode()  # each sought once
        columns = np.searchsorted(ngrams, coded.dictionary.to_numpy()).astype(np.int32)
        columns = np.minimum(columns, len(ngrams) - 1)[coded.indices.to_numpy()]
        known = np.flatnonzero(ngrams[columns] == ids)
        columns, starts = columns[known], np.searchsorted(known, lists.offsets.to_numpy())
        values = (1 + np.log(counts.values.to_numpy()[known])) * idf[columns]
        groups = np.repeat(3 * np.arange(len(features)), np.diff(starts))  # a text's three kinds
        groups += ids[known] // IDS_OF_A_KIND
        values /= np.sqrt(np.bincount(groups, values * values))[groups]
        return csr_matrix((values, columns, starts), (len(features), len(ngrams)))


def _texts_with_each(parts: list[Features]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Returns the n-grams' ids in order, and how many texts have each."""
    each = (lists_in_order(part, "ids").values.to_numpy() for part in parts)
    counted = [np.unique(ids, return_counts=True) for ids in each]
    ids, counts = map(np.concatenate, zip(*counted, strict=True))
    ngrams = np.unique(ids, return_counts=True)[0]  # which sorts, and is faster than its hashing
    return ngrams, np.bincount(np.searchsorted(ngrams, ids), counts).astype(np.int64)
