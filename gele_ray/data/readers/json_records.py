"""Reads JSON and JSON Lines. A nested object's fields become columns such as `meta.topic`."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.data.readers.sheet import EmptyFileError, Sheet, SheetRow
from gele_ray.data.readers.text import not_decoded, numbered_lines

MAX_COLUMNS = 2000

Records = Callable[[], Iterator[tuple[int | str, dict[str, Any]]]]


def looks_like_json(first_line: str) -> bool:
    start = "".join(first_line[:200].split())
    return start in ("[", "{", "[]") or start.startswith(('{"', "[{", "[["))


def read_json(path: Path, name: str, encoding: str) -> Sheet:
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
    records = _records(document, name)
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


def _records(document: Any, name: str) -> list[dict[str, Any]]:
    """Finds the rows of a list of objects, or of one of pandas' layouts."""
    if isinstance(document, dict):
        values = list(document.values())
        tables = [
            k for k, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)
        ]
        if {"columns", "data"} <= document.keys():  # pandas' orient="split"
            document = [dict(zip(document["columns"], r, strict=False)) for r in document["data"]]
        elif len(tables) > 1 and "data" not in tables:
            raise InputError(f"{name} holds several lists ({', '.join(tables)}). Save each apart.")
        elif tables:
            document = document["data" if "data" in tables else tables[0]]
        elif values and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
            document = [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        elif values and all(isinstance(value, dict) for value in values):
            by_column = all(key.isdigit() for key in values[0])  # pandas' default; else by row
            rows = [{column: cells.get(i) for column, cells in document.items()} for i in values[0]]
            document = rows if by_column else values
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
