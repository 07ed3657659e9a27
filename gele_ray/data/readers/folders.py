"""Reads folders: of a subfolder or a file for each class, or of tables that are parts of one, such
as an archive by month or Spark's output."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.units import listed, place_name, plural
from gele_ray.data.notes import Note
from gele_ray.data.readers.decoding import (
    DETECTION_BYTES,
    find_encoding,
    first_bytes,
    numbered_lines,
    unpacked,
)
from gele_ray.data.readers.intents import YAML_SUFFIXES
from gele_ray.data.readers.sheet import EmptyFileError, Reading, Sheet, SheetRow
from gele_ray.task.inputs import MAX_TEXT_CHARACTERS

_SHORT_BYTES = 200
_NOT_DATA = (".", "readme", "license", "licence", "thumbs.db", "desktop.ini", "__macosx", "~$")
_TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xls"}
FILE_COLUMN = "file"

OpenFile = Callable[[Path], AbstractContextManager[Sheet]]


def is_data(name: str) -> bool:
    return not name.lower().startswith(_NOT_DATA)


def _is_table(path: Path) -> bool:
    return any(suffix.lower() in _TABLES | YAML_SUFFIXES for suffix in path.suffixes)


def entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if is_data(path.name))


def read_folder(folder: Path, reading: Reading) -> Sheet:
    found = entries(folder)
    classes = [path for path in found if path.is_dir()]
    files = (
        [file for class_folder in classes for file in entries(class_folder)] if classes else found
    )
    for path in files:
        if path.is_dir():
            raise InputError(
                f"{folder} has folders within folders, such as {path}. Name the one whose "
                f"subfolders are the classes, perhaps {path.parent}."
            )
        if _is_table(path):
            raise InputError(
                f"{folder} holds tables, such as {path.name}. Name one of them, and others with "
                "--validation, --test or --cross."
            )
    if not files:
        raise InputError(f"{folder} holds no files.")

    encodings: dict[Path, str] = {}
    if not reading.encoding:
        for _, class_files in groupby(files, lambda path: path.parent if classes else path):
            encodings |= _class_encodings(class_files)
    notes = [
        Note.of("encodings_guessed", folder=folder.name, files=count, encoding=encoding)
        for encoding, count in Counter(encodings.values()).items()
        if not encoding.startswith("utf")
    ]

    def lines(path: Path) -> Iterator[tuple[int, str]]:
        with unpacked(path) as plain:
            name = path.relative_to(folder).as_posix()
            yield from numbered_lines(plain, reading.encoding or encodings[path], name=name)

    def documents() -> Iterator[SheetRow]:
        for path in files:
            where, text = f"file {path.parent.name}/{path.name}", ""
            for _, line in lines(path):
                text += line
                if len(text) > MAX_TEXT_CHARACTERS:  # enough to be refused
                    break
            yield where, [path.parent.name, text, path.name]

    def examples() -> Iterator[SheetRow]:
        # neg.txt and pos.txt, or reviews.neg and reviews.pos.
        names = [Path(path.name.removesuffix(".gz")) for path in files]
        by_suffix = len(names) > 1 and len({name.stem for name in names}) == 1
        for path, name in zip(files, names, strict=True):
            label = name.suffix[1:] if by_suffix else name.stem
            for number, line in lines(path):
                if line.strip():
                    yield f"{path.name} line {number}", [label, line.strip(), path.name]

    if classes and (loose := len(found) - len(classes)):
        notes.append(Note.of("loose_files", folder=folder.name, files=loose))
    form, rows = ("a folder per class", documents) if classes else ("a file per class", examples)
    return Sheet(folder.name, form, ["label", "text", "file"], rows, notes)


def _class_encodings(files: Iterable[Path]) -> dict[Path, str]:
    """Finds each file's encoding. Those not in Unicode share one, as a short text shows little."""
    unicode, legacy, pooled = {}, [], bytearray()
    for path in files:
        with unpacked(path) as plain:
            content = first_bytes(plain)
        encoding = find_encoding(content)
        # A few words in a code page can look like damaged UTF-8.
        is_unsure = encoding == "utf-8" and len(content) < _SHORT_BYTES and not _is_utf8(content)
        if encoding.startswith("utf") and not is_unsure:
            unicode[path] = encoding
        else:
            legacy.append(path)
            pooled += (content + b"\n")[: DETECTION_BYTES - len(pooled)]
    return unicode | dict.fromkeys(legacy, find_encoding(bytes(pooled)))


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="ignore").encode() == content


def holds_parts(folder: Path) -> bool:
    """Whether most of its files are tables, and not the documents of a folder per class."""
    files = _data_files(folder)
    return 2 * sum(map(_is_table, files)) > len(files)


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
    for path in filter(_is_table, files := _data_files(folder)):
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
    names = (path.relative_to(folder).as_posix() for path in filter(_is_table, files))
    if empty := [name for name in names if name not in parts]:
        notes.append(Note.of("empty_tables", folder=folder.name, names=empty))
    if others := [path.name for path in files if not _is_table(path)]:
        notes.append(Note.of("not_tables", folder=folder.name, names=others))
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
