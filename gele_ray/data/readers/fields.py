"""Reads an input's columns in a sheet, or in rows that a caller gives."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from gele_ray.common.errors import InputError
from gele_ray.data.readers.column_values import Cell, ColumnCells
from gele_ray.data.readers.columns import Columns
from gele_ray.data.readers.sheet import Reading, Sheet, SheetRow
from gele_ray.task.inputs import Inputs, NestedTextError


def with_types(sheet: Sheet, columns: Columns, reading: Reading, train: Inputs | None) -> Columns:
    """Reads the columns beside the text, by the types of `train` or else by their own."""
    if not columns.beside:
        return columns
    names = [sheet.columns[place] for place in columns.beside]
    cells = [
        ColumnCells(name, places, sheet.name, reading, sheet.is_spreadsheet)
        for name, places in zip(names, _cells(sheet.rows(), list(columns.beside)), strict=True)
    ]
    if train:
        read = [(f, own.read_as(f)) for own, f in zip(cells, train.columns, strict=True)]
    else:
        read = [own.typed(kind) for own, kind in zip(cells, columns.beside.values(), strict=True)]
    fields, spellings = zip(*read, strict=True)
    return replace(
        columns,
        inputs=replace(columns.inputs, columns=fields),
        spelt=lambda number, value: spellings[number][Cell.of(value)],
    )


def joined_rows(rows: Sequence[SheetRow], inputs: Inputs, source: str) -> list[str]:
    """Returns the inputs of rows that have a cell for each field, in order."""
    first, reading = len(inputs.texts), Reading()
    cells = _cells(rows, range(first, len(inputs.fields)))
    spellings = [
        ColumnCells(field.name, places, source, reading).read_as(field)
        for field, places in zip(inputs.columns, cells, strict=True)
    ]
    found = []
    for place, row in rows:
        try:
            values = [field.value(cell) for field, cell in zip(inputs.texts, row, strict=False)]
        except NestedTextError as error:
            raise InputError(f"{source}, {place}: {error}") from None
        values += [own[Cell.of(cell)] for own, cell in zip(spellings, row[first:], strict=True)]
        found.append(inputs.text(values, source, place))
    return found


def _cells(rows: Iterable[SheetRow], places: Sequence[int]) -> list[dict[Cell, Any]]:
    found: list[dict[Cell, Any]] = [{} for _ in places]
    for where, row in rows:
        for cells, place in zip(found, places, strict=True):
            cells.setdefault(Cell.of(row[place]), where)
    return found
