"""Converts a sentence encoder for ONNX Runtime, and checks it against sentence-transformers."""

import io
import re
import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from tokenizers import Tokenizer

from gele_ray.common.terminal import log
from gele_ray.features.pretrained import Pinned
from gele_ray.models.devices import keep_frozen_encoder
from gele_ray.models.embeddings.encoding import encode
from gele_ray.models.embeddings.graph import TokenEncoder
from gele_ray.models.embeddings.library import load_encoder
from gele_ray.models.embeddings.onnx_encoder import OnnxEncoder

MOST_PARAMETERS = 400_000_000  # ONNX holds at most 2 GB in one file
TOLERANCE = 1e-4  # of a vector's length
# A trace follows one path through the code, and the library may change a text before tokenizing.
_PROBES = ["", "a", " Crème BRÛLÉE,  12 × 3!\n", "天气很好 🙂", "It was long, but good. " * 3]  # noqa: RUF001
_SCHEMA = pa.schema({"graph": pa.large_binary(), "tokenizer": pa.string(), "padding": pa.int64()})
# torch and ONNX Runtime tell of a lack of memory or threads only in a message.
_SHORTAGE = re.compile(r"memory|allocat|bad_alloc|new thread|temporarily unavailable", re.I)


def converted(pinned: Pinned, prefix: str, max_length: int) -> pa.Table | None:
    """Returns a row with an `OnnxEncoder`'s parts, or no row if the encoder does not convert.

    It is None after a failure of the machine, which says nothing about the encoder.
    """
    keep_frozen_encoder(encoder := load_encoder(pinned.folder), torch.device("cpu"))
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
        if _may_pass(error):
            log(f"{pinned.origin} stays on PyTorch this time, as converting failed: {error!r:.200}")
            return None
        log(f"{pinned.origin} stays on PyTorch, as it does not convert to ONNX: {error!r:.200}")
        return _SCHEMA.empty_table()
    return pa.Table.from_pylist([parts], _SCHEMA)


def _may_pass(error: BaseException | None) -> bool:
    """Whether it comes from the machine or the installation, even if a library has wrapped it."""
    if error is None:
        return False
    if isinstance(error, MemoryError | OSError | ImportError) or _SHORTAGE.search(str(error)):
        return True
    return _may_pass(error.__cause__ or error.__context__)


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
