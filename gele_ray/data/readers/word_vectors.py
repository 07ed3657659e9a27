"""Reads word vectors as text: GloVe, fastText's `.vec` or word2vec's, plain or compressed.

Lines are handled as bytes. A word that is not UTF-8 simply matches no word of ours.
"""

import codecs
import zipfile
from collections.abc import Generator, Set
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.errors import InputError
from gele_ray.data.readers.decoding import open_bytes

MAX_LINE_BYTES = 1 << 20
USUAL_WIDTH = 300


def choose_member(path: Path, width: int | None) -> tuple[str | None, int]:
    """Returns the file inside a zip (None for any other file) and the width of its vectors."""
    names: list[str | None] = [None]
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as zipped:
            names = [name for name in zipped.namelist() if _may_hold_vectors(name)]
    widths = {name: _width(path, name) for name in names}
    if width is None and len(widths) == 1:
        return widths.popitem()
    fitting = [
        name for name, found_width in widths.items() if found_width == (width or USUAL_WIDTH)
    ]
    if len(fitting) != 1:
        held = (
            ", ".join(f"{name or path.name}: {found_width}" for name, found_width in widths.items())
            or "none"
        )
        raise InputError(
            f"{path} must hold one file of vectors of width {width or USUAL_WIDTH} "
            f"(it has {held}). Set word_dim to the width that you want."
        )
    return fitting[0], widths[fitting[0]]


def read_vectors(path: Path, width: int, wanted: Set[str]) -> dict[str, NDArray[np.float32]]:
    """Reads the vectors of the wanted words. Of a word that stands twice, the first counts."""
    member, _ = choose_member(path, width)
    spellings = {word.encode(): word for word in wanted}
    found: dict[str, NDArray[np.float32]] = {}
    number, rest = 0, b""
    for number, word, rest in _entries(path, member):
        if word in spellings and (vector := _parse(path, number, rest, width)) is not None:
            found[spellings.pop(word)] = vector
    _parse(path, number, rest, width)  # a file that was cut short ends in mid-line
    return found


def _may_hold_vectors(name: str) -> bool:
    hidden = Path(name).name.lower().startswith((".", "readme", "licen"))
    return not hidden and not name.endswith(("/", ".bin"))


def _width(path: Path, member: str | None) -> int:
    with closing(_entries(path, member)) as entries:
        for number, _, rest in entries:
            if _parse(path, number, rest, len(rest.split())) is None:
                raise _bad_line(path, number, "expected a word and then numbers")
            return len(rest.split())
    raise InputError(f"{path} holds no vectors.")


def _entries(path: Path, member: str | None) -> Generator[tuple[int, bytes, bytes], None, None]:
    """Yields each line's number, its word and the rest of it."""
    first = True
    with open_bytes(path, member) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
            fields = line.removeprefix(codecs.BOM_UTF8).split(None, 1)
            if first and fields:
                first = False
                if b"\0" in line or b"\r" in line.rstrip():
                    raise _bad_line(path, number, "not lines of UTF-8 text")
                # "count width" heads a .vec file. The count is often stale, so it is not used.
                if len(fields) == 2 and all(field.strip().isdigit() for field in fields):
                    continue
            if fields:
                yield number, fields[0], b"".join(fields[1:])


def _parse(path: Path, number: int, rest: bytes, width: int) -> NDArray[np.float32] | None:
    """Parses a line's numbers; None where the word has spaces in it, as some in GloVe 840B do."""
    fields = rest.split()
    try:
        vector = np.array(fields[-width:], dtype=np.float32)
    except ValueError:
        raise _bad_line(path, number, "expected a word and then numbers") from None
    if len(fields) > width and not _is_decimal(fields[-width - 1]):
        return None
    if len(fields) != width or not width:
        raise _bad_line(path, number, f"expected {width or 'some'} numbers, found {len(fields)}")
    if not np.isfinite(vector).all():
        raise _bad_line(path, number, "a number is not finite")
    return vector


def _is_decimal(field: bytes) -> bool:
    return b"." in field and field.lstrip(b"-").replace(b".", b"", 1).isdigit()


def _bad_line(path: Path, number: int, problem: str) -> InputError:
    return InputError(
        f"{path}, line {number}: {problem}. Word vectors must be text, a word and its numbers to a "
        "line, with spaces between; convert a binary file first."
    )
