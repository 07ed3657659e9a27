"""SetFit: a sentence encoder that is tuned on pairs of texts, under logistic regression."""

from collections.abc import Mapping
from dataclasses import replace
from typing import SupportsFloat

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from torch import Tensor

from gele_ray.common.hardware import Hardware
from gele_ray.encoders.batching import Rows
from gele_ray.encoders.devices import tensor_cores, upload
from gele_ray.encoders.outputs import VECTOR
from gele_ray.encoders.sentence_network import SentenceNetwork, new_encoder, transformers_in
from gele_ray.encoders.sentences import SentenceVectors
from gele_ray.features.featurizer import Features, matrix_column
from gele_ray.models.classifier import Arrays
from gele_ray.models.embeddings.classifiers import LogisticClassifier
from gele_ray.models.torch_learner import AdamLearner, TorchClassifier
from gele_ray.models.training_set import TrainingSet
from gele_ray.task.tasks import Scores, Targets

HEAD = "head."
CLIP = 1.0


class SetFitClassifier(TorchClassifier):
    """Its weights are the head's, and those of the encoder that train."""

    def __init__(
        self, start: SentenceVectors, head: LogisticClassifier, seed: int | None, hardware: Hardware
    ) -> None:
        super().__init__(head.task, seed, hardware)
        self.head, self.network = head, new_encoder(start.pinned.folder).to(self.place)
        self.encoder = SentenceNetwork(self.network, start.prefix, start.max_length)
        # A few texts reach few words, and updating the whole table would be most of a step.
        for module in transformers_in(self.network):
            module.auto_model.get_input_embeddings().requires_grad_(False)

    def vectors(self, features: Features) -> Features:
        found = self.encoder.encode(features.values("text"), [VECTOR])[VECTOR]
        return Features.of_table(pa.table({VECTOR.name: matrix_column(found)}))

    def probabilities(self, features: Features) -> Scores:
        return self.head.probabilities(self.vectors(features))

    def stored(self) -> Mapping[str, Tensor]:
        return self.trained()

    def weights(self) -> Arrays:
        head = {HEAD + name: array for name, array in self.head.weights().items()}
        return super().weights() | head

    def load_weights(self, weights: Arrays) -> None:
        super().load_weights(weights)
        names = [name for name in weights if name.startswith(HEAD)]
        self.head.load_weights({name.removeprefix(HEAD): weights[name] for name in names})


class SetFitLearner(SetFitClassifier, AdamLearner):
    """Gives each text of a batch a partner of its class, and learns from all pairs among them.

    The loss is SetFit's: a pair's cosine should be 1 within a class and 0 across classes, and both
    kinds count equally. Using every pair in a batch encodes a text once for many pairs.
    """

    def __init__(
        self,
        start: SentenceVectors,
        head: LogisticClassifier,
        lr: float,
        train: TrainingSet,
        seed: int,
        hardware: Hardware,
    ) -> None:
        super().__init__(start, head, seed, hardware)
        self.train, self.parameters = train, list(self.trained().values())
        self.optimiser = torch.optim.AdamW(self.parameters, lr, fused=True)
        self.reseed(seed)

    @tensor_cores()
    def step(self, rows: Rows) -> SupportsFloat:
        labels = self.train.labels
        batch = np.r_[rows, [_partner(labels, row) for row in rows.tolist()]]
        order, vectors = self.encoder.encode_for_training(self.train.features.values("text", batch))
        batch, vectors = batch[order], F.normalize(vectors)
        alike = upload(_share_a_label(labels[batch], labels[batch]), self.place)  # (texts, texts)
        errors = (vectors @ vectors.T - alike.float()) ** 2
        others = ~torch.eye(len(batch), dtype=torch.bool, device=self.place)
        within, across = (
            (errors * pairs).sum() / pairs.sum().clamp(min=1)
            for pairs in (alike & others, ~alike & others)
        )
        torch.autograd.backward(loss := (within + across) / 2)
        torch.nn.utils.clip_grad_norm_(self.parameters, CLIP)
        return self.finish_step(loss.detach() * len(rows))

    def before_check(self) -> None:
        self.head.fit(replace(self.train, features=self.vectors(self.train.features)))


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
