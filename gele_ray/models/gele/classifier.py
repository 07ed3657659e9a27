"""A GELE network that predicts, and says which phrases decided."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gele_ray.common.hardware import Hardware
from gele_ray.features.featurizer import Features
from gele_ray.features.vocabulary import Vocabulary, WordIds
from gele_ray.models.classifier import Attribution
from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.encoder1 import AttentionEncoder1
from gele_ray.models.gele.encoder2 import CnnEncoder2
from gele_ray.models.gele.network import GeleNetwork
from gele_ray.models.gele.settings import Gele
from gele_ray.models.torch_learner import WordClassifier
from gele_ray.task.tasks import Task


class GeleClassifier(WordClassifier):
    network: GeleNetwork

    def __init__(
        self,
        model: Gele,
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
