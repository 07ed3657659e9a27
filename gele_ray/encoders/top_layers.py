"""A sentence encoder whose top layers train on the stored output of the layers below."""

from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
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
        super().__init__(network, _blank_head(width, classes))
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
        return self._passed(*self._padded(texts))[0]

    def _padded(self, texts: Sequence[Any]) -> tuple[Tensor, Tensor]:
        """Returns the states, (B, T, W), and the mask of the tokens, (B, T)."""
        counts, device = np.array([text.size // self.width for text in texts]), self.network.device
        is_token = np.arange(counts.max()) < counts[:, None]  # (B, T)
        states = np.zeros((*is_token.shape, self.width), np.float32)
        states[is_token] = np.concatenate(texts).reshape(-1, self.width)
        return upload(states, device), upload(is_token.astype(np.int64), device)

    def _passed(self, states: Tensor, mask: Tensor) -> list[Tensor]:
        token = _stored.set(states)
        try:  # the ids reach no layer
            inputs = {"input_ids": torch.full_like(mask, self.padding), "attention_mask": mask}
            return vectors_and_states(self.network, inputs)
        finally:
            _stored.reset(token)


class Pair(NamedTuple):
    first: NDArray[np.float32]  # its stored states, (T, W)
    second: NDArray[np.float32]
    start: NDArray[np.float32]  # the logits to which the network adds its own


class TopLayersOfPairs(TopLayers):
    """A cross-encoder on the stored states of each side, as DeFormer is (Cao et al. 2020).

    A sentence encoder has never seen a pair, and one epoch is too short to learn to align two
    texts. So each token is marked with its side, and with how unlike all of the other side's tokens
    it is. The head reads each side's mean, and its sum weighted by that novelty.
    """

    def __init__(self, folder: Path, frozen: int, classes: int, max_length: int) -> None:
        super().__init__(folder, frozen, classes)
        self.head, self.max_length = _blank_head(4 * self.width, classes), max_length
        self.marks = nn.Parameter(torch.zeros(4, self.width))

    def logits_of_states(self, texts: Sequence[Any]) -> Tensor:
        pooled = self.pooled(texts)
        with torch.autocast(pooled.device.type, enabled=False):
            logits: Tensor = self.head(pooled)
        return logits + upload(np.stack([pair.start for pair in texts]), pooled.device)

    def pooled(self, pairs: Sequence[Pair]) -> Tensor:
        """(B, 4W)."""
        cut = [self._cut(pair) for pair in pairs]
        states, mask = self._padded([np.concatenate(sides) for sides in cut])
        firsts = upload(np.array([len(first) for first, _ in cut]), mask.device)
        is_first = torch.arange(mask.shape[1], device=mask.device) < firsts[:, None]
        sides = torch.stack([is_first, (mask > 0) & ~is_first], dim=1).float()  # (B, 2, T)
        with torch.autocast(mask.device.type, enabled=False):
            centred = states - states.sum(1, keepdim=True) / mask.sum(1)[:, None, None]
            units = F.normalize(centred, dim=2)
            across = sides.mT @ sides.flip(1)  # (B, T, T)
            novelty = 1 - (units @ units.mT * across).amax(dim=2).clamp(min=0)
            weights = torch.cat([sides, sides * novelty[:, None]], dim=1)  # (B, 4, T)
            marked = states + weights.mT @ self.marks
        last = self._passed(marked, mask)[-1].float()
        with torch.autocast(mask.device.type, enabled=False):
            return (weights @ last / sides.sum(2, keepdim=True).repeat(1, 2, 1)).flatten(1)

    def _cut(self, pair: Pair) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The longer side is cut first."""
        first = pair.first[: max(self.max_length - len(pair.second), self.max_length // 2)]
        return first, pair.second[: self.max_length - len(first)]


def _blank_head(width: int, classes: int) -> LinearHead:
    shapes = {"centre": width, "coefficients": (width, classes), "intercepts": classes}
    zeros = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    return LinearHead(zeros | {"scale": np.ones(1, np.float32)})


def _pass_over(layer: nn.Module, tuple_size: int | None) -> None:
    """Makes a layer give any stored states as its own. It stays in its list, as some models look
    up a layer's kind of attention by its place there."""
    own = layer.forward

    def forward(*arguments: Any, **options: Any) -> Any:
        if (states := _stored.get()) is None:
            return own(*arguments, **options)
        return (states, *[None] * (tuple_size - 1)) if tuple_size else states

    layer.forward = forward
