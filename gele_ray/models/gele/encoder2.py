"""Encoder2 extracts features from local windows, each read together with its global word."""

import numpy as np
import torch
from torch import Tensor, nn

from gele_ray.models.gele import gru
from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.convolution import convolve_and_max
from gele_ray.models.gele.interaction import Guide
from gele_ray.models.gele.settings import Gele


class Encoder2(nn.Module):
    """`forward` maps the batch's word vectors and a `Guide` or None to z, (B, width)."""

    width: int
    reaches: list[tuple[int, int]]  # words to the left and right of t, for each window shape


class CnnEncoder2(Encoder2):
    def __init__(self, model: Gele) -> None:
        super().__init__()
        self.layers = [nn.Conv1d(model.d, model.filters, h) for h in model.widths]
        self.convs = nn.ModuleList(self.layers)
        if model.guided:
            self.shifts = nn.ModuleList(
                nn.Linear(model.d, model.filters, bias=False) for _ in model.widths
            )
        self.width = model.filters * len(model.widths)
        self.reaches = [(h // 2, h // 2) for h in model.widths]

    def forward(self, vectors: Tensor, guide: Guide | None, batch: Batch) -> Tensor:
        maxima = []
        for i, conv in enumerate(self.layers):
            if guide is None:
                best = convolve_and_max(conv, vectors, batch)
            elif guide.per_token:
                best = convolve_and_max(conv, vectors, batch, self.shifts[i](guide.words[i]))
            else:  # a shift that is the same at every token cannot change the winner
                best = convolve_and_max(conv, vectors, batch) + self.shifts[i](guide.words[i])
            maxima.append(best)
        return torch.cat(maxima, dim=1).relu_()


class DrnnEncoder2(Encoder2):
    def __init__(self, model: Gele) -> None:
        super().__init__()
        assert model.window is not None
        self.gru = gru.Gru(model.d, model.drnn_size)
        self.width, self.window = model.drnn_size, model.window
        self.reaches = [(self.window - 1, 0)]
        self.mix: nn.Module = nn.Identity()
        if model.head == "deep":
            self.mix = nn.Sequential(
                nn.BatchNorm1d(self.width), nn.Linear(self.width, self.width, bias=False)
            )

    def forward(self, vectors: Tensor, guide: Guide | None, batch: Batch) -> Tensor:
        table = gru.project(self.gru, vectors)  # (U, 3H)
        if guide is not None and guide.per_token:
            order = np.arange(len(batch.slots))
            lengths = np.full(len(order), self.window)
            start = gru.first_state(self.gru, guide.words[0])
        else:
            # A text's windows start alike, so their steps over the left padding are taken once.
            lengths = np.minimum(batch.position + 1, self.window)
            order = np.argsort(-lengths, kind="stable")
            lengths = lengths[order]
            if guide is None:
                first, owner = vectors.new_zeros(1, self.width), np.zeros_like(order)
            else:
                first, owner = gru.first_state(self.gru, guide.words[0]), batch.text[order]
            padded = self._after_padding(table, first, batch)
            start = padded.index_select(
                0, batch.tensor((self.window - lengths) * len(first) + owner)
            )
        shifts = np.arange(self.window)[:, None] - (lengths - 1)
        windows = gru.Sequences(batch.tensor(batch.slots_at(order, shifts)), lengths)
        last = gru.last_states(self.gru, table, windows, start)  # (N, H)
        return batch.max(self.mix(last.index_select(0, batch.tensor(np.argsort(order)))))

    def _after_padding(self, table: Tensor, first: Tensor, batch: Batch) -> Tensor:
        """Each of R states after 0, 1, ..., h - 1 padding words: (R, H) -> (h * R, H)."""
        steps = self.window - 1
        if not steps:
            return first
        padding = gru.Sequences(
            batch.tensor(np.zeros((steps, len(first)))), np.full(len(first), steps)
        )
        return torch.cat([first, gru.all_states(self.gru, table[:1], padding, first)])


ENCODER2 = {"cnn": CnnEncoder2, "drnn": DrnnEncoder2}
