"""What the PyTorch models share."""

import random
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, SupportsFloat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.common.hardware import Hardware
from gele_ray.encoders.batching import Rows
from gele_ray.encoders.devices import claim_device, release_frozen_encoders, upload
from gele_ray.features.featurizer import Features
from gele_ray.features.vocabulary import Vocabulary, WordIds
from gele_ray.models.classifier import Arrays, Classifier, Learner
from gele_ray.task.tasks import Scores, Targets, Task

# From a batch's rows to each piece's places among them, and its logits, computed as it is taken.
PieceLogits = Callable[[Rows], Iterator[tuple[Rows, Tensor]]]


def to_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: tensor.detach().to("cpu", copy=True).numpy() for name, tensor in tensors.items()}


def copy_into(tensors: Mapping[str, Tensor], arrays: Arrays) -> None:
    with torch.no_grad():
        for name, tensor in tensors.items():
            tensor.copy_(torch.tensor(arrays[name]))


class TorchClassifier(Classifier):
    network: nn.Module

    def __init__(self, task: Task, seed: int | None, hardware: Hardware) -> None:
        """The seed is None where weights will be loaded: the caller's own must not be reset."""
        release_frozen_encoders()
        self.task, self.place = task, claim_device(hardware)
        on_gpu = self.place.type == "cuda"
        self.device = torch.cuda.get_device_name(self.place) if on_gpu else "cpu"
        if seed is not None:
            self.reseed(seed)

    def reseed(self, seed: int) -> None:
        for set_seed in (torch.manual_seed, np.random.seed, random.seed):  # a user's may use any
            set_seed(seed)

    def stored(self) -> Mapping[str, Tensor]:
        """The tensors that make up its weights."""
        return self.network.state_dict()

    def trained(self) -> dict[str, Tensor]:
        return {name: p for name, p in self.network.named_parameters() if p.requires_grad}

    def loss_of(self, logits: Tensor, labels: Tensor, reduction: str = "sum") -> Tensor:
        return self.task.loss(logits, labels, reduction)

    def weights(self) -> Arrays:
        return to_arrays(self.stored())

    def load_weights(self, weights: Arrays) -> None:
        copy_into(self.stored(), weights)

    def details(self) -> dict[str, Any]:
        parameters = list(self.network.parameters())
        return {
            "parameters": sum(parameter.numel() for parameter in parameters),
            "model_bytes": sum(parameter.nbytes for parameter in parameters),
        }


class WordClassifier(TorchClassifier):
    """A network over the ids of its own vocabulary."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        max_length: int,
        batch_size: int,
        task: Task,
        seed: int | None,
        hardware: Hardware,
    ) -> None:
        super().__init__(task, seed, hardware)
        self.vocabulary, self.max_length, self.batch_size = vocabulary, max_length, batch_size

    @abstractmethod
    def logits(self, texts: WordIds, rows: NDArray[np.int64]) -> Tensor: ...

    def encoded(self, features: Features) -> WordIds:
        return self.vocabulary.encode(features, self.max_length)

    @torch.no_grad()
    def probabilities(self, features: Features) -> NDArray[np.float32]:
        texts, rows = self.encoded(features), np.arange(len(features))
        self.network.eval()
        batches = np.split(rows, range(self.batch_size, len(rows), self.batch_size))
        return self.task.probabilities(torch.cat([self.logits(texts, batch) for batch in batches]))

    def weights(self) -> Arrays:
        return {**super().weights(), "vocabulary": self.vocabulary.to_array()}

    def details(self) -> dict[str, Any]:
        return {**super().details(), "vocabulary": len(self.vocabulary)}


class PieceClassifier(TorchClassifier):
    """A network on a pretrained encoder, which takes each batch in pieces of like length."""

    scoring_rows: ClassVar[int]
    precision = "float32"  # of training

    @abstractmethod
    def logits_of(self, features: Features) -> PieceLogits: ...

    @torch.no_grad()
    def probabilities(self, features: Features) -> Scores:
        self.network.eval()
        logits_of, rows = self.logits_of(features), np.arange(len(features))
        found = np.empty((len(rows), self.task.classes), dtype=np.float32)
        for first in range(0, len(rows), self.scoring_rows):
            for piece, logits in self._pieces(logits_of, rows[first : first + self.scoring_rows]):
                found[piece] = self.task.probabilities(logits)
        return found

    def add_gradients(self, logits_of: PieceLogits, rows: Rows, labels: Targets) -> Tensor:
        """Backpropagates a batch's mean loss piece by piece, and returns its summed loss."""
        self.network.train()
        total = torch.zeros((), dtype=torch.float64, device=self.place)
        for piece, logits in self._pieces(logits_of, rows):
            loss = self.loss_of(logits, upload(labels[piece], self.place))
            torch.autograd.backward(loss / len(rows))
            total += loss.detach()
        return total

    def _pieces(self, logits_of: PieceLogits, rows: Rows) -> Iterator[tuple[Rows, Tensor]]:
        """Yields each piece's rows and logits. Only the forward pass is in its `precision`."""
        pieces, is_halved = logits_of(rows), self.network.training and self.precision == "bf16"
        while True:
            with torch.autocast(self.place.type, torch.bfloat16, is_halved):
                if (piece := next(pieces, None)) is None:
                    return
            places, logits = piece
            yield rows[places], logits.float()


class AdamLearner(TorchClassifier, Learner):
    """A learner whose checkpoints hold Adam's moments."""

    optimiser: torch.optim.Optimizer

    def use_adam(self, lr: float, weight_decay: float) -> None:
        parameters = self.network.parameters()
        self.optimiser = torch.optim.Adam(parameters, lr, weight_decay=weight_decay, fused=True)

    def finish_step(self, loss: Tensor) -> SupportsFloat:
        """Applies the gradients. The loss stays on a GPU, as reading it would wait for that."""
        self.optimiser.step()
        self.optimiser.zero_grad()
        return loss.item() if self.place.type == "cpu" else loss

    def progress(self) -> Arrays:
        moments = self.optimiser.state_dict()["state"]
        named = {
            f"{i}.{name}": value for i, state in moments.items() for name, value in state.items()
        }
        return {**to_arrays(named), "lr": np.array(self.optimiser.param_groups[0]["lr"])}

    def load_progress(self, progress: Arrays) -> None:
        saved = self.optimiser.state_dict()
        saved["param_groups"][0]["lr"] = float(progress["lr"])
        for key in progress.keys() - {"lr"}:
            number, name = key.split(".")
            saved["state"].setdefault(int(number), {})[name] = torch.tensor(progress[key])
        self.optimiser.load_state_dict(saved)
