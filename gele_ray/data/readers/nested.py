"""Cells that hold objects, or lists of them, such as chat messages.

Such a cell is never a text, since a field beside its words may give the label away. The user names
a field, such as `comments.text`, and that becomes a column.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.data.readers.sheet import Reading, Sheet, SheetRow
from gele_ray.task.inputs import MAX_DEPTH, as_object, as_text, is_nested, words_of

ABSENT = object()  # a field that a row lacks, as against one that is null
_SPEAKER_KEYS = ("role", "from", "speaker", "sender")
# As JSON or Python spells them, in a cell of CSV. A spreadsheet may have cut off the end.
_SPELT_OBJECTS = re.compile(r"""\s*(\[\s*)*\{\s*("[^"]*"|'[^']*')\s*:""")
_SPELT_LIST = re.compile(r"""\s*\[\s*[\[("']""")


def are_spelt_objects(texts: Iterable[str]) -> bool:
    """Whether most of a column's texts spell objects. A few that do are texts like any other."""
    texts = [text for text in texts if text not in ("", "[]", "{}")]
    objects = sum(bool(_SPELT_OBJECTS.match(text)) or is_nested(parsed(text)) for text in texts)
    return 2 * objects > len(texts)


def parsed(value: Any) -> Any:
    """Returns the objects or the list that a text spells, and any other value as it is."""
    text = as_text(value) if isinstance(value, bytes) else value
    if not (isinstance(text, str) and (_SPELT_OBJECTS.match(text) or _SPELT_LIST.match(text))):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    with (
        suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),  # of a stray backslash
    ):
        found = ast.literal_eval(re.sub(r"\}\n\s*\{", "}, {", text.strip()))  # numpy has no commas
        return json.loads(json.dumps(found, default=str))  # tuples become lists
    if _SPELT_OBJECTS.match(text):
        raise InputError(f"{text[:60]!r} is not whole JSON. Is the cell cut short?")
    return value


def _speaker(message: dict[Any, Any]) -> str | None:
    given = (message.get(key) for key in _SPEAKER_KEYS)
    return next((name.strip() for name in given if isinstance(name, str)), None)


def field_of(value: Any, path: str, depth: int = 0) -> Any:
    """Returns a field of an object, such as `author.name`, or None. A list gives a list of its
    items' fields. `user.content` is also the `content` of a message whose role is `user`."""
    value = as_object(parsed(value)) if depth <= MAX_DEPTH else None
    if isinstance(value, list):
        found = (field_of(item, path, depth + 1) for item in value)
        return [own for own in found if own is not None]
    if not isinstance(value, dict):
        return None
    fields = {str(key).casefold(): inner for key, inner in value.items()}
    if (path := path.casefold()) in fields:
        return fields[path]
    if speaker := _speaker(value):
        fields.setdefault(speaker.casefold(), value)
    for key, inner in fields.items():
        if path.startswith(f"{key}."):
            return field_of(inner, path[len(key) + 1 :], depth + 1)
    return None


def field_in(row: Mapping[Any, Any], name: str) -> Any:
    """Finds a column as in a file: in any case, and `meta.topic` also in the object `meta`."""
    if name in row:
        return row[name]
    wanted, found = name.strip().casefold(), []
    for key, value in row.items():
        if (plain := str(key).strip().casefold()) == wanted:
            found.append(value)
        elif plain and wanted.startswith(f"{plain}."):
            found.append(_inside(value, wanted.removeprefix(f"{plain}.")))
    found = [value for value in found if value is not ABSENT]
    if len(found) > 1:
        raise InputError(f"An object has {len(found)} fields that could be {name!r}.")
    return found[0] if found else ABSENT


def _inside(value: Any, path: str) -> Any:
    if value in (None, []):
        return None
    if (found := field_of(value, path)) not in (None, []):
        return found
    return field_in(value, path) if isinstance(value, dict) else ABSENT  # it may be there, as null


def fields_in(title: str, values: Sequence[Any]) -> dict[str, str]:
    """Names the fields in some of a column's values, each with an example."""

    def walk(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
        with suppress(InputError):
            value = parsed(value)
        value = as_object(value) if depth <= MAX_DEPTH else None
        if isinstance(value, list):
            for item in value:
                yield from walk(name, item, depth + 1)
        elif isinstance(value, dict):
            for key, inner in value.items():
                yield from walk(f"{name}.{key}", inner, depth + 1)
                if (speaker := _speaker(value)) and key not in _SPEAKER_KEYS:
                    yield from walk(f"{name}.{speaker}.{key}", inner, depth + 1)
        elif name != title and as_text(value):
            yield name, as_text(value)

    found: dict[str, str] = {}
    for name, example in islice(walk(title, list(filter(None, values[:100])), 0), 2000):
        found.setdefault(name, example)
    return found


def column_of(sheet: Sheet, field: str) -> int | None:
    """Finds the column that a field such as `comments.text` would be in."""
    name, titles = field.casefold(), [title.casefold() for title in sheet.columns]
    within = [place for place, title in enumerate(titles) if name.startswith(f"{title}.")]
    return None if name in titles else max(within, key=lambda p: len(titles[p]), default=None)


def with_fields(sheet: Sheet, reading: Reading) -> Sheet:
    """Adds a column for each field of a nested cell that the user has named."""
    given = [*reading.text, *reading.column_names, reading.label, reading.group, reading.date]
    names = dict.fromkeys(part.strip() for name in filter(None, given) for part in name.split(","))
    paths = {
        name: (place, name[len(sheet.columns[place]) + 1 :])
        for name in names
        if (place := column_of(sheet, name)) is not None
    }

    def cell(where: int | str, row: Sequence[Any], place: int, path: str) -> Any:
        try:
            found = field_of(row[place], path)
            if reading.classes is not None:  # it is a text, which `predict` writes too
                return None if found in (None, []) else words_of(found)
        except InputError as error:
            raise sheet.error(where, str(error)) from None
        return found[0] if isinstance(found, list) and len(found) == 1 else found

    def is_there(place: int, path: str) -> bool:
        """A misspelt field is in no row. Rows to predict may also hold nothing at all."""
        if reading.classes is not None and not any(row[place] for _, row in sheet.rows()):
            return True
        return any(cell(*row, place, path) not in (None, []) for row in sheet.rows())

    paths = {name: own for name, own in paths.items() if is_there(*own)}
    if not paths:
        return sheet

    def rows() -> Iterator[SheetRow]:
        for where, row in sheet.rows():
            yield where, [*row, *(cell(where, row, *own) for own in paths.values())]

    added = [pa.field(name, pa.string()) for name in paths]
    schema = sheet.schema and pa.schema([*sheet.schema, *added])
    return replace(sheet, columns=[*sheet.columns, *paths], rows=rows, schema=schema, batches=None)
