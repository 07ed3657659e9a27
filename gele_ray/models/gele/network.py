"""The whole network: word vectors, Encoder1, the interaction, Encoder2 and the head.

Encoder1 reads the whole text: one vector per token, E, and their summary, p. The interaction, in
the mode Same or Attend, turns those into the global word g. Encoder2 extracts features from local
windows, each read together with its global word.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.common.errors import InputError
from gele_ray.features.vocabulary import PADDING
from gele_ray.models.gele import gru
from gele_ray.models.gele.batch import Batch, convolve, convolve_and_max
from gele_ray.models.gele.settings import GeleSettings
from gele_ray.models.source.code import Code
from gele_ray.task.tasks import Task

# Texts share an attention matrix product while they are at least this share of its longest.
BUCKET_FILL = 0.75

DEEP_CNN_HEAD = 2000


class Encoder1(nn.Module):
    """`forward` maps the batch's word vectors, (U, d), to E, (N, m)."""

    width: int

    def pool(self, encoded: Tensor, batch: Batch) -> Tensor:
        return batch.max(encoded)  # (B, m)

    def summary(self, vectors: Tensor, batch: Batch) -> Tensor:
        """p alone, for the modes that do not look at E."""
        return self.pool(self(vectors, batch), batch)


class CnnEncoder1(Encoder1):
    def __init__(self, model: GeleSettings) -> None:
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
    def __init__(self, model: GeleSettings) -> None:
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
    def __init__(self, model: GeleSettings) -> None:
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


class Guide(NamedTuple):
    """The global words: one tensor for each of Encoder2's window shapes."""

    words: list[Tensor]  # each (N, d) if `per_token`, else (B, d)
    per_token: bool


