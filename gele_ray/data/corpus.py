"""A dataset once it is read: its splits in the cache, with their fingerprints and statistics."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common import cache
from gele_ray.common.errors import InputError
from gele_ray.common.hashing import digest, digest_numbers, text_keys
from gele_ray.data import inspection
from gele_ray.data.dataset import (
    SCHEMA,
    SLICE,
    UNLABELLED,
    Dataset,
    Splits,
    inputs_of,
    joined,
    with_inputs,
)
from gele_ray.data.notes import Note
from gele_ray.data.overlap import SeenTexts
from gele_ray.data.splits import sample
from gele_ray.task.inputs import Inputs
from gele_ray.task.labels import LabelType, as_one_text, is_list, label_counts
from gele_ray.task.tasks import Task, task_of, task_of_column

REVISION = 11  # of the cached files; raise it when reading or splitting changes
TOKENS_PER_WORD = 1.15
MOST_UNLABELLED = 20_000
MARKS = ("near_key", "copied", "date")  # what the report needs to know of a row, and no run does


@dataclass(frozen=True)
class Split:
    rows: int
    source_rows: int  # before any reduction of scale
    labels: dict[str, int]
    mean_words: float  # words and punctuation marks
    length_percentiles: list[int]  # 0 to 100
    fingerprint: str  # of the texts and labels, in order
    numbering: str  # of the rows' numbers in their source
    grouping: str | None = None  # of the rows' groups, if they have any
    multi_label: bool = False  # as it is stored; ask `task`
    marking: str | None = None  # of the rows' `MARKS`, if they have any
    input_fields: dict[str, Any] | None = None  # as they are stored; ask `inputs`
    order: list[str] | None = None  # of all the dataset's classes, if they have one

    @property
    def inputs(self) -> Inputs:
        return Inputs.from_json(self.input_fields)

    @property
    def task(self) -> Task:
        """Of a model that is trained on this split."""
        return task_of(self.labels, vars(self))

    def in_order(self, order: Sequence[str] | None) -> "Split":
        if not order:
            return self
        labels = {name: self.labels[name] for name in order if name in self.labels}
        return replace(self, labels=labels, order=list(order))

    @property
    def texts_file(self) -> str:
        return f"splits/{self.fingerprint}.texts.arrow"

    @property
    def labels_file(self) -> str:
        """The labels' cache file. It is separate because workers do not need the texts."""
        return f"splits/{self.fingerprint}-{self.numbering}.labels.arrow"

    @property
    def groups_file(self) -> str | None:
        return self.grouping and f"splits/{self.grouping}.groups.arrow"

    @property
    def marks_file(self) -> str | None:
        return self.marking and f"splits/{self.marking}.marks.arrow"

    def examples(self) -> pa.Table:
        """Its rows: `example`, `text`, `label` and, if they have any, `group`."""
        rows, texts = cache.read_table(self.labels_file), cache.read_table(self.texts_file)
        columns = {"example": rows["example"], "text": texts["text"], "label": rows["label"]}
        if self.groups_file:
            columns["group"] = cache.read_table(self.groups_file)["group"]
        return with_inputs(pa.table(columns), self.inputs)

    def keyed(self) -> pa.Table:
        """Its `examples`, with each text's `key`."""
        return self.examples().append_column("key", pa.array(self.text_keys()))

    def is_often_longer(self, tokens: int) -> bool:
        """Whether one text in twenty has more than about so many subword tokens."""
        return TOKENS_PER_WORD * self.length_percentiles[95] > tokens

    def text_keys(self) -> NDArray[np.uint64]:
        keys: NDArray[np.uint64] = cache.read_table(self.texts_file)["key"].to_numpy()
        return keys


@dataclass(frozen=True)
class Unlabelled:
    """The texts that rows adapt to, and how many of them stand in each test split."""

    texts: Split
    also_in: dict[str, int]


