"""Reads the CSV layout of Zhang et al. (2015): a class number from 1, then the text's fields."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from gele_ray.common.errors import InputError
from gele_ray.data.readers.delimited import csv_rows, find_separator
from gele_ray.data.readers.text import published_lines
from gele_ray.data.rows import Record


def read_zhang(
    path: Path, classes: int, fields: int, unescape: Callable[[str], str]
) -> Iterator[Record]:
    allowed = {"", *(str(number) for number in range(1, classes + 1))}
    lines = (line for _, line in published_lines(path, "utf-8"))
    opening = list(islice(lines, 100))
    separator, _ = find_separator(opening or [""])
    rows = csv_rows(chain(opening, lines), str(path), separator or ",", "double")
    for number, (line, row) in enumerate(record for record in rows if "".join(record[1]).strip()):
        label = row[0].strip().removesuffix(".0")
        if number == 0 and label.lower() in ("class index", "class", "label"):
            continue  # the header that Kaggle's copies add
        if label not in allowed:
            raise InputError(
                f"{path}, line {line}: the first field must be a class from 1 to {classes}, "
                f"not {label[:40]!r}. Use the file as published."
            )
        if len(row) <= fields or "".join(row[fields + 1 :]).strip():
            raise InputError(
                f"{path}, line {line}: expected {fields + 1} fields, found {len(row)}. "
                "Use the file as published."
            )
        text = " ".join(filter(None, (unescape(part).strip() for part in row[1:])))
        yield Record(text, label, line)


def unescape_breaks(text: str) -> str:
    return text.replace("\\n", " ").replace("<br />", " ")


def unescape_ag(text: str) -> str:
    """Undoes the escapes of AG's News, whose line break is a lone backslash: `will\\not`."""
    return text.replace("\\$", "$").replace("\\", " ")
