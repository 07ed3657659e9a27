"""The two modes that turn Encoder1's output into the global word g for Encoder2."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.encoder1 import Encoder1

# Texts share an attention matrix product while they are at least this share of its longest.
BUCKET_FILL = 0.75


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
