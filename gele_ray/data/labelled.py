"""A dataset from a user's own files, data frames or a Hugging Face dataset."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa

from gele_ray.common import cache, paths
from gele_ray.common.errors import InputError, require_extra, unknown
from gele_ray.data.added_rows import with_also, without_also
from gele_ray.data.dataset import ALSO, UNLABELLED, Dataset, DatasetInfo, Given, Splits
from gele_ray.data.date_splits import split_by_date
from gele_ray.data.near_copies import with_copies_marked, with_near_keys
from gele_ray.data.notes import Note
from gele_ray.data.overlap import without_overlap
from gele_ray.data.readers import frames
from gele_ray.data.readers.sheet import Reading
from gele_ray.data.source import Source, read_source, read_unlabelled
from gele_ray.data.spellings import class_finder, respellings, respelt
from gele_ray.data.splits import fold_splits, held_out_size, hold_out
from gele_ray.task.labels import LabelType, label_counts, type_of_labels
from gele_ray.task.order import order_of, widest_gap

OWN_SPLITS = ("train", "validation", "test")

Column = str | int
_ROLES = ("train", "validation", "test", "cross")
_LATER_OPTIONS = ("pair", "columns", "decimal", "ordered", "slice")  # unset, in no signature


@dataclass(frozen=True)
class LabelledTexts(Dataset):
    name: str
    sources: dict[str, Path | pa.Table]  # by split
    reading: Reading
    notes: tuple[Note, ...] = ()  # on the choice of the sources
    unlabelled: Path | pa.Table | None = None

    def info(self) -> DatasetInfo:
        foldable = not {"validation", "test"} & self.sources.keys() and not self.reading.date
        if not all(isinstance(source, Path) for source in self.sources.values()):
            return DatasetInfo(self.name, foldable=foldable)
        files = {split: paths.original(str(path)) for split, path in self.sources.items()}
        reading = {
            k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self.reading).items()
        }
        # "train" alone would read as the name of a split.
        title = Path(files["train"]).name if self.name in OWN_SPLITS else self.name
        return DatasetInfo(title, foldable=foldable, files=files, reading=reading)

    def signature(self, folder: Path | None) -> object:
        contents = [[split, _content(source)] for split, source in self.sources.items()]
        if self.unlabelled is not None:
            contents.append([UNLABELLED, _content(self.unlabelled)])
        reading = {k: v for k, v in asdict(self.reading).items() if v or k not in _LATER_OPTIONS}
        return ["labelled", contents, reading, list(map(str, self.notes))]

    def read(self, folder: Path | None, notes: list[Note]) -> Splits:
        return with_held_out(self.read_given(folder, notes).sets, notes)

    def read_given(self, folder: Path | None, notes: list[Note]) -> Given:
        sources = self.read_sources()
        notes += [note for source in sources.values() for note in (source.described, *source.notes)]
        sets, train = {split: source.rows for split, source in sources.items()}, sources["train"]
        return Given(
            sets,
            train.inputs.text_names,
            train.shortcuts,
            label_type_of(sources),
            order=train.order,
        )

    def split(self, given: Given, folds: int | None, notes: list[Note]) -> list[Splits]:
        if not folds:
            return [with_held_out(given.sets, notes)]
        sets, also = without_also(given.sets)
        with without_overlap(sets, notes) as others:
            train = with_near_keys(others.pop("train"), notes)
            others = _tested(others, [train], notes)
            found = [{**fold, **others} for fold in fold_splits(train, folds, notes)]
        return [
            fold | {"train": with_also(fold, also, [] if number else notes)}
            for number, fold in enumerate(found)
        ]

    def read_unlabelled(self, notes: list[Note]) -> pa.Table | None:
        if self.unlabelled is None:
            return None
        train = read_source(self.sources["train"], self.reading)
        return read_unlabelled(self.unlabelled, self.reading, train, notes)

    def not_foldable(self) -> InputError:
        if self.reading.date:
            return InputError(
                "--folds would train on later rows than it tests. Leave out --date or --folds."
            )
        return super().not_foldable()

    def read_sources(self) -> dict[str, Source]:
        train = read_source(self.sources["train"], self.reading, None, "test" not in self.sources)
        if columns := train.column_facts():
            train.notes.insert(0, Note.of("read_columns", types=columns))
        train.notes.extend([*self.notes, *train.flags_to_try])
        if train.date_columns and not self.reading.date and "test" not in self.sources:
            train.notes.append(Note.of("date_column", column=train.date_columns[0]))
        sources = {
            split: train
            if split == "train"
            else read_source(given, self.reading, train, split == "test")
            for split, given in self.sources.items()
        }
        sources = sources if self.reading.exact_labels else _spelt_alike(sources)
        return _with_order(sources, self.reading.ordered) if self.reading.ordered else sources


def label_type_of(sources: Mapping[str, Source]) -> LabelType:
    classes = {label for source in sources.values() for label in label_counts(source.rows["label"])}
    return "text" if sources["train"].labels_are_text else type_of_labels(classes)


def files_of_study(about: DatasetInfo) -> LabelledTexts:
    """The files that a stored study read, with its options."""
    for file in about.files.values():
        if not Path(file).exists():
            raise InputError(
                f"The study's file {file} is not there. If it has moved, run the study's command "
                "on it again, which trains nothing."
            )
    sources = {split: Path(file) for split, file in about.files.items()}
    return LabelledTexts(about.title, dict(sources), Reading(**about.reading))


def _spelt_alike(sources: dict[str, Source]) -> dict[str, Source]:
    """Gives each class one name in all the files, which is train's where train has the class."""
    counts = {split: label_counts(source.rows["label"]) for split, source in sources.items()}
    names, alike = respellings(counts["train"], *counts.values()), dict(sources)
    for split, source in sources.items():
        if changed := {label: names[label] for label in counts[split] if label in names}:
            notes = [*source.notes, Note.of("respelt", file=source.name, spellings=changed)]
            alike[split] = replace(source, rows=respelt(source.rows, changed), notes=notes)
    return alike


