"""GELE's training recipe."""

from typing import Any, SupportsFloat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.common.hardware import Hardware
from gele_ray.features.pretrained import Pinned
from gele_ray.features.vocabulary import Vocabulary
from gele_ray.models.batches import shuffled_batches
from gele_ray.models.classifier import Arrays, Learner
from gele_ray.models.gele.adadelta import Adadelta
from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.classifier import GeleClassifier
from gele_ray.models.gele.network import GeleNetwork
from gele_ray.models.gele.resident.stepper import Stepper
from gele_ray.models.gele.settings import Gele
from gele_ray.models.gele.vectors import vectors_for
from gele_ray.models.torch_learner import copy_into, to_arrays
from gele_ray.models.training_set import TrainingSet

NORM_BATCHES = 8


def new_optimiser(network: GeleNetwork) -> Adadelta:
    model = network.model
    return Adadelta(network, model.lr, model.clip, model.weight_decay or 0.0)


def train_step(network: GeleNetwork, optimiser: Adadelta, batch: Batch, labels: Tensor) -> float:
    # Summed: with a mean, AdaDelta's epsilon swamps the gradients of the models without batch
    # norm, and short runs show a gain for GELE that is not there.
    loss = network.task.loss(network(batch), labels)
    torch.autograd.backward(loss)
    optimiser.step()
    return loss.item()


class GeleLearner(GeleClassifier, Learner):
    def __init__(self, model: Gele, train: TrainingSet, seed: int, hardware: Hardware) -> None:
        assert model.vocabulary
        vocabulary = Vocabulary.fit(train.features, model.vocabulary)
        super().__init__(model, vocabulary, train.task, seed, hardware)
        self.texts, self.labels = vocabulary.encode(train.features, self.max_length), train.labels
        self.coverage = self._load_vectors(model.pinned, model.d) if model.pinned else {}
        self.optimiser = new_optimiser(self.network)
        self.resident = None
        if (self.place.type != "cpu" and not model.has_own_encoder) or model.precision == "bf16":
            self.resident = Stepper(
                self.network, self.optimiser, self.texts, self.labels, hardware.cuda_graphs
            )

    def _load_vectors(self, pinned: Pinned, width: int) -> dict[str, float]:
        """Returns the shares of the vocabulary, and of the training text, that got a vector."""
        ids, vectors = vectors_for(self.vocabulary, pinned, width)
        self.network.embedding.weight.data[torch.tensor(ids)] = torch.tensor(vectors).to(self.place)
        covered = np.zeros(len(self.vocabulary), dtype=bool)
        covered[ids] = True
        return {
            "vector_coverage_words": len(ids) / len(self.vocabulary.words),
            "vector_coverage_tokens": float(covered[self.texts.ids].mean()),
        }

    def step(self, rows: NDArray[np.int64]) -> SupportsFloat:
        if self.resident:
            return self.resident.step(rows)
        batch = Batch(self.texts, rows, self.place)
        return train_step(
            self.network.train(), self.optimiser, batch, batch.tensor(self.labels[rows])
        )

    @torch.no_grad()
    def before_check(self) -> None:
        """Batch norm's running statistics lag far behind the weights, so measure them afresh."""
        norms = [layer for layer in self.network.modules() if isinstance(layer, nn.BatchNorm1d)]
        if not norms:
            return
        self.network.eval()
        batches = shuffled_batches(len(self.labels), self.batch_size, seed=0, epoch=0)
        for seen, rows in enumerate(batches[:NORM_BATCHES], start=1):
            for norm in norms:
                if seen == 1:
                    norm.reset_running_stats()
                norm.train().momentum = 1 / seen  # a plain average
            self.network(Batch(self.texts, rows, self.place))

    def details(self) -> dict[str, Any]:
        return {**super().details(), **self.coverage}

    def progress(self) -> Arrays:
        return to_arrays(self.optimiser.state())

    def load_progress(self, progress: Arrays) -> None:
        copy_into(self.optimiser.state(), progress)
