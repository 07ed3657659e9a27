"""From a file's bytes to text."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from gele_ray.errors import InputError

BLOCK = 1 << 20


def open_text(path: Path, encoding: str | None = None) -> TextIO:
    """Lines end at LF, CRLF or CR only, never at U+0085 or U+2028, and keep their ends."""
    return path.open(encoding=encoding or detect_encoding(path), newline="")


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with open_text(path) as file:
            yield from enumerate(file, start=1)
    except UnicodeError as error:
        raise InputError(f"{path} cannot be read as text ({error}). Save it as UTF-8.") from None


def detect_encoding(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(BLOCK)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if b"\0" in start:
            raise InputError(f"{path} is not a text file. Save it as UTF-8.")
        decoder, block = codecs.getincrementaldecoder("utf-8")(), start
        try:
            while block:
                decoder.decode(block)
                block = file.read(BLOCK)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError:
            return _legacy_encoding(path, block or start)
    return "utf-8-sig"


def _legacy_encoding(path: Path, sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # Single-byte encodings cannot be told apart reliably, so only Windows' Western one is taken.
    if from_bytes(sample, cp_isolation=["cp1252"]).best() is None:
        raise InputError(f"{path} is neither UTF-8, UTF-16 nor Windows-1252. Save it as UTF-8.")
    return "cp1252"
