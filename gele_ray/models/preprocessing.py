"""Runs a user's function on each text before a model's own featurizer."""

from dataclasses import dataclass, field

import pyarrow as pa

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Featurizer
from gele_ray.features.pretrained import Pinned
from gele_ray.models.source.code import Code


@dataclass(frozen=True)
class Preprocessed(Featurizer):
    """Its features are cached under the original text, and a key that has the function's hash."""

    inner: Featurizer
    code_key: str
    code: Code = field(compare=False)

    @property
    def shard_rows(self) -> int:
        return self.inner.shard_rows

    @property
    def activity(self) -> str:
        return self.inner.activity

    @property
    def gpu_share(self) -> float:
        return self.inner.gpu_share

    @property
    def load_seconds(self) -> float:
        return self.inner.load_seconds

    def key(self) -> str:
        return f"{self.inner.key()}-{self.code_key}"

    def columns(self) -> frozenset[str]:
        return self.inner.columns()

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        function, changed = self.code.load(), []
        for text in texts:
            try:
                changed.append(function(text))
                if not isinstance(changed[-1], str):
                    raise TypeError(f"it returned a {type(changed[-1]).__name__}, not a text")
            except Exception as error:
                raise InputError(
                    f"The preprocessing {self.code.title} failed on {text[:60]!r}: {error!r}"
                ) from error
        return self.inner.compute(changed, hardware)

    def load(self, hardware: Hardware) -> object:
        return self.inner.load(hardware)

    def flops(self, words: float) -> float:
        return self.inner.flops(words)

    def about(self) -> str:
        return f"{self.inner.about()} after {self.code.title}".strip()

    def stored_bytes(self, words: float) -> float:
        return self.inner.stored_bytes(words)

    def pretrained(self) -> Pinned | None:
        return self.inner.pretrained()
