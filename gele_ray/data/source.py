"""Reads one of a user's files or tables into labelled rows, or into unlabelled texts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import text_keys
from gele_ray.common.units import place_name
from gele_ray.data.dataset import (
    MAX_CLASSES,
    SLICE,
    UNLABELLED,
    Record,
    collect,
    inputs_of,
    with_inputs,
)
from gele_ray.data.notes import Note
from gele_ray.data.readers.columns import Columns, choose_columns
from gele_ray.data.readers.dates import holds_dates, read_dates
from gele_ray.data.readers.detect import open_sheet
from gele_ray.data.readers.fields import with_types
from gele_ray.data.readers.frames import ordered_categories
from gele_ray.data.readers.label_forms import (
    LabelForm,
    SeveralLabelsError,
    form_of_lists,
    label_form,
    refuse_joined_labels,
)
from gele_ray.data.readers.sheet import Reading, Sheet
from gele_ray.data.readers.text_columns import open_texts
from gele_ray.data.unread import flags_to_try
from gele_ray.stats.shortcuts import LEAST_SHARE_OF_ROWS, gives_label_away
from gele_ray.task.inputs import Inputs, as_text, is_blank
from gele_ray.task.labels import label_counts
from gele_ray.task.tasks import Task, task_of_column

MAX_ROWS_TIMES_LABELS = 2_000_000_000  # multi-label targets take a byte for each
SAMPLE_ROWS, MOST_COLUMNS, LONGEST_VALUE, LONGEST_TEXT = 10_000, 100, 80, 500


@dataclass(frozen=True)
class Source:
    """The labelled rows of one file or table, and how they were read."""

    name: str
    format: str
    inputs: Inputs
    label_column: str
    label_form: str  # how a row holds several labels; empty if it holds one
    labels_are_text: bool  # whether the file says so. CSV leaves `1` and `true` open
    rows: pa.Table  # may also have `date`; and `group_name`, its hash `group`, and `place`
    left_out: int
    notes: list[Note]
    shortcuts: list[Note]
    date_columns: list[str]  # that could be given as --date
    flags_to_try: list[Note]  # of a train file
    order: Sequence[str] = ()  # of the classes: first by its column's type, then by all the files

    @property
    def task(self) -> Task:
        return task_of_column(self.rows["label"])

    @property
    def described(self) -> Note:
        kind = "read_multi_label" if self.label_form else "read"
        kind = "read_pair" if self.inputs.is_pair else kind
        read = {"file": self.name, "format": self.format, "columns": self.inputs.text_names}
        return Note.of(kind, **read, label=self.label_column, form=self.label_form)

    def column_facts(self) -> list[dict[str, Any]]:
        """Each column's `name` and `kind`, and how many `values` and `empty` cells it has."""
        texts = self.rows["text"].to_pylist() if self.inputs.columns else []
        values = zip(*(self.inputs.parts(text).columns for text in texts), strict=True)
        return [
            {"name": f.name, "kind": f.kind, "values": len({*own} - {""}), "empty": own.count("")}
            for f, own in zip(self.inputs.columns, values, strict=True)
        ]


def read_source(
    given: Path | pa.Table, reading: Reading, train: Source | None = None, is_tested: bool = False
) -> Source:
    """Reads a source. One that goes with `train` has its kind of labels; it may lack groups
    and dates. Only the one that `is_tested` must have the columns to slice by."""
    task = train.task if train else None
    with open_sheet(given, reading, task) as sheet:
        if reading.group and train and not sheet.has_column(reading.group):
            sheet.notes.append(Note.of("no_groups", file=sheet.name, column=reading.group))
            reading = replace(reading, group=None)
        if reading.date and train and not sheet.has_column(reading.date):
            reading = replace(reading, date=None)
        if not is_tested:
            names = (
                part
                for name in reading.slice
                for part in ([name] if sheet.has_column(name) else name.split(","))
            )
            reading = replace(reading, slice=tuple(filter(sheet.has_column, names)))
        known = train.inputs if train else None
        columns = with_types(sheet, choose_columns(sheet, reading), reading, known)
        assert columns.label is not None
        read = partial(_read, sheet, columns, reading, is_train=not train)
        try:
            source = read(label_form(sheet, columns, reading, task))
        except SeveralLabelsError:
            source = read(form_of_lists(sheet, columns.label))
    if isinstance(given, pa.Table) and not (own := inputs_of(given)).is_one_text:  # a study's rows
        source = replace(source, inputs=own, rows=with_inputs(source.rows, own))
    if train and source.task != train.task:
        raise InputError(
            f"{source.name} has texts with several labels, and {train.name} has none. To read both "
            "as multi-label, give --label-separator."
        )
    return source


