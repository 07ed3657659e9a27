"""This machine's cache of derived files. What is deleted or fails its checksum is made again."""

import mmap
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from gele_ray.common import checksums
from gele_ray.common.errors import CacheError, StorageError, paths_of
from gele_ray.common.hashing import digest, hash_file
from gele_ray.common.paths import for_arrow
from gele_ray.common.whole_files import replacing

REHASH_BELOW_BYTES = 32 << 20
_WAY_OUT = "Or set GELE_RAY_CACHE to another folder."
# Only these are ever deleted, as GELE_RAY_CACHE may name a folder that holds other things too.
_LISTED_BY_CHILD = ("features", "downloads", "exports")
_LISTED_WHOLE = ("splits", "words", "indexes", "pretrained", "engines", "digests")
_OF_ENCODERS = ("downloads", "pretrained", "engines", "digests")  # which hold nothing of the data
# Nor may a folder of the user's with such a name lose its files. Ours are named by a hash.
_OUR_FILE = re.compile(r"[0-9a-f]{24}|^features/[^/]+/about\.txt$|^downloads/")


def root() -> Path:
    if chosen := os.environ.get("GELE_RAY_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gele-ray"


@contextmanager
def temporary(folder: Path) -> Iterator[None]:
    """Has this process and its children keep all that comes of the data in that folder, unless the
    user has named a cache. What comes of pretrained files stays in any usual one."""
    if os.environ.get("GELE_RAY_CACHE"):
        yield
        return
    folder.mkdir()
    for name in _OF_ENCODERS if root().is_dir() else ():
        with suppress(OSError):  # it only saves time
            (root() / name).mkdir(exist_ok=True)
            (folder / name).symlink_to(root() / name)
    os.environ["GELE_RAY_CACHE"] = str(folder)
    try:
        yield
    finally:
        del os.environ["GELE_RAY_CACHE"]


def explained(error: OSError) -> StorageError:
    """Makes the message for a fault of the cache's folder."""
    return StorageError.of(error, f"the cache {root()}", _WAY_OUT)


def _explaining(path: Path) -> AbstractContextManager[None]:
    if not path.is_relative_to(root()):
        return StorageError.within(path.parent, str(path.parent), "")
    return StorageError.within(root(), f"the cache {root()}", _WAY_OUT)


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yields a scratch file that becomes `path` only when whole, whoever else is writing it."""
    with _explaining(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with replacing(path) as scratch:
                yield scratch
        except FileNotFoundError as error:
            is_scratch = all(named.parent == path.parent for named in paths_of(error))
            if is_scratch and path.is_relative_to(root()):
                raise CacheError.lost(path.parent) from None
            raise


def write_table(name: str, table: pa.Table) -> None:
    metadata = {**(table.schema.metadata or {}), checksums.KEY: checksums.BLANK}
    with writing(root() / name) as scratch:
        with pa.ipc.new_file(for_arrow(scratch), table.schema.with_metadata(metadata)) as file:
            file.write_table(table)
        with scratch.open("rb+") as file, mmap.mmap(file.fileno(), 0) as content:
            checksums.fill_in(content)


def has_table(name: str) -> bool:
    """Whether the file exists and is intact. A process hashes it again only if it was modified."""
    try:
        stat = (root() / name).stat()
        stamp = stat.st_ino, stat.st_size, stat.st_ctime_ns
        return stat.st_size > 0 and _is_intact(root() / name, stamp)
    except FileNotFoundError:
        return False


@lru_cache(maxsize=1 << 16)
def _is_intact(path: Path, stamp: tuple[int, ...]) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return checksums.is_intact(content)


def read_table(name: str) -> pa.Table:
    """Maps a table into memory, so that the workers on a node share one copy."""
    if not has_table(name):
        raise CacheError.lost(root() / name)
    with pa.memory_map(for_arrow(root() / name)) as file:
        return pa.ipc.open_file(file).read_all()


def write_json(path: Path, value: dict[str, Any]) -> None:
    with writing(path) as scratch:
        scratch.write_bytes(checksums.to_json(value))


def read_json(path: Path) -> dict[str, Any] | None:
    """Reads a JSON file. Returns None if it is missing or damaged."""
    return checksums.from_json(path.read_bytes()) if path.is_file() else None


@contextmanager
def locked(name: str) -> Iterator[None]:
    from filelock import FileLock

    path = root() / "locks" / f"{digest(name)}.lock"
    with _explaining(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(path).acquire()
    with held:
        yield


def table(name: str, build: Callable[[], pa.Table]) -> pa.Table:
    """Returns the cached table. If it is missing, one process builds it while the others wait."""
    if not has_table(name):
        with locked(name):
            if not has_table(name):
                write_table(name, build())
    return read_table(name)


def file_digest(path: Path) -> str:
    """Returns a file's SHA-256. That of a large file is cached until the file is modified."""
    stat = path.stat()
    stamp = digest(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    memo = root() / "digests" / stamp
    if remembered := read_json(memo):
        return str(remembered["sha256"])
    found = hash_file(path)
    if stat.st_size >= REHASH_BELOW_BYTES:
        with suppress(StorageError):  # it only saves time, and predicting needs no cache
            write_json(memo, {"sha256": found})
    return found


def entries() -> dict[str, int]:
    """The bytes in each folder that can be cleared, by its name."""
    folders = [child for kind in _LISTED_BY_CHILD for child in sorted((root() / kind).glob("*"))]
    folders += [root() / kind for kind in _LISTED_WHOLE]
    return {
        folder.relative_to(root()).as_posix(): sum(p.lstat().st_size for p in _own_files(folder))
        for folder in folders
        if folder.is_dir()
    }


def clear(entry: str) -> None:
    for path in _own_files(folder := root() / entry):
        path.unlink(missing_ok=True)
    for path in [*sorted(folder.rglob("*"), reverse=True), folder]:
        with suppress(OSError):  # only an empty folder goes
            path.rmdir()


def _own_files(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return [path for path in found if _OUR_FILE.search(path.relative_to(root()).as_posix())]