@dataclass(frozen=True)
class Corpus:
    """With `folds`, `splits` has the first fold's train and validation, and all folds' test."""

    splits: dict[str, Split]
    notes: list[Note]
    folds: list[dict[str, Split]] = field(default_factory=list)
    text_columns: list[str] = field(default_factory=list)  # of a user's train file, by name
    shortcuts: list[Note] = field(default_factory=list)  # on its columns that tell a label
    unlabelled: Unlabelled | None = None
    labelled: Split | None = None  # with the rows that are in no split; a benchmark has none
    label_type: LabelType = "text"

    @classmethod
    def from_json(cls, about: dict[str, Any]) -> "Corpus":
        splits, *folds = (
            {name: Split(**split) for name, split in fold.items()}
            for fold in (about["splits"], *about["folds"])
        )
        if unlabelled := about["unlabelled"]:
            unlabelled = Unlabelled(Split(**unlabelled["texts"]), unlabelled["also_in"])
        labelled = about["labelled"] and Split(**about["labelled"])
        parts = {"splits": splits, "folds": folds, "unlabelled": unlabelled, "labelled": labelled}
        parts |= {key: [Note(**note) for note in about[key]] for key in ("notes", "shortcuts")}
        return cls(**about | parts)

    @property
    def cached(self) -> bool:
        splits = [split for fold in (self.splits, *self.folds) for split in fold.values()]
        splits += [self.unlabelled.texts] if self.unlabelled else []
        splits += [self.labelled] if self.labelled else []
        files = [(s.texts_file, s.labels_file, s.groups_file, s.marks_file) for s in splits]
        return all(map(cache.has_table, filter(None, set().union(*files))))

    def by_fold(self) -> dict[int | None, "Corpus"]:
        """Returns each fold as a corpus of its own; without folds, this one under None."""
        folds = (Corpus(fold, [], unlabelled=self.unlabelled) for fold in self.folds)
        return dict(enumerate(folds)) or {None: self}


