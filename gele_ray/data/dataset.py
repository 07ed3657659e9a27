"""A dataset as a study names it, and the table of labelled rows that reading it gives."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import text_keys
from gele_ray.common.units import place_names, plural
from gele_ray.data.download import Download
from gele_ray.task.inputs import checked_text
from gele_ray.task.labels import LIST_TYPE

MAX_CLASSES = 10_000
UNLABELLED = "(unlabelled)"  # the name of such texts among the splits, and the label of each
SCHEMA = pa.schema(
    [
        ("text", pa.large_string()),
        ("label", pa.string()),
        ("example", pa.int64()),  # the row's number in its source, from 0
        ("key", pa.uint64()),  # the text's hash
    ]
)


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


class Record(NamedTuple):
    text: str
    label: str | list[str]  # "" is a row that nobody labelled, and [] one to which no label applies
    line: int | str  # a line's number, or a place in words


def with_facts(rows: pa.Table, **facts: object) -> pa.Table:
    """Marks the rows with facts about their source. Any part of them keeps those."""
    return rows.replace_schema_metadata({name: json.dumps(fact) for name, fact in facts.items()})


def fact_of(rows: pa.Table, name: str, default: Any) -> Any:
    stored = (rows.schema.metadata or {}).get(name.encode())
    return default if stored is None else json.loads(stored)


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    """Returns the rows of all the tables, with only the columns of `SCHEMA` and no facts."""
    return pa.concat_tables(rows.select(SCHEMA.names).replace_schema_metadata() for rows in tables)


def collect(records: Iterable[Record], source: str, notes: list[str]) -> pa.Table:
    """Makes a table of the records, and lists in `notes` those without a text or a label."""
    left_out: dict[str, list[int | str]] = {"text": [], "label": []}
    numbered, parts = enumerate(records), []
    while chunk := list(islice(numbered, 20_000)):
        texts, labels, examples = [], [], []
        for example, (text, label, line) in chunk:
            if text.strip() and label != "":
                texts.append(checked_text(text, source, line))
                labels.append(label)
                examples.append(example)
            else:
                left_out["label" if text.strip() else "text"].append(line)
        if texts:
            kind = LIST_TYPE if isinstance(labels[0], list) else pa.string()
            schema = SCHEMA.set(1, pa.field("label", kind))
            parts.append(pa.table([texts, labels, examples, text_keys(texts)], schema=schema))
    for missing, lines in left_out.items():
        if lines:
            count = plural(len(lines), "row")
            notes.append(f"{source}: left out {count} with no {missing} ({place_names(lines)}).")
    if not parts:
        raise InputError(f"{source} holds no row with both a text and a label.")
    return pa.concat_tables(parts)
