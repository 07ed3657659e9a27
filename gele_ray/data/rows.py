"""Collects labelled rows into the table that every dataset holds."""

import json
import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import text_keys
from gele_ray.common.units import plural
from gele_ray.data.labels import LIST_TYPE

MAX_TEXT_CHARACTERS = 1_000_000
MAX_CLASSES = 10_000
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")  # JSON can spell these, but UTF-8 cannot
SCHEMA = pa.schema(
    [
        ("text", pa.large_string()),
        ("label", pa.string()),
        ("example", pa.int64()),  # the row's number in its source, from 0
        ("key", pa.uint64()),  # the text's hash
    ]
)


class Record(NamedTuple):
    text: str
    label: str | list[str]  # "" is a row that nobody labelled, and [] one to which no label applies
    line: int | str  # a line's number, or a place in words


def place_name(line: int | str) -> str:
    return f"line {line}" if isinstance(line, int) else line


def place_names(lines: list[int | str]) -> str:
    """Names the first few places, as in "line 3, 8, 12"."""
    return ", ".join([place_name(lines[0]), *map(str, lines[1:5]), *["..."] * (len(lines) > 5)])


def with_text_columns(rows: pa.Table, titles: list[str]) -> pa.Table:
    """Marks the rows with the columns that their texts came from. Any part of them keeps it."""
    return rows.replace_schema_metadata({"text_columns": json.dumps(titles)})


def text_columns_of(rows: pa.Table) -> list[str]:
    return list(json.loads((rows.schema.metadata or {}).get(b"text_columns", "[]")))


def checked_text(text: str, source: str, line: int | str) -> str:
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(
            f"{source}, {place_name(line)}: the text is over {MAX_TEXT_CHARACTERS:,} characters, "
            "the limit. Cut it or leave it out."
        )
    return text if text.isascii() else _HALF_CHARACTER.sub("\N{REPLACEMENT CHARACTER}", text)


def collect(records: Iterable[Record], source: str, notes: list[str]) -> pa.Table:
    """Makes a table of the records, and lists in `notes` those without a text or a label."""
    left_out: dict[str, list[int | str]] = {"text": [], "label": []}
    numbered, parts = enumerate(records), []
    while chunk := list(islice(numbered, 20_000)):
        texts, labels, examples = [], [], []
        for example, (text, label, line) in chunk:
            if text.strip() and label != "":
                texts.append(checked_text(text, source, line))
                labels.append(label)
                examples.append(example)
            else:
                left_out["label" if text.strip() else "text"].append(line)
        if texts:
            kind = LIST_TYPE if isinstance(labels[0], list) else pa.string()
            schema = SCHEMA.set(1, pa.field("label", kind))
            parts.append(pa.table([texts, labels, examples, text_keys(texts)], schema=schema))
    for missing, lines in left_out.items():
        if lines:
            count = plural(len(lines), "row")
            notes.append(f"{source}: left out {count} with no {missing} ({place_names(lines)}).")
    if not parts:
        raise InputError(f"{source} holds no row with both a text and a label.")
    return pa.concat_tables(parts)
