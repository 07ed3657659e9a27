"""The cross-context paper's recipe: Adam, with a step decay when validation stalls."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import nn

from gele_ray.data.features import Features
from gele_ray.hardware import Hardware
from gele_ray.models.contextual.heads import Head
from gele_ray.models.contextual.inputs import Cached, Inputs, Live
from gele_ray.models.contextual.settings import Contextual
from gele_ray.models.contract import Arrays, TrainingSet
from gele_ray.models.torch_learner import TorchLearner, to_arrays

DECAY_PATIENCE = 3  # epochs without a gain
SCORING_ROWS = 128


class ContextualLearner(TorchLearner):
    def __init__(
        self, model: Contextual, train: TrainingSet, seed: int, hardware: Hardware
    ) -> None:
        super().__init__(seed, hardware)
        assert model.lr
        self.model, self.labels = model, train.labels
        self.head = Head(model, model.spec().shape(), train.classes)
        self.encoder = model.spec().load() if model.fine_tune else None
        parts: dict[str, nn.Module] = {"head": self.head}
        if self.encoder is not None:
            parts["encoder"] = self.encoder
            if self.place.type == "cuda":  # to fit a small share of the card
                self.encoder.checkpoint_activations()
        self.network = nn.ModuleDict(parts).to(self.place)
        self.optimiser = torch.optim.Adam(
            self.network.parameters(), model.lr, weight_decay=model.weight_decay, fused=True
        )
        self.train_inputs = self._inputs(train.features)
        self.reseed(seed)  # loading an encoder may have drawn random numbers

    def _inputs(self, features: Features) -> Inputs:
        if self.encoder is not None:
            return Live(features, self.encoder)
        column = "states" if self.head.recurrent else "pooled"
        return Cached(features, column, self.model.spec().shape())

    def step(self, rows: NDArray[np.int64]) -> float:
        self.network.train()
        total = 0.0
        for places, states, lengths in self.train_inputs.pieces(rows):
            labels = torch.from_numpy(self.labels[rows[places]]).to(self.place)
            logits = self.head(states.to(self.place), lengths)
            loss = F.cross_entropy(logits, labels, reduction="sum")
            torch.autograd.backward(loss / len(rows))
            total += loss.item()
        self.optimiser.step()
        self.optimiser.zero_grad()
        return total

    def after_check(self, checks_without_gain: int) -> None:
        if checks_without_gain and checks_without_gain % DECAY_PATIENCE == 0:
            self.optimiser.param_groups[0]["lr"] *= 1 - self.model.lr_decay

    @torch.no_grad()
    def probabilities(self, features: Features) -> NDArray[np.float32]:
        self.network.eval()
        inputs = self._inputs(features)
        found = np.empty((len(features), self.head.output.out_features), dtype=np.float32)
        for first in range(0, len(features), SCORING_ROWS):
            rows = np.arange(first, min(first + SCORING_ROWS, len(features)))
            for places, states, lengths in inputs.pieces(rows):
                logits = self.head(states.to(self.place), lengths)
                found[rows[places]] = logits.softmax(dim=1).cpu().numpy()
        return found

    def details(self) -> dict[str, Any]:
        assert self.model.pinned
        files = [self.model.pinned.folder / name for name in self.model.pinned.names]
        return {
            **super().details(),
            "head_bytes": sum(parameter.nbytes for parameter in self.head.parameters()),
            "encoder_bytes": sum(path.stat().st_size for path in files),
        }

    def progress(self) -> Arrays:
        moments = self.optimiser.state_dict()["state"]
        named = {f"{i}.{name}": value for i, own in moments.items() for name, value in own.items()}
        return {**to_arrays(named), "lr": np.array(self.optimiser.param_groups[0]["lr"])}

    def load_progress(self, progress: Arrays) -> None:
        saved = self.optimiser.state_dict()
        saved["param_groups"][0]["lr"] = float(progress["lr"])
        for key in progress.keys() - {"lr"}:
            number, name = key.split(".")
            saved["state"].setdefault(int(number), {})[name] = torch.tensor(progress[key])
        self.optimiser.load_state_dict(saved)
