"""Any Hugging Face encoder."""

import warnings
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AutoModel

from gele_ray.models.contextual.encoder import Encoder
from gele_ray.models.hub.loading import (
    has_both_halves,
    load_pretrained,
    load_tokenizer,
    padded_inputs,
    token_ids,
)


class TransformerEncoder(Encoder):
    """The mean of the last `layers` layers. The limit and the mean include [CLS] and [SEP]."""

    def __init__(self, folder: Path, max_length: int, layers: int, normalise: bool) -> None:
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
