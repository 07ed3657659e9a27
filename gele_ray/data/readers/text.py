"""Turns a file's bytes into lines of text."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path

import chardet

from gele_ray.common.errors import InputError
from gele_ray.task.inputs import MAX_TEXT_CHARACTERS

MAX_LINE_CHARACTERS = 16 * MAX_TEXT_CHARACTERS
DETECTION_BYTES = 64 << 20
_ZEROS = "\0" * 8
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_FIX = "Save the file as UTF-8, or name a dataset's --encoding"


def numbered_lines(path: Path, encoding: str, fix: str = _FIX) -> Iterator[tuple[int, str]]:
    """Yields each line with its number and its ending: LF, CRLF or CR, never U+0085 or U+2028."""
    number = 0
    try:
        with path.open(encoding=encoding, newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{path.name}, line {number}: over {MAX_LINE_CHARACTERS:,} characters, "
                        f"where a text may have {MAX_TEXT_CHARACTERS:,}."
                    )
                if _ZEROS in line:
                    raise InputError(f"{path.name} is not a text file: line {number} is binary.")
                yield number, line.removeprefix("\N{BYTE ORDER MARK}")  # files joined by `cat` too
    except UnicodeError as error:
        raise not_decoded(path, encoding, error, number, fix) from None


def not_decoded(
    path: Path, encoding: str, error: UnicodeError, lines_read: int = 0, fix: str = _FIX
) -> InputError:
    """Makes the error that names the line of a byte that does not decode."""
    if isinstance(error, UnicodeDecodeError):  # Python decodes a block of lines ahead
        lines_read += error.object.count(b"\n", 0, error.start)
    return InputError(f"{path.name}, line {lines_read + 1}: not {encoding} text. {fix}.")


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(min(DETECTION_BYTES, path.stat().st_size))


def find_encoding(content: bytes, among: list[str] | None = None) -> str:
    """Names the encoding of `content`. What fits none is called UTF-8, and refused on reading."""
    if content.startswith(BOM_UTF8):  # chardet distrusts the mark if a single byte is wrong
        return "utf-8"
    found = chardet.detect(
        content,
        max_bytes=DETECTION_BYTES,
        compat_names=False,
        include_encodings=among,
        exclude_encodings=["hz", "utf-7"],  # plain ASCII can look like these
        no_match_encoding=None,
    )["encoding"]
    return "utf-8" if found is None or found in ("ascii", "utf-8-sig") else found


def published_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Yields the lines of a benchmark's file: in its published `encoding`, or a copy in Unicode."""
    found = find_encoding(first_bytes(path), [*_UNICODE, encoding])
    return numbered_lines(path, found, "Save the file as UTF-8, or get the published one again")


def encoding_warnings(name: str, encoding: str) -> list[str]:
    """Warns of an encoding other than Unicode, since finding one is always a guess."""
    if encoding.startswith("utf"):
        return []
    return [
        f"{name} is not UTF-8. It was read as {encoding}; if wrongly, give --encoding or save it "
        "as UTF-8."
    ]
