"""What is known of a Hugging Face model without loading it: by its JSON files, or remembered."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from gele_ray.common.cache import read_json, root, write_json
from gele_ray.common.errors import InputError
from gele_ray.features.pretrained import Pinned

TYPICAL_TOKEN_FLOPS = 1.5e8  # for the plan, while a model is still to be downloaded
PROBE_TEXT = "The film was long, but I would watch it again."  # it decides run ids


@dataclass(frozen=True)
class Architecture:
    """The sizes of a transformer. `positions` is 0 where it has no limit."""

    origin: str
    width: int
    depth: int
    positions: int

    @classmethod
    def of(cls, pinned: Pinned) -> "Architecture":
        return cls.of_config(json_file(pinned, "config.json"), pinned.origin)

    @classmethod
    def of_config(cls, config: dict[str, Any], origin: str) -> "Architecture":
        def first(*names: str) -> int:
            return next((int(config[name]) for name in names if config.get(name)), 0)

        width = first("hidden_size", "dim", "d_model", "n_embd", "emb_dim")
        if not width:
            raise InputError(f"The encoder's config.json gives no hidden size: {origin}.")
        positions = first("max_position_embeddings", "n_positions")
        if "roberta" in config.get("model_type", ""):
            positions -= 2  # they number from 2
        depth = first("num_hidden_layers", "n_layers", "num_layers", "n_layer")
        return cls(origin, width, depth, max(positions, 0))

    @property
    def token_flops(self) -> float:
        """The arithmetic of one token's forward pass."""
        return 24 * self.depth * self.width**2

    def check_length(self, max_length: int) -> None:
        if 0 < self.positions < max_length:
            raise InputError(
                f"max_length is {max_length}, but the encoder in {self.origin} "
                f"takes at most {self.positions} tokens."
            )

    def within_limit(self, max_length: int) -> int:
        return min(max_length, self.positions or max_length)


def json_file(pinned: Pinned, name: str) -> dict[str, Any]:
    """One of the model's JSON files; empty if it has none of that name."""
    return _read(pinned.folder / name) if name in pinned.names else {}


@cache
def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"{path.resolve()} is not a JSON object.") from None


def remembered(name: str, pinned: Pinned, ask: Callable[[Pinned], Any]) -> dict[str, Any]:
    """Returns what only the loaded model can tell. It is asked once, and the cache keeps that."""
    return _remembered(root() / "digests" / f"{name}-{pinned.key}", pinned, ask)


@cache
def _remembered(memo: Path, pinned: Pinned, ask: Callable[[Pinned], Any]) -> dict[str, Any]:
    if (found := read_json(memo)) is None:
        write_json(memo, found := ask(pinned))
    return found
