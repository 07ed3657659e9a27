"""Trains a network over a tokenizer's ids as transformers' `Trainer` does: AdamW, linear warm-up
and decay, and clipping."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
import torch
from torch import Tensor

from gele_ray.common.hardware import Hardware
from gele_ray.encoders.batching import Rows
from gele_ray.encoders.fine_tuning import logits_in_batches
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import Arrays
from gele_ray.models.torch_learner import AdamLearner, PieceClassifier, PieceLogits
from gele_ray.models.training_set import TrainingSet, shuffled_batches
from gele_ray.task.tasks import Task

Build = Callable[[int], Any]  # from the number of classes to the network


class Recipe(NamedTuple):
    lr: float
    warmup: float
    weight_decay: float
    clip: float
    batch_size: int
    max_epochs: int
    precision: str


class FineTunedClassifier(PieceClassifier):
    """Its weights are the parameters that train: with LoRA, only the adapters and the head."""

    network: Any
    scoring_rows = 512

    def __init__(self, build: Build, task: Task, seed: int | None, hardware: Hardware) -> None:
        super().__init__(task, seed, hardware)
        self.network = build(task.classes).to(self.place)

    def logits_of(self, features: Features) -> PieceLogits:
        ids_of, network = features.numbers("ids"), self.network
        return lambda rows: logits_in_batches(network, [ids_of(row) for row in rows.tolist()])

    def stored(self) -> Mapping[str, Tensor]:
        return self.trained()

    def details(self) -> dict[str, Any]:
        trained = sum(parameter.numel() for parameter in self.trained().values())
        return {**super().details(), "trained_parameters": trained}


class FineTunedLearner(FineTunedClassifier, AdamLearner):
    def __init__(
        self, build: Build, recipe: Recipe, train: TrainingSet, seed: int, hardware: Hardware
    ) -> None:
        super().__init__(build, train.task, seed, hardware)
        self.recipe, self.precision = recipe, recipe.precision
        self.parameters = list(self.trained().values())
        self.train_logits, self.labels = self.logits_of(train.features), train.labels
        per_epoch = len(shuffled_batches(len(train.labels), recipe.batch_size, seed, epoch=1))
        self.steps, self.all_steps = 0, per_epoch * recipe.max_epochs
        # Biases and the scales of norms, which are the vectors, get no weight decay.
        groups: list[dict[str, Any]] = [
            {"params": [p for p in self.parameters if p.dim() > 1]},
            {"params": [p for p in self.parameters if p.dim() <= 1], "weight_decay": 0.0},
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)
        # Each piece adds a few rows to one dense gradient, and does not make a table of its own.
        words, self.word_gradient = self.network.get_input_embeddings(), None
        if self.place.type == "cpu" and hasattr(words, "sparse") and words.weight.requires_grad:
            words.sparse, self.word_gradient = True, torch.zeros_like(words.weight)
        self.reseed(seed)

    def step(self, rows: Rows) -> SupportsFloat:
        if self.word_gradient is not None:
            self.network.get_input_embeddings().weight.grad = self.word_gradient.zero_()
        total = self.add_gradients(self.train_logits, rows, self.labels)
        torch.nn.utils.clip_grad_norm_(self.parameters, self.recipe.clip)
        for group in self.optimiser.param_groups:
            group["lr"] = self._learning_rate()
        self.steps += 1
        return self.finish_step(total)

    def plan_for(self, steps: int) -> None:
        self.all_steps = steps

    def _learning_rate(self) -> float:
        warmup = math.ceil(self.recipe.warmup * self.all_steps)
        if self.steps < warmup:
            return self.recipe.lr * self.steps / warmup
        return (
            self.recipe.lr * max(self.all_steps - self.steps, 0) / max(self.all_steps - warmup, 1)
        )

    def progress(self) -> Arrays:
        return {**super().progress(), "steps": np.array(self.steps)}

    def load_progress(self, progress: Arrays) -> None:
        progress = dict(progress)
        self.steps = int(progress.pop("steps"))
        super().load_progress(progress)
