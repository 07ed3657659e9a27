"""Encoder1 reads the whole text: one vector per token, E, and their summary, p."""

import numpy as np
import torch
from torch import Tensor, nn

from gele_ray.models.gele import gru
from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.convolution import convolve, convolve_and_max
from gele_ray.models.gele.settings import Gele


class Encoder1(nn.Module):
    """`forward` maps the batch's word vectors, (U, d), to E, (N, m)."""

    width: int

    def pool(self, encoded: Tensor, batch: Batch) -> Tensor:
        return batch.max(encoded)  # (B, m)

    def summary(self, vectors: Tensor, batch: Batch) -> Tensor:
        """p alone, for the modes that do not look at E."""
        return self.pool(self(vectors, batch), batch)


class CnnEncoder1(Encoder1):
    def __init__(self, model: Gele) -> None:
        super().__init__()
        self.layers = [nn.Conv1d(model.d, model.filters, h) for h in model.encoder1_widths]
        self.convs = nn.ModuleList(self.layers)
        self.width = model.filters * len(self.layers)

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        return torch.cat([convolve(conv, vectors, batch) for conv in self.layers], dim=1).relu_()

    def summary(self, vectors: Tensor, batch: Batch) -> Tensor:
        maxima = [convolve_and_max(conv, vectors, batch) for conv in self.layers]
        return torch.cat(maxima, dim=1).relu_()


class RnnEncoder1(Encoder1):
    def __init__(self, model: Gele) -> None:
        super().__init__()
        self.gru = gru.Gru(model.d, model.rnn_size)
        self.width = model.rnn_size

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        steps = np.arange(batch.lengths[0])[:, None]
        texts = gru.Sequences(batch.tensor(batch.slots_at(batch.starts, steps)), batch.lengths)
        start = vectors.new_zeros(len(batch.lengths), self.width)
        by_step = gru.all_states(self.gru, gru.project(self.gru, vectors), texts, start)
        step_starts = np.cumsum([0, *texts.active()])
        return by_step.index_select(0, batch.tensor(step_starts[batch.position] + batch.text))


class AttentionEncoder1(RnnEncoder1):
    def __init__(self, model: Gele) -> None:
        super().__init__(model)
        bound = model.rnn_size**-0.5
        self.query = nn.Parameter(torch.empty(model.rnn_size).uniform_(-bound, bound))
        self.pooling = model.attention_pooling

    def attention(self, vectors: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The GRU's states, (N, m), and their weights, (N, 1)."""
        states = super().forward(vectors, batch)
        return states, batch.softmax(torch.tanh(states) @ self.query[:, None])

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        return torch.mul(*self.attention(vectors, batch))

    def pool(self, encoded: Tensor, batch: Batch) -> Tensor:
        return batch.sum(encoded) if self.pooling == "sum" else batch.max(encoded)


ENCODER1 = {"cnn": CnnEncoder1, "rnn": RnnEncoder1, "attention": AttentionEncoder1}
