"""Files and folders that a user names by a path, or by a URI such as s3://bucket/name."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import pyarrow as pa
from pyarrow import fs

from gele_ray.common.errors import InputError, StorageError
from gele_ray.common.terminal import ProgressBar
from gele_ray.common.whole_files import new_file


def is_uri(location: str) -> bool:
    return "://" in location


def shown(location: str) -> str:
    """The location without a URI's options and keys, as it may go into messages and logs."""
    return re.sub(r"(?<=://)[^?]*@|\?.*", "", location) if is_uri(location) else location


@contextmanager
def on_this_disk(location: str) -> Iterator[Path]:
    """Yields the path itself, or a temporary copy of what the URI names."""
    if not is_uri(location):
        yield Path(location)
        return
    with tempfile.TemporaryDirectory(prefix="gele-ray-") as scratch:
        with _store(location) as (store, path), ProgressBar(f"Fetching {shown(location)}"):
            copy, found = Path(scratch, PurePosixPath(path).name), store.get_file_info(path)
            if found.type == fs.FileType.NotFound:
                raise InputError(f"{shown(location)} does not exist.")
            inside = (
                [] if found.is_file else store.get_file_info(fs.FileSelector(path, False, True))
            )
            for file in (item for item in (found, *inside) if item.is_file):
                target = copy / PurePosixPath(file.path).relative_to(path)
                if ".." in target.parts:
                    raise InputError(f"{shown(location)} has a file named {file.path!r}.")
                with StorageError.in_temporary_folder():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    fs.copy_files(file.path, str(target), store, fs.LocalFileSystem())
        yield copy


def exists(uri: str) -> bool:
    with _store(uri) as (store, path):
        return bool(store.get_file_info(path).type != fs.FileType.NotFound)


def upload(file: Path, uri: str) -> None:
    with _store(uri) as (store, path):
        if store.type_name != "local":  # an object appears whole by itself
            fs.copy_files(str(file), path, fs.LocalFileSystem(), store)
            return
        with new_file(Path(path)) as scratch:
            shutil.copyfile(file, scratch)


@contextmanager
def _store(uri: str) -> Iterator[tuple[fs.FileSystem, str]]:
    try:
        store, path = fs.FileSystem.from_uri(uri)
        yield store, path.rstrip("/")
    except pa.ArrowException as error:
        reason = str(error).replace(uri, shown(uri))
        raise InputError(f"Cannot open {shown(uri)}: {reason}") from None
    except StorageError:
        raise
    except OSError as error:
        raise StorageError.of(error, shown(uri)) from None