def _read(
    sheet: Sheet, columns: Columns, reading: Reading, form: LabelForm, is_train: bool
) -> Source:
    assert columns.label is not None
    title = ",".join(sheet.columns[place] for place in columns.indicators or [columns.label])
    first_seen: dict[str, int | str] = {}
    spilled: dict[int | str, list[str]] = {}  # the labels of each row that spills over
    groups: list[tuple[str, str]] = []  # each row's group, and what stands for it
    places: list[str] = []  # with groups, where each row is
    dates: list[str] = []
    date_lines: dict[str, int | str] = {}  # where each value first stands
    slices: dict[int, list[bytes]] = {place: [] for place in columns.slices}
    others = _OtherColumns(sheet, columns)
    empty: list[int | str] = []  # the rows to which no label applies
    count, unspilled_labels = 0, set[str]()

    def records() -> Iterator[Record]:
        nonlocal count
        for where, row in sheet.rows():
            has_text = any(values := columns.values(row))
            if not has_text and is_blank(row):
                continue
            try:
                label = form.read(row)
            except ValueError as error:
                raise sheet.error(where, f"{error}.") from None
            labels = [label] if isinstance(label, str) else label
            is_kept = has_text and label != ""
            if has_text and not labels:
                empty.append(where)
            for name in labels:
                first_seen.setdefault(name, where)
            if len(first_seen) > MAX_CLASSES:
                raise InputError(
                    f"{sheet.name}: column {title!r} has over {MAX_CLASSES:,} different labels, "
                    "the limit. Is it the right --label?"
                )
            if columns.group is not None:  # a row without a group is one by itself
                name = as_text(row[columns.group])
                groups.append((name, ascii(name or columns.inputs.joined(values))))
                places.append(place_name(where).encode(errors="replace").decode())
            if columns.date is not None:
                dates.append(as_text(row[columns.date]) if is_kept else "")
                date_lines.setdefault(dates[-1], where)
            for place, own in slices.items():
                own.append(as_text(row[place])[:LONGEST_TEXT].encode(errors="backslashreplace"))
            if is_kept:
                others.add(row, labels)
            if columns.spill and columns.spills(row):
                spilled[where] = labels
            elif columns.spill:
                unspilled_labels.update(labels)
            count += 1
            yield Record(values, label, where)

    notes = list(sheet.notes)
    rows = collect(records(), sheet.name, notes, columns.inputs)
    notes += columns.spill_warnings(sheet.name, list(spilled))
    for where, labels in spilled.items() if columns.label > min(columns.text) else ():
        for label in set(labels) - unspilled_labels - {""}:
            raise sheet.error(
                where,
                f"the row spills over, which puts {label[:40]!r} where its label belongs. A text "
                "with the separator in it needs quotes.",
            )
    if reading.label_separator is None and not columns.indicators:
        refuse_joined_labels(sheet, first_seen, reading.exact_labels)
    if form.described and len(rows) * len(first_seen) > MAX_ROWS_TIMES_LABELS:
        raise InputError(
            f"{sheet.name} has {len(rows):,} rows and {len(first_seen):,} labels, and their "
            f"product may be at most {MAX_ROWS_TIMES_LABELS:,}. Leave out the rarest labels, or "
            "some rows."
        )
    if empty:
        notes.append(Note.of("no_label_applies", file=sheet.name, rows=len(empty), places=empty))
    if groups:
        rows = _with_groups(rows, groups, places)
    if dates:
        time_of = read_dates(date_lines, reading.date_order, sheet.name)
        times = pa.array([time_of[date] for date in dates], pa.timestamp("us"))
        rows = rows.append_column("date", times.take(rows["example"]))
    for place, own in slices.items():
        values = pa.array(own, pa.string()).take(rows["example"])
        rows = rows.append_column(SLICE + sheet.columns[place], values)
    return Source(
        name=sheet.name,
        format=sheet.format,
        inputs=columns.inputs,
        label_column=title,
        label_form=form.described,
        labels_are_text=bool(columns.indicators) or _holds_strings(sheet, columns.label),
        rows=rows,
        left_out=count - len(rows),
        notes=notes,
        shortcuts=others.shortcuts(),
        date_columns=others.with_dates(),
        flags_to_try=others.flags_to_try() if is_train else [],
        order=ordered_categories(sheet, columns.label) if reading.ordered is True else (),
    )


