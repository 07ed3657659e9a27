"""A dataset from a user's own files or data frames."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from gele_ray.common import cache, paths
from gele_ray.common.errors import InputError, unknown
from gele_ray.data.dataset import Dataset, DatasetInfo
from gele_ray.data.folds import fold_splits
from gele_ray.data.overlap import without_overlap
from gele_ray.data.readers.frames import to_arrow
from gele_ray.data.readers.saved_dataset import has_splits, own_splits
from gele_ray.data.readers.sheet import Reading
from gele_ray.data.source import Source, read_source
from gele_ray.data.spellings import respelling_note, respellings, respelt
from gele_ray.data.splits import held_out_size, hold_out
from gele_ray.task.labels import label_counts

OWN_SPLITS = ("train", "validation", "test")

Column = str | int


@dataclass(frozen=True)
class LabelledTexts(Dataset):
    name: str
    sources: dict[str, Path | pa.Table]  # by split
    reading: Reading
    notes: tuple[str, ...] = ()  # on the choice of the sources

    def info(self) -> DatasetInfo:
        foldable = not {"validation", "test"} & self.sources.keys()
        if not all(isinstance(source, Path) for source in self.sources.values()):
            return DatasetInfo(self.name, foldable=foldable)
        files = {split: paths.original(str(path)) for split, path in self.sources.items()}
        reading = asdict(self.reading) | {"text": list(self.reading.text)}
        return DatasetInfo(self.name, foldable=foldable, files=files, reading=reading)

    def signature(self, folder: Path | None) -> object:
        contents = [[split, _content(source)] for split, source in self.sources.items()]
        return ["labelled", contents, asdict(self.reading), list(self.notes)]

    def read(self, folder: Path | None, notes: list[str]) -> dict[str, pa.Table]:
        return with_held_out(self._rows(notes), notes)

    def read_folds(self, count: int, notes: list[str]) -> list[dict[str, pa.Table]]:
        with without_overlap(self._rows(notes), notes) as others:
            return [{**fold, **others} for fold in fold_splits(others.pop("train"), count, notes)]

    def read_sources(self) -> dict[str, Source]:
        train = read_source(self.sources["train"], self.reading)
        train.notes.extend(self.notes)
        sources = {
            split: train if split == "train" else read_source(given, self.reading, train)
            for split, given in self.sources.items()
        }
        return sources if self.reading.exact_labels else _spelt_alike(sources)

    def _rows(self, notes: list[str]) -> dict[str, pa.Table]:
        sources = self.read_sources()
        notes += [note for source in sources.values() for note in (source.described, *source.notes)]
        return {split: source.rows for split, source in sources.items()}


def _spelt_alike(sources: dict[str, Source]) -> dict[str, Source]:
    """Gives each class one name in all the files, which is train's where train has the class."""
    counts = {split: label_counts(source.rows["label"]) for split, source in sources.items()}
    names, alike = respellings(counts["train"], *counts.values()), dict(sources)
    for split, source in sources.items():
        if changed := {label: names[label] for label in counts[split] if label in names}:
            notes = [*source.notes, f"{source.name}: {respelling_note(changed)}"]
            alike[split] = replace(source, rows=respelt(source.rows, changed), notes=notes)
    return alike


def with_held_out(given: dict[str, pa.Table], notes: list[str]) -> dict[str, pa.Table]:
    """Keeps the given sets apart, and takes any missing validation or test set out of train."""
    with without_overlap(given, notes) as kept:
        size = held_out_size(len(kept["train"]))
        sizes = {split: size for split in OWN_SPLITS if split not in kept}
        splits = {**kept, **(hold_out(kept["train"], sizes, notes) if sizes else {})}
    return {split: splits[split] for split in dict.fromkeys([*OWN_SPLITS, *splits])}


def labelled_texts(
    train: Any,
    *,
    validation: Any = None,
    test: Any = None,
    cross: Any = None,
    text: Column | Sequence[Column] | None = None,
    label: Column | Sequence[Column] | None = None,
    group: Column | None = None,
    name: str | None = None,
    **reading: Any,
) -> LabelledTexts:
    """Makes a dataset from files, folders or data frames; docs/data.md lists the formats.

    Validation and test sets that are not given are taken out of `train`, and so are the texts and
    groups of those that are. `cross` is a test set from another domain, or a dict of several by
    name. A column is a name or a number from 1; several `text` columns are joined. Several `label`
    columns hold a 0 or 1 for each label. Rows with the same `group` stay in one split. `reading`
    overrides what is detected: `format`, `encoding`, `separator`, `quote`, `header`, `sheet`,
    `label_separator`. With `exact_labels=True`, `Positive` and `positive` are two classes.
    """
    overrides = [item.name for item in fields(Reading) if item.name != "classes"]
    for argument in reading.keys() - overrides:
        raise unknown("argument", argument, [*OWN_SPLITS, "cross", "name", *overrides], "a dataset")
    is_named = isinstance(cross, Mapping) and not any(isinstance(v, list) for v in cross.values())
    others = dict(cross) if is_named else {"cross": cross}
    for split in others:
        if not isinstance(split, str) or not split.strip() or split in OWN_SPLITS:
            raise InputError(f"A cross-domain set cannot be named {split!r}. Choose another name.")
    given = {"train": train, "validation": validation, "test": test, **others}
    sources = {
        split: paths.resolve(source) if isinstance(source, str | os.PathLike) else to_arrow(source)
        for split, source in given.items()
        if source is not None or split == "train"
    }
    columns = [] if text is None else [text] if isinstance(text, str | int) else list(text)
    if isinstance(label, Sequence) and not isinstance(label, str):
        label = ",".join(map(str, label))
    label, group = (None if column is None else str(column) for column in (label, group))
    first, notes = sources["train"], list[str]()
    if isinstance(first, Path) and has_splits(first):
        sources |= own_splits(first, sources, notes)
    return LabelledTexts(
        name or (stem(first) if isinstance(first, Path) else "texts"),
        sources,
        Reading(text=tuple(map(str, columns)), label=label, group=group, **reading),
        tuple(notes),
    )


def stem(path: Path) -> str:
    """Returns the name without any of its suffixes."""
    return path.resolve().name.lstrip(".").partition(".")[0] or "texts"


def _content(source: Path | pa.Table) -> object:
    if not isinstance(source, Path):
        state = hashlib.sha256(str(source.schema).encode())
        for batch in source.to_batches(4096):
            state.update(ascii(batch.to_pydict()).encode())
        return state.hexdigest()
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    # With their names, which notes quote and which can be labels.
    files = sorted(source.glob("*")) + sorted(source.glob("*/*")) if source.is_dir() else [source]
    return [
        [str(f.relative_to(source.parent)), f.is_file() and cache.file_digest(f)] for f in files
    ]
