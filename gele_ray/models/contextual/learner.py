"""The cross-context paper's recipe: Adam, with a step decay when validation stalls."""

from typing import SupportsFloat

import numpy as np
from numpy.typing import NDArray

from gele_ray.common.hardware import Hardware
from gele_ray.models.contextual.classifier import ContextualClassifier
from gele_ray.models.contextual.memory import limits_within
from gele_ray.models.contextual.settings import Contextual
from gele_ray.models.devices import share_bytes
from gele_ray.models.torch_learner import AdamLearner
from gele_ray.models.training_set import TrainingSet

DECAY_PATIENCE = 3  # epochs without a gain


class ContextualLearner(ContextualClassifier, AdamLearner):
    def __init__(
        self, model: Contextual, train: TrainingSet, seed: int, hardware: Hardware
    ) -> None:
        super().__init__(model, train.task, seed, hardware)
        assert model.lr
        self.use_adam(model.lr, model.weight_decay)
        limits = None
        if self.encoder is not None and self.place.type != "cpu":
            limits = limits_within(share_bytes(hardware), self.network, self.encoder)
        self.train_logits, self.labels = self.logits_of(train.features, limits), train.labels
        self.reseed(seed)  # loading an encoder may have drawn random numbers

    def step(self, rows: NDArray[np.int64]) -> SupportsFloat:
        total = self.add_gradients(self.train_logits, rows, self.labels)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return self.reported(total)

    def after_check(self, checks_without_gain: int) -> None:
        if checks_without_gain and checks_without_gain % DECAY_PATIENCE == 0:
            self.optimiser.param_groups[0]["lr"] *= 1 - self.model.lr_decay
