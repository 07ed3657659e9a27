"""A GELE network that predicts and says which phrases decided, and its training recipe."""

from typing import Any, SupportsFloat

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.common import cache
from gele_ray.common.errors import InputError
from gele_ray.common.hardware import Hardware
from gele_ray.common.hashing import digest
from gele_ray.data.readers.word_vectors import read_vectors
from gele_ray.features.featurizer import Features
from gele_ray.features.pretrained import Pinned
from gele_ray.features.vocabulary import RESERVED, Vocabulary, WordIds
from gele_ray.models.classifier import Arrays, Attribution, Learner
from gele_ray.models.gele.adadelta import Adadelta
from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.network import AttentionEncoder1, CnnEncoder2, GeleNetwork
from gele_ray.models.gele.resident import Stepper
from gele_ray.models.gele.settings import GeleSettings
from gele_ray.models.torch_learner import WordClassifier, copy_into, to_arrays
from gele_ray.models.training_set import TrainingSet, shuffled_batches
from gele_ray.task.tasks import Task

NORM_BATCHES = 8


class GeleClassifier(WordClassifier):
    network: GeleNetwork

    def __init__(
        self,
        model: GeleSettings,
        vocabulary: Vocabulary,
        task: Task,
        seed: int | None,
        hardware: Hardware,
    ) -> None:
        assert model.max_length and model.batch_size
        super().__init__(vocabulary, model.max_length, model.batch_size, task, seed, hardware)
        self.network = GeleNetwork(model, len(vocabulary), task).to(self.place)

    def logits(self, texts: WordIds, rows: NDArray[np.int64]) -> Tensor:
        logits: Tensor = self.network(Batch(texts, rows, self.place))
        return logits

    def attribution(self, features: Features) -> Attribution:
        """Each of Encoder2's features comes from one winning window. That window is credited with
        what it adds to the feature over the text's median window, times the feature's gradient on
        the predicted class's lead. What every window would give explains nothing."""
        network, first = self.network.eval(), np.arange(1)
        words = features.values("tokens", first)[0][: self.max_length]
        batch = Batch(self.vocabulary.encode(features, self.max_length), first, self.place)
        with torch.no_grad():
            vectors = network.embedding(batch.words)
            batch.trace = []
            summary, z = network.encode(vectors, batch)
            # Encoder2 runs last, and takes one maximum for each window shape.
            winners, leads = zip(*batch.trace[-len(network.encoder2.reaches) :], strict=True)
            added = torch.cat(leads)
            if isinstance(network.encoder2, CnnEncoder2):  # its ReLU comes after the maximum
                added = torch.minimum(added, z[0])
            attention = None
            if isinstance(encoder1 := getattr(network, "encoder1", None), AttentionEncoder1):
                attention = encoder1.attention(vectors, batch)[1].flatten().tolist()[: len(words)]
        with torch.enable_grad():
            (logits,) = network.head(torch.cat([*summary, z.requires_grad_()], dim=1))
            lead = (logits.max() - logits.mean()) * len(logits) / (len(logits) - 1)
            lead = lead if self.task.classes_compete else logits.max()
            credit = added * torch.autograd.grad(lead, z)[0][0]

        spans: dict[tuple[int, int], float] = {}
        parts = credit.split([len(part) for part in winners])
        for (left, right), tokens, part_winners in zip(
            network.encoder2.reaches, winners, parts, strict=True
        ):
            for token, share in zip(tokens.tolist(), part_winners.tolist(), strict=True):
                span = max(token - left, 0), min(token + right + 1, len(words))
                spans[span] = spans.get(span, 0) + share
        # The rest comes from the global word and the biases, and may be nearly all of it.
        share = f"{credit.sum().item():.2f} of a lead of {lead.item():.2f} in logits"
        return Attribution(
            f"Encoder2's winning windows ({share})", words, spans if words else {}, attention
        )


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
    def __init__(
        self, model: GeleSettings, train: TrainingSet, seed: int, hardware: Hardware
    ) -> None:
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


def vectors_for(
    vocabulary: Vocabulary, pinned: Pinned, width: int
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The ids that have a vector, as they are spelt or else in lower case, and those vectors."""

    def look_up() -> pa.Table:
        words = vocabulary.words.to_pylist()
        path = (pinned.folder / "vectors").resolve()
        known = read_vectors(path, width, {*words, *(word.lower() for word in words)})
        found = {
            number: known[word if word in known else word.lower()]
            for number, word in enumerate(words, start=RESERVED)
            if word in known or word.lower() in known
        }
        if not found:
            raise InputError(f"{path} has a vector for none of the words of the train split.")
        flat = np.concatenate(list(found.values()))
        return pa.table(
            {"id": list(found), "vector": pa.FixedSizeListArray.from_arrays(flat, width)}
        )

    name = f"words/{digest(vocabulary.key, pinned.key, width)}.arrow"
    table = cache.table(name, look_up) if vocabulary.key else look_up()
    return table["id"].to_numpy(), table["vector"].chunk(0).values.to_numpy().reshape(-1, width)
