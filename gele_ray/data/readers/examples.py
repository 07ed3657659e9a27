"""Makes a row of each example where a file lists them under their class, as chatbots' files do.

Any other list in the column of the text is the words or sentences of one text.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.units import place_name
from gele_ray.data.readers.columns import TEXT_NAMES, choose_columns, plain_name
from gele_ray.data.readers.label_lists import list_in
from gele_ray.data.readers.nested import column_of, parsed, with_fields
from gele_ray.data.readers.sheet import Reading, Sheet, SheetRow, as_text

_EXAMPLES = {"examples", "patterns", "samples", "trainingphrases", "sampleutterances"}
_EXAMPLES_OR_TURNS = {"utterances", "phrases", "questions", "queries", "texts"}
_PARTS = {"tokens", "words", "sentences", "paragraphs", "turns", "messages"}
_BESIDE_EXAMPLES = {"description", "title"}  # of the intent


def names_examples(title: str) -> bool:
    return _name(title) in _EXAMPLES | _EXAMPLES_OR_TURNS


def with_example_rows(sheet: Sheet, reading: Reading) -> Sheet:
    """Any sheet without lists of examples is returned as it is."""
    if (place := _column_of_examples(sheet, reading)) is None:
        return sheet

    def rows() -> Iterator[SheetRow]:
        for where, row in sheet.rows():
            if not (examples := _items(row[place])):
                own = row[place] if examples is None else None
                yield where, [*row[:place], own, *row[place + 1 :]]
            for number, example in enumerate(examples or (), start=1):
                at = f"{place_name(where)} example {number}"
                yield at, [*row[:place], example, *row[place + 1 :]]

    schema = sheet.schema
    if schema and (kind := getattr(schema.types[place], "value_type", None)):
        schema = schema.set(place, pa.field(sheet.columns[place], kind))
    form = f"{sheet.format}, a row for each example in {sheet.columns[place]!r}"
    return replace(
        sheet, format=form, rows=rows, schema=schema, text_among=[place], of_examples=True
    )


def _column_of_examples(sheet: Sheet, reading: Reading) -> int | None:
    """A column holds examples if its name says so, or if nearly each list has a label of its own:
    read as one text, it would be all that there is of its class."""
    first = [row for _, row in islice(sheet.rows(), 100)]
    lists = [p for p in range(len(sheet.columns)) if any(_items(row[p]) for row in first)]
    if not lists:
        return None
    titled = [place for place in lists if names_examples(sheet.columns[place])]
    rivals = {plain_name(title) for p, title in enumerate(sheet.columns) if p not in lists}
    if not reading.text and len(titled) == 1 and not rivals & TEXT_NAMES - _BESIDE_EXAMPLES:
        if _name(sheet.columns[titled[0]]) in _EXAMPLES:
            return titled[0]
        reading = replace(reading, text=[str(titled[0] + 1)])
    whole = with_fields(sheet, replace(reading, classes=None))
    try:
        text = choose_columns(whole, replace(reading, classes=reading.classes or ())).text
    except InputError:  # raised again when the sheet is read
        return None
    owners = {p if p < len(sheet.columns) else column_of(sheet, whole.columns[p]) for p in text}
    if len(listed := [place for place in lists if place in owners]) != 1:
        return None
    (place,) = listed
    if (name := _name(sheet.columns[place])) in _EXAMPLES:
        return place
    # Objects under any other name are the comments or messages of one row.
    may_be = name in _EXAMPLES_OR_TURNS or (name not in _PARTS and place in text)
    return place if may_be and _one_to_a_class(whole, reading) else None


def _one_to_a_class(sheet: Sheet, reading: Reading) -> bool:
    try:
        columns = choose_columns(sheet, replace(reading, classes=None))
    except InputError:
        return False
    assert columns.label is not None
    sample = [row for row in sheet.sample() if as_text(row[columns.label])]
    if reading.label_separator or any(_items(row[columns.label]) for row in sample):
        return False
    labels = {as_text(row[columns.label]) for row in sample}
    items = [as_text(item) for row in sample for item in _items(row[columns.text[0]]) or ()]
    return (
        len(labels) > max(1, 0.7 * len(sample))
        and labels >= set(map(str, reading.classes or ()))
        and 3 * sum(map(_is_phrase, items)) > len(items)
    )


def _name(title: str) -> str:
    return plain_name(title.rpartition(".")[2])


def _is_phrase(text: str) -> bool:
    return " " in text or sum(character > "\u0e00" for character in text[:20]) > 4


def _items(value: Any) -> Sequence[Any] | None:
    """Returns the items of a list, or of a cell that spells one."""
    if isinstance(value, str) and value.startswith("["):
        if value[1:].lstrip()[:1] in ("'", '"', "]"):
            return list_in(value)
        with suppress(InputError):
            value = parsed(value)
    return value if isinstance(value, list) else None
