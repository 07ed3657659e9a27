"""Writes an input's rows with their predictions, as CSV, TSV, JSON lines or Parquet."""

import csv
import json
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gele_ray.data.readers.sheet import Sheet, as_text
from gele_ray.report.formats.spreadsheet import inert
from gele_ray.task.decision import Decision

Chunks = Iterator[list[list[Any]]]
Writer = Callable[[Path, Sheet, pa.Schema, Chunks], None]


def added_columns(decision: Decision, classes: Sequence[Any]) -> pa.Schema:
    """The fields of an `Answer` that a model with this decision and these classes gives."""
    columns = {"predicted": pa.array(classes).type, "confidence": pa.float64()}
    columns = {name: decision.task.answer_type(kind, pa.list_) for name, kind in columns.items()}
    return pa.schema(columns | ({"unfamiliar": pa.float64()} if decision.may_abstain else {}))


def _titles(sheet: Sheet, added: pa.Schema) -> list[str]:
    """Names the output's columns. An input's own `predicted` becomes `predicted_input`."""
    titles: list[str] = []
    for title in sheet.columns:
        while title in titles or title in added.names:
            title += "_input"
        titles.append(title)
    return [*titles, *added.names]


def _spelt(value: Any) -> str:
    single = value[0] if isinstance(value, list) and len(value) == 1 else value
    return (
        (single if isinstance(single, str) else as_text(single)).encode(errors="replace").decode()
    )


def _write_delimited(
    path: Path, sheet: Sheet, added: pa.Schema, chunks: Chunks, separator: str
) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        for chunk in chain([[_titles(sheet, added)]], chunks):
            spelt = (
                [*map(_spelt, row[: -len(added)]), *map(as_text, row[-len(added) :])]
                for row in chunk
            )
            writer.writerows(map(inert, row) for row in spelt)


def _write_json_lines(path: Path, sheet: Sheet, added: pa.Schema, chunks: Chunks) -> None:
    titles = _titles(sheet, added)
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        for row in chain.from_iterable(chunks):
            values = (None if isinstance(v, float) and not math.isfinite(v) else v for v in row)
            record = dict(zip(titles, values, strict=True))
            file.write(json.dumps(record, ensure_ascii=False, default=str) + "\n")


def _write_parquet(path: Path, sheet: Sheet, added: pa.Schema, chunks: Chunks) -> None:
    input_types: Sequence[pa.DataType] = (
        sheet.schema.types if sheet.schema else [pa.string()] * len(sheet.columns)
    )
    schema = pa.schema(zip(_titles(sheet, added), [*input_types, *added.types], strict=True))
    with pq.ParquetWriter(str(path), schema) as writer:
        for chunk in chunks:
            columns = [list(column) for column in zip(*chunk, strict=True)]
            if not sheet.schema:
                given = slice(len(sheet.columns))
                columns[given] = [list(map(_spelt, column)) for column in columns[given]]
            writer.write_table(pa.table(columns, schema=schema))


WRITERS: dict[str, Writer] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}
