"""A long run's state, kept in the results folder until the run is committed."""

import json
import math
import os
import time
from typing import Any

import numpy as np

from gele_ray.common import checksums
from gele_ray.models.classifier import Arrays
from gele_ray.store.arrays import from_safetensors, safetensors_parts
from gele_ray.store.folder import Folder

EVERY_SECONDS = float(os.environ.get("GELE_RAY_CHECKPOINT_SECONDS") or 300)


class Checkpoints:
    def __init__(self, folder: Folder, run_id: str, seconds: float | None = None) -> None:
        self.folder, self.name = folder, f"checkpoints/{run_id}.safetensors"
        self.saved_at, self.seconds = time.monotonic(), min(seconds or math.inf, EVERY_SECONDS)

    @property
    def due(self) -> bool:
        return time.monotonic() - self.saved_at >= self.seconds

    def save(self, state: dict[str, Any], groups: dict[str, Arrays]) -> None:
        arrays = {f"{group}/{k}": v for group, named in groups.items() for k, v in named.items()}
        arrays["state"] = np.frombuffer(json.dumps(state).encode(), dtype=np.uint8)
        arrays[f"~{checksums.KEY}"] = np.frombuffer(checksums.BLANK.encode(), dtype=np.uint8)
        parts = safetensors_parts(arrays)
        self.folder.write(self.name, *parts[:-1], checksums.for_ending(parts))
        self.saved_at = time.monotonic()

    def load(self) -> tuple[dict[str, Any], dict[str, Arrays]] | None:
        """None if there is no sound checkpoint; the run then starts over."""
        content = self.folder.read(self.name)
        if content is None or not checksums.is_intact(content):
            return None
        arrays = from_safetensors(content)
        del arrays[f"~{checksums.KEY}"]
        state = json.loads(arrays.pop("state").tobytes())
        groups: dict[str, Arrays] = {}
        for name, array in arrays.items():
            group, _, key = name.partition("/")
            groups.setdefault(group, {})[key] = array
        return state, groups

    def clear(self) -> None:
        self.folder.remove(self.name)
