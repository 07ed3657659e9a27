"""Copies cached files from the driver's node to a worker's, once per node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import ray

from gele_ray.common import cache
from gele_ray.common.errors import CacheError
from gele_ray.features.pretrained import Pinned

CHUNK_BYTES = 64 << 20


def _read(path: str, offset: int) -> bytes:
    with Path(path).open("rb") as file:
        file.seek(offset)
        return file.read(CHUNK_BYTES)


@dataclass(frozen=True)
class CacheTransfer:
    driver_node: str
    driver_cache: Path

    @classmethod
    def from_here(cls) -> "CacheTransfer":
        return cls(ray.get_runtime_context().get_node_id(), cache.root())

    @property
    def on_the_driver(self) -> dict[str, str]:
        """Places a task on the driver's node, as its `label_selector`."""
        return {"ray.io/node-id": self.driver_node}

    def fetch_tables(self, names: list[str]) -> None:
        for name in names:
            self._fetch([name], partial(cache.has_table, name))

    def fetch_pretrained(self, pinned: Pinned | None) -> None:
        if pinned:
            self._fetch(pinned.cached_files(), lambda: pinned.is_intact)

    def fetch_folder(self, folder: Path, checksums: Mapping[str, str], name: str) -> Path:
        """Returns where this node has these files of the driver's: in its cache, under `name`."""
        if ray.get_runtime_context().get_node_id() == self.driver_node:
            return folder
        copy = cache.root() / name
        with cache.locked(name):
            for file, expected in checksums.items():
                if not (copy / file).is_file() or cache.file_digest(copy / file) != expected:
                    self._copy(folder / file, copy / file)
        return copy

    def _fetch(self, names: list[str], is_intact: Callable[[], bool]) -> None:
        if is_intact():
            return
        with cache.locked(names[0]):
            if is_intact():
                return
            for name in names:
                self._copy(self.driver_cache / name, cache.root() / name)
            if not is_intact():
                raise CacheError.lost(self.driver_cache / names[0])

    def _copy(self, source: Path, target: Path) -> None:
        read = ray.remote(_read).options(num_cpus=0, label_selector=self.on_the_driver)
        with cache.writing(target) as scratch, scratch.open("wb") as file:
            try:
                while chunk := ray.get(read.remote(str(source), file.tell())):
                    file.write(chunk)
            except FileNotFoundError:
                raise CacheError.lost(source) from None
