"""Turns a file into lines of text: it is unpacked, within a limit, and its encoding is found."""

import codecs
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from gele_ray.common import units
from gele_ray.common.errors import InputError
from gele_ray.task.inputs import MAX_TEXT_CHARACTERS

MAX_UNPACKED_BYTES = 20 * 10**9
# Text packs to a third or a tenth. Past ALWAYS_ALLOWED_BYTES, a far higher ratio is refused.
MAX_RATIO, ALWAYS_ALLOWED_BYTES = 200, 500 * 10**6
MAX_LINE_CHARACTERS = 16 * MAX_TEXT_CHARACTERS
DETECTION_BYTES = 64 << 20
_ZEROS = "\0" * 8
_SHIFTED_LINE_END = "\u0a00"  # no character, but UTF-16's line feed once a byte is lost or added
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_MARKS = {  # UTF-32's start like UTF-16's
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BEYOND_ASCII = re.compile(rb"[\x80-\xff]+")
_FIX = "Save the file as UTF-8, or name a dataset's --encoding; or mend a damaged byte{near}"


@contextmanager
def open_bytes(path: Path, member: str | None = None) -> Iterator[IO[bytes]]:
    """Opens a member of a zip, or a file that is plain or in gzip, bzip2, xz or zstd."""
    from xopen import xopen  # here, as the GPU check imports this file without it

    try:
        # By descriptor, so that xopen goes by the content: browsers unpack a .gz and keep its name.
        with (
            os.fdopen(os.open(path, os.O_RDONLY), "rb") as raw,
            zipfile.ZipFile(raw).open(member) if member else xopen(raw, "rb", threads=0) as file,
        ):
            yield file
    except Exception as error:  # each codec has an error class of its own
        if isinstance(error, InputError) or getattr(error, "errno", None):  # ours, or the disk's
            raise
        raise InputError(f"{path} is cut short or damaged.") from error


@contextmanager
def unpacked(path: Path, member: str | None = None) -> Iterator[Path]:
    """Gives the file itself, or a temporary copy of what it holds. A spreadsheet stays as it is."""
    member = member or _only_member(path)
    with ExitStack() as stack:
        with open_bytes(path, member) as packed:
            if member or not isinstance(getattr(packed, "raw", None), FileIO):
                scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="gele-ray-"))
                plain = Path(scratch, PurePosixPath(member).name if member else path.stem)
                with plain.open("wb") as file:
                    while block := packed.read(1 << 22):
                        _check_size(path, file.tell() + len(block))
                        file.write(block)
                path = plain
        yield path


def zip_members(path: Path) -> list[str]:
    """Names the files in a zip; none for a spreadsheet, or for what is no zip."""
    with path.open("rb") as file:
        if file.read(4) != b"PK\3\4":
            return []
    with open_bytes(path) as file:
        items = [item for item in zipfile.ZipFile(file).infolist() if not item.is_dir()]
    _check_size(path, sum(item.file_size for item in items))
    items = [item for item in items if not item.filename.startswith("__MACOSX")]
    if any(item.filename in ("[Content_Types].xml", "mimetype") for item in items):
        return []
    if not items or any(item.flag_bits & 1 for item in items):
        raise InputError(f"{path} holds no file, or has a password. Unpack it first.")
    return sorted(item.filename for item in items)


def _only_member(path: Path) -> str | None:
    members = zip_members(path)
    if len(members) > 1:
        raise InputError(f"{path} holds several files. Unpack it first.")
    return members[0] if members else None


def _check_size(path: Path, size: int) -> None:
    limit = min(MAX_UNPACKED_BYTES, max(ALWAYS_ALLOWED_BYTES, MAX_RATIO * path.stat().st_size))
    if size > limit:
        raise InputError(
            f"{path} unpacks to more than {units.size(limit)}, the limit for an archive of its "
            "size. If it is sound, unpack it yourself."
        )