def _with_order(sources: dict[str, Source], ordered: bool | Sequence[str]) -> dict[str, Source]:
    """Gives train the order of all the files' classes."""
    if not (train := sources["train"]).task.classes_compete:
        raise InputError(
            f"--ordered is for one label to a text, and {train.name} has several. Leave it out, or "
            "keep each cell whole with --label-separator none."
        )
    classes = {
        name: 0 for source in sources.values() for name in label_counts(source.rows["label"])
    }
    listed = train.order if isinstance(ordered, bool) else ordered
    order, notes = order_of(classes, listed, class_finder(classes)), list(train.notes)
    if unused := [name for name in order if name not in classes]:
        notes.append(Note.of("empty_places", labels=unused))
    if not listed and (gap := widest_gap(order)):
        notes.append(Note.of("uneven_numbers", low=gap[0], high=gap[1]))
    return sources | {"train": replace(train, order=order, notes=notes)}


def with_held_out(given: Splits, notes: list[Note]) -> Splits:
    """Keeps the given sets apart, and takes any missing validation or test set out of train."""
    given, also = without_also(given)
    with without_overlap(given, notes) as kept:
        splits: Splits = {
            split: kept.pop(split) for split in ("train", "validation") if split in kept
        }
        if missing := [split for split in OWN_SPLITS if split not in splits | kept]:
            train = with_near_keys(splits["train"], notes)
            if "date" in train.column_names:
                splits |= split_by_date(train, missing, notes)
            else:
                splits |= hold_out(train, dict.fromkeys(missing, held_out_size(len(train))), notes)
        splits |= _tested(kept, [splits["train"], splits["validation"]], notes)
    splits["train"] = with_also(splits, also, notes)
    return {split: splits[split] for split in dict.fromkeys([*OWN_SPLITS, *splits])}


def _tested(given: Splits, trained_on: list[pa.Table], notes: list[Note]) -> Splits:
    """Marks the near-copies of training texts in the test sets that were given."""
    tables = with_copies_marked(list(given.values()), trained_on)
    for split, rows in (marked := dict(zip(given, tables, strict=True))).items():
        if copied := int(rows["copied"].to_numpy().sum()):
            notes.append(Note.of("near_copies_tested", split=split, copies=copied, rows=len(rows)))
    return marked


