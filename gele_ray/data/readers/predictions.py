"""Reads a table of predictions that another tool made, from any ordinary file or a data frame."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from gele_ray.common.errors import InputError
from gele_ray.common.terminal import say
from gele_ray.common.units import place_name, some
from gele_ray.data.readers.detect import open_sheet
from gele_ray.data.readers.frames import to_arrow
from gele_ray.data.readers.sheet import Reading, Sheet
from gele_ray.task.inputs import as_text

CHUNK_ROWS = 5_000


def read_predictions(
    source: Path | Any, required: Sequence[str], optional: Sequence[str]
) -> pl.DataFrame:
    """Returns those of the columns that it has, whatever their case, as trimmed text. `place` says
    where each row stands, for messages. Empty rows are left out."""
    # The names let the reader tell the header from a title above it.
    reading = Reading(text=[*required, *optional], header=True, classes=())
    with open_sheet(source if isinstance(source, Path) else to_arrow(source), reading) as sheet:
        columns, rows, parts = _columns(sheet, required, optional), sheet.rows(), []
        while chunk := list(islice(rows, CHUNK_ROWS)):
            places, values = zip(*chunk, strict=True)
            cells = list(zip(*values, strict=True))
            texts = {name: _as_texts(cells[number]) for name, number in columns.items()}
            parts.append(pl.DataFrame({**texts, "place": list(map(place_name, places))}))
    for note in sheet.notes:
        say(f"Warning: {note}")
    frame = (
        pl.concat(parts, rechunk=True).filter(pl.any_horizontal(pl.col(columns) != ""))
        if parts
        else None
    )
    if frame is None or frame.is_empty():
        raise InputError(f"There are no rows of predictions in {sheet.name}.")
    return frame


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