def numbered_lines(
    path: Path, encoding: str, fix: str = _FIX, name: str | None = None
) -> Iterator[tuple[int, str]]:
    """Yields each line with its number and its ending: LF, CRLF or CR, never U+0085 or U+2028."""
    name, may_shift = name or path.name, codecs.lookup(encoding).name.startswith("utf-16")
    try:
        for number, line in enumerate(_lines(path, encoding), start=1):
            if may_shift and _SHIFTED_LINE_END in line:
                raise InputError(
                    f"{name}, line {number}: not {encoding} text, as a byte was lost or added. "
                    "Export the file again."
                )
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{name}, line {number}: over {MAX_LINE_CHARACTERS:,} characters, "
                    f"where a text may have {MAX_TEXT_CHARACTERS:,}."
                )
            if _ZEROS in line:
                raise InputError(f"{name} is not a text file: line {number} is binary.")
            yield number, line.removeprefix("\N{BYTE ORDER MARK}")  # files joined by `cat` too
    except UnicodeError:
        raise not_decoded(path, encoding, fix, name) from None


def _lines(path: Path, encoding: str, errors: str = "strict") -> Iterator[str]:
    with path.open(encoding=encoding, errors=errors, newline="") as file:
        yield from iter(lambda: file.readline(MAX_LINE_CHARACTERS), "")


def not_decoded(path: Path, encoding: str, fix: str = _FIX, name: str | None = None) -> InputError:
    """Makes the error that names the line of the first byte that does not decode."""
    number, near = 1, ""
    # Python decodes a block ahead, so its error has no line. Two lenient readings differ there.
    readings = (_lines(path, encoding, errors) for errors in ("replace", "backslashreplace"))
    with suppress(UnicodeError):  # UTF-16 without its mark
        for line, escaped in zip(*readings, strict=False):
            if _SHIFTED_LINE_END in line:
                break
            if line != escaped:
                place = next(i for i, character in enumerate(line) if character != escaped[i])
                near = f" in {line[max(0, place - 20) : place + 10].strip()!r}"
                break
            number += 1
    where = f"{name or path.name}, line {number}"
    return InputError(f"{where}: not {encoding} text. {fix.format(near=near)}.")


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(min(DETECTION_BYTES, path.stat().st_size))


def find_encoding(content: bytes, among: list[str] | None = None) -> str:
    """Names the encoding of `content`. What fits none is called UTF-8, and refused on reading.

    chardet names only an encoding in which every byte decodes, so for Unicode with one damaged
    byte it names one in which every accent is wrong. Such content keeps its own encoding here.
    """
    import chardet  # here, as the GPU check imports this file without it

    for mark, marked in _MARKS.items():
        if content.startswith(mark):
            return marked
    found = chardet.detect(
        content,
        max_bytes=DETECTION_BYTES,
        compat_names=False,
        include_encodings=among,
        exclude_encodings=["hz", "utf-7"],  # plain ASCII can look like these
        no_match_encoding=None,
    )["encoding"]
    if found is None or found == "ascii":
        return "utf-8"
    return "utf-8" if not found.startswith("utf") and _is_mostly_utf8(content) else found


def _is_mostly_utf8(content: bytes) -> bool:
    """Whether more of what lies beyond ASCII is valid UTF-8 than a code page gives by chance."""
    kept = content.decode(errors="ignore")
    characters = len(kept) - len(kept.encode("ascii", "ignore"))
    if characters > 2 * (len(content) - len(kept.encode())):
        return True
    # With few accents, or rows from two sources: count the different runs of such bytes.
    runs = {run[0] for run in islice(_BEYOND_ASCII.finditer(content), 200_000)}
    valid = sum(run.decode(errors="ignore").encode() == run for run in runs)
    return 2 * valid > len(runs) - valid


def published_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Yields the lines of a benchmark's file: in its published `encoding`, or a copy in Unicode."""
    found = find_encoding(first_bytes(path), [*_UNICODE, encoding])
    return numbered_lines(path, found, "Save the file as UTF-8, or get the published one again")
