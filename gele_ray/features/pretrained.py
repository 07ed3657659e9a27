"""Finds pretrained files, and pins them by their content so that any node can get them."""

import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gele_ray.common import cache
from gele_ray.common.hashing import digest
from gele_ray.data.download import Fetchable, Origin, PublishedFiles


@dataclass(frozen=True)
class Pinned:
    """Files in the cache, in a folder named after their content."""

    key: str
    names: tuple[str, ...]
    origin: str = field(compare=False)  # for messages
    home: str | None = None  # in an exported model, in place of the cache

    @classmethod
    def of(cls, source: "Source", folder: Path | None) -> "Pinned":
        files = source.files(folder)
        pinned = cls(content_key(files), tuple(files), source.title)
        for name, path in files.items():
            (pinned.folder / name).parent.mkdir(parents=True, exist_ok=True)
            _link(path.resolve(), pinned.folder / name)
        return pinned

    @property
    def folder(self) -> Path:
        return Path(self.home) if self.home else cache.root() / "pretrained" / self.key

    @property
    def is_intact(self) -> bool:
        """Whether all the files are present and their content matches the key."""
        files = {name: self.folder / name for name in self.names}
        return all(path.is_file() for path in files.values()) and content_key(files) == self.key

    def cached_files(self) -> list[str]:
        return [f"pretrained/{self.key}/{name}" for name in self.names]


def content_key(files: dict[str, Path]) -> str:
    return digest({name: cache.file_digest(path) for name, path in files.items()})


def _link(original: Path, link: Path) -> None:
    if link.resolve() == original:
        return
    # A link to another place is renewed, as the file there may change. A sound copy stays.
    is_copy = link.is_file() and not link.is_symlink()
    if is_copy and cache.file_digest(link) == cache.file_digest(original):
        return
    scratch = link.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        scratch.symlink_to(original)
    except OSError:  # a file system without links
        shutil.copyfile(original, scratch)
    scratch.replace(link)


class Source(ABC):
    """Where a model's pretrained files come from. `folder` is the user's data folder, if any."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    def downloads(self, folder: Path | None) -> Sequence[Fetchable]:
        """Lists the downloads needed. Raises `UnavailableError` for files it may not fetch."""
        return []

    @abstractmethod
    def files(self, folder: Path | None) -> dict[str, Path]:
        """Returns the files' paths, by the name that each gets in the cache."""


# Where GloVe and the original ELMo are published.
_ELMO = "elmo_2x4096_512_2048cnn_2xhighway"
_ELMO_HOME = "https://s3-us-west-2.amazonaws.com/allennlp/models/elmo/2x4096_512_2048cnn_2xhighway"
_GLOVE = {
    "glove.6B": "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
    "glove.42B.300d": "03d5d7fa28e58762ace4b85fb71fe86a345ef0b5ff39f5390c14869da0fc1970",
    "glove.840B.300d": "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
}


def _file(home: str, name: str, sha256: str | None = None, size: int | None = None) -> Origin:
    return Origin(f"{home}/{name}", {name: sha256 and f"sha256:{sha256}"}, size)


VECTORS = {
    name: PublishedFiles(
        name, "glove", [_file("https://nlp.stanford.edu/data", f"{name}.zip", sha)]
    )
    for name, sha in _GLOVE.items()
}
# No checksums are published for these; every array's shape is checked when they are loaded.
ELMO = PublishedFiles(
    "elmo",
    "elmo",
    [
        _file(_ELMO_HOME, f"{_ELMO}_options.json", size=1_000),
        _file(_ELMO_HOME, f"{_ELMO}_weights.hdf5", size=374_400_000),
    ],
)
PUBLISHED = {**VECTORS, "elmo": ELMO}
