"""Published files: found in the user's data folder, or downloaded and checked."""

import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Protocol

from gele_ray.common import cache
from gele_ray.common.errors import InputError, UnavailableError
from gele_ray.common.hashing import hash_file
from gele_ray.common.terminal import ProgressBar
from gele_ray.data.readers.decoding import MAX_UNPACKED_BYTES, open_bytes

CONNECT_SECONDS, READ_SECONDS = 10, 60
RETRIES = 2


class Fetchable(Protocol):
    """Anything that the plan can announce and a sweep can download."""

    @property
    def size(self) -> int | None: ...

    def fetch(self) -> None: ...


@dataclass(frozen=True)
class Origin:
    """The address of a file, or of an archive that holds `files`."""

    url: str
    files: dict[str, str | None]  # name -> `sha256:...` or `md5:...`, where one is published
    size: int | None = None  # bytes, for the plan
    archive_checksum: str | None = None


@dataclass(frozen=True, kw_only=True)
class Download(Origin):
    """Fetches an origin's files into a folder."""

    folder: Path
    local_fix: str  # how to supply a copy instead

    @property
    def done(self) -> bool:
        """Whether every file is there, and unchanged since it was fetched."""
        return all(self._is_intact(name) for name in self.files)

    def _is_intact(self, name: str) -> bool:
        path, record = self.folder / name, self._record(name)
        if not path.is_file():
            return False
        if not record.exists():  # an earlier release fetched it, or the user put it there
            if not _matches(path, self.files[name]):
                return False
            cache.write_json(record, {"sha256": cache.file_digest(path)})
        return cache.read_json(record) == {"sha256": cache.file_digest(path)}

    def _record(self, name: str) -> Path:
        return self.folder / f".{name}.json"

    def fetch(self) -> None:
        """Puts the files in `folder` whole and checked, or keeps nothing."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with cache.locked(self.url), tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            if self.done:
                return
            try:
                self._fetch_into(Path(scratch))
            except (InputError, OSError, ValueError) as error:  # ours, HTTP's, a checksum's
                reason = str(error).rstrip(".")
                raise InputError(
                    f"Could not download {self.url}: {reason}. {self.local_fix}"
                ) from None
            for name in self.files:
                cache.write_json(self._record(name), {"sha256": hash_file(Path(scratch, name))})
                (Path(scratch) / name).replace(self.folder / name)

    def _fetch_into(self, scratch: Path) -> None:
        import pooch

        def get(url: str, path: str, _: object) -> None:
            with ProgressBar(f"Downloading {name}", in_bytes=True) as meter:
                timeout = (CONNECT_SECONDS, READ_SECONDS)
                pooch.HTTPDownloader(meter, 1 << 18, timeout=timeout)(url, path, None)
            with Path(path).open("rb") as file:
                start = file.read(512).lstrip(b"\xef\xbb\xbf \t\r\n").lower()
            if start.startswith((b"<!doc", b"<html")):
                raise InputError("the server sent an HTML page in place of the file")

        name = PurePosixPath(self.url).name
        checksum = self.files.get(name, self.archive_checksum)
        pooch.get_logger().setLevel("WARNING")
        server = pooch.Pooch(scratch, "", {name: checksum}, {name: self.url}, RETRIES)
        server.fetch(name, downloader=get)
        if name not in self.files:
            self._extract(scratch / name)

    def _extract(self, archive: Path) -> None:
        """Writes the wanted files beside `archive` by base name, so no path can lead elsewhere."""
        import fsspec

        with open_bytes(archive) as stream:
            packed = fsspec.filesystem("zip" if archive.suffix == ".zip" else "tar", fo=stream)
            sizes = {path: about["size"] for path, about in packed.find("", detail=True).items()}
            if sum(sizes.values()) > MAX_UNPACKED_BYTES:
                raise InputError(f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes")
            for path in sizes:
                if (name := PurePosixPath(path).name) in self.files:
                    packed.get_file(path, str(archive.with_name(name)))
            stream.seek(0, 2)  # gzip checks its own CRC only at the very end
        for name, checksum in self.files.items():
            if not archive.with_name(name).exists():
                raise InputError(f"the archive holds no {name}")
            if not _matches(archive.with_name(name), checksum):
                raise InputError(f"{name} does not match its published checksum")


def _matches(path: Path, checksum: str | None) -> bool:
    algorithm, _, expected = (checksum or "").partition(":")
    return not checksum or hash_file(path, algorithm) == expected


@dataclass(frozen=True)
class PublishedFiles:
    """A dataset's or a model's published files. With a data folder, none is downloaded."""

    name: str  # as `gele-ray data fetch` knows it
    directory: str
    origins: list[Origin]

    def paths(self, folder: Path | None) -> list[Path]:
        cached = self._in(cache.root() / "downloads")
        if folder is None:
            return cached
        local = self._in(folder)
        untouched = not any(path.exists() for path in local)
        return cached if untouched and all(path.is_file() for path in cached) else local

    def downloads(self, folder: Path | None) -> list[Download]:
        paths = self.paths(folder)
        missing = [path for path in paths if not path.is_file()]
        if not missing and paths != self.paths(None):  # the user's own files
            return []
        if missing and folder is not None:
            raise UnavailableError(
                f"{self.name!r} needs {missing[0]}, which does not exist. Put it there, or "
                f"download it with `gele-ray data fetch {self.name}`."
            )
        names = " and ".join(path.name for path in paths)
        fix = f"To use a local copy, put {names} in DIR/{self.directory} and pass --data DIR."
        home = paths[0].parent
        wanted = (Download(**vars(origin), folder=home, local_fix=fix) for origin in self.origins)
        return [download for download in wanted if not download.done]

    def _in(self, folder: Path) -> list[Path]:
        return [folder / self.directory / name for origin in self.origins for name in origin.files]
