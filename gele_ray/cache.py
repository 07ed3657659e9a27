"""This machine's cache of derived files. Any of it can be deleted and will be made again."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from gele_ray.errors import DISK_FULL, StorageError
from gele_ray.hashing import digest, hash_file

REHASH_BELOW_BYTES = 32 << 20


def root() -> Path:
    if chosen := os.environ.get("GELE_RAY_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gele-ray"


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yields a scratch file that becomes `path` only when whole, whoever else is writing it."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno in DISK_FULL:
            raise StorageError.of(error, str(path.parent)) from None
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_table(name: str, table: pa.Table) -> None:
    with writing(root() / name) as scratch, pa.ipc.new_file(str(scratch), table.schema) as file:
        file.write_table(table)


def read_table(name: str) -> pa.Table:
    """Memory-mapped, so the workers on a node share one copy."""
    with pa.memory_map(str(root() / name)) as file:
        return pa.ipc.open_file(file).read_all()


@contextmanager
def locked(name: str) -> Iterator[None]:
    from filelock import FileLock

    path = root() / "locks" / f"{digest(name)}.lock"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path):
        yield


def table(name: str, build: Callable[[], pa.Table]) -> pa.Table:
    """The cached table. One process builds it while the others that want it wait."""
    if not (root() / name).exists():
        with locked(name):
            if not (root() / name).exists():
                write_table(name, build())
    return read_table(name)


def file_digest(path: Path) -> str:
    """SHA-256 of a file. That of a large file is remembered until the file is touched."""
    stat = path.stat()
    stamp = digest(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    memo = root() / "digests" / stamp
    if memo.exists():
        return memo.read_text()
    found = hash_file(path)
    if stat.st_size >= REHASH_BELOW_BYTES:
        with writing(memo) as scratch:
            scratch.write_text(found)
    return found
