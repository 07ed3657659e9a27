"""Reads a folder with one subfolder of texts per class, or one file of lines per class."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from gele_ray.common.errors import InputError
from gele_ray.common.units import plural
from gele_ray.data.readers.compressed import unpacked
from gele_ray.data.readers.sheet import Reading, Sheet, SheetRow
from gele_ray.data.readers.text import (
    DETECTION_BYTES,
    encoding_warnings,
    find_encoding,
    first_bytes,
    numbered_lines,
)
from gele_ray.task.inputs import MAX_TEXT_CHARACTERS

_SHORT_BYTES = 200
_NOT_DATA = (".", "readme", "license", "licence", "thumbs.db", "desktop.ini", "__macosx", "~$")
_TABLES = {
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
    ".xlsx",
    ".xls",
    ".yml",
    ".yaml",
}


def is_data(name: str) -> bool:
    return not name.lower().startswith(_NOT_DATA)


def is_table(path: Path) -> bool:
    return any(suffix.lower() in _TABLES for suffix in path.suffixes)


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
        if is_table(path):
            raise InputError(
                f"{folder} holds tables, such as {path.name}. Name one of them, and others with "
                "--validation, --test or --cross."
            )
    if not files:
        raise InputError(f"{folder} holds no files.")

    notes: list[str] = []
    encodings: dict[Path, str] = {}
    if not reading.encoding:
        for _, class_files in groupby(files, lambda path: path.parent if classes else path):
            encodings |= _class_encodings(class_files)
    for encoding, count in Counter(encodings.values()).items():
        notes += encoding_warnings(f"{folder.name} ({plural(count, 'file')})", encoding)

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
        notes.append(f"{folder.name}: {loose} file(s) beside the class folders were not read.")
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
