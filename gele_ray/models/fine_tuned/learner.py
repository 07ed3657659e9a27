"""Trains as transformers' `Trainer` does: AdamW, linear warm-up and decay, and clipping."""

import math
from typing import Any, SupportsFloat

import numpy as np
import torch
from numpy.typing import NDArray

from gele_ray.common.hardware import Hardware
from gele_ray.models.batches import shuffled_batches
from gele_ray.models.classifier import Arrays
from gele_ray.models.fine_tuned.classifier import FineTunedClassifier
from gele_ray.models.fine_tuned.settings import FineTuned
from gele_ray.models.torch_learner import AdamLearner
from gele_ray.models.training_set import TrainingSet


class FineTunedLearner(FineTunedClassifier, AdamLearner):
    def __init__(self, model: FineTuned, train: TrainingSet, seed: int, hardware: Hardware) -> None:
        super().__init__(model, train.task, seed, hardware)
        self.train_logits, self.labels = self.logits_of(train.features), train.labels
        per_epoch = len(shuffled_batches(len(train.labels), model.batch_size, seed, epoch=1))
        self.steps, self.all_steps = 0, per_epoch * model.max_epochs
        # Biases and the scales of norms, which are the vectors, get no weight decay.
        groups: list[dict[str, Any]] = [
            {"params": [p for p in self.trained.values() if p.dim() > 1]},
            {"params": [p for p in self.trained.values() if p.dim() <= 1], "weight_decay": 0.0},
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=model.weight_decay, fused=True)
        # Each piece adds a few rows to one dense gradient, and does not make a table of its own.
        words, self.word_gradient = self.network.get_input_embeddings(), None
        if self.place.type == "cpu" and hasattr(words, "sparse") and words.weight.requires_grad:
            words.sparse, self.word_gradient = True, torch.zeros_like(words.weight)
        self.reseed(seed)

    def step(self, rows: NDArray[np.int64]) -> SupportsFloat:
        if self.word_gradient is not None:
            self.network.get_input_embeddings().weight.grad = self.word_gradient.zero_()
        total = self.add_gradients(self.train_logits, rows, self.labels)
        torch.nn.utils.clip_grad_norm_(self.trained.values(), self.model.clip)
        for group in self.optimiser.param_groups:
            group["lr"] = self._learning_rate()
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.steps += 1
        return self.reported(total)

    def plan_for(self, steps: int) -> None:
        self.all_steps = steps

    def _learning_rate(self) -> float:
        assert self.model.lr
        warmup = math.ceil(self.model.warmup * self.all_steps)
        if self.steps < warmup:
            return self.model.lr * self.steps / warmup
        return self.model.lr * max(self.all_steps - self.steps, 0) / max(self.all_steps - warmup, 1)

    def progress(self) -> Arrays:
        return {**super().progress(), "steps": np.array(self.steps)}

    def load_progress(self, progress: Arrays) -> None:
        progress = dict(progress)
        self.steps = int(progress.pop("steps"))
        super().load_progress(progress)
