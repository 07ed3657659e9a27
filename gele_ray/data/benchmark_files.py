"""Where a benchmark's files lie: in the user's data folder, or else in the download cache."""

from dataclasses import dataclass
from pathlib import Path

from gele_ray import cache
from gele_ray.data.download import Download
from gele_ray.errors import InputError


@dataclass(frozen=True)
class Origin:
    url: str
    files: dict[str, str | None]  # name -> checksum
    size: int | None = None
    archive_checksum: str | None = None


@dataclass(frozen=True)
class BenchmarkFiles:
    dataset: str
    directory: str
    origins: list[Origin]

    def home(self, folder: Path | None) -> Path:
        return (folder or cache.root() / "downloads") / self.directory

    def paths(self, folder: Path | None) -> list[Path]:
        return [self.home(folder) / name for origin in self.origins for name in origin.files]

    def downloads(self, folder: Path | None) -> list[Download]:
        missing = [path for path in self.paths(folder) if not path.is_file()]
        if folder is not None and missing:
            raise InputError(
                f"Dataset {self.dataset!r} needs {missing[0]}, which does not exist. Put it there, "
                "leave the dataset out with --datasets, or name no data folder to have it "
                "downloaded."
            )
        names = " and ".join(path.name for path in self.paths(folder))
        fix = f"To use a local copy, put {names} in DIR/{self.directory} and pass --data DIR."
        wanted = [
            Download(
                origin.url,
                self.home(folder),
                origin.files,
                fix,
                origin.size,
                archive=origin.url.endswith((".tgz", ".tar.gz", ".zip")),
                archive_checksum=origin.archive_checksum,
            )
            for origin in self.origins
        ]
        return [download for download in wanted if not download.done]
