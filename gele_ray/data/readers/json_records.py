"""Reads JSON and JSON Lines. A nested object's fields become columns such as `meta.topic`."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.data.readers.columns import LABEL_NAMES, TEXT_NAMES, plain_name, repeats
from gele_ray.data.readers.decoding import not_decoded, numbered_lines
from gele_ray.data.readers.intents import names_examples
from gele_ray.data.readers.sheet import EmptyFileError, Reading, Sheet, SheetRow

MAX_COLUMNS = 2000

Records = Callable[[], Iterator[tuple[int | str, dict[str, Any]]]]


def looks_like_json(first_line: str) -> bool:
    start = "".join(first_line[:200].split())
    return start in ("[", "{", "[]") or start.startswith(('{"', "[{", "[["))


def read_json(path: Path, name: str, encoding: str, reading: Reading) -> Sheet:
    with path.open(encoding=encoding, errors="replace") as file:
        lines = (line.strip("\N{BYTE ORDER MARK} \t\n") for line in file)
        first = list(islice(filter(None, lines), 2))
    if len(first) == 2 and first[0][0] + first[0][-1] == "{}":
        return _sheet(
            name, "JSON Lines", lambda: parse_json_lines(numbered_lines(path, encoding), name)
        )
    try:
        document = json.loads(path.read_text(encoding).lstrip("\N{BYTE ORDER MARK}"), strict=False)
    except UnicodeError:
        raise not_decoded(path, encoding) from None
    except (ValueError, RecursionError) as error:
        where = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise InputError(f"{name}{where}: not JSON ({getattr(error, 'msg', error)}).") from None
    records = _records(document, name, reading)
    return _sheet(name, "JSON", lambda: ((f"record {i}", r) for i, r in enumerate(records, 1)))


def parse_json_lines(
    lines: Iterable[tuple[int, str]], name: str | Path
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each object with its line's number."""
    for number, line in lines:
        if not line.strip():
            continue
        try:
            found = json.loads(line, strict=False)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it cannot be parsed")
            raise InputError(
                f"{name}, line {number}: not JSON ({reason}). Each line must hold one whole object."
            ) from None
        if not isinstance(found, dict):
            raise InputError(f"{name}, line {number}: expected one JSON object, {{...}}, a line.")
        yield number, found


def _records(document: Any, name: str, reading: Reading) -> list[dict[str, Any]]:
    """Finds the rows of a list of objects, of one of pandas' layouts, or of intents by name."""
    if isinstance(document, dict) and _holds_intents(document):
        document = document["intents"]
    if isinstance(document, dict):
        values = list(document.values())
        tables = [
            k for k, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)
        ]
        if {"columns", "data"} <= document.keys():  # pandas' orient="split"
            document = [dict(zip(document["columns"], r, strict=False)) for r in document["data"]]
        elif any(given.startswith(f"{key}.") for given in reading.text for key in tables):
            document = [document]  # one row, such as a chat with its messages
        elif len(tables) > 1 and "data" not in tables:
            raise InputError(f"{name} holds several lists ({', '.join(tables)}). Save each apart.")
        elif tables:
            document = document["data" if "data" in tables else tables[0]]
        elif _are_classes(document, reading):
            document = [{"label": label, "examples": own} for label, own in document.items()]
        elif values and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
            document = [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        elif values and all(isinstance(value, dict) for value in values):
            by_column = all(key.isdigit() for key in values[0])  # pandas' default; else by row
            rows = [{column: cells.get(i) for column, cells in document.items()} for i in values[0]]
            document = rows if by_column else list(map(_with_label, document, values))
        else:
            document = [document]
    if not isinstance(document, list):
        raise InputError(f"{name} must hold a list of objects.")
    for number, record in enumerate(document):
        if isinstance(record, list):
            document[number] = {f"column_{i}": value for i, value in enumerate(record, start=1)}
        elif not isinstance(record, dict):
            raise InputError(f"{name}, record {number + 1}: expected an object, {{...}}.")
    return document


def _holds_intents(document: dict[str, Any]) -> bool:
    """Whether `intents` is the table, among a chatbot's other settings, and not a column."""
    intents = document.get("intents")
    if isinstance(intents, dict):
        return not all(key.isdigit() for key in intents)
    return isinstance(intents, list) and bool(intents) and isinstance(intents[0], dict)


def _are_classes(document: dict[str, Any], reading: Reading) -> bool:
    """Whether this is a list of texts under each class, and not the columns of a table."""
    lists = list(document.values())
    if len(lists) < 2 or not all(isinstance(own, list) for own in lists):
        return False
    if not all(isinstance(text, str) for own in lists for text in own) or any(map(repeats, lists)):
        return False
    keys = set(map(plain_name, document))
    named = {plain_name(part) for name in reading.text for part in name.split(",")}
    if keys & {*named, "text", "label", "labels"} or (keys & TEXT_NAMES and keys & LABEL_NAMES):
        return False
    if reading.classes is not None and len(set(map(len, lists))) == 1:
        return document.keys() <= set(map(str, reading.classes))
    return True


def _with_label(key: str, row: dict[str, Any]) -> dict[str, Any]:
    """The key of a row with a list of examples is its label, unless the row has one."""
    has_examples = any(isinstance(row[title], list) for title in filter(names_examples, row))
    is_labelled = any(plain_name(title) in LABEL_NAMES for title in row)
    return {"label": key, **row} if has_examples and not is_labelled else row


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": inner_value for inner, inner_value in value.items()})
        else:
            flat[str(key)] = value
    return flat


def _sheet(name: str, form: str, records: Records) -> Sheet:
    seen: dict[str, Any] = {}
    for _, record in records():
        seen.update(_flat(record))
        if len(seen) > MAX_COLUMNS:
            raise InputError(f"{name} has over {MAX_COLUMNS:,} different keys; it is not a table.")
    if not seen:
        raise EmptyFileError(name)
    columns = list(seen)

    def rows() -> Iterator[SheetRow]:
        for where, record in records():
            yield where, list(map(_flat(record).get, columns))

    return Sheet(name, form, columns, rows)
