"""Reads one of a user's files or tables into labelled rows, or into unlabelled texts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import text_keys
from gele_ray.common.units import place_name, place_names, plural
from gele_ray.data.dataset import MAX_CLASSES, UNLABELLED, Record, collect, with_facts
from gele_ray.data.readers.columns import Columns, choose_columns, has_column
from gele_ray.data.readers.dates import holds_dates, read_dates
from gele_ray.data.readers.detect import open_sheet
from gele_ray.data.readers.label_forms import (
    LabelForm,
    SeveralLabelsError,
    label_form,
    refuse_joined_labels,
)
from gele_ray.data.readers.sheet import Reading, Sheet, as_text
from gele_ray.data.readers.text_columns import open_texts
from gele_ray.stats.shortcuts import LEAST_SHARE_OF_ROWS, gives_label_away
from gele_ray.task.labels import label_counts

MAX_ROWS_TIMES_LABELS = 2_000_000_000  # multi-label targets take a byte for each
SAMPLE_ROWS, MOST_COLUMNS, LONGEST_VALUE = 10_000, 100, 80


@dataclass(frozen=True)
class Source:
    """The labelled rows of one file or table, and how they were read."""

    name: str
    format: str
    text_columns: list[str]
    label_column: str
    label_form: str  # empty unless it is multi-label
    rows: pa.Table  # may also have `date`; and `group_name`, its hash `group`, and `place`
    left_out: int
    notes: list[str]
    date_columns: list[str]  # that could be given as --date

    @property
    def described(self) -> str:
        text = " + ".join(map(repr, self.text_columns))
        label = f"the label {self.label_column!r}"
        if self.label_form:
            label = f"the labels {self.label_column!r}: multi-label, {self.label_form}"
        return f"{self.name}: {self.format}; the text is {text} and {label}."


def read_source(given: Path | pa.Table, reading: Reading, train: Source | None = None) -> Source:
    """Reads a source. One that goes with `train` has its kind of labels; it may lack groups
    and dates."""
    multi_label = bool(train and train.label_form)
    with open_sheet(given, reading, multi_label) as sheet:
        if reading.group and train and not has_column(sheet, reading.group):
            sheet.notes.append(
                f"{sheet.name} has no column {reading.group!r}, so its rows count as independent, "
                "and its groups cannot be kept out of train."
            )
            reading = replace(reading, group=None)
        if reading.date and train and not has_column(sheet, reading.date):
            reading = replace(reading, date=None)
        columns = choose_columns(sheet, reading)
        try:
            source = _read(
                sheet, columns, label_form(sheet, columns, reading, multi_label), reading
            )
        except SeveralLabelsError:
            source = _read(sheet, columns, label_form(sheet, columns, reading, True), reading)
    if train and source.label_form and not train.label_form:
        raise InputError(
            f"{source.name} has texts with several labels, and {train.name} has none. To read both "
            "as multi-label, give --label-separator."
        )
    return source


def _read(sheet: Sheet, columns: Columns, form: LabelForm, reading: Reading) -> Source:
    assert columns.label is not None
    title = ",".join(sheet.columns[place] for place in columns.indicators or [columns.label])
    first_seen: dict[str, int | str] = {}
    spilled: dict[int | str, list[str]] = {}  # the labels of each row that spills over
    groups: list[tuple[str, str]] = []  # each row's group, and what stands for it
    places: list[str] = []  # with groups, where each row is
    dates: list[str] = []
    date_lines: dict[str, int | str] = {}  # where each value first stands
    others = _OtherColumns(sheet, columns)
    without_labels: list[int | str] = []
    count, unspilled_labels = 0, set[str]()

    def records() -> Iterator[Record]:
        nonlocal count
        for where, values in sheet.rows():
            text = columns.text_of(values)
            if not text and not any(map(as_text, values)):
                continue
            try:
                label = form.read(values)
            except ValueError as error:
                raise InputError(f"{sheet.name}, {place_name(where)}: {error}.") from None
            labels = [label] if isinstance(label, str) else label
            if text and not labels:
                without_labels.append(where)
            for name in labels:
                first_seen.setdefault(name, where)
            if len(first_seen) > MAX_CLASSES:
                raise InputError(
                    f"{sheet.name}: column {title!r} has over {MAX_CLASSES:,} different labels, "
                    "the limit. Is it the right --label?"
                )
            if columns.group is not None:  # a row without a group is one by itself
                groups.append((name := as_text(values[columns.group]), ascii(name or text)))
                places.append(place_name(where).encode(errors="replace").decode())
            if columns.date is not None:
                dates.append(as_text(values[columns.date]) if text and label != "" else "")
                date_lines.setdefault(dates[-1], where)
            if text and label != "":
                others.add(values, labels)
            if columns.spill and columns.spills(values):
                spilled[where] = labels
            else:
                unspilled_labels.update(labels)
            count += 1
            yield Record(text, label, where)

    notes = list(sheet.notes)
    rows = collect(records(), sheet.name, notes)
    notes += columns.spill_warnings(sheet.name, list(spilled))
    for where, labels in spilled.items() if columns.label > min(columns.text) else ():
        for label in set(labels) - unspilled_labels - {""}:
            raise InputError(
                f"{sheet.name}, {place_name(where)}: the row spills over, which puts "
                f"{label[:40]!r} where its label belongs. A text with the separator in it needs "
                "quotes."
            )
    if reading.label_separator is None and not columns.indicators:
        refuse_joined_labels(sheet.name, first_seen, reading.exact_labels)
    if form.described:
        notes += _multi_label_notes(sheet.name, len(rows), len(first_seen), without_labels)
    titles = [sheet.columns[place] for place in columns.text]
    if groups:
        rows = _with_groups(rows, groups, places)
    if dates:
        time_of = read_dates(date_lines, reading.date_order, sheet.name)
        times = pa.array([time_of[date] for date in dates], pa.timestamp("us"))
        rows = rows.append_column("date", times.take(rows["example"]))
    facts = {"text_columns": titles, "shortcuts": others.shortcuts()}
    rows = with_facts(rows, **facts, labels_are_text=_labels_are_text(sheet, columns))
    about = sheet.name, sheet.format, titles, title, form.described
    return Source(*about, rows, count - len(rows), notes, others.with_dates())


def _labels_are_text(sheet: Sheet, columns: Columns) -> bool:
    """Whether the source says so. A CSV file or a spreadsheet leaves `1` and `true` open."""
    if columns.indicators or columns.label is None:
        return True
    cells = (row[columns.label] for row in sheet.sample())
    values = (value for cell in cells for value in (cell if isinstance(cell, list) else [cell]))
    return sheet.separator is None and any(isinstance(value, str) for value in values)


def _multi_label_notes(name: str, rows: int, labels: int, empty: list[int | str]) -> list[str]:
    if rows * labels > MAX_ROWS_TIMES_LABELS:
        raise InputError(
            f"{name} has {rows:,} rows and {labels:,} labels, and their product may be at "
            f"most {MAX_ROWS_TIMES_LABELS:,}. Leave out the rarest labels, or some rows."
        )
    if not empty:
        return []
    count = plural(len(empty), "row")
    return [f"{name}: kept {count} to which no label applies ({place_names(empty)})."]


def _with_groups(rows: pa.Table, groups: list[tuple[str, str]], places: list[str]) -> pa.Table:
    keys = text_keys([stand_in for _, stand_in in groups])
    names = [name or f"#{key:x}" for (name, _), key in zip(groups, keys.tolist(), strict=True)]
    spelt = pa.array([name.encode(errors="backslashreplace") for name in names], pa.string())
    rows = rows.append_column("group", pa.array(keys).take(rows["example"]))
    rows = rows.append_column("place", pa.array(places, pa.string()).take(rows["example"]))
    return rows.append_column("group_name", spelt.take(rows["example"]))


class _OtherColumns:
    """What the columns that a study does not read have to tell: dates, and shortcuts to the label.
    It keeps an even sample of a file's rows as they are read."""

    def __init__(self, sheet: Sheet, columns: Columns) -> None:
        read = {*columns.text, columns.label, *columns.indicators, *columns.spill}
        self.places = [place for place in range(len(sheet.columns)) if place not in read]
        # What stands beside a list of examples describes their class, and tells nothing more.
        self.places = [] if sheet.of_examples else self.places[:MOST_COLUMNS]
        self.titles = [sheet.columns[place] for place in self.places]
        self.sample: list[tuple[list[str], list[str]]] = []  # a row's values, and its labels
        self.rows, self.stride = 0, 1

    def add(self, values: Sequence[Any], labels: list[str]) -> None:
        if self.places and self.rows % self.stride == 0:
            spelt = [as_text(values[place])[:LONGEST_VALUE] for place in self.places]
            self.sample.append((spelt, labels))
            if len(self.sample) == 2 * SAMPLE_ROWS:  # an odd stride keeps both of two alternating
                self.sample, self.stride = self.sample[::3], 3 * self.stride
        self.rows += 1

    def with_dates(self) -> list[str]:
        return [
            title
            for number, title in enumerate(self.titles)
            if holds_dates(title, (values[number] for values, _ in self.sample))
        ]

    def shortcuts(self) -> list[str]:
        found = (self._shortcut(number, title) for number, title in enumerate(self.titles))
        return list(filter(None, found))

    def _shortcut(self, column: int, title: str) -> str | None:
        class_rows = Counter(label for _, labels in self.sample for label in labels)
        rows_with, rows = Counter(values[column] for values, _ in self.sample), len(self.sample)
        labels_with: dict[str, Counter[str]] = defaultdict(Counter)
        for values, labels in self.sample:
            if rows_with[values[column]] >= LEAST_SHARE_OF_ROWS * rows:
                labels_with[values[column]].update(labels)
        telling = [
            (hits, value, label)
            for value, counts in labels_with.items()
            for label, hits in counts.most_common(1)
            if gives_label_away(
                hits, rows_with[value], class_rows[label], rows, len(labels_with) * len(self.titles)
            )
        ]
        if not telling:
            return None
        hits, value, label = max(telling)
        which = "have one value in it" if value else "are empty in it"
        others = " Other values of it are as telling." if len(telling) > 1 else ""
        return (
            f"The column {title!r} nearly gives the label away: {rows_with[value] / rows:.0%} of "
            f"the rows {which}, and {hits / rows_with[value]:.0%} of those are {label!r}.{others}"
        )


def read_unlabelled(
    given: Path | pa.Table, reading: Reading, train: Source, notes: list[str]
) -> pa.Table:
    """Reads the texts as `predict` would. Any labels in the file are passed over."""
    layout = Reading(classes=list(label_counts(train.rows["label"])), encoding=reading.encoding)
    with open_texts(given, layout, train.text_columns) as (sheet, columns):
        records = (Record(columns.text_of(row), UNLABELLED, line) for line, row in sheet.rows())
        used = " + ".join(repr(sheet.columns[place]) for place in columns.text)
        notes += [f"{sheet.name}: {sheet.format}; the unlabelled text is {used}.", *sheet.notes]
        return collect(records, sheet.name, notes)
