"""What a head is fed: cached means, cached token states, or the output of a live encoder."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gele_ray.features.featurizer import Features
from gele_ray.models.contextual.encoder import Encoder
from gele_ray.models.contextual.frozen import Shape
from gele_ray.models.contextual.memory import PieceLimits
from gele_ray.models.devices import upload
from gele_ray.models.pieces import by_length

Piece = tuple[NDArray[np.int64], Tensor, Tensor]  # places in the batch, (B, T, L, W), lengths


class Inputs(Protocol):
    def pieces(self, rows: NDArray[np.int64]) -> Iterator[Piece]: ...


class Cached:
    def __init__(self, features: Features, column: str, shape: Shape) -> None:
        self.numbers, self.token = features.numbers(column), (shape.layers, shape.width)

    def pieces(self, rows: NDArray[np.int64]) -> Iterator[Piece]:
        texts = [self.numbers(row).reshape(-1, *self.token) for row in rows]
        lengths = [len(text) for text in texts]
        states = np.zeros((len(texts), max(lengths), *self.token), dtype=np.float32)
        for padded, text in zip(states, texts, strict=True):
            padded[: len(text)] = text
        yield np.arange(len(rows)), torch.from_numpy(states), torch.tensor(lengths)


class Gathered:
    """Cached means, copied to the device once, so that a batch is one look-up."""

    def __init__(self, features: Features, shape: Shape, device: torch.device) -> None:
        means = np.empty((len(features), shape.layers * shape.width), dtype=np.float32)
        for texts, part in features.parts("pooled"):
            means[texts] = part.flatten().to_numpy().reshape(len(texts), means.shape[1])
        self.means = torch.from_numpy(means).view(-1, 1, shape.layers, shape.width).to(device)

    def pieces(self, rows: NDArray[np.int64]) -> Iterator[Piece]:
        lengths = torch.ones(len(rows), dtype=torch.int64)
        yield np.arange(len(rows)), self.means[upload(rows, self.means.device)], lengths


class Live:
    """A batch is cut into pieces, whose gradients add up. The cut decides the dropout masks."""

    def __init__(self, features: Features, encoder: Encoder, limits: PieceLimits) -> None:
        self.features, self.encoder, self.limits = features, encoder, limits

    def pieces(self, rows: NDArray[np.int64]) -> Iterator[Piece]:
        tokens = self.encoder.tokenize(self.features.values("text", rows))
        lengths = np.array([len(text_tokens) for text_tokens in tokens])
        for places in by_length(lengths, self.limits.tokens):
            padded = len(places) * int(lengths[places[0]])
            self.encoder.checkpoint_activations(padded > self.limits.recompute_above)
            states = self.encoder([tokens[place] for place in places])
            yield places, states, torch.from_numpy(lengths[places])
