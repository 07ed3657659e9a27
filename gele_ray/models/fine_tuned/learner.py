"""Trains a network over a tokenizer's ids as transformers' `Trainer` does: AdamW, linear warm-up
and decay, and clipping."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, SupportsFloat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel

from gele_ray.common.hardware import Hardware
from gele_ray.encoders.batching import Rows, batches, budget_for, lengths_of
from gele_ray.encoders.devices import tensor_cores
from gele_ray.encoders.fine_tuning import classifier_logits
from gele_ray.features.featurizer import Features
from gele_ray.models.own_training.learner import OwnLearner
from gele_ray.models.own_training.model import Functions
from gele_ray.models.torch_learner import PieceClassifier, PieceLogits
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import Scores, Task

Build = Callable[[int], Any]  # from the number of classes to the network


class Recipe(NamedTuple):
    lr: float
    warmup: float
    weight_decay: float
    clip: float
    batch_size: int
    max_epochs: int
    precision: str
    functions: Callable[[], Functions]


class FineTunedClassifier(PieceClassifier):
    """Its weights are the parameters that train: with LoRA, only the adapters and the head."""

    network: Any
    scoring_rows = 512
    trains_in_pieces = True

    def __init__(self, build: Build, task: Task, seed: int | None, hardware: Hardware) -> None:
        super().__init__(task, seed, hardware)
        self.network = build(task.classes).to(self.place)

    def reader(self, features: Features) -> Callable[[int], Any]:
        """Returns the function from a text's number to what `logits` takes for it."""
        return features.numbers("ids")

    def lengths(self, texts: Sequence[Any]) -> NDArray[np.int64]:
        return lengths_of(texts)

    def logits(self, texts: Sequence[Any]) -> Tensor:
        """One pass, from lists of ids."""
        return classifier_logits(self.network, texts)

    def logits_of(self, features: Features) -> PieceLogits:
        ids_of, budget = self.reader(features), budget_for("fine-tuning", self.place.type)

        def pieces(rows: Rows) -> Iterator[tuple[Rows, Tensor]]:
            texts = [ids_of(row) for row in rows.tolist()]
            is_cut = self.trains_in_pieces or not self.network.training
            for places in (
                batches(self.lengths(texts), budget) if is_cut else [np.arange(len(rows))]
            ):
                yield places, self.logits([texts[place] for place in places])

        return pieces

    def probabilities(self, features: Features) -> Scores:
        with tensor_cores():
            return super().probabilities(features)

    def stored(self) -> Mapping[str, Tensor]:
        return self.trained()

    def details(self) -> dict[str, Any]:
        trained = sum(parameter.numel() for parameter in self.trained().values())
        return {**super().details(), "trained_parameters": trained}


class FineTunedLearner(FineTunedClassifier, OwnLearner):
    def __init__(
        self, build: Build, recipe: Recipe, train: TrainingSet, seed: int, hardware: Hardware
    ) -> None:
        super().__init__(build, train.task, seed, hardware)
        self.recipe, self.precision = recipe, recipe.precision
        self.train_logits, self.labels = self.logits_of(train.features), train.labels
        own, rows = recipe.functions(), len(train.labels)
        self.prepare(own, recipe.lr, rows, recipe.batch_size, recipe.max_epochs)
        if own.loss:  # which need not be a sum over the texts, as a soft F1 is not
            self.train_logits = _joined(self.train_logits)
        optimised = {p for group in self.optimiser.param_groups for p in group["params"]}
        self.parameters = [p for p in self.trained().values() if p in optimised]
        # Each piece adds a few rows to one dense gradient, and does not make a table of its own.
        encoder = next((m for m in self.network.modules() if isinstance(m, PreTrainedModel)), None)
        self.words, self.word_gradient = None, None
        if encoder is not None and self.place.type == "cpu":
            words = encoder.get_input_embeddings()
            if hasattr(words, "sparse") and words.weight in set(self.parameters):
                words.sparse = True
                self.words, self.word_gradient = words, torch.zeros_like(words.weight)
        self.reseed(seed)

    def use_usual_optimiser(self) -> None:
        # Biases and the scales of norms, which are the vectors, get no weight decay.
        trained, lr, decay = self.trained().values(), self.recipe.lr, self.recipe.weight_decay
        groups: list[dict[str, Any]] = [
            {"params": [p for p in trained if p.dim() > 1]},
            {"params": [p for p in trained if p.dim() <= 1], "weight_decay": 0.0},
        ]
        self.optimiser = torch.optim.AdamW(groups, lr, weight_decay=decay, fused=True)

    def usual_rate(self, peak: float) -> float:
        warmup = math.ceil(self.recipe.warmup * self.all_steps)
        if self.steps < warmup:
            return peak * self.steps / warmup
        return peak * max(self.all_steps - self.steps, 0) / max(self.all_steps - warmup, 1)

    def step(self, rows: Rows) -> SupportsFloat:
        if self.words is not None and self.word_gradient is not None:
            self.words.weight.grad = self.word_gradient.zero_()
        with tensor_cores():
            total = self.add_gradients(self.train_logits, rows, self.labels)
        torch.nn.utils.clip_grad_norm_(self.parameters, self.recipe.clip)
        return self.finish_step(total)


class CrossEncoder(FineTunedClassifier):
    """It takes each pair's ids with their token types, (T, 2)."""

    def reader(self, features: Features) -> Callable[[int], Any]:
        ids, types = features.numbers("ids"), features.numbers("types")
        return lambda pair: np.c_[ids(pair), types(pair)]

    def logits(self, texts: Sequence[Any]) -> Tensor:
        return classifier_logits(self.network, *zip(*(pair.T for pair in texts), strict=True))


class CrossEncoderLearner(CrossEncoder, FineTunedLearner):
    pass


def _joined(logits_of: PieceLogits) -> PieceLogits:
    """Makes one piece of a batch's pieces, after each has had its own pass."""

    def whole(rows: Rows) -> Iterator[tuple[Rows, Tensor]]:
        places, logits = zip(*logits_of(rows), strict=True)
        yield np.concatenate(places), torch.cat(logits)

    return whole
