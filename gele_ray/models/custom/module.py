"""Trains a user's torch module on word ids, with Adam."""

import inspect
from typing import Any, SupportsFloat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.features.vocabulary import Vocabulary, WordIds
from gele_ray.models.custom.settings import CustomModule, with_tuples
from gele_ray.models.devices import upload
from gele_ray.models.torch_learner import AdamLearner, WordClassifier
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import Task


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
        module, self.classes, self.title = model.code.load(), task.classes, model.code.title
        wanted = list(inspect.signature(module).parameters.values())[2:]
        settings = model.settings()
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
        self.network = module(len(vocabulary), task.classes, **arguments).to(self.place)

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
