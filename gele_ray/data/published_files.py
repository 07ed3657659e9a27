"""Finds a published set of files in the user's data folder, or in the download cache."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path

from gele_ray.common import cache
from gele_ray.common.errors import UnavailableError
from gele_ray.data.dataset import Dataset
from gele_ray.data.download import Download


@dataclass(frozen=True)
class Origin:
    """The address of a file, or of an archive that holds `files`."""

    url: str
    files: dict[str, str | None]  # name -> checksum
    size: int | None = None
    archive_checksum: str | None = None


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
        wanted = [
            Download(
                origin.url, paths[0].parent, origin.files, fix, origin.size, origin.archive_checksum
            )
            for origin in self.origins
        ]
        return [download for download in wanted if not download.done]

    def _in(self, folder: Path) -> list[Path]:
        return [folder / self.directory / name for origin in self.origins for name in origin.files]


class PublishedDataset(Dataset):
    @abstractmethod
    def published(self) -> list[PublishedFiles]: ...

    def downloads(self, folder: Path | None) -> list[Download]:
        return [download for files in self.published() for download in files.downloads(folder)]

    def data_files(self, folder: Path | None) -> list[Path]:
        return [path for files in self.published() for path in files.paths(folder)]

    def signature(self, folder: Path | None) -> object:
        return [self.name, *map(cache.file_digest, self.data_files(folder))]
