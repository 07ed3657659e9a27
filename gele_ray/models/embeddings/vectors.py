"""A sentence encoder as a featurizer, so that it sees each text once."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common.hardware import DEFAULT_GPU_SHARE, Hardware
from gele_ray.common.hashing import digest
from gele_ray.features.featurizer import Features, Featurizer
from gele_ray.features.pretrained import Pinned
from gele_ray.models.hub.config import Architecture
from gele_ray.models.hub.files import MODULES

REVISION = 1


@dataclass(frozen=True)
class SentenceVectors(Featurizer):
    """One `vector` for each text, as sentence-transformers gives it."""

    shard_rows = 512
    activity = "Encoding"
    gpu_share = DEFAULT_GPU_SHARE

    pinned: Pinned
    prefix: str
    max_length: int

    def key(self) -> str:
        return f"sentences-{digest(REVISION, self.pinned.key, self.prefix, self.max_length)}"

    def columns(self) -> frozenset[str]:
        return frozenset({"vector"})

    def about(self) -> str:
        return f"first {self.max_length} tokens, from {self.pinned.origin}"

    def pretrained(self) -> Pinned:
        return self.pinned

    def compute(self, texts: list[str], hardware: Hardware) -> pa.Table:
        from gele_ray.models.devices import claim_device, keep_frozen_encoder

        device, encoder = claim_device(hardware), load_encoder(self.pinned.folder)
        keep_frozen_encoder(encoder, device)
        encoder.max_seq_length = self.max_length
        # A decoder's tokenizer makes no token of an empty text, and there is no mean of none.
        empty = "" if encoder.tokenizer(self.prefix)["input_ids"] else encoder.tokenizer.pad_token
        vectors = encoder.encode(
            [text or empty for text in texts],
            prompt=self.prefix,
            device=str(device),
            show_progress_bar=False,
        )
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        return pa.table({"vector": column})

    def flops(self, words: float) -> float:
        return min(1.1 * words + 2, self.max_length) * Architecture.of(self.pinned).token_flops

    def stored_bytes(self, words: float) -> float:
        return 4 * Architecture.of(self.pinned).width


def vectors_of(features: Features) -> NDArray[np.float32]:
    """(texts, width)."""
    width = features.shards[0].schema.field("vector").type.list_size
    found = np.empty((len(features), width), dtype=np.float32)
    for texts, part in features.parts("vector"):
        found[texts] = part.flatten().to_numpy().reshape(-1, width)
    return found


@lru_cache(maxsize=1)
def load_encoder(folder: Path) -> Any:
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling
    from transformers import AutoModel

    from gele_ray.models.hub.loading import LOCAL, load_pretrained, loading
    from gele_ray.models.products import speed_up_linear_layers

    load_pretrained(AutoModel, folder)  # sentence-transformers would leave missing weights random
    with loading():
        options = {"model_kwargs": {"dtype": "float32"}, "use_kernels": False, **LOCAL}
        encoder: Any = SentenceTransformer(str(folder), device="cpu", **options)
    if not (folder / MODULES).exists():  # the library would take a decoder's last token
        encoder[1] = Pooling(encoder[0].get_embedding_dimension(), "mean")
        encoder.tokenizer.padding_side = "right"  # so that positions do not depend on the batch
    if encoder.tokenizer.pad_token is None:
        encoder.tokenizer.pad_token = encoder.tokenizer.eos_token
    speed_up_linear_layers(encoder)
    return encoder