def labelled_texts(
    train: Any,
    *,
    validation: Any = None,
    test: Any = None,
    cross: Any = None,
    also: Any = None,
    unlabelled: Any = None,
    text: Column | Sequence[Column] | None = None,
    pair: Column | Sequence[Column] | None = None,
    columns: Column | Sequence[Column] | None = None,
    label: Column | Sequence[Column] | None = None,
    group: Column | None = None,
    date: Column | None = None,
    slice: Column | Sequence[Column] | None = None,
    name: str | None = None,
    **reading: Any,
) -> LabelledTexts:
    """Makes a dataset from files, folders or data frames.

    Each argument means what the flag of that name does in `gele-ray compare`, with a list for A,B.
    `cross` may be a dict of test sets by name. `ordered` may be True for numbers, a polars Enum
    or an ordered Categorical.
    """
    overrides = [item.name for item in fields(Reading) if item.name != "classes"]
    for argument in reading.keys() - overrides:
        raise unknown("argument", argument, [*OWN_SPLITS, "cross", "name", *overrides], "a dataset")
    is_named = isinstance(cross, Mapping) and not any(map(_is_column, cross.values()))
    others = dict(cross) if is_named else {"cross": cross}
    for split in others:
        if (
            not isinstance(split, str)
            or not split.strip()
            or split in (*OWN_SPLITS, UNLABELLED)
            or split.startswith(ALSO)
        ):
            raise InputError(f"A cross-domain set cannot be named {split!r}. Choose another name.")
    given = {"train": train, "validation": validation, "test": test, **others}
    is_several = isinstance(also, list | tuple) and not any(
        isinstance(row, Mapping) for row in also
    )
    given |= {f"{ALSO}{n})": rows for n, rows in enumerate(also if is_several else [also], 1)}
    sources = {
        split: _path_or_table(source)
        for split, source in given.items()
        if source is not None or split == "train"
    }
    if text and pair:
        raise InputError("--pair names the two texts. Leave out --text.")
    reading |= {"text": _names(text), "pair": _names(pair), "columns": _names(columns)}
    reading["slice"] = _names(slice)
    if isinstance(label, Sequence) and not isinstance(label, str):
        label = ",".join(map(str, label))
    label, group, date = (None if c is None else str(c) for c in (label, group, date))
    first, notes = sources["train"], list[Note]()
    if isinstance(first, Path) and frames.has_splits(first):
        sources |= frames.own_splits(first, sources, notes)
    return LabelledTexts(
        name or (stem(first) if isinstance(first, Path) else "texts"),
        sources,
        Reading(label=label, group=group, date=date, **reading),
        tuple(notes),
        None if unlabelled is None else _path_or_table(unlabelled),
    )


def _names(given: Column | Sequence[Column] | None) -> tuple[str, ...]:
    several = () if given is None else [given] if isinstance(given, str | int) else given
    return tuple(map(str, several))


def _is_column(value: Any) -> bool:
    """Whether a dict's value is one column of a table. A list of dicts is a whole table."""
    return isinstance(value, list) and not all(isinstance(row, Mapping) for row in value)


def _path_or_table(source: Any) -> Path | pa.Table:
    is_path = isinstance(source, str | os.PathLike)
    return paths.resolve(source) if is_path else frames.to_arrow(source)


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


def hugging_face(path: str, config: str | None = None, **options: Any) -> Dataset:
    """Loads a dataset by hub name or folder. `options` are those of `labelled_texts`.

    `train`, `validation`, `test` and `cross` may name its splits; the first three are taken by
    those names unless given. A split with hidden labels is left out, and ours takes its place.
    """
    folder = paths.resolve(path)
    if frames.is_saved_dataset(folder):  # what `save_to_disk` wrote, which `load_dataset` refuses
        saved = frames.split_folders(folder) if frames.has_splits(folder) else {}
        options |= _named_splits(options, saved, path)
        return labelled_texts(**{"train": folder, "name": folder.name, **options})
    require_extra("datasets", "Loading a Hugging Face dataset")
    import datasets

    try:
        loaded = datasets.load_dataset(str(folder) if folder.is_dir() else path, config)
    except (OSError, ValueError) as error:
        raise InputError(f"Could not load the dataset {path!r}: {error}") from None

    options |= _named_splits(options, loaded, path)
    for role in _ROLES:
        if role not in options and role in loaded and not frames.labels_are_hidden(loaded[role]):
            options[role] = loaded[role]
    if "train" not in options:
        raise unknown("split", "train", loaded, path)
    return labelled_texts(**{"name": PurePath(path).name, **options})


def _named_splits(options: dict[str, Any], splits: Mapping[str, Any], path: str) -> dict[str, Any]:
    named = {role: options[role] for role in _ROLES if isinstance(options.get(role), str)}
    for name in set(named.values()) - splits.keys():
        raise unknown("split", name, splits, path)
    return {role: splits[name] for role, name in named.items()}
