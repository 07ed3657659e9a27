"""Tunes a sentence encoder's top layers, under a head that starts as the frozen encoder's."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gele_ray.common.hardware import Hardware
from gele_ray.encoders.batching import batches, budget_for, lengths_of
from gele_ray.encoders.outputs import Output
from gele_ray.encoders.top_layers import Pair, TopLayers, TopLayersOfPairs
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import Arrays
from gele_ray.models.embeddings.classifiers import LogisticClassifier
from gele_ray.models.fine_tuned.learner import Build, FineTunedClassifier, FineTunedLearner, Recipe
from gele_ray.models.torch_learner import copy_into
from gele_ray.models.training_set import TrainingSet

HEAD_LR, MARKS_LR = 1e-3, 1e-2
FROZEN = "frozen."
# The frozen head has seen the training pairs, so all of its logits would leave little to learn.
FROZEN_WEIGHT = 0.5
SCALING_PAIRS = 64


class TopLayersClassifier(FineTunedClassifier):
    network: TopLayers

    def reader(self, features: Features) -> Callable[[int], Any]:
        return features.numbers(Output("states", self.network.frozen).name)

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
        frozen_head.fit(train)
        self.frozen_head = frozen_head
        super().__init__(build, recipe, train.weighted(frozen_head.class_weight), seed, hardware)
        self.start_head(train.features)
        on_a_gpu = self.place.type == "cuda" and torch.cuda.is_bf16_supported(False)
        if on_a_gpu or (self.place.type == "cpu" and hardware.gains_from_bf16(self.network.width)):
            self.precision = "bf16"

    def start_head(self, train: Features) -> None:
        arrays = self.frozen_head.weights()
        arrays |= {"weight": arrays["coefficients"].T, "bias": arrays["intercepts"]}
        copy_into(self.network.head.state_dict(), arrays)

    def use_usual_optimiser(self) -> None:
        head = list(self.network.head.parameters())
        layers = [p for p in self.network.network.parameters() if p.requires_grad]
        groups: list[dict[str, Any]] = [{"params": layers}, {"params": head, "lr": HEAD_LR}]
        lr, decay = self.recipe.lr, self.recipe.weight_decay
        self.optimiser = torch.optim.AdamW(groups, lr, weight_decay=decay, fused=True)


class PairClassifier(TopLayersClassifier):
    """Its network adds to the logits of the frozen head, which reads the sides' own vectors."""

    network: TopLayersOfPairs
    frozen_head: LogisticClassifier

    def reader(self, features: Features) -> Callable[[int], Any]:
        states, head = super().reader(features.sides), self.frozen_head
        starts, width = FROZEN_WEIGHT * head.margins(head.inputs(features)), self.network.width

        def pair(row: int) -> Pair:
            first, second = (states(2 * row + side).reshape(-1, width) for side in (0, 1))
            return Pair(first, second, starts[row])

        return pair

    def lengths(self, texts: Sequence[Any]) -> NDArray[np.int64]:
        both = np.array([len(pair.first) + len(pair.second) for pair in texts])
        return both.clip(max=self.network.max_length)

    def text_vectors(self, features: Features) -> Any:
        return self.frozen_head.text_vectors(features)

    def weights(self) -> Arrays:
        frozen = {FROZEN + name: array for name, array in self.frozen_head.weights().items()}
        return super().weights() | frozen

    def load_weights(self, weights: Arrays) -> None:
        super().load_weights(weights)
        own = {n.removeprefix(FROZEN): a for n, a in weights.items() if n.startswith(FROZEN)}
        self.frozen_head = LogisticClassifier(self.task, 1.0, None).loaded(own)


class PairLearner(PairClassifier, TopLayersLearner):
    @torch.no_grad()
    def start_head(self, train: Features) -> None:
        """Its weights stay at 0, and its inputs are scaled to a variance of 1."""
        rows = np.random.RandomState(0).permutation(len(train))[:SCALING_PAIRS]
        pairs = list(map(self.reader(train.take(rows)), range(len(rows))))
        groups = batches(self.lengths(pairs), budget_for("fine-tuning", self.place.type))
        pooled = torch.cat([self.network.pooled([pairs[i] for i in group]) for group in groups])
        self.network.head.centre.copy_(pooled.mean(dim=0))
        self.network.head.scale.copy_(pooled.var(dim=0).mean().sqrt().clamp(min=1e-3))

    def use_usual_optimiser(self) -> None:
        super().use_usual_optimiser()
        self.optimiser.add_param_group({"params": [self.network.marks], "lr": MARKS_LR})
