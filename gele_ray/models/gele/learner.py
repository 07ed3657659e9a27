"""GELE's training recipe."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.data.features import Features
from gele_ray.data.vocabulary import Vocabulary
from gele_ray.hardware import Hardware
from gele_ray.models.contract import Arrays, TrainingSet
from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.network import GeleNetwork
from gele_ray.models.gele.settings import Gele
from gele_ray.models.gele.vectors import vectors_for
from gele_ray.models.pretrained import Pinned
from gele_ray.models.torch_learner import TorchLearner, copy_into, to_arrays
from gele_ray.training.adadelta import Adadelta
from gele_ray.training.batches import shuffled_batches

NORM_BATCHES = 8


def new_optimiser(network: GeleNetwork) -> Adadelta:
    model = network.model
    return Adadelta(network, model.lr, model.clip, model.weight_decay or 0.0)


def train_step(network: GeleNetwork, optimiser: Adadelta, batch: Batch, labels: Tensor) -> float:
    # Summed: with a mean, AdaDelta's epsilon swamps the gradients of the models without batch
    # norm, and short runs show a gain for GELE that is not there.
    loss = F.cross_entropy(network(batch), labels, reduction="sum")
    torch.autograd.backward(loss)
    optimiser.step()
    return loss.item()


class GeleLearner(TorchLearner):
    network: GeleNetwork

    def __init__(self, model: Gele, train: TrainingSet, seed: int, hardware: Hardware) -> None:
        super().__init__(seed, hardware)
        assert model.vocabulary and model.max_length and model.batch_size
        self.max_length, self.batch_size = model.max_length, model.batch_size
        self.vocabulary = Vocabulary.fit(train.features, model.vocabulary)
        self.texts = self.vocabulary.encode(train.features, self.max_length)
        self.labels = train.labels
        self.network = GeleNetwork(model, len(self.vocabulary), train.classes)
        self.coverage = self._load_vectors(model.pinned, model.d) if model.pinned else {}
        self.optimiser = new_optimiser(self.network.to(self.place))

    def _load_vectors(self, pinned: Pinned, width: int) -> dict[str, float]:
        """Returns the shares of the vocabulary, and of the training text, that got a vector."""
        ids, vectors = vectors_for(self.vocabulary, pinned, width)
        self.network.embedding.weight.data[torch.tensor(ids)] = torch.tensor(vectors)
        covered = np.zeros(len(self.vocabulary), dtype=bool)
        covered[ids] = True
        return {
            "vector_coverage_words": len(ids) / len(self.vocabulary.words),
            "vector_coverage_tokens": float(covered[self.texts.ids].mean()),
        }

    def step(self, rows: NDArray[np.int64]) -> float:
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

    @torch.no_grad()
    def probabilities(self, features: Features) -> NDArray[np.float32]:
        texts = self.vocabulary.encode(features, self.max_length)
        self.network.eval()
        rows = np.arange(len(features))
        logits = [
            self.network(Batch(texts, rows[first : first + self.batch_size], self.place))
            for first in range(0, len(rows), self.batch_size)
        ]
        return torch.cat(logits).softmax(dim=1).cpu().numpy()

    def weights(self) -> Arrays:
        return {**super().weights(), "vocabulary": self.vocabulary.to_array()}

    def details(self) -> dict[str, Any]:
        return {**super().details(), "vocabulary": len(self.vocabulary), **self.coverage}

    def progress(self) -> Arrays:
        return to_arrays(self.optimiser.state())

    def load_progress(self, progress: Arrays) -> None:
        copy_into(self.optimiser.state(), progress)
