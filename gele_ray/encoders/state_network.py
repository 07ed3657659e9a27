"""The networks that give each token's states, for a head on top: frozen, or trained with it."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gele_ray.common.hardware import Hardware
from gele_ray.encoders.batching import Budget, Rows, batches, budget_for, lengths_of
from gele_ray.encoders.devices import claim_device, keep_frozen_encoder, padded_inputs, upload
from gele_ray.encoders.tokens import token_ids
from gele_ray.features.featurizer import matrix_column

StateBatch = tuple[Rows, Tensor, Tensor]  # its texts' places, their states and their lengths

COPIES_OF_WEIGHTS = 4  # with their gradient and Adam's two moments
HEADROOM = 1.5  # for the head, the backward pass's own tensors and the allocator's gaps
RECOMPUTING_GAIN = 3  # ELMo recomputes in five parts, and a transformer in one for each layer


class BatchLimits(NamedTuple):
    tokens: int  # padded, in one batch
    recompute_above: float = float("inf")


class Encoder(nn.Module):
    """`forward` maps tokenized texts to states, (B, T, L, W), zero past each text's end."""

    checkpointing = False

    def tokenize(self, texts: list[str]) -> list[list[Any]]:
        """Within the length limit, and never empty."""
        raise NotImplementedError

    def checkpoint_activations(self, enabled: bool) -> None:
        """Trades time for memory in training. The result is the same."""
        self.checkpointing = enabled

    def in_batches(
        self, tokens: list[list[Any]], limits: BatchLimits | None = None
    ) -> Iterator[StateBatch]:
        """Encodes each batch as it is taken, within the limits or else the device's usual ones."""
        device = next(self.parameters()).device
        limits = limits or BatchLimits(budget_for("states", device.type).tokens)
        lengths = lengths_of(tokens)
        for places in batches(lengths, Budget(limits.tokens)):
            size = len(places) * int(lengths[places[0]])
            self.checkpoint_activations(size > limits.recompute_above)
            states = self([tokens[place] for place in places])
            yield places, states, torch.from_numpy(lengths[places])


class TransformerEncoder(Encoder):
    """The mean of the last `layers` layers. The limit and the mean include [CLS] and [SEP]."""

    def __init__(self, folder: Path, max_length: int, layers: int, normalise: bool) -> None:
        from transformers import AutoModel  # which ELMo does without

        from gele_ray.encoders.transformer import has_both_halves, load_pretrained, load_tokenizer

        super().__init__()
        self.max_length, self.layers, self.normalise = max_length, layers, normalise
        self.tokenizer = load_tokenizer(folder)
        model = load_pretrained(AutoModel, folder, uses_decoder=False)
        self.model = model.get_encoder() if has_both_halves(model) else model
        self.model.config.use_cache = False
        self.padding = self.tokenizer.pad_token_id or 0

    def tokenize(self, texts: list[str]) -> list[list[Any]]:
        return token_ids(self.tokenizer, texts, self.max_length)

    def checkpoint_activations(self, enabled: bool) -> None:
        if enabled != self.checkpointing and self.model.supports_gradient_checkpointing:
            self.checkpointing = enabled
            # Their newer names are missing from the transformers of stock GPU images.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                if enabled:
                    self.model.gradient_checkpointing_enable()
                else:
                    self.model.gradient_checkpointing_disable()

    @torch.no_grad()
    def layer_scales(self, text: str) -> list[float]:
        """The root mean square of each layer's output."""
        states, _ = self.eval()._layers(self.tokenize([text]))
        return [float(layer.square().mean().sqrt()) for layer in states]

    def forward(self, texts: list[list[int]]) -> Tensor:
        states, mask = self._layers(texts)
        last = torch.stack(states[-self.layers :])  # (layers, B, T, W)
        if self.normalise:
            last = F.layer_norm(last, last.shape[-1:])
        return (last.mean(dim=0) * mask[:, :, None])[:, :, None]

    def _layers(self, texts: list[list[int]]) -> tuple[list[Tensor], Tensor]:
        inputs, mask = padded_inputs(self.model, texts, self.padding)
        output = self.model(**inputs, output_hidden_states=True)
        return list(output.hidden_states[1:]), mask  # the first is the embedding layer's


def mean_over_tokens(states: Tensor, lengths: Tensor) -> Tensor:
    """Padding must be zero: (B, T, ...) -> (B, ...)."""
    counts = upload(lengths.to(states.dtype), states.device)
    return states.sum(dim=1) / counts.view(-1, *[1] * (states.dim() - 2))


@torch.no_grad()
def encode_frozen(
    encoder: Encoder, texts: list[str], size: int, token_states: bool, hardware: Hardware
) -> pa.Table:
    """Returns the columns of `States`. `size` is L * W."""
    keep_frozen_encoder(encoder, claim_device(hardware))
    tokens = encoder.tokenize(texts)
    pooled = np.empty((len(texts), size), dtype=np.float32)
    offsets = np.concatenate([[0], np.cumsum(lengths_of(tokens) * size)])
    kept = np.empty(offsets[-1] if token_states else 0, dtype=np.float32)
    for rows, states, lengths in encoder.in_batches(tokens):
        pooled[rows] = mean_over_tokens(states.flatten(2), lengths).cpu().numpy()
        if token_states:
            for row, text_states in zip(rows, states.cpu().numpy(), strict=True):
                kept[offsets[row] : offsets[row + 1]] = text_states[: len(tokens[row])].ravel()
    columns = {"pooled": matrix_column(pooled)}
    if token_states:
        columns["states"] = pa.LargeListArray.from_arrays(offsets, kept)
    return pa.table(columns)


def limits_within(memory: float, network: nn.Module, encoder: Encoder) -> BatchLimits:
    """How many tokens of a fine-tuned batch fit into so many bytes of a GPU at once."""
    free = memory - COPIES_OF_WEIGHTS * sum(p.nbytes for p in network.parameters())
    kept = max(int(free / (HEADROOM * bytes_per_token(encoder))), 0)
    return BatchLimits(RECOMPUTING_GAIN * kept, kept)


def bytes_per_token(encoder: Encoder) -> float:
    """Measures what the backward pass keeps, on a text of distinct words at the length limit."""
    (text,) = encoder.tokenize([" ".join(map(str, range(10_000)))])
    weights = {p.untyped_storage()._cdata for p in encoder.parameters()}
    kept: dict[int, Tensor] = {}  # by storage, which views share

    def note(saved: Tensor) -> Tensor:
        kept[saved.untyped_storage()._cdata] = saved
        return saved.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda saved: saved):
        encoder.train()([text])
    total = sum(
        tensor.untyped_storage().nbytes() for key, tensor in kept.items() if key not in weights
    )
    kept.clear()  # the graph holds `note`, so the two would keep each other
    return total / len(text)
