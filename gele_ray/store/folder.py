"""A results folder, on a disk or in object storage."""

import json
import os
import uuid
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from gele_ray.errors import InputError

FORMAT = 1


class Folder:
    """Names are relative and use `/`."""

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        given = os.fspath(location or os.environ.get("GELE_RAY_RESULTS") or "results")
        self.location = given if "://" in given else str(Path(given).expanduser().absolute())
        self.shown = given.rstrip("/")

    def __reduce__(self) -> tuple[type["Folder"], tuple[str]]:
        return type(self), (self.location,)  # each process makes its own connection

    @cached_property
    def _mount(self) -> tuple[fs.FileSystem, str]:
        if "://" not in self.location:
            return fs.LocalFileSystem(), Path(self.location).as_posix()
        try:
            files, root = fs.FileSystem.from_uri(self.location)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"Cannot open the results folder {self.shown}: {error}") from None
        return files, root.rstrip("/")

    @property
    def _files(self) -> fs.FileSystem:
        return self._mount[0]

    def _path(self, name: str) -> str:
        return f"{self._mount[1]}/{name}"

    def check_format(self) -> bool:
        """Whether anything was ever stored here. Refuses a format that this release cannot read."""
        if self._files.get_file_info(self._mount[1]).is_file:
            raise InputError(f"The results folder {self.shown} is a file. Name a folder.")
        marker = self.read("format.json")
        if marker is None:
            return False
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
        return True

    def create(self) -> None:
        try:
            if not self.check_format():
                self.write("format.json", json.dumps({"version": FORMAT}).encode())
        except OSError as error:
            raise InputError(
                f"Cannot write to the results folder {self.shown}: {error}. "
                "Choose another with --out."
            ) from None

    def read(self, name: str) -> bytes | None:
        try:
            with self._files.open_input_stream(self._path(name), compression=None) as file:
                return bytes(file.read())
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, content: bytes) -> None:
        """The file appears whole or not at all."""
        path = self._path(name)
        local = self._files.type_name == "local"  # an object store's upload is atomic already
        if local:
            self._files.create_dir(path.rpartition("/")[0])
        scratch = f"{path}.{uuid.uuid4().hex}.partial" if local else path
        try:
            with self._files.open_output_stream(scratch, compression=None) as file:
                file.write(content)
            if local:
                self._files.move(scratch, path)
        finally:
            if local:
                Path(scratch).unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        if self.size(name) is not None:
            self._files.delete_file(self._path(name))

    def size(self, name: str) -> int | None:
        size: int | None = self._files.get_file_info(self._path(name)).size
        return size

    def subfolders(self, name: str) -> list[str]:
        found = self._files.get_file_info(fs.FileSelector(self._path(name), allow_not_found=True))
        return sorted(item.base_name for item in found if item.type == fs.FileType.Directory)


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return bytes(sink.getvalue())


def from_parquet(content: bytes, columns: list[str] | None = None) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
    return file.read(columns, use_threads=False)
