"""A pretrained model's tokenizer as a featurizer."""

from dataclasses import dataclass

import pyarrow as pa

from gele_ray.common.hardware import Hardware
from gele_ray.common.hashing import digest
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import Pinned

REVISION = 1


@dataclass(frozen=True)
class TokenIds(Featurizer):
    """Each text's `ids`, with the model's special tokens."""

    pinned: Pinned
    max_length: int
    tail: int = 0  # so many of a longer text's ids are from its end

    def key(self) -> str:
        parts = [self.pinned.key, self.max_length, *([self.tail] if self.tail else [])]
        return f"tokens-{digest(REVISION, *parts)}"

    def columns(self) -> frozenset[str]:
        return frozenset({"ids"})

    def about(self) -> str:
        last = f" and last {self.tail}" if self.tail else ""
        return f"first {self.max_length - self.tail}{last} tokens, from {self.pinned.origin}"

    def pretrained(self) -> Pinned:
        return self.pinned

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        from gele_ray.models.hub.loading import load_tokenizer, token_ids

        ids = token_ids(load_tokenizer(self.pinned.folder), texts, self.max_length, self.tail)
        return pa.table({"ids": pa.array(ids, pa.list_(pa.int32()))})

    def load(self, hardware: Hardware) -> object:
        from gele_ray.models.hub.loading import load_tokenizer

        return load_tokenizer(self.pinned.folder)

    def flops(self, words: float) -> float:
        return 1e5 * words
