"""Scores how unlike the training texts a new one is.

Two signs count equally. One is the model's doubt. The other is the distance from the nearest
cluster of training texts or, for a model without vectors, the share of words that they lack.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import regex

from gele_ray.common.hashing import text_keys
from gele_ray.data.inspection import UNSPACED
from gele_ray.models.classifier import Arrays
from gele_ray.stats.metrics import Floats, Numbers
from gele_ray.task.tasks import MultiLabel, Scores

MOST_CLUSTERS, TEXTS_PER_CLUSTER = 256, 20  # a centre of fewer would come close to quoting a text
READ_CHARACTERS = 5000
_WORD = regex.compile(rf"[{UNSPACED}]|[^\W\d{UNSPACED}]+")


@dataclass(frozen=True)
class Familiarity:
    """`arrays` has `centres.N` for each model with vectors, or else the hashes of the `words`."""

    arrays: Arrays

    @classmethod
    def of_vectors(cls, vectors: list[Scores]) -> Self:
        from sklearn.cluster import KMeans

        arrays = {}
        for number, part in enumerate(map(_unit, vectors)):
            distinct = np.unique(part, axis=0)
            clusters = min(len(distinct) // TEXTS_PER_CLUSTER, MOST_CLUSTERS) or 1
            centres = KMeans(clusters, random_state=0).fit(distinct).cluster_centers_
            arrays[f"centres.{number}"] = _unit(centres)
        return cls(arrays)

    @classmethod
    def of_texts(cls, texts: list[str]) -> Self:
        return cls({"words": np.unique(_word_keys(list({w for t in texts for w in _words(t)})))})

    def scaled(self, texts: list[str], vectors: list[Scores], certainty: Floats) -> Self:
        """Returns it with the scale of these texts, which are like the training texts but new."""
        signs = self._signs(texts, vectors, certainty)
        spreads = signs.std(axis=0).clip(min=0.01)
        return type(self)(
            self.arrays | {"spreads": spreads, "usual": np.sort(signs @ (1 / spreads))}
        )

    def unfamiliar(self, texts: list[str], vectors: list[Scores], certainty: Floats) -> Floats:
        """Returns for each text the share of held-out texts that look more familiar."""
        usual = self.arrays["usual"]
        totals = self._signs(texts, vectors, certainty) @ (1 / self.arrays["spreads"])
        within = np.interp(totals, usual, np.arange(len(usual)))
        beyond = (totals - usual[-1]).clip(min=0)  # keeps the order among those that top them all
        return np.asarray((within + beyond / (1 + beyond)) / len(usual))

    def _signs(self, texts: list[str], vectors: list[Scores], certainty: Floats) -> Floats:
        """(texts, 2)."""
        if "words" in self.arrays:
            distance = np.array([self._unknown_share(text) for text in texts])
        else:
            cosines = [
                _unit(part) @ self.arrays[f"centres.{n}"].T for n, part in enumerate(vectors)
            ]
            distance = 1 - np.mean([part.max(axis=1) for part in cosines], axis=0)
        return np.asarray(np.c_[distance, -MultiLabel.logits(certainty)])

    def _unknown_share(self, text: str) -> float:
        keys, known = _word_keys(_words(text)), self.arrays["words"]
        found = np.searchsorted(known, keys, side="right") - np.searchsorted(known, keys)
        return float(1 - found.mean()) if len(keys) else 1.0


def _unit(vectors: Scores) -> Scores:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12))


def _words(text: str) -> list[str]:
    return list(_WORD.findall(text[:READ_CHARACTERS].lower()))


def _word_keys(words: list[str]) -> Numbers:
    return text_keys(words).astype(np.uint32).astype(np.int64)
