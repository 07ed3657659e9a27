"""Finds the text in new rows where the study found it in its own."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.units import some
from gele_ray.data.readers.columns import LABEL_NAMES, Columns, choose_columns, plain_name, repeats
from gele_ray.data.readers.detect import are_classes, open_sheet
from gele_ray.data.readers.fields import joined_rows, with_types
from gele_ray.data.readers.frames import to_arrow
from gele_ray.data.readers.nested import ABSENT, are_spelt_objects, field_in
from gele_ray.data.readers.sheet import Reading, Sheet
from gele_ray.task.inputs import ONE_TEXT, Inputs, NestedTextError, as_text

_NUMBERED = re.compile(r"(column_)?\d+")  # as a file with no header names its columns


@contextmanager
def open_texts(
    source: Path | pa.Table, reading: Reading, remembered: Sequence[str], inputs: Inputs = ONE_TEXT
) -> Iterator[tuple[Sheet, Columns]]:
    """Opens new rows. `remembered` are the study's text columns, and `inputs` its fields.
    `reading` may name others in their place."""
    names = reading.column_names or [column.name for column in inputs.columns]
    if len(names) != len(inputs.columns) or (reading.pair and not inputs.is_pair):
        raise InputError(
            f"The model reads {inputs}. Leave out --pair and --columns, or name those."
        )
    # Among other fields a text is never guessed, as a category could pass for it.
    texts = () if reading.text or inputs.is_one_text else remembered
    text = reading.text or texts
    reading = replace(reading, text=text, pair=text if inputs.is_pair else (), columns=names)
    with _with_text(source, reading, remembered) as (sheet, reading):
        if missing := [name for name in (*texts, *names) if not sheet.has_column(name)]:
            raise InputError(
                f"The model reads {inputs}, and {sheet.name} has no column "
                f"{' or '.join(map(repr, missing))}. Its columns: {some(sheet.columns, 30)}."
            )
        if len((columns := choose_columns(sheet, reading)).beside) < len(names):
            raise InputError(f"The model reads {inputs}. Name each of its columns once.")
        yield sheet, with_types(sheet, columns, reading, inputs)


@contextmanager
def _with_text(
    source: Path | pa.Table, reading: Reading, remembered: Sequence[str]
) -> Iterator[tuple[Sheet, Reading]]:
    """Opens the rows, with a reading that names their text where that is known."""
    if reading.text or not remembered:
        with open_sheet(source, reading) as sheet:
            yield sheet, reading
        return
    names = [name for name in _parts(remembered) if not _NUMBERED.fullmatch(name)]
    with ExitStack() as stack:
        # Knowing the names, a reader can tell a header that has nothing else to show for it.
        try:
            sheet = stack.enter_context(open_sheet(source, replace(reading, text=names)))
            has_names = any(sheet.has_column(name) for name in names)
        except InputError:  # names also make a table of what is one text to a line
            has_names = False
        if not has_names:
            sheet = stack.enter_context(open_sheet(source, reading))
        text = _text_columns(sheet, remembered, reading.classes or ())
        yield sheet, replace(reading, text=text)


def texts_of(
    given: Any, remembered: Sequence[str], classes: Sequence[str], inputs: Inputs = ONE_TEXT
) -> Iterator[str]:
    """Yields the texts of a list of texts, a data frame, or a list of rows."""
    if isinstance(given, str | bytes):
        raise InputError("Give a list of texts, even for one.")
    if not isinstance(given, Mapping) and not hasattr(type(given), "columns"):
        items = iter(given)
        first = list(islice(items, 1))
        if not inputs.is_one_text:
            yield from _with_fields(first, items, inputs)
            return
        if not (first and isinstance(first[0], Mapping)):
            yield from _plain_texts(chain(first, items))
            return
        rows = [*first, *items]
        names = list(dict.fromkeys(chain(*rows)))
        if remembered and set(remembered) <= set(names):  # an unused field may hold anything
            names = list(remembered)
        given = {name: [row.get(name) for row in rows] for name in names}
    reading = Reading(classes=classes)
    with open_texts(to_arrow(given), reading, remembered, inputs) as (sheet, columns):
        for place, row in sheet.rows():
            yield columns.inputs.text(columns.values(row), "The input", place)


def _with_fields(first: list[Any], rest: Iterator[Any], inputs: Inputs) -> Iterator[str]:
    """Yields the inputs of rows or tuples, or passes on those that are joined already."""
    items = enumerate(chain(first, rest), start=1)
    if first and isinstance(first[0], str):
        for number, text in items:
            if not (isinstance(text, str) and _is_joined(text, inputs)):
                raise _wrong_form(inputs, number)
            yield text
    else:
        rows = [(f"text {number}", cells_of(item, inputs, number)) for number, item in items]
        yield from joined_rows(rows, inputs, "The input")


def cells_of(item: Any, inputs: Inputs, number: int) -> Sequence[Any]:
    """Returns a cell for each field, from a dict with their names or a tuple in their order."""
    if item is None:
        return [None] * len(inputs.fields)
    if not isinstance(item, Mapping):
        if len(cells := _pieces(item)) != len(inputs.fields):
            raise _wrong_form(inputs, number)
        return cells
    cells = [field_in(item, name) for name in inputs.names]
    if missing := [name for name, cell in zip(inputs.names, cells, strict=True) if cell is ABSENT]:
        raise InputError(
            f"The model reads {inputs}, and text {number} has no "
            f"{' or '.join(map(repr, missing))}. For an empty one, give null."
        )
    return cells


def _wrong_form(inputs: Inputs, number: int) -> InputError:
    return InputError(
        f"The model reads {inputs}, which text {number} does not give. Give each as an object "
        "with those names, or as their values in that order."
    )


def _is_joined(text: str, inputs: Inputs) -> bool:
    parts = inputs.parts(text)
    readers: dict[str, Callable[[str], Any]] = {"number": float, "date": datetime.fromisoformat}
    try:
        for column, value in zip(inputs.columns, parts.columns, strict=True):
            if value and column.kind in readers:
                readers[column.kind](value)
    except ValueError:
        return False
    return not text or inputs.of_parts(parts) == text


def _plain_texts(items: Iterable[Any]) -> Iterator[str]:
    for number, item in enumerate(items, start=1):
        pieces = _pieces(item)
        inputs = Inputs.of_texts(["text"] * len(pieces))
        try:
            values = inputs.values(pieces)
        except NestedTextError:
            raise InputError(
                f"The input, text {number}: objects are no text. Give the words alone, or rows "
                "with the study's columns."
            ) from None
        yield inputs.text(values, "The input", f"text {number}")


def _pieces(value: Any) -> Sequence[Any]:
    """Returns the words or parts of a text that has several, and any other as its only one."""
    if isinstance(value, pa.Scalar):
        value = value.as_py()
    if type(value).__name__ == "NAType":  # pandas' missing value
        return []
    return value if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0 else [value]


def _joined(value: Any) -> str:
    return " ".join(filter(None, map(as_text, _pieces(value))))


def _parts(remembered: Sequence[str]) -> list[str]:
    """Splits names at their commas, as `--text` does."""
    return [part for name in remembered for part in name.split(",")]


def _text_columns(sheet: Sheet, remembered: Sequence[str], classes: Collection[str]) -> list[str]:
    """Returns the study's columns, or those that can only mean the same, as `--text` takes them."""

    def is_named(name: str) -> bool:
        return not _NUMBERED.fullmatch(name) and sheet.has_column(name)

    wanted = [
        part for name in remembered for part in ([name] if is_named(name) else _parts([name]))
    ]
    if not (missing := [name for name in wanted if not is_named(name)]):
        return wanted
    sample = sheet.sample()
    values = [
        [text for row in sample if (text := _joined(row[place]))]
        for place in range(len(sheet.columns))
    ]
    labels = {
        place
        for place, title in enumerate(sheet.columns)
        if plain_name(title) in LABEL_NAMES
        or (values[place] and are_classes(values[place], classes))
    }
    others = set(sheet.text_among or range(len(values))) - labels
    worded = {place for place in others if _are_words(values[place])}
    if all(_NUMBERED.fullmatch(name) and sheet.has_column(name) for name in missing):
        places = {int(name.removeprefix("column_")) - 1 for name in missing}
        # A number means the same only in the same layout: with the labels, or no other words.
        if places <= worded and (labels or len(worded) == len(wanted)):
            return wanted
    if missing == wanted:
        if sheet.has_column("text"):
            return ["text"]
        if len(wanted) == 1:  # a column of categories is no rival to a whole text
            worded = {place for place in worded if not repeats(values[place])} or worded
        if len(only := list(worded or others)) == 1 and not are_spelt_objects(values[only[0]]):
            return [sheet.columns[only[0]]]
    raise InputError(
        f"The model reads {' + '.join(map(repr, wanted))}, and {sheet.name} has no column that is "
        f"plainly {' or '.join(map(repr, missing))}. Its columns: "
        f"{', '.join(repr(title[:30]) for title in sheet.columns[:30])}. Name them as the study "
        "did, or say which to read with --text A,B."
    )


def _are_words(values: list[str]) -> bool:
    """Whether most values are words, and not numbers, dates or ids."""

    def is_words(value: str) -> bool:
        is_code = value.isascii() and " " not in value and any(map(str.isdigit, value))
        return any(c.isalpha() or not c.isascii() for c in value) and not is_code

    return sum(is_words(value[:200]) for value in values) > len(values) / 2
