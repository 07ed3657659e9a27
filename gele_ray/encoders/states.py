"""An encoder's states as features, and all that is known of them without loading it."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from math import prod
from typing import TYPE_CHECKING

import pyarrow as pa

from gele_ray.common.hardware import Hardware
from gele_ray.common.hashing import digest
from gele_ray.common.loaded import loaded_once
from gele_ray.encoders.config import PROBE_TEXT, Architecture, json_file, remembered
from gele_ray.encoders.elmo_files import checked_options
from gele_ray.features.featurizer import EncoderPass
from gele_ray.features.pretrained import Pinned

if TYPE_CHECKING:
    from gele_ray.encoders.state_network import Encoder

REVISION = 1
# It decides run ids. The last four layers of BERT's kind are within 2, and ModernBERT's over 100.
LARGEST_SCALE_RATIO = 4


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    token_flops: float  # of the forward pass


@dataclass(frozen=True)
class States(EncoderPass):
    """`pooled` is each layer's mean over the tokens, L * W numbers; `states` is T * L * W."""

    shard_rows = 256

    max_length: int
    token_states: bool = field(default=False, kw_only=True)

    @abstractmethod
    def shape(self) -> Shape:
        """Read from the files' options. Raises if they cannot work."""

    @abstractmethod
    def new_encoder(self) -> "Encoder":
        """Loads a copy of the network, which may be trained."""

    def columns(self) -> frozenset[str]:
        return frozenset({"pooled", "states"} if self.token_states else {"pooled"})

    def about(self) -> str:
        return f"first {self.max_length} tokens, from {self.pinned.origin}"

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        from gele_ray.encoders.state_network import encode_frozen

        encoder, shape = _frozen_encoder(replace(self, token_states=False)), self.shape()
        return encode_frozen(
            encoder, texts, shape.layers * shape.width, self.token_states, hardware
        )

    def load(self, hardware: Hardware) -> object:
        from gele_ray.encoders.devices import HeldEncoder

        return HeldEncoder(_frozen_encoder(replace(self, token_states=False)))

    def flops(self, words: float) -> float:
        return self._tokens(words) * self.shape().token_flops

    def stored_bytes(self, words: float) -> float:
        shape = self.shape()
        return 4 * shape.layers * shape.width * (1 + self.token_states * self._tokens(words))

    def _tokens(self, words: float) -> float:
        return min(1.1 * words + 2, self.max_length)


@loaded_once
def _frozen_encoder(states: States) -> "Encoder":
    return states.new_encoder().eval()


@dataclass(frozen=True)
class ElmoStates(States):
    def key(self) -> str:
        return f"elmo-{digest(REVISION, self.pinned.key, self.max_length)}"

    def shape(self) -> Shape:
        options = checked_options(self.pinned.folder)
        parameters = sum(map(prod, options.shapes().values()))
        return Shape(options.layers + 1, 2 * options.projection, 2 * parameters)

    def new_encoder(self) -> "Encoder":
        from gele_ray.encoders.elmo import ElmoEncoder

        return ElmoEncoder(self.pinned.folder, self.max_length)


@dataclass(frozen=True)
class TransformerStates(States):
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

    def new_encoder(self) -> "Encoder":
        from gele_ray.encoders.state_network import TransformerEncoder

        return TransformerEncoder(self.pinned.folder, self.max_length, self.layers, self.normalise)


def scales_differ(pinned: Pinned, layers: int) -> bool:
    """Whether one of the last layers would swamp the others in a plain mean.

    That is so in encoders such as ModernBERT, which normalise only their last layer's output.
    """
    if layers == 1 or json_file(pinned, "config.json").get("model_type") == "distilbert":
        return False  # DistilBERT normalises every layer, so the default need not be loaded
    scales = remembered("layer-scales", pinned, _layer_scales)["scales"][-layers:]
    return bool(max(scales) > LARGEST_SCALE_RATIO * min(scales))


def _layer_scales(pinned: Pinned) -> dict[str, list[float]]:
    from gele_ray.encoders.state_network import TransformerEncoder

    encoder = TransformerEncoder(pinned.folder, max_length=16, layers=1, normalise=False)
    return {"scales": encoder.layer_scales(PROBE_TEXT)}
