"""Tunes a sentence encoder's top layers, under a head that starts as the frozen encoder's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gele_ray.common.hardware import Hardware
from gele_ray.encoders.batching import lengths_of
from gele_ray.encoders.outputs import Output
from gele_ray.encoders.top_layers import TopLayers
from gele_ray.features.featurizer import Features
from gele_ray.models.embeddings.classifiers import LogisticClassifier
from gele_ray.models.fine_tuned.learner import Build, FineTunedClassifier, FineTunedLearner, Recipe
from gele_ray.models.torch_learner import copy_into
from gele_ray.models.training_set import TrainingSet

HEAD_LR = 1e-3


class TopLayersClassifier(FineTunedClassifier):
    network: TopLayers

    @property
    def column(self) -> str:
        return Output("states", self.network.frozen).name

    def logits(self, texts: Sequence[Any]) -> Tensor:
        return self.network.logits_of_states(texts)

    def lengths(self, texts: Sequence[Any]) -> NDArray[np.int64]:
        return lengths_of(texts) // self.network.width

    def stored(self) -> Mapping[str, Tensor]:
        return self.trained() | dict(self.network.head.named_buffers("head"))

    def text_vectors(self, features: Features) -> NDArray[np.float32]:
        return np.asarray(features.matrix("vector") - self.network.head.centre.cpu().numpy())


class TopLayersLearner(TopLayersClassifier, FineTunedLearner):
    def __init__(
        self,
        build: Build,
        recipe: Recipe,
        frozen_head: LogisticClassifier,
        train: TrainingSet,
        seed: int,
        hardware: Hardware,
    ) -> None:
        super().__init__(build, recipe, train.weighted(frozen_head.class_weight), seed, hardware)
        frozen_head.fit(train)
        arrays = frozen_head.weights()
        arrays |= {"weight": arrays["coefficients"].T, "bias": arrays["intercepts"]}
        copy_into(self.network.head.state_dict(), arrays)
        on_a_gpu = self.place.type == "cuda" and torch.cuda.is_bf16_supported(False)
        if on_a_gpu or (self.place.type == "cpu" and hardware.gains_from_bf16(self.network.width)):
            self.precision = "bf16"

    def use_usual_optimiser(self) -> None:
        head = list(self.network.head.parameters())
        layers = [p for p in self.network.network.parameters() if p.requires_grad]
        groups: list[dict[str, Any]] = [{"params": layers}, {"params": head, "lr": HEAD_LR}]
        lr, decay = self.recipe.lr, self.recipe.weight_decay
        self.optimiser = torch.optim.AdamW(groups, lr, weight_decay=decay, fused=True)
