"""Collects labelled rows into the table that every dataset holds."""

import json
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.hashing import text_keys
from gele_ray.common.units import place_names, plural
from gele_ray.task.inputs import checked_text
from gele_ray.task.labels import LIST_TYPE

MAX_CLASSES = 10_000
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


def with_facts(rows: pa.Table, **facts: object) -> pa.Table:
    """Marks the rows with facts about their source. Any part of them keeps those."""
    return rows.replace_schema_metadata({name: json.dumps(fact) for name, fact in facts.items()})


def fact_of(rows: pa.Table, name: str, default: Any) -> Any:
    stored = (rows.schema.metadata or {}).get(name.encode())
    return default if stored is None else json.loads(stored)


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    """Returns the rows of all the tables, with only the columns of `SCHEMA` and no facts."""
    return pa.concat_tables(rows.select(SCHEMA.names).replace_schema_metadata() for rows in tables)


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
