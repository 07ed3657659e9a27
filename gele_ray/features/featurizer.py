"""A featurizer does the work on a text that no trial or seed changes: tokenizing or encoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.hardware import DEFAULT_GPU_SHARE, Hardware
from gele_ray.features.pretrained import Pinned
from gele_ray.task.inputs import Inputs


@dataclass(frozen=True)
class Featurizer(ABC):
    shard_rows: ClassVar[int] = 4096
    activity: ClassVar[str] = "Tokenizing"  # what a progress bar calls its work
    gpu_share: ClassVar[float] = 0
    load_seconds: ClassVar[float] = 0  # roughly what each process pays before its first text

    # The fields of pairs whose sides it is given one by one. A side's features are then any text's,
    # and are cached as that text's.
    apart: Inputs | None = field(default=None, kw_only=True)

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

    def joined(self, other: Self) -> Self:
        """Returns one that has the columns of both, which have the same key."""
        return max(self, other, key=lambda featurizer: len(featurizer.columns()))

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
class EncoderPass(Featurizer):
    """A frozen encoder's output, so that it sees each text once."""

    shard_rows = 512
    activity = "Encoding"
    gpu_share = DEFAULT_GPU_SHARE

    pinned: Pinned

    def pretrained(self) -> Pinned:
        return self.pinned


@dataclass(frozen=True)
class Features:
    """The features of a list of texts: text i is row `row_of[i]` of shard `shard_of[i]`.

    For pairs that are read apart, both arrays are (pairs, 2), and columns are read from `sides`.
    """

    shards: Sequence[pa.Table]
    shard_of: NDArray[np.int32]
    row_of: NDArray[np.int32]
    key: str | None = None  # set where what is derived from these is worth caching

    @classmethod
    def of(
        cls, featurizer: Featurizer, texts: list[str], hardware: Hardware | None = None
    ) -> "Features":
        """Computes the features in this process, without the cache."""
        hardware = hardware or Hardware()
        if featurizer.apart is None:
            return cls.of_table(featurizer.compute(texts, hardware))
        numbers: dict[str, int] = {}
        sides = (featurizer.apart.parts(text).texts for text in texts)
        rows = np.array([[numbers.setdefault(side, len(numbers)) for side in two] for two in sides])
        return cls.of_table(featurizer.compute(list(numbers), hardware)).take(rows)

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

    @property
    def are_pairs(self) -> bool:
        return self.row_of.ndim == 2

    @property
    def sides(self) -> "Features":
        """Each pair's first text and then its second. Single texts stay as they are."""
        return Features(self.shards, self.shard_of.ravel(), self.row_of.ravel(), self.key)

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

    def values(self, column: str, texts: Iterable[int] | None = None) -> list[Any]:
        """Returns these texts' entries, or all, as Python values."""
        texts = range(len(self)) if texts is None else texts
        return [self.shards[self.shard_of[i]][column][self.row_of[i]].as_py() for i in texts]

    def matrix(self, column: str) -> NDArray[np.float32]:
        """Returns a copy of a column with one vector for each text, (texts, width)."""
        width = self.shards[0].schema.field(column).type.list_size
        found = np.empty((len(self), width), dtype=np.float32)
        for texts, part in self.parts(column):
            found[texts] = part.flatten().to_numpy().reshape(-1, width)
        return found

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
        return sum(float(part.to_numpy().sum()) for _, part in self.sides.parts("seconds"))


def matrix_column(rows: NDArray[np.float32]) -> pa.Array:
    """The column that `Features.matrix` reads."""
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
