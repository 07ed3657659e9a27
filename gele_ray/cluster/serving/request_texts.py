"""Reads a request's texts. Each object is read by itself, and only in the model's columns."""

import gc
import json
from collections.abc import Sequence
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.data.readers.columns import Columns
from gele_ray.data.readers.nested import field_of, is_nested
from gele_ray.task.inputs import checked_text

MAX_TEXTS = 1000
FORM = 'Send JSON such as {"texts": ["a text", "another"]}, as Content-Type: application/json.'
_ABSENT = object()


class TooManyTextsError(InputError):
    pass


def texts_in(body: bytes, columns: Sequence[str]) -> list[str]:
    # The parser holds up every other request, and collecting as it goes can treble its time.
    gc.disable()
    try:
        return _texts(_items(body), columns)
    finally:
        gc.enable()


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:  # Python refuses to convert a number of thousands of digits
        return json.loads(body, parse_int=str)


def _items(body: bytes) -> list[Any]:
    try:
        document = _parsed(body)
    except ValueError as error:
        raise InputError(f"JSON decode error: {error}. {FORM}") from None
    except RecursionError:
        raise InputError(f"The JSON is nested too deeply to be parsed. {FORM}") from None
    if not isinstance(document, dict) or "texts" not in document:
        raise InputError(f"texts: Field required. {FORM}")
    items = document.pop("texts")
    if document:
        raise InputError(f"{next(iter(document))[:100]}: Extra inputs are not permitted. {FORM}")
    if not isinstance(items, list):
        raise InputError(f"texts: Input should be a valid list. {FORM}")
    if len(items) > MAX_TEXTS:
        raise TooManyTextsError(f"{len(items):,} texts are over the limit of {MAX_TEXTS:,}.")
    return items


def _texts(items: list[Any], columns: Sequence[str]) -> list[str]:
    are_rows, texts = bool(items) and isinstance(items[0], dict), []
    for number, item in enumerate(items, start=1):
        if not isinstance(item, dict if are_rows else str | None):
            wanted = "an object, as the first is" if are_rows else "a string or null"
            raise InputError(f"Text {number} must be {wanted}.")
        values = _values(item, columns, number) if isinstance(item, dict) else [item]
        text = Columns(list(range(len(values))), None, None, [], None).text_of(values)
        texts.append(checked_text(text, "The request", f"text {number}"))
    return texts


def _values(row: dict[str, Any], columns: Sequence[str], number: int) -> list[Any]:
    """The row's values in the study's columns; or, if it has none of those, in `text`."""
    fields = []
    for column in columns or ["text"]:
        if (value := _field(row, column)) is _ABSENT and "," in column:  # as in --text A,B
            fields += [(part, _field(row, part)) for part in column.split(",")]
        else:
            fields.append((column, value))
    missing = [name for name, value in fields if value is _ABSENT]
    if len(missing) == len(fields) and (value := _field(row, "text")) is not _ABSENT:
        fields = [("text", value)]
    elif missing:
        raise InputError(
            f"The model reads {' + '.join(repr(name) for name, _ in fields)}, and text {number} "
            f"has no {' or '.join(map(repr, missing))}. For an empty one, give null."
        )
    for name, value in fields:
        if is_nested(value):
            raise InputError(
                f"In text {number}, {name!r} must be a string, a number, a list of strings or null."
            )
    return [value for _, value in fields]


def _field(row: dict[str, Any], name: str) -> Any:
    """Finds a column as in a file: in any case, and `meta.topic` also in the object `meta`."""
    if name in row:
        return row[name]
    wanted, found = name.strip().casefold(), []
    for key, value in row.items():
        if (plain := key.strip().casefold()) == wanted:
            found.append(value)
        elif plain and wanted.startswith(f"{plain}."):
            found.append(_inside(value, wanted.removeprefix(f"{plain}.")))
    found = [value for value in found if value is not _ABSENT]
    if len(found) > 1:
        raise InputError(f"An object has {len(found)} fields that could be {name!r}.")
    return found[0] if found else _ABSENT


def _inside(value: Any, path: str) -> Any:
    if value in (None, []):
        return None
    if (found := field_of(value, path)) not in (None, []):
        return found
    return _field(value, path) if isinstance(value, dict) else _ABSENT  # it may be there, as null
