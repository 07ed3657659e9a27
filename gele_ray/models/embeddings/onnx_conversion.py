"""Converts a sentence encoder for ONNX Runtime, and checks it against sentence-transformers."""

import io
import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from tokenizers import Tokenizer

from gele_ray.common.terminal import log
from gele_ray.features.pretrained import Pinned
from gele_ray.models.embeddings.encoding import encode
from gele_ray.models.embeddings.graph import TokenEncoder
from gele_ray.models.embeddings.library import load_encoder
from gele_ray.models.embeddings.onnx_encoder import OnnxEncoder

MOST_PARAMETERS = 400_000_000  # ONNX holds at most 2 GB in one file
TOLERANCE = 1e-4  # of a vector's length
# A trace follows one path through the code, and the library may change a text before tokenizing.
_PROBES = ["", "a", " Crème BRÛLÉE,  12 × 3!\n", "天气很好 🙂", "It was long, but good. " * 3]  # noqa: RUF001
_SCHEMA = pa.schema({"graph": pa.large_binary(), "tokenizer": pa.string(), "padding": pa.int64()})


def converted(pinned: Pinned, prefix: str, max_length: int) -> pa.Table:
    """Returns a row with an `OnnxEncoder`'s parts, or no row if its vectors would differ."""
    encoder = load_encoder(pinned.folder).cpu()
    if sum(parameter.numel() for parameter in encoder.parameters()) > MOST_PARAMETERS:
        return _SCHEMA.empty_table()
    texts = [*_PROBES, "It was long, but good. " * max_length]
    expected = encode(encoder, texts, prefix, max_length)
    try:
        parts = _parts(encoder, max_length)
        found = OnnxEncoder(**parts, threads=1).encode([prefix + text for text in texts])
        errors = np.linalg.norm(found - expected, axis=1)
        if not (errors <= TOLERANCE * np.linalg.norm(expected, axis=1)).all():
            raise ValueError("its vectors differ")
    except Exception as error:  # the three libraries have no base class for their errors
        log(f"{pinned.origin} stays on PyTorch, as it does not convert to ONNX: {error!r:.200}")
        return _SCHEMA.empty_table()
    return pa.Table.from_pylist([parts], _SCHEMA)


def _parts(encoder: Any, max_length: int) -> dict[str, Any]:
    tokenizer = Tokenizer.from_str(encoder.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_length)
    padded = encoder.tokenizer(["a", "a b c"], padding=True, return_tensors="pt")
    names, graph = ["input_ids", "attention_mask"], io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            TokenEncoder(encoder).eval(),
            tuple(padded[name] for name in names),
            graph,  # type: ignore[arg-type]
            input_names=names,
            dynamic_axes={name: {0: "texts", 1: "tokens"} for name in names},
            dynamo=False,  # tracing takes a few seconds, and the newer exporter several times that
        )
    padding = encoder.tokenizer.pad_token_id
    return {"graph": graph.getvalue(), "tokenizer": tokenizer.to_str(), "padding": padding}
