"""A head on its encoder, or on the encoder's cached output, and the cross-context paper's recipe:
Adam, with a step decay when validation stalls."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
import torch
from torch import Tensor, nn

from gele_ray.common.hardware import Hardware
from gele_ray.encoders.batching import Rows
from gele_ray.encoders.devices import share_bytes, upload
from gele_ray.encoders.state_network import BatchLimits, StateBatch, limits_within
from gele_ray.encoders.states import States
from gele_ray.features.featurizer import Features
from gele_ray.models.contextual.heads import Head
from gele_ray.models.torch_learner import AdamLearner, PieceClassifier, PieceLogits
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import Task

GATHER_UP_TO_BYTES = 512 << 20  # more stays in the mapped files, which a node's workers share
DECAY_PATIENCE = 3  # epochs without a gain


class Recipe(NamedTuple):
    fine_tune: bool
    head: str
    hidden_size: int
    dropout: float
    relu: bool
    lr: float
    lr_decay: float
    weight_decay: float
    precision: str


class ContextualClassifier(PieceClassifier):
    scoring_rows = 128

    def __init__(
        self, states: States, recipe: Recipe, task: Task, seed: int | None, hardware: Hardware
    ) -> None:
        super().__init__(task, seed, hardware)
        self.pinned, self.shape, self.precision = states.pinned, states.shape(), recipe.precision
        layers = recipe.head == "bilstm", recipe.hidden_size, recipe.dropout, recipe.relu
        self.head = Head(self.shape, task.classes, *layers)
        self.encoder = states.new_encoder() if recipe.fine_tune else None
        parts: dict[str, nn.Module] = {"head": self.head}
        if self.encoder is not None:
            parts["encoder"] = self.encoder
        self.network = nn.ModuleDict(parts).to(self.place)

    def logits_of(self, features: Features, limits: BatchLimits | None = None) -> PieceLogits:
        states_of = self._states_of(features, limits)

        def logits(rows: Rows) -> Iterator[tuple[Rows, Tensor]]:
            for places, states, lengths in states_of(rows):
                yield places, self.head(upload(states, self.place), lengths)

        return logits

    def _states_of(
        self, features: Features, limits: BatchLimits | None
    ) -> Callable[[Rows], Iterator[StateBatch]]:
        """What the head is fed: a live encoder's output, or its cached means or token states."""
        if (live := self.encoder) is not None:
            return lambda rows: live.in_batches(
                live.tokenize(features.values("text", rows)), limits
            )
        token, takes_means = (self.shape.layers, self.shape.width), not self.head.recurrent

        def gathered(rows: Rows) -> Iterator[StateBatch]:
            lengths = torch.ones(len(rows), dtype=torch.int64)
            yield np.arange(len(rows)), means[upload(rows, self.place)], lengths

        def mapped(rows: Rows) -> Iterator[StateBatch]:
            texts = [numbers(row).reshape(-1, *token) for row in rows]
            lengths = [len(text) for text in texts]
            states = np.zeros((len(texts), max(lengths), *token), dtype=np.float32)
            for padded, text in zip(states, texts, strict=True):
                padded[: len(text)] = text
            yield np.arange(len(rows)), torch.from_numpy(states), torch.tensor(lengths)

        if takes_means and 4 * len(features) * np.prod(token) <= GATHER_UP_TO_BYTES:
            # Copied to the device once, so that a batch is one look-up.
            means = torch.from_numpy(features.matrix("pooled")).view(-1, 1, *token).to(self.place)
            return gathered
        numbers = features.numbers("pooled" if takes_means else "states")
        return mapped

    def details(self) -> dict[str, Any]:
        files = [self.pinned.folder / name for name in self.pinned.names]
        return {
            **super().details(),
            "head_bytes": sum(parameter.nbytes for parameter in self.head.parameters()),
            "encoder_bytes": sum(path.stat().st_size for path in files),
        }


class ContextualLearner(ContextualClassifier, AdamLearner):
    def __init__(
        self, states: States, recipe: Recipe, train: TrainingSet, seed: int, hardware: Hardware
    ) -> None:
        super().__init__(states, recipe, train.task, seed, hardware)
        self.use_adam(recipe.lr, recipe.weight_decay)
        self.lr_decay, limits = recipe.lr_decay, None
        if self.encoder is not None and self.place.type != "cpu":
            limits = limits_within(share_bytes(hardware), self.network, self.encoder)
        self.train_logits, self.labels = self.logits_of(train.features, limits), train.labels
        self.reseed(seed)  # loading an encoder may have drawn random numbers

    def step(self, rows: Rows) -> SupportsFloat:
        return self.finish_step(self.add_gradients(self.train_logits, rows, self.labels))

    def after_check(self, checks_without_gain: int) -> None:
        if checks_without_gain and checks_without_gain % DECAY_PATIENCE == 0:
            self.optimiser.param_groups[0]["lr"] *= 1 - self.lr_decay
