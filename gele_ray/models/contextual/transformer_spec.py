"""Describes a Hugging Face encoder for the contextual models, without loading it."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from gele_ray.common.cache import read_json, root, write_json
from gele_ray.common.hashing import digest
from gele_ray.features.pretrained import Pinned
from gele_ray.models.contextual.frozen import EncoderSpec, Shape
from gele_ray.models.hub.config import Architecture, json_file

if TYPE_CHECKING:
    from gele_ray.models.contextual.encoder import Encoder

REVISION = 1
# Both decide run ids. The last four layers of BERT's kind are within 2, and ModernBERT's over 100.
LARGEST_SCALE_RATIO = 4
_PROBE_TEXT = "The film was long, but I would watch it again."


@dataclass(frozen=True)
class TransformerSpec(EncoderSpec):
    layers: int
    normalise: bool = False  # each layer, before they are averaged

    def key(self) -> str:
        parts = [self.pinned.key, self.max_length, self.layers]
        if self.normalise:
            parts.append("normalised")
        return f"transformer-{digest(REVISION, *parts)}"

    def shape(self) -> Shape:
        architecture = Architecture.of(self.pinned)
        architecture.check_length(self.max_length)
        return Shape(1, architecture.width, architecture.token_flops)

    def load(self) -> "Encoder":
        from gele_ray.models.contextual.transformer import TransformerEncoder

        return TransformerEncoder(self.pinned.folder, self.max_length, self.layers, self.normalise)


def scales_differ(pinned: Pinned, layers: int) -> bool:
    """Whether one of the last layers would swamp the others in a plain mean.

    That is so in encoders such as ModernBERT, which normalise only their last layer's output.
    """
    if layers == 1 or json_file(pinned, "config.json").get("model_type") == "distilbert":
        return False  # DistilBERT normalises every layer, so the default need not be loaded
    scales = _layer_scales(root(), pinned)[-layers:]
    return max(scales) > LARGEST_SCALE_RATIO * min(scales)


@cache
def _layer_scales(cache_root: Path, pinned: Pinned) -> list[float]:
    memo = cache_root / "digests" / f"layer-scales-{pinned.key}"
    if (found := read_json(memo)) is None:
        from gele_ray.models.contextual.transformer import TransformerEncoder

        encoder = TransformerEncoder(pinned.folder, max_length=16, layers=1, normalise=False)
        write_json(memo, found := {"scales": encoder.layer_scales(_PROBE_TEXT)})
    return list(found["scales"])
