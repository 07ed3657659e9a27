"""Encodes texts with sentence-transformers, in batches that are cut by tokens."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gele_ray.features.long_texts import start_of
from gele_ray.models.embeddings.library import transformers_in
from gele_ray.models.pieces import by_length

BATCH_TOKENS = {"cpu": 768, "cuda": 16_384}  # with padding; on a CPU they must fit its caches


def prepared(encoder: Any, texts: list[str], prefix: str, max_length: int | None) -> list[str]:
    """Sets the encoder's length limit, and returns the texts as it can take them."""
    empty = ""
    for module in transformers_in(encoder):
        module.max_seq_length = max_length
        # A decoder's tokenizer makes no token of an empty text, and there is no mean of none.
        if not module.tokenizer(prefix)["input_ids"]:
            empty = module.tokenizer.pad_token
    return [(start_of(text, max_length) if max_length else text) or empty for text in texts]


def token_counts(encoder: Any, texts: list[str], prefix: str) -> NDArray[np.int64]:
    """Counts the tokens that the encoder reads of each text; 1 where nothing is padded."""
    if not (transformers := transformers_in(encoder)):
        return np.ones(len(texts), dtype=np.int64)
    limit = {"truncation": True, "max_length": transformers[0].max_seq_length}
    ids = transformers[0].tokenizer([prefix + text for text in texts], **limit)["input_ids"]
    return np.array([max(len(text_ids), 1) for text_ids in ids])


def encode(
    encoder: Any, texts: list[str], prefix: str, max_length: int | None
) -> NDArray[np.float32]:
    """Returns the texts' vectors, (texts, width), computed on the encoder's device."""
    texts = prepared(encoder, texts, prefix, max_length)
    tokens = BATCH_TOKENS["cpu" if encoder.device.type == "cpu" else "cuda"]
    batches = list(by_length(token_counts(encoder, texts, prefix), tokens))
    options = {"prompt": prefix, "device": str(encoder.device), "show_progress_bar": False}
    parts = [
        encoder.encode([texts[place] for place in batch], batch_size=len(batch), **options)
        for batch in batches
    ]
    return np.concatenate(parts, dtype=np.float32)[np.argsort(np.concatenate(batches))]
