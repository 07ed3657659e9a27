"""A dataset as a study names it, and the table of labelled rows that reading it gives."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import text_keys
from gele_ray.data.download import Download
from gele_ray.data.notes import Note
from gele_ray.task.inputs import ONE_TEXT, Inputs
from gele_ray.task.labels import LIST_TYPE, LabelType

MAX_CLASSES = 10_000
UNLABELLED = "(unlabelled)"  # the name of such texts among the splits, and the label of each
ALSO = "(also "  # begins the name of a set that is only trained on
SLICE = "slice:"  # begins the name of a column by whose values the scores are shown
SCHEMA = pa.schema(
    [
        ("text", pa.large_string()),
        ("label", pa.string()),
        ("example", pa.int64()),  # the row's number in its source, from 0
        ("key", pa.uint64()),  # the text's hash
    ]
)
_INPUTS = b"gele_ray.inputs"

Splits = dict[str, pa.Table]  # tables of `SCHEMA`, and perhaps more columns, by name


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


@dataclass(frozen=True)
class Given:
    """Every labelled row of a dataset, in the sets in which it came, and what reading showed."""

    sets: Splits
    text_columns: list[str] = field(default_factory=list)
    shortcuts: list[Note] = field(default_factory=list)
    label_type: LabelType = "text"
    order: Sequence[str] = ()  # of the classes, if they have one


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
    def read(self, folder: Path | None, notes: list[Note]) -> Splits:
        """Reads `train`, `validation`, `test` and any other test sets. Warnings go to `notes`."""

    def read_unlabelled(self, notes: list[Note]) -> pa.Table | None:
        """Reads the texts to adapt to, if it has any besides its cross-domain sets."""
        return None

    def read_given(self, folder: Path | None, notes: list[Note]) -> Given:
        return Given(self.read(folder, notes))

    def split(self, given: Given, folds: int | None, notes: list[Note]) -> list[Splits]:
        """Makes the splits of those rows; for each of the `folds`, if the dataset is foldable."""
        return [given.sets]

    def not_foldable(self) -> InputError:
        return InputError(
            f"{self.name} has a validation or test set of its own, and --folds makes both. To "
            "cross-validate on one file and score every fold on another, give that one as --cross."
        )


class Record(NamedTuple):
    values: Sequence[str]  # of the input's fields
    label: str | list[str]  # "" is a row that nobody labelled, and [] one to which no label applies
    line: int | str  # a line's number, or a place in words


def joined(tables: Iterable[pa.Table], columns: list[str] = SCHEMA.names) -> pa.Table:
    """Returns the rows of all the tables, with only those columns."""
    return pa.concat_tables(rows.select(columns) for rows in tables)


def with_inputs(rows: pa.Table, inputs: Inputs) -> pa.Table:
    """Notes in a table which fields its texts have. Filtering and joining keep the note."""
    stored = inputs.to_json(with_habits=True)
    return rows.replace_schema_metadata({_INPUTS: json.dumps(stored)} if stored else None)


def inputs_of(rows: pa.Table) -> Inputs:
    return Inputs.from_json(json.loads((rows.schema.metadata or {}).get(_INPUTS, "null")))


def collect(
    records: Iterable[Record], source: str, notes: list[Note], inputs: Inputs = ONE_TEXT
) -> pa.Table:
    """Makes a table of the records, and lists in `notes` those without a text or a label."""
    left_out: dict[str, list[int | str]] = {"text": [], "label": []}
    numbered, parts = enumerate(records), []
    while chunk := list(islice(numbered, 20_000)):
        texts, labels, examples = [], [], []
        for example, (values, label, line) in chunk:
            if not any(map(str.strip, values)):
                left_out["text"].append(line)
            elif label == "":
                left_out["label"].append(line)
            else:
                texts.append(inputs.text(values, source, line))
                labels.append(label)
                examples.append(example)
        if texts:
            kind = LIST_TYPE if isinstance(labels[0], list) else pa.string()
            schema = SCHEMA.set(1, pa.field("label", kind))
            parts.append(pa.table([texts, labels, examples, text_keys(texts)], schema=schema))
    notes += [
        Note.of("incomplete_rows", file=source, missing=missing, rows=len(lines), places=lines)
        for missing, lines in left_out.items()
        if lines
    ]
    if not parts:
        raise InputError(f"{source} holds no row with both a text and a label.")
    return with_inputs(pa.concat_tables(parts), inputs)
