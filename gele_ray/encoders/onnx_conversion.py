"""The converter to ONNX, for the engine that encodes on a CPU and for exports alike."""

import io
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import nn

from gele_ray.common.errors import InputError
from gele_ray.encoders.tokens import padding_id


def standalone_tokenizer(theirs: Any, max_length: int | None) -> Any:
    """A copy of transformers' tokenizer that cuts and pads by itself, as tokenizer.json does."""
    tokenizer, padding = Tokenizer.from_str(theirs.backend_tokenizer.to_str()), padding_id(theirs)
    tokenizer.no_truncation()
    if max_length:
        tokenizer.enable_truncation(max_length)
    tokenizer.enable_padding(pad_id=padding, pad_token=tokenizer.id_to_token(padding))
    return tokenizer


def graph_inputs(tokenizer: Any, texts: list[str]) -> dict[str, NDArray[Any]]:
    """What a graph takes for these texts, by a standalone tokenizer."""
    batch = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([text.ids for text in batch], np.int64),
        "attention_mask": np.array([text.attention_mask for text in batch], np.int64),
    }


def write_graph(
    module: nn.Module, sample: dict[str, NDArray[Any]], output: str, to: Path | io.BytesIO
) -> None:
    """Writes a module over token ids. The caller must check that it computes the same.

    Into memory it is traced, which takes a few seconds and no extra. A file is written by torch's
    newer exporter, which takes several times that, but can put large weights into a second file.
    """
    shape, inputs = {0: "texts", 1: "tokens"}, tuple(map(torch.from_numpy, sample.values()))
    options: dict[str, Any] = {"input_names": list(sample), "output_names": [output]}
    if isinstance(to, Path):
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        options |= {"dynamic_shapes": (shape, shape), "verbose": False}
    else:
        options |= {"dynamic_axes": dict.fromkeys(sample, shape), "dynamo": False, "f": to}
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(module.eval(), inputs, **options)
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"torch cannot write this encoder as ONNX: {reason}") from error
    if program and isinstance(to, Path):
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()  # they hold stack traces with this machine's paths
        program.save(to)
