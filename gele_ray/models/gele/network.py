"""The whole network: word vectors, Encoder1, the interaction, Encoder2 and the head."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gele_ray.features.vocabulary import PADDING
from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.encoder1 import ENCODER1
from gele_ray.models.gele.encoder2 import ENCODER2
from gele_ray.models.gele.interaction import Attend, Same
from gele_ray.models.gele.plugins import CustomEncoder1, CustomEncoder2
from gele_ray.models.gele.settings import Gele
from gele_ray.models.source.code import Code
from gele_ray.task.tasks import Task

DEEP_CNN_HEAD = 2000


class GeleNetwork(nn.Module):
    def __init__(self, model: Gele, words: int, task: Task) -> None:
        super().__init__()
        self.model, self.task = model, task
        vectors = torch.empty(words, model.d).uniform_(-0.01, 0.01)
        vectors[PADDING] = 0
        self.embedding = nn.Embedding(words, model.d, PADDING, sparse=True, _weight=vectors)
        first, second = model.encoder1, model.encoder2
        self.encoder2 = (
            CustomEncoder2(second, model.d) if isinstance(second, Code) else ENCODER2[second](model)
        )
        width = self.encoder2.width
        if first is not None:
            self.encoder1 = (
                CustomEncoder1(first, model.d)
                if isinstance(first, Code)
                else ENCODER1[first](model)
            )
            if model.guided:
                mode = Same if model.mode == "same" else Attend
                self.interaction = mode(self.encoder1.width, model.d, self.encoder2.reaches)
            else:
                width += self.encoder1.width
        self.head = _head(model, width, task.classes)

    def forward(self, batch: Batch) -> Tensor:
        """Logits, (B, classes), in the order of the rows that the batch was given."""
        vectors = F.dropout(self.embedding(batch.words), self.model.dropout, self.training)
        summary, z = self.encode(vectors, batch)
        logits: Tensor = self.head(
            torch.cat([*summary, z], dim=1).index_select(0, batch.given_order)
        )
        return logits

    def encode(self, vectors: Tensor, batch: Batch) -> tuple[list[Tensor], Tensor]:
        """What the head reads: Encoder1's p if the mode is Concat, and Encoder2's z."""
        guide = self.interaction(self.encoder1, vectors, batch) if self.model.guided else None
        concat = self.model.encoder1 is not None and guide is None
        summary = [self.encoder1.summary(vectors, batch)] if concat else []
        return summary, self.encoder2(vectors, guide, batch)


def _head(model: Gele, width: int, classes: int) -> nn.Module:
    dropout = nn.Dropout(model.dropout)
    if model.head == "linear":
        return nn.Sequential(dropout, nn.Linear(width, classes))
    if model.encoder2 != "drnn":
        wide = nn.Linear(width, DEEP_CNN_HEAD)
        return nn.Sequential(
            nn.BatchNorm1d(width), wide, dropout, nn.Linear(DEEP_CNN_HEAD, classes)
        )
    return nn.Sequential(
        dropout,
        nn.Linear(width, model.drnn_size, bias=False),
        nn.BatchNorm1d(model.drnn_size),
        nn.ReLU(),
        nn.Linear(model.drnn_size, classes, bias=False),
    )