class Mlp(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(inputs)
        self.linear = nn.Linear(inputs, outputs)

    def forward(self, values: Tensor) -> Tensor:
        return F.relu(self.linear(self.norm(values)))

    def on_pairs(self, pooled: Tensor, context: Tensor, batch: Batch) -> Tensor:
        """`forward` of [p; c_t] at every token, with p's half computed once per text."""
        norm, m = self.norm, pooled.shape[1]
        assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
        means, variances = norm.running_mean, norm.running_var
        mean, variance = means[:m], variances[:m]
        if norm.training:  # a text counts once per token
            tokens = len(context)
            share = batch.tensor(batch.lengths).to(pooled.dtype) / tokens
            mean = share @ pooled
            variance = share @ (pooled - mean).square()
            means.data[:m].lerp_(mean.detach(), norm.momentum)
            variances.data[:m].lerp_(variance.detach() * tokens / (tokens - 1), norm.momentum)
        pooled = (pooled - mean) * torch.rsqrt(variance + norm.eps)
        pooled = pooled * norm.weight[:m] + norm.bias[:m]
        context = F.batch_norm(
            context,
            means[m:],
            variances[m:],
            norm.weight[m:],
            norm.bias[m:],
            norm.training,
            norm.momentum,
            norm.eps,
        )
        for_pooled, for_context = self.linear.weight.split(m, dim=1)
        per_text = F.linear(pooled, for_pooled, self.linear.bias)
        return batch.spread(per_text).addmm_(context, for_context.T).relu_()


class Same(nn.Module):
    def __init__(self, m: int, word_dim: int, reaches: list[tuple[int, int]]) -> None:
        super().__init__()
        self.mlp = Mlp(m, word_dim)
        self.copies = len(reaches)

    def forward(self, encoder1: Encoder1, vectors: Tensor, batch: Batch) -> Guide:
        return Guide([self.mlp(encoder1.summary(vectors, batch))] * self.copies, per_token=False)


class Attend(nn.Module):
    """`reaches` holds how far each of Encoder2's windows extends to the left and to the right."""

    def __init__(self, m: int, word_dim: int, reaches: list[tuple[int, int]]) -> None:
        super().__init__()
        self.key = nn.Linear(m, word_dim, bias=False)
        self.layers = [Mlp(2 * m, word_dim) for _ in reaches]
        self.mlps = nn.ModuleList(self.layers)
        self.reaches = reaches

    def forward(self, encoder1: Encoder1, vectors: Tensor, batch: Batch) -> Guide:
        encoded = encoder1(vectors, batch)
        pooled = encoder1.pool(encoded, batch)
        contexts = self._contexts(vectors, encoded, batch)
        pairs = zip(self.layers, contexts, strict=True)
        return Guide([mlp.on_pairs(pooled, c, batch) for mlp, c in pairs], per_token=True)

    def _contexts(self, vectors: Tensor, encoded: Tensor, batch: Batch) -> list[Tensor]:
        """c for each window shape, (N, m). Texts of like length are padded into one bucket."""
        masks = [np.arange(part[0]) < part[:, None] for part in _buckets(batch.lengths)]
        real = np.concatenate([mask.ravel() for mask in masks])
        tokens = np.cumsum(real) - 1  # padding repeats a text's last token, and is masked below
        sizes = [mask.size for mask in masks]
        keys = torch.tanh(self.key(encoded)).index_select(0, batch.tensor(tokens)).split(sizes)
        values = encoded.index_select(0, batch.tensor(tokens)).split(sizes)
        words = vectors.index_select(0, batch.tensor(batch.slots[tokens] * real)).split(sizes)
        averages = self.window_averages(int(batch.lengths[0]), vectors)

        contexts: list[list[Tensor]] = [[] for _ in self.reaches]
        for mask, word, key, value in zip(masks, words, keys, values, strict=True):
            texts, n = mask.shape
            # A query is a mean of words, so its scores are the same mean of the words' scores.
            scores = word.view(texts, n, -1) @ key.view(texts, n, -1).mT  # (b, n, n)
            hidden = torch.from_numpy(np.where(mask, 0, -np.inf)[:, None]).to(scores)
            for found, average in zip(contexts, averages, strict=True):
                weights = torch.baddbmm(hidden, average[:n, :n].expand(texts, n, n), scores)
                found.append((weights.softmax(dim=2) @ value.view(texts, n, -1)).flatten(0, 1))
        kept = batch.tensor(np.flatnonzero(real))
        return [torch.cat(found).index_select(0, kept) for found in contexts]

    def window_averages(self, n: int, like: Tensor) -> list[Tensor]:
        """Band matrices, (n, n), whose row t averages window t."""
        ones = like.new_ones(n, n)
        return [ones.triu(-left).tril(right) / (left + right + 1) for left, right in self.reaches]


def _buckets(lengths: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    buckets = []
    while len(lengths):
        count = np.count_nonzero(lengths >= BUCKET_FILL * lengths[0])
        buckets.append(lengths[:count])
        lengths = lengths[count:]
    return buckets


class Encoder2(nn.Module):
    """`forward` maps the batch's word vectors and a `Guide` or None to z, (B, width)."""

    width: int
    reaches: list[tuple[int, int]]  # words to the left and right of t, for each window shape


class CnnEncoder2(Encoder2):
    def __init__(self, model: GeleSettings) -> None:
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
    def __init__(self, model: GeleSettings) -> None:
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


class _Padded(nn.Module):
    """A user's Encoder1 or Encoder2. It works on padded batches, and this adapts packed ones."""

    def __init__(self, code: Code, word_dim: int) -> None:
        super().__init__()
        self.module, self.title = code.load()(word_dim), code.title
        if not isinstance(getattr(self.module, "width", None), int):
            raise InputError(f"{code.title} must set self.width to the size of its output.")

    def forward(self, vectors: Tensor, batch: Batch, *more: Tensor | None) -> Tensor:
        """Each of `more` is one row per token, or None. Returns one row per token."""
        real = np.arange(batch.lengths[0]) < batch.lengths[:, None]
        mask = torch.from_numpy(real).to(batch.device)

        def padded(values: Tensor) -> Tensor:
            return values.new_zeros(*real.shape, values.shape[1]).index_put((mask,), values)

        words = padded(vectors.index_select(0, batch.tensor(batch.slots)))
        out: Tensor = self.module(
            words, *(None if tensor is None else padded(tensor) for tensor in more), mask
        )
        if getattr(out, "shape", None) != (expected := (*real.shape, self.module.width)):
            raise InputError(
                f"{self.title}.forward must return (texts, length, width), here {expected}, not "
                f"{getattr(out, 'shape', type(out).__name__)}."
            )
        return out[mask]


class CustomEncoder1(Encoder1):
    def __init__(self, code: Code, word_dim: int) -> None:
        super().__init__()
        self.own = _Padded(code, word_dim)
        self.width = self.own.module.width

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        encoded: Tensor = self.own(vectors, batch)
        return encoded


class CustomEncoder2(Encoder2):
    def __init__(self, code: Code, word_dim: int) -> None:
        super().__init__()
        self.own = _Padded(code, word_dim)
        self.width = self.own.module.width
        left, right = getattr(self.own.module, "reach", (0, 0))
        self.reaches = [(left, right)]

    def forward(self, vectors: Tensor, guide: Guide | None, batch: Batch) -> Tensor:
        words = None
        if guide is not None:
            words = guide.words[0] if guide.per_token else batch.spread(guide.words[0])
        return batch.max(self.own(vectors, batch, words))


class GeleNetwork(nn.Module):
    def __init__(self, model: GeleSettings, words: int, task: Task) -> None:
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


def _head(model: GeleSettings, width: int, classes: int) -> nn.Module:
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
