"""A sentence encoder on ONNX Runtime, in float32: on a CPU it is faster, and needs no torch."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gele_ray.common import cache
from gele_ray.common.loaded import loaded_once
from gele_ray.features.pretrained import Pinned
from gele_ray.models.embeddings.encoding import BATCH_TOKENS
from gele_ray.models.pieces import cheapest_groups

PASS_TOKENS = 12  # what one more call costs, in tokens of padding
_TRIED = b"tried with"
_LIBRARIES = ("onnx", "onnxruntime", "sentence-transformers", "torch", "transformers")


class OnnxEncoder:
    """`graph` maps token ids to vectors. `tokenizer` is JSON, and cuts texts by itself."""

    def __init__(self, graph: bytes, tokenizer: str, padding: int, threads: int) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        # A thread for each batch gains more than several threads on one small batch do.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.tokenizer, self.padding = Tokenizer.from_str(tokenizer), padding
        self.threads = ThreadPoolExecutor(threads) if threads > 1 else None

    def encode(self, texts: list[str]) -> NDArray[np.float32]:
        ids = [encoding.ids for encoding in self.tokenizer.encode_batch(texts)]
        lengths = np.array(list(map(len, ids)))

        def encoded(batch: NDArray[np.int64]) -> NDArray[np.float32]:
            is_token = np.arange(lengths[batch].max()) < lengths[batch, None]  # (texts, tokens)
            padded = np.full(is_token.shape, self.padding, dtype=np.int64)
            padded[is_token] = np.concatenate([ids[place] for place in batch])
            inputs = {"input_ids": padded, "attention_mask": is_token.astype(np.int64)}
            return np.asarray(self.session.run(None, inputs)[0])

        batches = cheapest_groups(lengths.clip(min=1), BATCH_TOKENS["cpu"], PASS_TOKENS)
        parts = list(self.threads.map(encoded, batches) if self.threads else map(encoded, batches))
        return np.concatenate(parts, dtype=np.float32)[np.argsort(np.concatenate(batches))]


@dataclass(frozen=True)
class Conversion:
    """What came of converting an encoder. Whoever holds a failed one does not try again."""

    encoder: OnnxEncoder | None = None


@loaded_once
def onnx_encoder(
    table: Path, pinned: Pinned, prefix: str, max_length: int, threads: int
) -> Conversion:
    """Opens the conversion that the cache keeps in `table`, or makes it."""
    if pinned.home and not pinned.is_intact:  # an export must not fill another encoder's cache
        return Conversion()
    name = table.relative_to(cache.root()).as_posix()
    if (found := _stored(name)) is None:
        with cache.locked(name):
            if (found := _stored(name)) is None:
                from gele_ray.models.embeddings.onnx_conversion import converted

                if (found := converted(pinned, prefix, max_length)) is not None:
                    cache.write_table(name, found.replace_schema_metadata({_TRIED: _versions()}))
    return Conversion(OnnxEncoder(**found.to_pylist()[0], threads=threads) if found else None)


def _stored(name: str) -> pa.Table | None:
    """An empty table says that the encoder does not convert, but only with the same libraries."""
    if not cache.has_table(name):
        return None
    table = cache.read_table(name)
    return table if len(table) or table.schema.metadata.get(_TRIED) == _versions() else None


def _versions() -> bytes:
    found = (own for name in _LIBRARIES for own in metadata.distributions(name=name))
    return " ".join(f"{own.name}=={own.version}" for own in found).encode()
