"""Reads a folder of tables, such as an archive by month or Spark's output, as one."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.units import listed, place_name, plural
from gele_ray.data.readers.folders import is_data, is_table
from gele_ray.data.readers.sheet import EmptyFileError, Sheet, SheetRow

FILE_COLUMN = "file"

OpenFile = Callable[[Path], AbstractContextManager[Sheet]]


def holds_parts(folder: Path) -> bool:
    """Whether most of its files are tables, and not the documents of a folder per class."""
    files = _data_files(folder)
    return 2 * sum(map(is_table, files)) > len(files)


def _data_files(folder: Path) -> list[Path]:
    """Lists the files at any depth, without such as `_SUCCESS` and `.part-0.crc`."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if all(is_data(name) and name[0] != "_" for name in path.relative_to(folder).parts)
        if path.is_file()
    ]


def read_parts(folder: Path, open_file: OpenFile) -> Sheet:
    """The tables must have the same columns, in any order and case. One more names the file."""
    parts: dict[str, Sheet] = {}
    for path in filter(is_table, files := _data_files(folder)):
        with suppress(EmptyFileError), open_file(path) as part:
            parts[path.relative_to(folder).as_posix()] = part
    if not parts:
        raise EmptyFileError(folder.name)
    (first_name, first), *_ = parts.items()
    for name, part in parts.items():
        own, wanted = _keys(part), _keys(first)
        is_shuffled = sorted(own) == sorted(wanted) and len(set(own)) == len(own)
        if own != wanted and not is_shuffled:
            raise InputError(
                f"The tables in {folder.name} must have the same columns, but {first_name} has "
                f"{listed(first.columns, most=30)}, and {name} has {listed(part.columns, most=30)}."
            )

    def places(part: Sheet) -> list[int]:
        if _keys(part) == _keys(first):
            return list(range(len(part.columns)))
        return list(map(_keys(part).index, _keys(first)))

    def rows() -> Iterator[SheetRow]:
        for name in parts:
            with open_file(folder / name) as part:
                order = places(part)
                for place, row in part.rows():
                    yield f"{name} {place_name(place)}", [*(row[n] for n in order), name]

    file_column = FILE_COLUMN
    while file_column in first.columns:
        file_column = f"source_{file_column}"
    schema = None
    if all(part.schema for part in parts.values()):
        schemas = [
            pa.schema(zip(first.columns, (part.schema.types[n] for n in places(part)), strict=True))
            for part in parts.values()
            if part.schema
        ]
        schema = _common_schema(folder, schemas)
        schema = schema.append(pa.field(file_column, pa.string()))
    notes = [note for part in parts.values() for note in part.notes]
    names = (path.relative_to(folder).as_posix() for path in filter(is_table, files))
    if empty := [name for name in names if name not in parts]:
        notes.append(f"{folder.name}: no rows in {listed(empty, most=5)}.")
    if others := [path.name for path in files if not is_table(path)]:
        notes.append(f"{folder.name}: not read, as they are no tables: {listed(others, most=5)}.")
    return Sheet(
        folder.name,
        f"a folder of {plural(len(parts), 'table')}",
        [*first.columns, file_column],
        rows,
        notes,
        schema,
        separator=first.separator,
        text_among=first.text_among or range(len(first.columns)),
    )


def _keys(part: Sheet) -> list[str]:
    return [title.strip().casefold() for title in part.columns]


def _common_schema(folder: Path, schemas: list[pa.Schema]) -> pa.Schema:
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The tables in {folder.name} have different types: {error}") from None
