"""A results folder, on a disk or in object storage."""

import json
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
from pyarrow import fs

from gele_ray.common import remote
from gele_ray.common.errors import InputError, StorageError
from gele_ray.common.paths import for_arrow
from gele_ray.common.terminal import say

FORMAT = 2
OUTAGE_SECONDS = 900  # how long a sweep waits for an object store to come back
REFUSALS = 3  # of one request by a store that answers others, as when it throttles

T = TypeVar("T")
Content = bytes | bytearray | memoryview


class Folder:
    """Reads and writes files by relative `/` path. Retries an outage for `patience` seconds."""

    def __init__(self, location: str | os.PathLike[str] | None = None, patience: float = 0) -> None:
        self.given = os.fspath(location or os.environ.get("GELE_RAY_RESULTS") or "results")
        self.is_uri = remote.is_uri(self.given)
        self.location = self.given if self.is_uri else str(Path(self.given).expanduser().absolute())
        self.shown = remote.shown(self.given).rstrip("/")
        self.patience = patience

    def __reduce__(self) -> tuple[type["Folder"], tuple[str, float]]:
        return type(self), (self.location, self.patience)  # each process makes its own connection

    def inside(self, name: str) -> "Folder":
        path, mark, options = self.given.partition("?") if self.is_uri else (self.given, "", "")
        return Folder(f"{path.rstrip('/')}/{name}{mark}{options}", self.patience)

    @cached_property
    def _mount(self) -> tuple[fs.FileSystem, str]:
        if not self.is_uri:
            return fs.LocalFileSystem(), for_arrow(Path(self.location))
        try:
            files, root = fs.FileSystem.from_uri(self.location)
        except (pa.ArrowException, OSError) as error:
            if self.patience and isinstance(error, OSError):
                raise
            reason = str(error).replace(self.location, self.shown)
            raise InputError(f"Cannot open the results folder {self.shown}: {reason}") from None
        return files, root.rstrip("/")

    @property
    def _files(self) -> fs.FileSystem:
        return self._mount[0]

    def _path(self, name: str) -> str:
        return f"{self._mount[1]}/{name}"

    def _retried(self, action: Callable[[], T]) -> T:
        """pyarrow gives every fault of an object store one type, so an outage is told from a
        refusal by whether the store answers another request."""
        began, refusals, has_said = time.monotonic(), 0, False
        while True:
            try:
                return action()
            except OSError as error:
                waited = time.monotonic() - began
                problem = StorageError.of(error, f"the results folder {self.shown}")
            may_wait = "://" in self.location.removeprefix("file://") and waited < self.patience
            if not may_wait or (refusals := refusals + 1 if self._answers() else 0) >= REFUSALS:
                raise problem
            if not refusals and not has_said:
                say(f"{problem} Waiting for it...")
                has_said = True
            time.sleep(min(0.5 + waited / 10, 15))

    def _answers(self) -> bool:
        try:
            self._files.get_file_info(self._path("format.json"))
        except OSError:
            return False
        return True

    def check_format(self) -> int | None:
        """Returns the folder's format, or None if it has none. Refuses one that is too new."""
        try:
            if self._retried(lambda: self._files.get_file_info(self._mount[1])).is_file:
                raise InputError(f"The results folder {self.shown} is a file. Name a folder.")
            marker = self.read("format.json")
        except StorageError as error:
            raise InputError(str(error)) from None
        if marker is None:
            return None
        try:
            version = int(json.loads(marker)["version"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f'{self.shown}/format.json is damaged; it should read {{"version": {FORMAT}}}.'
            ) from None
        if version > FORMAT:
            raise InputError(
                f"{self.shown} has results format {version}, and this gele-ray reads up to "
                f"{FORMAT}. Upgrade gele-ray."
            )
        if json.loads(marker).keys() != {"version"}:  # a sweep would write over it
            raise InputError(f"{self.shown}/format.json is not gele-ray's. Name another folder.")
        return version

    def create(self) -> None:
        """Makes the folder ready for writing. What an older format put there stays as it is."""
        try:
            if self.check_format() != FORMAT:
                self.write("format.json", json.dumps({"version": FORMAT}).encode())
        except StorageError as error:
            raise InputError(f"{error} Or choose another with --out.") from None

    def read(self, name: str) -> bytes | None:
        def read() -> bytes | None:
            try:
                with self._files.open_input_stream(self._path(name), compression=None) as file:
                    return bytes(file.read())
            except (FileNotFoundError, NotADirectoryError):
                return None

        # An object is measured and then fetched. One that is replaced in between comes cut short.
        may_change = self.is_uri and not name.startswith("runs/")
        while (content := self._retried(read)) and may_change and len(content) != self.size(name):
            continue
        return content

    def write(self, name: str, *parts: Content) -> None:
        """Writes a file atomically: it appears whole or not at all."""
        self._retried(lambda: self._write(self._path(name), parts))

    def _write(self, path: str, parts: Sequence[Content]) -> None:
        if self._files.type_name != "local":
            return self._upload(path, parts)
        self._files.create_dir(path.rpartition("/")[0])
        scratch = f"{path}.{uuid.uuid4().hex}.partial"
        try:
            with self._files.open_output_stream(scratch, compression=None) as file:
                for part in parts:
                    file.write(part)
            self._files.move(scratch, path)
        except BaseException:
            with suppress(OSError):
                self._files.delete_file(scratch)
            raise

    def _upload(self, path: str, parts: Sequence[Content]) -> None:
        """Uploads in one call, which no Python exception can cut short. A stream would not do:
        pyarrow commits whatever it holds when it is closed, even by an exception."""
        with tempfile.NamedTemporaryFile(prefix="gele-ray-") as scratch:
            scratch.writelines(parts)
            scratch.flush()
            fs.copy_files(scratch.name, path, fs.LocalFileSystem(), self._files, use_threads=False)

    def remove(self, name: str) -> None:
        def remove() -> None:
            try:
                self._files.delete_file(self._path(name))
            except OSError:
                if self._files.get_file_info(self._path(name)).is_file:
                    raise

        self._retried(remove)

    def size(self, name: str) -> int | None:
        size: int | None = self._retried(lambda: self._files.get_file_info(self._path(name))).size
        return size

    def subfolders(self, name: str) -> list[str]:
        found = self._listing(name)
        return sorted(item.base_name for item in found if item.type == fs.FileType.Directory)

    def written_at(self, name: str) -> dict[str, float]:
        """Returns the modification time of each file in a folder, by the store's own clock."""
        whole = [item for item in self._listing(name) if item.extension != "partial"]
        return {item.base_name: item.mtime_ns / 1e9 for item in whole if item.is_file}

    def files_under(self, name: str) -> dict[str, tuple[int, int]]:
        """Returns the size and modification time of each file in a folder and those below it."""
        found, start = self._listing(name, recursive=True), len(self._path(""))
        return {item.path[start:]: (item.size, item.mtime_ns) for item in found if item.is_file}

    def _listing(self, name: str, recursive: bool = False) -> list[fs.FileInfo]:
        def selector() -> fs.FileSelector:
            return fs.FileSelector(self._path(name), allow_not_found=True, recursive=recursive)

        return self._retried(lambda: list(self._files.get_file_info(selector())))


def write_files(files: Mapping[str, bytes | None], folder: Folder) -> None:
    """Writes the files. A content of None removes the file, so that no outdated one stays."""
    for name, content in files.items():
        if content is None:
            folder.remove(name)
        else:
            folder.write(name, content)
