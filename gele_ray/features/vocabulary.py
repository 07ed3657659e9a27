"""Fits a vocabulary, and turns tokens into word ids."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gele_ray.common import cache
from gele_ray.common.hashing import digest
from gele_ray.features.featurizer import Features

PADDING, UNKNOWN = 0, 1
RESERVED = 2


@dataclass(frozen=True)
class WordIds:
    """The ids of many texts in one array: text i is `ids[offsets[i]:offsets[i + 1]]`, not empty."""

    ids: NDArray[np.int32]
    offsets: NDArray[np.int64]

    def lengths(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.offsets[rows + 1] - self.offsets[rows]


@dataclass(frozen=True)
class Vocabulary:
    words: pa.Array  # word i has id i + RESERVED
    key: str | None = None

    @classmethod
    def fit(cls, train: Features, size: int) -> "Vocabulary":
        """Keeps the words that occur in most texts, ties alphabetically; `size` ids at most."""
        key = train.key and digest(train.key, size)
        ranked = _cached(key, lambda: _rank_words(train).slice(0, size - RESERVED))
        return cls(ranked["word"].combine_chunks(), key)

    @classmethod
    def from_array(cls, array: NDArray[np.uint8]) -> "Vocabulary":
        return cls(pa.array(json.loads(array.tobytes()), pa.string()))

    def to_array(self) -> NDArray[np.uint8]:
        """Returns the words as UTF-8 JSON, to store in a safetensors file beside the weights."""
        return self._as_json

    @cached_property
    def _as_json(self) -> NDArray[np.uint8]:
        return np.frombuffer(json.dumps(self.words.to_pylist()).encode(), dtype=np.uint8)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words.to_pylist(), start=RESERVED)}

    def __len__(self) -> int:
        return len(self.words) + RESERVED

    def encode(self, features: Features, max_length: int) -> WordIds:
        """Turns texts into ids, cut at `max_length`. An empty text becomes one unknown word."""
        key = self.key and features.key and digest(self.key, features.key, max_length)
        texts = _cached(key, lambda: self._encode(features, max_length))["ids"].chunk(0)
        return WordIds(texts.values.to_numpy(), texts.offsets.to_numpy())

    def _encode(self, features: Features, max_length: int) -> pa.Table:
        lengths = np.zeros(len(features), dtype=np.int64)
        for texts, tokens in features.parts("tokens"):
            lengths[texts] = np.clip(np.diff(tokens.offsets), 1, max_length)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        ids = np.full(offsets[-1], UNKNOWN, dtype=np.int32)
        for texts, tokens in features.parts("tokens"):
            spellings, codes, owners = _flatten(tokens)
            positions = np.arange(len(codes)) - tokens.offsets.to_numpy()[owners]
            kept = positions < max_length
            known = np.array([self._ids.get(w, UNKNOWN) for w in spellings.to_pylist()], np.int32)
            ids[offsets[texts[owners[kept]]] + positions[kept]] = known[codes[kept]]
        return pa.table({"ids": pa.LargeListArray.from_arrays(offsets, ids)})


def _cached(key: str | None, build: Callable[[], pa.Table]) -> pa.Table:
    return cache.table(f"words/{key}.arrow", build) if key else build()


def _flatten(tokens: pa.ListArray) -> tuple[pa.Array, NDArray[Any], NDArray[Any]]:
    """Returns the distinct spellings, and each token's spelling number and text number."""
    flat = tokens.flatten()
    owners = pc.list_parent_indices(tokens).to_numpy()
    return flat.dictionary, flat.indices.to_numpy(), owners


def _rank_words(train: Features) -> pa.Table:
    counts = []
    for _, tokens in train.parts("tokens"):
        spellings, codes, owners = _flatten(tokens)
        distinct = max(len(spellings), 1)
        once_per_text = np.unique(owners.astype(np.int64) * distinct + codes) % distinct
        texts = np.bincount(once_per_text, minlength=len(spellings))
        # A shard also holds texts of other splits; their words must not get in.
        counts.append(pa.table({"word": spellings, "texts": texts}).filter(texts > 0))
    totals = pa.concat_tables(counts).group_by("word").aggregate([("texts", "sum")])
    return totals.sort_by([("texts_sum", "descending"), ("word", "ascending")]).select(["word"])