def load_corpus(
    dataset: Dataset,
    folder: Path | None,
    max_train: int | None,
    max_test: int | None,
    folds: int | None = None,
    seen: SeenTexts | None = None,
) -> Corpus:
    if folds and not dataset.info().foldable:
        raise dataset.not_foldable()
    is_published = bool(dataset.info().published_rows)
    key = digest(REVISION, dataset.signature(folder), is_published, max_train, max_test, folds)
    key = digest(key, seen.key) if seen else key
    memo = cache.root() / "splits" / f"{key}.json"
    if (remembered := cache.read_json(memo)) and (corpus := Corpus.from_json(remembered)).cached:
        return corpus

    notes: list[Note] = []
    given = dataset.read_given(folder, notes)
    labelled, wholes = joined(given.sets.values()), dataset.split(given, folds, notes)
    wholes = seen.left_out(labelled, wholes, notes) if seen else wholes
    limits = {"train": max_train, "test": max_test and max(max_test // len(wholes), 1)}
    used, saved = [], []
    for whole in wholes:
        _check_classes(whole, dataset.name, max_train)
        used.append({name: sample(r, limits.get(name, max_test)) for name, r in whole.items()})
        saved.append({name: save_split(rows, len(whole[name])) for name, rows in used[-1].items()})
    saved = [{name: split.in_order(given.order) for name, split in fold.items()} for fold in saved]
    notes += inspection.warnings(used[0]) + inspection.shared_sides(used)
    corpus = Corpus(
        saved[0],
        notes,
        text_columns=given.text_columns,
        shortcuts=given.shortcuts,
        unlabelled=_unlabelled(dataset.read_unlabelled(notes), wholes, max_train),
        labelled=None if is_published else save_split(labelled),
        label_type=given.label_type,
    )
    if folds:
        tested = pa.concat_tables(fold["test"] for fold in used)
        pooled = save_split(tested, sum(len(whole["test"]) for whole in wholes))
        corpus = replace(
            corpus, splits={**saved[0], "test": pooled.in_order(given.order)}, folds=saved
        )
    cache.write_json(memo, asdict(corpus))
    return corpus


def _unlabelled(
    given: pa.Table | None, folds: list[Splits], limit: int | None
) -> Unlabelled | None:
    tested = {
        name: [rows] for name, rows in folds[0].items() if name not in ("train", "validation")
    }
    cross = [rows for name, (rows,) in tested.items() if name != "test"]
    if given is None and not cross:
        return None
    texts, also_in = _without_labels(cross if given is None else [given], limit), {}
    for name, parts in (tested | {"test": [fold["test"] for fold in folds]}).items():
        keys = np.concatenate([rows["key"].to_numpy() for rows in parts])
        if count := int(np.isin(texts["key"].to_numpy(), keys).sum()):
            also_in[name] = count
    return Unlabelled(save_split(texts), also_in)


def _without_labels(parts: list[pa.Table], limit: int | None) -> pa.Table:
    """Returns the distinct texts in the order of their hashes, so that neither a label nor the
    order of a sorted file shows in them."""
    rows = joined(parts, ["text", "key"])
    first = np.unique(rows["key"].to_numpy(), return_index=True)[1]
    rows = rows.take(first[: min(limit or MOST_UNLABELLED, MOST_UNLABELLED)])
    labels = pa.repeat(UNLABELLED, len(rows))
    texts = pa.table([rows["text"], labels, np.arange(len(rows)), rows["key"]], schema=SCHEMA)
    return with_inputs(texts, inputs_of(rows))


def _check_classes(splits: Splits, name: str, max_train: int | None) -> None:
    classes = len(label_counts(splits["train"]["label"]))
    if classes < 2:
        raise InputError(f"The train split of {name!r} has one class; it needs two or more.")
    if max_train is not None and max_train < classes and not is_list(splits["train"]["label"]):
        raise InputError(f"--max-train {max_train} is below the {classes} classes of {name!r}.")
    inspection.require_shared_labels(splits)


def save_split(rows: pa.Table, source_rows: int | None = None) -> Split:
    """Puts the rows into the cache. `source_rows` counts those of which they are a sample."""
    labels = as_one_text(rows["label"]).dictionary_encode()
    names, numbers = labels.dictionary.to_pylist(), labels.indices.to_numpy()
    lengths, grouped = inspection.lengths(rows), "group" in rows.column_names
    marks = _marks(rows)
    split = Split(
        rows=len(rows),
        source_rows=source_rows or len(rows),
        labels=label_counts(rows["label"]),
        **task_of_column(rows["label"]).stored,
        mean_words=round(float(lengths.mean()), 1),
        length_percentiles=inspection.percentiles(lengths),
        fingerprint=digest_numbers(rows["key"].to_numpy(), text_keys(names)[numbers]),
        numbering=digest_numbers(rows["example"].to_numpy()),
        grouping=digest_numbers(rows["group"].to_numpy()) if grouped else None,
        marking=digest(list(marks), digest_numbers(*map(_as_numbers, marks.values())))
        if marks
        else None,
        input_fields=inputs_of(rows).to_json(with_habits=True),
    )
    if split.groups_file:
        cache.write_table(split.groups_file, pa.table({"group": rows["group_name"]}))
    if split.marks_file:
        cache.write_table(split.marks_file, pa.table(marks))
    cache.write_table(split.texts_file, rows.select(["text", "key"]))
    cache.write_table(split.labels_file, rows.select(["label", "example"]))
    return split


def _marks(rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    """The rows' marks, less those that say nothing."""
    names = [*MARKS, *(name for name in rows.column_names if name.startswith(SLICE))]
    marks = {name: rows[name] for name in names if name in rows.column_names}
    if "near_key" in marks and marks["near_key"].equals(rows["key"]):
        del marks["near_key"]
    return {name: column for name, column in marks.items() if _as_numbers(column).any()}


def _as_numbers(column: pa.ChunkedArray) -> NDArray[np.int64]:
    if column.type == pa.string():
        return text_keys(column.fill_null("").to_pylist()).view(np.int64)
    return np.asarray(column.cast(pa.int64(), safe=False).fill_null(0))
