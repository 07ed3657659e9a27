"""Opens compressed files, within a limit on what they unpack to."""

import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import FileIO
from pathlib import Path, PurePosixPath
from typing import IO

from gele_ray.common import units
from gele_ray.common.errors import InputError

MAX_UNPACKED_BYTES = 20 * 10**9
# Text packs to a third or a tenth. Past ALWAYS_ALLOWED_BYTES, a far higher ratio is refused.
MAX_RATIO, ALWAYS_ALLOWED_BYTES = 200, 500 * 10**6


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
