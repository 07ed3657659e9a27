"""Writes files so that they appear whole or not at all, however the command ends.

A killed command cannot remove its scratch files. The next one that writes to that place does, under
a lock that tells it that their writer is gone.
"""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from gele_ray.common.errors import InputError, StorageError
from gele_ray.common.hashing import digest

_PREFIX = ".export-"  # of a scratch folder
_FILES, _MOVING = "model", "moving.json"
ASIDE = "ordinary"  # beside the folder that `new_files` yields, for files that are not to appear


@contextmanager
def replacing(path: Path, prefix: str = ".") -> Iterator[Path]:
    """Yields a scratch file that becomes `path` only when whole, whoever else is writing it."""
    scratch = path.with_name(f"{prefix}{uuid.uuid4().hex}.partial")
    try:
        scratch.touch()  # pyarrow's own error would not name the file
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """As `replacing`, for a place of the user's."""
    prefix = f".{digest(path.name)}-"
    with _alone(path, path.with_name(f"{prefix}lock")):
        _remove(list(path.parent.glob(f"{prefix}*.partial")))
        with replacing(path, prefix) as scratch:
            yield scratch


@contextmanager
def new_files(folder: Path, last: Collection[str] = ()) -> Iterator[Path]:
    """Yields a folder to fill, whose files then appear in `folder`, those named `last` at the end.

    A folder that is there already stays, as it may be somebody's working folder or a mount.
    """
    is_there = folder.exists()
    beside = folder if is_there else folder.parent
    prefix = _PREFIX if is_there else f"{_PREFIX}{digest(folder.name)}-"
    with _alone(folder, beside / f"{prefix}lock"):
        _remove(_unfinished(beside, prefix))
        try:
            (home := Path(tempfile.mkdtemp(dir=beside, prefix=prefix), _FILES)).mkdir()
            yield home
            if is_there:
                _move_each(home, folder, last)
            else:
                home.rename(folder)
        finally:
            _remove(_unfinished(beside, prefix))


def finished_files(folder: Path) -> list[Path]:
    """Lists a folder without what an unfinished `new_files` has put there."""
    return sorted({*folder.iterdir()} - {*_unfinished(folder, _PREFIX), folder / f"{_PREFIX}lock"})


def require_writable(place: Path) -> None:
    """Refuses a file or a folder that cannot be written, before any work is done for it."""
    folder = next(path for path in (place, *place.parents) if path.exists())
    folder = folder.parent if folder == place and not place.is_dir() else folder
    with _explained(place, folder):
        tempfile.TemporaryFile(dir=folder).close()


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with (
        StorageError.in_temporary_folder(),
        tempfile.TemporaryDirectory(prefix="gele-ray-") as folder,
    ):
        yield Path(folder)


def _explained(place: Path, folder: Path) -> AbstractContextManager[None]:
    return StorageError.within(folder, str(place), "Or choose another place for the output.")


@contextmanager
def _alone(place: Path, lock_file: Path) -> Iterator[None]:
    """Makes this the only command that writes to the place. The system frees a dead one's lock."""
    from filelock import FileLock, Timeout

    with _explained(place, lock_file.parent):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock_file).acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another command is writing {place}. Wait for it, or choose another place."
            ) from None
        with held:
            try:
                yield
            finally:
                lock_file.unlink(missing_ok=True)


def _move_each(home: Path, folder: Path, last: Collection[str]) -> None:
    """Several moves are not one step, so a note says which files to take back."""
    paths = sorted(home.iterdir(), key=lambda path: (path.name in last, path.name))
    written_at = {path.name: path.stat().st_mtime_ns for path in paths}
    home.with_name(_MOVING).write_text(json.dumps(written_at))
    for path in paths:
        path.rename(folder / path.name)


def _unfinished(folder: Path, prefix: str) -> list[Path]:
    """Lists the scratch folders, each after the files of a move that it has left half done."""
    found = []
    for scratch in folder.glob(prefix + "?" * 8):  # as tempfile names them
        if not scratch.is_dir() or {p.name for p in scratch.iterdir()} - {_FILES, _MOVING, ASIDE}:
            continue
        with suppress(FileNotFoundError, ValueError):  # no whole note, so nothing was moved
            written_at = json.loads((scratch / _MOVING).read_bytes())
            if any((scratch / _FILES).iterdir()):
                noted = (path for path in folder.iterdir() if path.name in written_at)
                found += [p for p in noted if p.lstat().st_mtime_ns == written_at[p.name]]
        found.append(scratch)
    return found


def _remove(paths: list[Path]) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
