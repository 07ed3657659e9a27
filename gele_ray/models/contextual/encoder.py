"""What ELMo and the transformers have in common, and their pass over frozen texts."""

from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from gele_ray.common.hardware import Hardware
from gele_ray.common.loaded import loaded_once
from gele_ray.models.contextual.frozen import EncoderSpec
from gele_ray.models.devices import claim_device, keep_frozen_encoder, upload
from gele_ray.models.pieces import by_length

CPU_PASS_TOKENS, GPU_PASS_TOKENS = 1024, 8192  # padded, in one forward pass


class Encoder(nn.Module):
    """`forward` maps tokenized texts to states, (B, T, L, W), zero past each text's end."""

    checkpointing = False

    def tokenize(self, texts: list[str]) -> list[list[Any]]:
        """Within the length limit, and never empty."""
        raise NotImplementedError

    def checkpoint_activations(self, enabled: bool) -> None:
        """Trades time for memory in training. The result is the same."""
        self.checkpointing = enabled


def pass_tokens(device: torch.device) -> int:
    return CPU_PASS_TOKENS if device.type == "cpu" else GPU_PASS_TOKENS


def mean_over_tokens(states: Tensor, lengths: Tensor) -> Tensor:
    """Padding must be zero: (B, T, ...) -> (B, ...)."""
    counts = upload(lengths.to(states.dtype), states.device)
    return states.sum(dim=1) / counts.view(-1, *[1] * (states.dim() - 2))


@loaded_once
def frozen_encoder(spec: EncoderSpec) -> Encoder:
    return spec.load().eval()


@torch.no_grad()
def encode_frozen(
    spec: EncoderSpec, texts: list[str], token_states: bool, hardware: Hardware
) -> pa.Table:
    device = claim_device(hardware)
    keep_frozen_encoder(encoder := frozen_encoder(spec), device)
    tokens = encoder.tokenize(texts)
    lengths, shape = np.array([len(text_tokens) for text_tokens in tokens]), spec.shape()
    size = shape.layers * shape.width
    pooled = np.empty((len(texts), size), dtype=np.float32)
    offsets = np.concatenate([[0], np.cumsum(lengths * size)])
    kept = np.empty(offsets[-1] if token_states else 0, dtype=np.float32)
    for rows in by_length(lengths, pass_tokens(device)):
        states = encoder([tokens[row] for row in rows]).flatten(2)
        pooled[rows] = mean_over_tokens(states, torch.from_numpy(lengths[rows])).cpu().numpy()
        if token_states:
            for row, text_states in zip(rows, states.cpu().numpy(), strict=True):
                kept[offsets[row] : offsets[row + 1]] = text_states[: lengths[row]].ravel()
    columns = {"pooled": pa.FixedSizeListArray.from_arrays(pooled.ravel(), size)}
    if token_states:
        columns["states"] = pa.LargeListArray.from_arrays(offsets, kept)
    return pa.table(columns)
