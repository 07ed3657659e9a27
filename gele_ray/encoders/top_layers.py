"""A sentence encoder whose top layers train on the stored output of the layers below."""

from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from gele_ray.common.errors import InputError
from gele_ray.encoders.batching import padded
from gele_ray.encoders.config import PROBE_TEXT
from gele_ray.encoders.devices import upload
from gele_ray.encoders.fine_tuning import layers_of
from gele_ray.encoders.sentence_network import (
    LinearHead,
    SentenceClassifier,
    new_encoder,
    transformers_in,
    vectors_and_states,
)
from gele_ray.encoders.tokens import padding_id

_stored: ContextVar[Tensor | None] = ContextVar("stored", default=None)  # of this thread's batch


class TopLayers(SentenceClassifier):
    """Only the layers after the first `frozen` ones train, and the head. It has no dropout.

    Called with token ids it runs all of its layers, as an ONNX export does.
    """

    head: LinearHead

    def __init__(self, folder: Path, frozen: int, classes: int) -> None:
        network = new_encoder(folder).requires_grad_(False)
        width = network.get_embedding_dimension()
        shapes = {"centre": width, "scale": 1, "coefficients": (width, classes)}
        blank = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
        super().__init__(network, LinearHead(blank | {"intercepts": np.ones(classes, np.float32)}))
        layers = layers_of(transformers_in(network)[0].auto_model)
        layers[frozen:].requires_grad_(True)
        self.frozen, self.padding = frozen, padding_id(network.tokenizer)

        probe, gave = network.tokenizer([PROBE_TEXT])["input_ids"], []
        inputs = {name: torch.from_numpy(part) for name, part in padded(probe, 0).items()}
        with torch.no_grad(), layers[0].register_forward_hook(lambda *io: gave.append(io[-1])):
            expected, *states = vectors_and_states(network, inputs)
        for layer in layers[:frozen]:
            _pass_over(layer, len(gave[0]) if isinstance(gave[0], tuple) else None)
        self.width = states[frozen].shape[-1]
        with torch.no_grad():
            found = self._vectors([states[frozen].numpy().ravel()])
        if not torch.allclose(found, expected, atol=1e-4):
            raise InputError(
                "This encoder's top layers need more than the output of those below. Use "
                "FineTuned with top_layers."
            )

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        return self

    def logits_of_states(self, texts: Sequence[Any]) -> Tensor:
        """From each text's stored states, T * W numbers, to logits."""
        vectors = self._vectors(texts)
        with torch.autocast(vectors.device.type, enabled=False):  # the head enlarges any rounding
            logits: Tensor = self.head(vectors.float())
        return logits

    def _vectors(self, texts: Sequence[Any]) -> Tensor:
        counts, device = np.array([len(text) // self.width for text in texts]), self.network.device
        is_token = np.arange(counts.max()) < counts[:, None]  # (B, T)
        states = np.zeros((*is_token.shape, self.width), np.float32)
        states[is_token] = np.concatenate(texts).reshape(-1, self.width)
        mask = upload(is_token.astype(np.int64), device)
        token = _stored.set(upload(states, device))
        try:  # the ids reach no layer
            inputs = {"input_ids": torch.full_like(mask, self.padding), "attention_mask": mask}
            return vectors_and_states(self.network, inputs)[0]
        finally:
            _stored.reset(token)


def _pass_over(layer: nn.Module, tuple_size: int | None) -> None:
    """Makes a layer give any stored states as its own. It stays in its list, as some models look
    up a layer's kind of attention by its place there."""
    own = layer.forward

    def forward(*arguments: Any, **options: Any) -> Any:
        if (states := _stored.get()) is None:
            return own(*arguments, **options)
        return (states, *[None] * (tuple_size - 1)) if tuple_size else states

    layer.forward = forward
