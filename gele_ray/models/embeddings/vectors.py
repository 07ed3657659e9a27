"""A sentence encoder as a featurizer, so that it sees each text once."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common import cache
from gele_ray.common.hardware import CALLERS_CPU, DEFAULT_GPU_SHARE, Hardware
from gele_ray.common.hashing import digest
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.long_texts import expected_pieces, pieces_of, start_of
from gele_ray.features.pretrained import Pinned
from gele_ray.models.embeddings.encoding import encode
from gele_ray.models.embeddings.library import facts_of, load_encoder
from gele_ray.models.embeddings.onnx_encoder import Conversion, onnx_encoder

REVISION = 1
LOOKUP_FLOPS = 1e5  # for a word of static embeddings: mostly the time of tokenizing it


@dataclass(frozen=True)
class SentenceVectors(Featurizer):
    """One `vector` for each text, as sentence-transformers gives it."""

    shard_rows = 512
    activity = "Encoding"
    gpu_share = DEFAULT_GPU_SHARE

    pinned: Pinned
    prefix: str
    max_length: int | None  # None for an encoder that has no limit

    def key(self) -> str:
        return f"sentences-{digest(REVISION, self.pinned.key, self.prefix, self.max_length)}"

    def columns(self) -> frozenset[str]:
        return frozenset({"vector"})

    def about(self) -> str:
        part = f"first {self.max_length} tokens" if self.max_length else "whole texts"
        return f"{part}, from {self.pinned.origin}"

    def pretrained(self) -> Pinned:
        return self.pinned

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        return vector_table(self.vectors(texts, hardware))

    def load(self, hardware: Hardware) -> object:
        if (conversion := self._conversion(hardware)).encoder:
            return conversion
        from gele_ray.models.devices import HeldEncoder

        return conversion, HeldEncoder(load_encoder(self.pinned.folder))

    def vectors(self, texts: list[str], hardware: Hardware) -> NDArray[np.float32]:
        if (converted := self._conversion(hardware).encoder) and self.max_length:
            return converted.encode([self.prefix + start_of(t, self.max_length) for t in texts])
        from gele_ray.models.devices import claim_device, keep_frozen_encoder

        device, encoder = claim_device(hardware), load_encoder(self.pinned.folder)
        keep_frozen_encoder(encoder, device)
        return encode(encoder, texts, self.prefix, self.max_length)

    def _conversion(self, hardware: Hardware) -> Conversion:
        """A caller's own process stays on torch: it must neither wait for nor fill the cache."""
        if hardware.gpu or hardware == CALLERS_CPU or self.max_length is None:
            return Conversion()
        table = cache.root() / "features" / self.key() / "onnx.arrow"
        return onnx_encoder(table, self.pinned, self.prefix, self.max_length, hardware.threads)

    def flops(self, words: float) -> float:
        architecture = facts_of(self.pinned).architecture
        if architecture is None or self.max_length is None:
            return LOOKUP_FLOPS * words
        return min(1.1 * words + 2, self.max_length) * architecture.token_flops

    def stored_bytes(self, words: float) -> float:
        return 4 * facts_of(self.pinned).width


@dataclass(frozen=True)
class PieceVectors(Featurizer):
    """A vector for each piece of a text's first `max_words`, one after another in `pieces`."""

    shard_rows = 512
    activity = "Encoding"
    gpu_share = DEFAULT_GPU_SHARE

    encoder: SentenceVectors
    piece_words: int
    max_words: int

    def key(self) -> str:
        return f"pieces-{digest(self.encoder.key(), self.piece_words, self.max_words)}"

    def columns(self) -> frozenset[str]:
        return frozenset({"pieces"})

    def about(self) -> str:
        return f"first {self.max_words:,} words in pieces, from {self.encoder.pinned.origin}"

    def pretrained(self) -> Pinned:
        return self.encoder.pinned

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        pieces = [pieces_of(text, self.piece_words, self.max_words) for text in texts]
        # An explanation asks for hundreds of versions of a text, which share most pieces.
        numbers = {piece: n for n, piece in enumerate(dict.fromkeys(chain.from_iterable(pieces)))}
        vectors = self.encoder.vectors(list(numbers), hardware)
        vectors = vectors[[numbers[piece] for piece in chain.from_iterable(pieces)]]
        bounds = np.cumsum([0, *map(len, pieces)])
        column = vector_table(vectors)["vector"].chunk(0)
        return pa.table({"pieces": pa.LargeListArray.from_arrays(bounds, column)})

    def load(self, hardware: Hardware) -> object:
        return self.encoder.load(hardware)

    def flops(self, words: float) -> float:
        return self._count(words) * self.encoder.flops(min(words, self.piece_words))

    def stored_bytes(self, words: float) -> float:
        return self._count(words) * self.encoder.stored_bytes(words)

    def _count(self, words: float) -> float:
        return expected_pieces(words, self.piece_words, self.max_words)


def vector_table(vectors: NDArray[np.float32]) -> pa.Table:
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table({"vector": column})


def vectors_of(features: Features) -> NDArray[np.float32]:
    """(texts, width)."""
    width = features.shards[0].schema.field("vector").type.list_size
    found = np.empty((len(features), width), dtype=np.float32)
    for texts, part in features.parts("vector"):
        found[texts] = part.flatten().to_numpy().reshape(-1, width)
    return found


def piece_vectors_of(features: Features) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Returns the vectors, (pieces, width), and where each text's begin and the last one's end."""
    counts = np.zeros(len(features), dtype=np.int64)
    for texts, part in features.parts("pieces"):
        counts[texts] = part.value_lengths().to_numpy()
    bounds = np.r_[0, np.cumsum(counts)]
    width = features.shards[0].schema.field("pieces").type.value_type.list_size
    found = np.empty((bounds[-1], width), dtype=np.float32)
    for texts, part in features.parts("pieces"):
        moves = bounds[texts] - (np.cumsum(counts[texts]) - counts[texts])
        places = np.arange(counts[texts].sum()) + moves.repeat(counts[texts])
        found[places] = part.flatten().flatten().to_numpy().reshape(-1, width)
    return found, bounds
