"""Copies cached files from the driver's node to a worker's, once per node."""

from dataclasses import dataclass
from pathlib import Path

import ray

from gele_ray import cache

CHUNK_BYTES = 64 << 20


def _read(path: str, offset: int) -> bytes:
    with Path(path).open("rb") as file:
        file.seek(offset)
        return file.read(CHUNK_BYTES)


@dataclass(frozen=True)
class Courier:
    driver_node: str
    driver_cache: Path

    @classmethod
    def from_here(cls) -> "Courier":
        return cls(ray.get_runtime_context().get_node_id(), cache.root())

    def fetch(self, names: list[str]) -> None:
        for name in names:
            target = cache.root() / name
            if not target.exists():
                with cache.locked(name):
                    if not target.exists():
                        self._copy(name, target)

    def _copy(self, name: str, target: Path) -> None:
        pinned = {"ray.io/node-id": self.driver_node}
        read = ray.remote(_read).options(num_cpus=0, label_selector=pinned)
        with cache.writing(target) as scratch, scratch.open("wb") as file:
            while chunk := ray.get(read.remote(str(self.driver_cache / name), file.tell())):
                file.write(chunk)
