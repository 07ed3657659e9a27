"""Every labelled row of a stored study's dataset as it now is, to train on or to check."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from gele_ray.common import cache
from gele_ray.common.errors import InputError
from gele_ray.common.units import listed, plural, some
from gele_ray.data.corpus import Corpus, Split, save_split
from gele_ray.data.dataset import DatasetInfo, joined
from gele_ray.data.labelled import files_of_study, label_type_of
from gele_ray.data.readers.detect import open_sheet
from gele_ray.data.readers.sheet import Reading
from gele_ray.data.source import Source
from gele_ray.task.inputs import as_text
from gele_ray.task.labels import LabelType, as_one_text
from gele_ray.task.tasks import Task

_COLUMNS = ["text", "label"]


@dataclass(frozen=True)
class AllRows:
    """The labelled rows as one split, and what has changed since the study."""

    rows: Split
    label_type: LabelType
    changes: list[str]  # sentences, which quote no text


def all_rows(about: DatasetInfo, study: Corpus) -> AllRows:
    """A user's files are read again. Any other data can only come from the cache."""
    if not about.files:
        return AllRows(_cached_rows(about, study), study.label_type, [])
    sources = files_of_study(about).read_sources()
    train, table = sources["train"], joined(source.rows for source in sources.values())
    rows, then = save_split(table), study.splits["train"]
    rows = rows.in_order(train.order)
    if study.text_columns not in ([], train.inputs.text_names):
        raise InputError(
            f"The study read the text from {some(study.text_columns)}, and {train.name} now has it "
            f"in {some(train.inputs.text_names)}. Run the study again."
        )
    if rows.inputs != then.inputs:
        raise InputError(
            f"The study read {then.inputs}, and {train.name} now has {rows.inputs}. Run the study "
            "again."
        )
    if rows.task.stored != then.task.stored or len(rows.labels.keys() & then.labels) < 2:
        raise InputError(
            f"The labels in {train.name} are no longer those of the study: it has "
            f"{some(list(rows.labels))}, and had {some(list(then.labels))}. Run the study again."
        )
    return AllRows(rows, label_type_of(sources), _changes(study.labelled, rows))


def why_not_all_rows(about: DatasetInfo, study: Corpus) -> str | None:
    """Says why the rows can be had on no machine, if so."""
    if about.files or study.labelled:
        return None
    if not about.published_rows:
        return "The study does not say which rows it set aside. Run its command again."
    if any(split.rows < split.source_rows for split in study.splits.values()):
        return (
            f"The study used only a part of {about.title}. Sweep it without --max-train and "
            "--max-test."
        )
    return None


def _cached_rows(about: DatasetInfo, study: Corpus) -> Split:
    if obstacle := why_not_all_rows(about, study):
        raise InputError(obstacle)
    splits = {"all": study.labelled} if study.labelled else study.splits  # a benchmark's hold all
    if not Corpus(splits, []).cached:
        raise InputError(
            "The study's texts are not in this machine's cache. Run the study's command here with "
            "--dry-run, which reads them."
        )
    rows = save_split(joined(split.keyed() for split in splits.values()))
    return rows.in_order(study.splits["train"].order)


def _changes(then: Split | None, now: Split) -> list[str]:
    if then is None or then.fingerprint == now.fingerprint:
        return []
    if not Corpus({"all": then}, []).cached:
        return [f"The files have changed since the study, which read {plural(then.rows, 'row')}."]
    before, after = _pairs(then), _pairs(now)
    gone, new = (
        Counter(key for key, _ in side.elements()) for side in (before - after, after - before)
    )
    counts = {"relabelled": (gone & new).total(), "added": (new - gone).total()}
    counts["removed"] = (gone - new).total()
    changed = [f"{plural(count, 'row')} {what}" for what, count in counts.items() if count]
    return [f"The files have changed since the study: {listed(changed)}."] if changed else []


def _pairs(split: Split) -> Counter[tuple[int, str]]:
    labels = as_one_text(cache.read_table(split.labels_file)["label"])
    return Counter(zip(split.text_keys().tolist(), labels.to_pylist(), strict=True))


@dataclass(frozen=True)
class InputRows:
    """The labelled rows, with where each stands in the user's file and its other values."""

    labelled: pa.Table  # text, label
    places: list[dict[str, str]]  # for each row, what finds it again
    others: list[dict[str, str]]  # and its values in the columns that the study does not read

    @classmethod
    def of_files(cls, about: DatasetInfo) -> "InputRows":
        """Reads the files as they are now, so labels that were corrected since count as such."""
        dataset = files_of_study(about)
        sources, reading = dataset.read_sources(), dataset.reading
        files = {split: Path(file) for split, file in about.files.items()}
        places, others = [], []
        for split, source in sources.items():
            task = None if split == "train" else sources["train"].task  # as it was read
            rows = list(_other_values(files[split], source, reading, task))
            named = {"file": files[split].name} if len(files) > 1 else {}
            for line, values in (rows[example] for example in source.rows["example"].to_pylist()):
                places.append({**named, "line": line})
                others.append(values)
        return cls(joined((source.rows for source in sources.values()), _COLUMNS), places, others)

    @classmethod
    def of_splits(cls, splits: dict[str, Split]) -> "InputRows":
        """For data that came from no file of the user's, and so is only in the cache."""
        if not Corpus(splits, []).cached:
            raise InputError(
                "The study's texts are not in this machine's cache. Run the study's command here "
                "again, which reads them and trains nothing."
            )
        tables = {name: split.examples() for name, split in splits.items()}
        places = [
            {"split": name, "example": str(example)}
            for name, rows in tables.items()
            for example in rows["example"].to_pylist()
        ]
        return cls(joined(tables.values(), _COLUMNS), places, [{} for _ in places])


def _other_values(
    path: Path, source: Source, reading: Reading, task: Task | None
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields them for each row that is not empty, in the order in which examples are numbered."""
    names = source.inputs.names
    read = {source.label_column, *(names if len(names) == 1 else [])}
    with open_sheet(path, reading, task) as sheet:
        titles: list[str] = []
        for title in sheet.columns:
            titles.append(f"{title}_{len(titles) + 1}" if title in titles else title)
        for line, values in sheet.rows():
            if any(spelt := list(map(as_text, values))):
                named = zip(titles, spelt, strict=False)
                yield str(line), {title: value for title, value in named if title not in read}
