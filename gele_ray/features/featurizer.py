"""A featurizer does the work on a text that no trial or seed changes: tokenizing or encoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.hardware import Hardware
from gele_ray.features.pretrained import Pinned


@dataclass(frozen=True)
class Featurizer(ABC):
    @property
    def shard_rows(self) -> int:
        return 4096

    @property
    def activity(self) -> str:
        """What a progress bar calls its work."""
        return "Tokenizing"

    @property
    def gpu_share(self) -> float:
        return 0

    @property
    def load_seconds(self) -> float:
        """Roughly what each process pays before its first text."""
        return 0

    @abstractmethod
    def key(self) -> str:
        """Identifies all that determines the output. It is a folder's name and part of run ids."""

    @abstractmethod
    def columns(self) -> frozenset[str]:
        """Names the output's columns. A shard with the same key and more columns also serves."""

    @abstractmethod
    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        """Computes the features, as a table with one row per text."""

    @abstractmethod
    def flops(self, words: float) -> float:
        """Estimates the floating-point operations for a text of that many words."""

    def load(self, hardware: Hardware) -> object:
        """Loads what `compute` needs. While the result is kept, it stays loaded, on a GPU too."""
        return None

    def about(self) -> str:
        """Describes the featurizer for `gele-ray cache`."""
        return ""

    def progress_title(self, texts: int) -> str:
        pinned = self.pretrained()
        return f"{self.activity} {texts:,} texts" + (f" with {pinned.origin}" if pinned else "")

    def stored_bytes(self, words: float) -> float:
        return 8 * words

    def pretrained(self) -> Pinned | None:
        """Returns the pretrained files that `compute` reads from the cache."""
        return None


@dataclass(frozen=True)
class Features:
    """The features of a list of texts: text i is row `row_of[i]` of shard `shard_of[i]`."""

    shards: Sequence[pa.Table]
    shard_of: NDArray[np.int32]
    row_of: NDArray[np.int32]
    key: str | None = None  # set where what is derived from these is worth caching

    @classmethod
    def of(
        cls, featurizer: Featurizer, texts: list[str], hardware: Hardware | None = None
    ) -> "Features":
        """Computes the features in this process, without the cache."""
        return cls.of_table(featurizer.compute(texts, hardware or Hardware()))

    @classmethod
    def of_table(cls, table: pa.Table) -> "Features":
        rows = np.arange(len(table), dtype=np.int32)
        return cls([table], np.zeros_like(rows), rows)

    @classmethod
    def joined(cls, parts: Sequence["Features"]) -> "Features":
        shards: list[pa.Table] = []
        shard_of = []
        for part in parts:
            shard_of.append(part.shard_of + len(shards))
            shards += part.shards
        return cls(shards, np.concatenate(shard_of), np.concatenate([p.row_of for p in parts]))

    def __len__(self) -> int:
        return len(self.row_of)

    def slice(self, start: int, stop: int) -> "Features":
        if start == 0 and stop >= len(self):
            return self
        return Features(self.shards, self.shard_of[start:stop], self.row_of[start:stop])

    def take(self, texts: NDArray[np.int64]) -> "Features":
        return Features(self.shards, self.shard_of[texts], self.row_of[texts])

    def parts(self, column: str) -> Iterator[tuple[NDArray[np.int64], pa.Array]]:
        """Yields a column shard by shard, each part with the numbers of the texts it holds."""
        order = np.argsort(self.shard_of, kind="stable")
        bounds = np.searchsorted(self.shard_of[order], np.arange(1, len(self.shards)))
        for shard, texts in zip(self.shards, np.split(order, bounds), strict=True):
            yield texts, shard[column].chunk(0).take(self.row_of[texts])

    def values(self, column: str, texts: NDArray[np.int64]) -> list[Any]:
        return [self.shards[self.shard_of[i]][column][self.row_of[i]].as_py() for i in texts]

    def numbers(self, column: str) -> Callable[[int], NDArray[Any]]:
        """Returns a function from a text's number to its array, a view of the mapped file."""
        flat, bounds = [], []
        for shard in self.shards:
            lists = shard[column].chunk(0)
            flat.append(lists.values.to_numpy())
            bounds.append(np.cumsum([0, *lists.value_lengths().to_pylist()]))

        def of(text: int) -> NDArray[Any]:
            shard, row = self.shard_of[text], self.row_of[text]
            return np.asarray(flat[shard][bounds[shard][row] : bounds[shard][row + 1]])

        return of

    def seconds(self) -> float:
        """Returns the time that these features took when they were first computed."""
        return sum(float(part.to_numpy().sum()) for _, part in self.parts("seconds"))
