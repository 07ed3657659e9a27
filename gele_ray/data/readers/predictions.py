"""Reads a table of predictions that another tool made, from any ordinary file or a data frame."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.terminal import say
from gele_ray.common.units import place_name, some
from gele_ray.data.readers.detect import open_sheet
from gele_ray.data.readers.fields import joined_rows
from gele_ray.data.readers.frames import read_arrow, to_arrow
from gele_ray.data.readers.grids import plain_table
from gele_ray.data.readers.sheet import Reading, Sheet
from gele_ray.task.inputs import Inputs, as_text

CHUNK_ROWS = 5_000


def read_predictions(
    source: Path | Any, required: Sequence[str], optional: Sequence[str]
) -> pl.DataFrame:
    """Returns those of the columns that it has, whatever their case, as trimmed text. `place` says
    where each row stands, for messages. Empty rows are left out."""
    table = plain_table(source) if isinstance(source, Path) else None
    titles = [title.strip().casefold() for title in table.column_names] if table else []
    if table and set(required) <= set(titles):  # else the header may be further down
        sheet = read_arrow(table, source.name)
        frame = _from_table(table, _columns(sheet, required, optional), "line", first=2)
    else:
        # The names let the reader tell the header from a title above it.
        reading = Reading(text=[*required, *optional], header=True, classes=())
        with open_sheet(source if isinstance(source, Path) else to_arrow(source), reading) as sheet:
            frame = _from_sheet(sheet, _columns(sheet, required, optional))
    for note in sheet.notes:
        say(f"Warning: {note}")
    frame = frame.filter(pl.any_horizontal(pl.exclude("place") != "")) if len(frame) else frame
    if frame.is_empty():
        raise InputError(f"There are no rows of predictions in {sheet.name}.")
    return frame.rechunk()


def with_joined_inputs(frame: pl.DataFrame, inputs: Inputs, source: str) -> pl.DataFrame:
    """Makes `text` of an input's parts. Without them all, a text alone tells no example."""
    titles = [title.casefold() for title in inputs.part_names()]
    if not set(titles) <= set(frame.columns):
        if "example" not in frame:
            raise InputError(
                f"{source} needs a column `example` beside `predicted`, or else all of "
                f"{some(titles, 20)}."
            )
        return frame.drop("text", strict=False)
    cells = frame.select(pl.col(title).str.replace("^'([-+=@])", "$1") for title in titles).rows()
    rows = list(zip(frame["place"], cells, strict=True))
    parts = replace(inputs, texts=inputs.texts[: 1 + inputs.is_pair])
    return frame.with_columns(text=pl.Series(joined_rows(rows, parts, source)))


def _from_sheet(sheet: Sheet, columns: dict[str, int]) -> pl.DataFrame:
    if sheet.batches:
        with suppress(pa.ArrowException, UnicodeError):  # row by row, the message says where
            table = pa.concat_tables(map(pa.table, sheet.batches()))
            table.validate(full=True)
            return _from_table(table, columns, "row", first=1)
    rows, parts = sheet.rows(), []
    while chunk := list(islice(rows, CHUNK_ROWS)):
        places, values = zip(*chunk, strict=True)
        cells = list(zip(*values, strict=True))
        texts = {name: _as_texts(cells[number]) for name, number in columns.items()}
        parts.append(pl.DataFrame({**texts, "place": list(map(place_name, places))}))
    return pl.concat(parts) if parts else pl.DataFrame()


def _from_table(table: pa.Table, columns: dict[str, int], unit: str, first: int) -> pl.DataFrame:
    """A row's place is the `unit` and its number, from `first`."""
    frame = pl.DataFrame({name: _column_as_texts(table[n]) for name, n in columns.items()})
    return frame.with_columns(place=pl.format(f"{unit} {{}}", pl.int_range(pl.len()) + first))


def _column_as_texts(column: pa.ChunkedArray) -> pl.Series:
    """Spells each distinct value once."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        return _as_texts(column.to_pylist())
    coded = column.dictionary_encode(null_encoding="encode").combine_chunks()
    return _as_texts(coded.dictionary.to_pylist()).gather(coded.indices.to_numpy())


def _columns(sheet: Sheet, required: Sequence[str], optional: Sequence[str]) -> dict[str, int]:
    titles = [title.strip().casefold() for title in sheet.columns]
    for name in (*required, *optional):
        if titles.count(name) > 1:
            raise InputError(f"{sheet.name} has several columns named `{name}`. Keep one.")
    if missing := [name for name in required if name not in titles]:
        raise InputError(
            f"{sheet.name} has no column `{'`, `'.join(missing)}`. It needs {', '.join(required)}, "
            f"and may have {', '.join(optional)}. It has {some(sheet.columns, 20)}."
        )
    return {name: titles.index(name) for name in (*required, *optional) if name in titles}


def _as_texts(cells: Sequence[Any]) -> pl.Series:
    if all(type(cell) is str for cell in cells):  # the same, at polars' speed
        return pl.Series(cells, dtype=pl.String).str.strip_chars().str.normalize("NFC")
    return pl.Series(list(map(as_text, cells)), dtype=pl.String)
