"""A frozen encoder as a featurizer, so that it sees each text once."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from gele_ray.common.hardware import DEFAULT_GPU_SHARE, Hardware
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import Pinned

if TYPE_CHECKING:
    from gele_ray.models.contextual.encoder import Encoder


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    token_flops: float  # of the forward pass


@dataclass(frozen=True)
class EncoderSpec(ABC):
    """All that decides an encoder's output, without the encoder itself."""

    pinned: Pinned
    max_length: int

    @abstractmethod
    def key(self) -> str: ...

    @abstractmethod
    def shape(self) -> Shape:
        """Read from the files' options. Raises if they cannot work."""

    @abstractmethod
    def load(self) -> "Encoder": ...


@dataclass(frozen=True)
class FrozenFeatures(Featurizer):
    """`pooled` is each layer's mean over the tokens, L * W numbers; `states` is T * L * W."""

    shard_rows = 256
    activity = "Encoding"
    gpu_share = DEFAULT_GPU_SHARE

    spec: EncoderSpec
    token_states: bool

    def key(self) -> str:
        return self.spec.key()

    def columns(self) -> frozenset[str]:
        return frozenset({"pooled", "states"} if self.token_states else {"pooled"})

    def about(self) -> str:
        origin = self.spec.pinned.origin
        return f"first {self.spec.max_length} tokens, from {origin}"

    def pretrained(self) -> Pinned:
        return self.spec.pinned

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        from gele_ray.models.contextual.encoder import encode_frozen

        return encode_frozen(self.spec, texts, self.token_states, hardware)

    def load(self, hardware: Hardware) -> object:
        from gele_ray.models.contextual.encoder import frozen_encoder
        from gele_ray.models.devices import HeldEncoder

        return HeldEncoder(frozen_encoder(self.spec))

    def flops(self, words: float) -> float:
        return self._tokens(words) * self.spec.shape().token_flops

    def stored_bytes(self, words: float) -> float:
        shape = self.spec.shape()
        return 4 * shape.layers * shape.width * (1 + self.token_states * self._tokens(words))

    def _tokens(self, words: float) -> float:
        return min(1.1 * words + 2, self.spec.max_length)
