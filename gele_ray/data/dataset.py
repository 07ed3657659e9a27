"""A dataset as a study names it: a description that can be read when it is needed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.data.download import Download


@dataclass(frozen=True)
class DatasetInfo:
    """The facts about a dataset that are known without reading it."""

    title: str
    synthetic: bool = False
    citation: str = ""  # authors and year
    published_rows: dict[str, int] = field(default_factory=dict)  # per source file
    typical_words: float = 100
    text_columns: list[str] = field(default_factory=list)  # of the train file, once it is read
    foldable: bool = False  # we make all its splits, so it can be cross-validated
    files: dict[str, str] = field(default_factory=dict)  # a user's own, by split
    reading: dict[str, Any] = field(default_factory=dict)  # the user's options for those


class Dataset(ABC):
    """The base class of datasets. `folder` is the user's data folder, or None for the cache."""

    name: str

    @abstractmethod
    def info(self) -> DatasetInfo: ...

    def defaults(self) -> dict[str, Any]:
        """Returns values for the model settings that a study leaves open."""
        return {}

    def downloads(self, folder: Path | None) -> list[Download]:
        """Lists the downloads needed. Raises if a missing file will not be downloaded."""
        return []

    def data_files(self, folder: Path | None) -> list[Path]:
        """Lists the files that it reads from the data folder."""
        return []

    @abstractmethod
    def signature(self, folder: Path | None) -> object:
        """Returns a JSON value that changes whenever `read` would give something else."""

    @abstractmethod
    def read(self, folder: Path | None, notes: list[str]) -> dict[str, pa.Table]:
        """Reads `train`, `validation`, `test` and any other test sets. Warnings go to `notes`."""

    def read_unlabelled(self, notes: list[str]) -> pa.Table | None:
        """Reads the texts to adapt to, if it has any besides its cross-domain sets."""
        return None

    def read_given(self, folder: Path | None, notes: list[str]) -> dict[str, pa.Table]:
        """Reads every labelled row, in the sets in which it came."""
        return self.read(folder, notes)

    def split(
        self, given: dict[str, pa.Table], folds: int | None, notes: list[str]
    ) -> list[dict[str, pa.Table]]:
        """Makes the splits of those rows; for each of the `folds`, if the dataset is foldable."""
        return [given]

    def not_foldable(self) -> InputError:
        return InputError(
            f"{self.name} has a validation or test set of its own, and --folds makes both. To "
            "cross-validate on one file and score every fold on another, give that one as --cross."
        )