def _holds_strings(sheet: Sheet, place: int) -> bool:
    """Whether the sheet has types, and a column has strings."""
    cells = (row[place] for row in sheet.sample())
    values = (value for cell in cells for value in (cell if isinstance(cell, list) else [cell]))
    return sheet.separator is None and any(isinstance(value, str) for value in values)


def _with_groups(rows: pa.Table, groups: list[tuple[str, str]], places: list[str]) -> pa.Table:
    keys = text_keys([stand_in for _, stand_in in groups])
    names = [name or f"#{key:x}" for (name, _), key in zip(groups, keys.tolist(), strict=True)]
    spelt = pa.array([name.encode(errors="backslashreplace") for name in names], pa.string())
    rows = rows.append_column("group", pa.array(keys).take(rows["example"]))
    rows = rows.append_column("place", pa.array(places, pa.string()).take(rows["example"]))
    return rows.append_column("group_name", spelt.take(rows["example"]))


class _OtherColumns:
    """What the columns beside the text have to tell: dates, shortcuts to the label, and flags.
    It keeps an even sample of a file's rows as they are read."""

    def __init__(self, sheet: Sheet, columns: Columns) -> None:
        read = {*columns.text, columns.label, *columns.indicators, *columns.spill}
        self.places = [place for place in range(len(sheet.columns)) if place not in read]
        # What stands beside a list of examples describes their class, and tells nothing more.
        self.places = [] if sheet.of_examples else self.places[:MOST_COLUMNS]
        self.titles = [sheet.columns[place] for place in self.places]
        self.sheet, self.columns = sheet, columns
        self.kept = self.places + columns.text if self.places or len(columns.text) == 2 else []
        self.sample: list[tuple[list[str], list[str]]] = []  # a row's `kept`, and its labels
        self.rows, self.stride = 0, 1

    def add(self, values: Sequence[Any], labels: list[str]) -> None:
        if self.kept and self.rows % self.stride == 0:
            spelt = [as_text(values[place])[:LONGEST_TEXT] for place in self.kept]
            self.sample.append((spelt, labels))
            if len(self.sample) == 2 * SAMPLE_ROWS:  # an odd stride keeps both of two alternating
                self.sample, self.stride = self.sample[::3], 3 * self.stride
        self.rows += 1

    def with_dates(self) -> list[str]:
        return [
            title
            for number, title in enumerate(self.titles)
            if holds_dates(title, (values[number][:LONGEST_VALUE] for values, _ in self.sample))
        ]

    def flags_to_try(self) -> list[Note]:
        columns, titles = self.columns, self.sheet.columns
        cells = {p: [values[n] for values, _ in self.sample] for n, p in enumerate(self.kept)}
        used = {*columns.beside, columns.group, columns.date}
        unread = {titles[p]: cells[p] for p in self.places if p not in used}
        texts = {titles[p]: cells[p] for p in columns.text if cells and not columns.inputs.is_pair}
        labels = [",".join(sorted(labels)) for _, labels in self.sample]
        return flags_to_try(texts, unread, labels, [titles[place] for place in columns.beside])

    def shortcuts(self) -> list[Note]:
        found = (self._shortcut(number, title) for number, title in enumerate(self.titles))
        return list(filter(None, found))

    def _shortcut(self, column: int, title: str) -> Note | None:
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
        return Note.of(
            "telling_value" if value else "telling_blank",
            column=title,
            share=rows_with[value] / rows,
            precision=hits / rows_with[value],
            label=label,
            has_others=len(telling) > 1,
        )


def read_unlabelled(
    given: Path | pa.Table, reading: Reading, train: Source, notes: list[Note]
) -> pa.Table:
    """Reads the texts as `predict` would. Any labels in the file are passed over."""
    layout = Reading(classes=list(label_counts(train.rows["label"])), encoding=reading.encoding)
    layout = replace(layout, decimal=reading.decimal, date_order=reading.date_order)
    with open_texts(given, layout, train.inputs.text_names, train.inputs) as (sheet, columns):
        records = (Record(columns.values(row), UNLABELLED, line) for line, row in sheet.rows())
        read = {"file": sheet.name, "format": sheet.format, "columns": columns.inputs.text_names}
        notes += [Note.of("read_unlabelled", **read), *sheet.notes]
        return collect(records, sheet.name, notes, columns.inputs)
