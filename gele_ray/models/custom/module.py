"""Trains a user's torch module on word ids, with Adam."""

import inspect
from functools import partial
from typing import Any, SupportsFloat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.features.vocabulary import Vocabulary, WordIds
from gele_ray.models.custom.hub_code import may_load_weights, names_hub_library
from gele_ray.models.custom.settings import CustomModule, with_tuples
from gele_ray.models.custom.word_tables import has_only_own_tables, refuse_foreign_tables
from gele_ray.models.devices import upload
from gele_ray.models.torch_learner import AdamLearner, WordClassifier
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import Task


def new_module(model: CustomModule, classes: int, words: int) -> nn.Module:
    module, settings = model.code.load(), model.settings()
    wanted = list(inspect.signature(module).parameters.values())[2:]
    # One of our settings, such as max_length, is passed too if the module asks for it.
    arguments: dict[str, Any] = {
        parameter.name: with_tuples(settings[parameter.name])
        for parameter in wanted
        if parameter.name in settings
        and (
            parameter.name in model.changed
            or parameter.name not in model.written
            or parameter.default is parameter.empty
        )
    }
    network: nn.Module = module(words, classes, **arguments)
    return network


def check_word_tables(model: CustomModule, classes: int = 2, words: int | None = None) -> None:
    build, uses_hub = partial(new_module, model, classes), names_hub_library(model.code)
    refuse_foreign_tables(build, model.code.title, uses_hub, model.max_length, words)


class ModuleClassifier(WordClassifier):
    def __init__(
        self,
        model: CustomModule,
        vocabulary: Vocabulary,
        task: Task,
        seed: int | None,
        hardware: Hardware,
    ) -> None:
        assert model.max_length
        super().__init__(vocabulary, model.max_length, model.batch_size, task, seed, hardware)
        self.classes, self.title = task.classes, model.code.title
        self.network = new_module(model, task.classes, len(vocabulary)).to(self.place)

    def logits(self, texts: WordIds, rows: NDArray[np.int64]) -> Tensor:
        lengths = texts.lengths(rows)
        real = np.arange(lengths.max()) < lengths[:, None]
        ids = texts.ids.take(texts.offsets[rows, None] + np.arange(lengths.max()), mode="clip")
        logits: Tensor = self.network(upload((ids * real).astype(np.int64), self.place))
        if getattr(logits, "shape", None) != (len(rows), self.classes):
            raise InputError(
                f"{self.title}.forward must return logits of shape {(len(rows), self.classes)}, "
                f"(texts, classes), not {getattr(logits, 'shape', type(logits).__name__)}."
            )
        return logits


class ModuleLearner(ModuleClassifier, AdamLearner):
    def __init__(
        self, model: CustomModule, train: TrainingSet, seed: int, hardware: Hardware
    ) -> None:
        assert model.vocabulary
        vocabulary = Vocabulary.fit(train.features, model.vocabulary)
        super().__init__(model, vocabulary, train.task, seed, hardware)
        if may_load_weights(model.code) or not has_only_own_tables(self.network, len(vocabulary)):
            check_word_tables(model, self.classes, len(vocabulary))
        self.texts, self.labels = vocabulary.encode(train.features, self.max_length), train.labels
        self.use_adam(model.lr, model.weight_decay)

    def step(self, rows: NDArray[np.int64]) -> SupportsFloat:
        self.network.train()
        labels = upload(self.labels[rows], self.place)
        loss = self.task.loss(self.logits(self.texts, rows), labels, reduction="mean")
        torch.autograd.backward(loss)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return self.reported(loss.detach().double() * len(rows))
