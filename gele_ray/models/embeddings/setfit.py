"""SetFit: a sentence encoder that is tuned on pairs of texts, under logistic regression."""

from dataclasses import replace
from typing import Any, SupportsFloat

import numpy as np
import torch
import torch.nn.functional as F
from sentence_transformers.util import batch_to_device
from torch import Tensor

from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Features
from gele_ray.models.classifier import Arrays
from gele_ray.models.devices import upload
from gele_ray.models.embeddings.classifiers import LogisticClassifier
from gele_ray.models.embeddings.encoding import encode, prepared, token_counts
from gele_ray.models.embeddings.library import new_encoder, transformers_in
from gele_ray.models.embeddings.settings import SetFit
from gele_ray.models.embeddings.vectors import vector_table
from gele_ray.models.pieces import pieces
from gele_ray.models.torch_learner import AdamLearner, Rows, TorchClassifier, copy_into, to_arrays
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import Scores, Targets, Task

HEAD = "head."
CLIP = 1.0


class SetFitClassifier(TorchClassifier):
    """Its weights are the head's, and those of the encoder that train."""

    network: Any

    def __init__(self, model: SetFit, task: Task, seed: int | None, hardware: Hardware) -> None:
        super().__init__(task, seed, hardware)
        assert model.pinned
        self.model, self.prefix = model, model.prefix or ""
        self.network = new_encoder(model.pinned.folder).to(self.place)
        # A few texts reach few words, and updating the whole table would be most of a step.
        for module in transformers_in(self.network):
            module.auto_model.get_input_embeddings().requires_grad_(False)
        self.trained = {name: p for name, p in self.network.named_parameters() if p.requires_grad}
        self.head = LogisticClassifier(task, C=model.C, class_weight=model.class_weight)

    def vectors(self, features: Features) -> Features:
        texts = features.values("text", np.arange(len(features)))
        found = encode(self.network, texts, self.prefix, self.model.max_length)
        return Features.of_table(vector_table(found))

    def probabilities(self, features: Features) -> Scores:
        return self.head.probabilities(self.vectors(features))

    def weights(self) -> Arrays:
        head = {HEAD + name: array for name, array in self.head.weights().items()}
        return to_arrays(self.trained) | head

    def load_weights(self, weights: Arrays) -> None:
        copy_into(self.trained, weights)
        names = [name for name in weights if name.startswith(HEAD)]
        self.head.load_weights({name.removeprefix(HEAD): weights[name] for name in names})


class SetFitLearner(SetFitClassifier, AdamLearner):
    """Gives each text of a batch a partner of its class, and learns from all pairs among them.

    The loss is SetFit's: a pair's cosine should be 1 within a class and 0 across classes, and both
    kinds count equally. Using every pair in a batch encodes a text once for many pairs.
    """

    def __init__(self, model: SetFit, train: TrainingSet, seed: int, hardware: Hardware) -> None:
        super().__init__(model, train.task, seed, hardware)
        self.train = train
        self.optimiser = torch.optim.AdamW(self.trained.values(), model.lr, fused=True)
        self.reseed(seed)

    def step(self, rows: Rows) -> SupportsFloat:
        labels = self.train.labels
        partners = [_partner(labels, row) for row in rows.tolist()]
        batch, vectors = self._encoded(np.r_[rows, partners])
        alike = upload(_share_a_label(labels[batch], labels[batch]), self.place)  # (texts, texts)
        errors = (vectors @ vectors.T - alike.float()) ** 2
        others = ~torch.eye(len(batch), dtype=torch.bool, device=self.place)
        within, across = (
            (errors * pairs).sum() / pairs.sum().clamp(min=1)
            for pairs in (alike & others, ~alike & others)
        )
        torch.autograd.backward(loss := (within + across) / 2)
        torch.nn.utils.clip_grad_norm_(self.trained.values(), CLIP)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return self.reported(loss.detach() * len(rows))

    def before_check(self) -> None:
        self.head.fit(replace(self.train, features=self.vectors(self.train.features)))

    def _encoded(self, rows: Rows) -> tuple[Rows, Tensor]:
        """Returns the rows in order of length, and their vectors at unit length."""
        given = self.train.features.values("text", rows)
        texts = prepared(self.network, given, self.prefix, self.model.max_length)
        lengths = token_counts(self.network, texts, self.prefix)
        groups, parts = pieces(lengths, "cpu" if self.place.type == "cpu" else "cuda"), []
        self.network.train()
        for places in groups:
            inputs = self.network.preprocess([texts[place] for place in places], prompt=self.prefix)
            parts.append(self.network(batch_to_device(inputs, self.place))["sentence_embedding"])
        return rows[np.concatenate(groups)], F.normalize(torch.cat(parts))


def _share_a_label(first: Targets, second: Targets) -> Targets:
    """(first, second). Two texts without any label are alike too."""
    if first.ndim == 1:
        return np.asarray(first[:, None] == second)
    unlabelled = np.outer(~first.any(axis=1), ~second.any(axis=1))
    return np.asarray((first @ second.T) | unlabelled)


def _partner(labels: Targets, row: int) -> int:
    """Draws another text that shares a label with this one; itself, if there is none."""
    alike = np.flatnonzero(_share_a_label(labels[[row]], labels))
    return int(np.random.choice(alike[alike != row])) if len(alike) > 1 else row
