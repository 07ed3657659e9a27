"""Convolutions over text, computed per distinct word instead of per position."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gele_ray.models.gele.batch import Batch


def _taps(conv: nn.Conv1d) -> Tensor:
    return conv.weight.permute(2, 0, 1).flatten(0, 1)  # (F, d, h) -> (h * F, d)


def _window_sums(vectors: Tensor, taps: Tensor, windows: Tensor) -> Tensor:
    width = windows.shape[1]
    products = (vectors @ taps.T).view(len(vectors) * width, -1)  # (U * h, F)
    rows = windows * width + torch.arange(width, device=windows.device)
    return F.embedding_bag(rows, products, mode="sum")  # (N, F)


def convolve(conv: nn.Conv1d, vectors: Tensor, batch: Batch) -> Tensor:
    """The response at every token, (N, F)."""
    assert conv.bias is not None
    return _window_sums(vectors, _taps(conv), batch.windows(conv.kernel_size[0])) + conv.bias


def convolve_and_max(
    conv: nn.Conv1d, vectors: Tensor, batch: Batch, shift: Tensor | None = None
) -> Tensor:
    """Each text's largest response, (B, F), after adding `shift`, (N, F), where given."""
    best: Tensor = _WinningWindows.apply(vectors, _taps(conv), shift, batch, conv.kernel_size[0])
    assert conv.bias is not None
    return best + conv.bias


def _group(words: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The stable order by word, and where in it each word starts."""
    if words.device.type == "cpu" and count <= 1 << 16:  # numpy sorts 16 bits faster
        small = words.numpy().astype(np.uint16)
        sizes = np.bincount(small, minlength=count)
        order, starts = small.argsort(kind="stable"), np.cumsum(sizes) - sizes
        return torch.from_numpy(order).int(), torch.from_numpy(starts).int()
    by_word, places = words.sort(stable=True)
    slots = torch.arange(count, device=words.device, dtype=words.dtype)
    return places, torch.searchsorted(by_word, slots)


class _WinningWindows(torch.autograd.Function):
    """Only the B * F windows that win a maximum have a gradient, so only they are visited."""

    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, taps: Tensor, shift: Tensor | None, batch: Batch, width: int
    ) -> Tensor:
        windows = batch.windows(width)
        responses = _window_sums(vectors.detach(), taps.detach(), windows)
        if shift is not None:
            responses += shift
        best, winners = batch.argmax(responses)
        ctx.save_for_backward(vectors, taps, windows, winners)
        return best

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        vectors, taps, windows, winners = (saved.detach() for saved in ctx.saved_tensors)
        texts, filters = grad.shape
        # Row k * F + f: the word under tap k of filter f in each text, and that text's gradient.
        words = windows.T.int().index_select(1, winners.T.flatten()).view(-1, texts)  # (h * F, B)
        weights = grad.T.repeat(windows.shape[1], 1)
        grad_taps = F.embedding_bag(words, vectors, mode="sum", per_sample_weights=weights)

        # The same triples, grouped by word.
        order, starts = _group(words.flatten(), len(vectors))
        grad_vectors = F.embedding_bag(
            order.div(texts, rounding_mode="trunc"),
            taps,
            starts,
            mode="sum",
            per_sample_weights=weights.flatten().index_select(0, order),
        )
        grad_shift = None
        if ctx.needs_input_grad[2]:
            grad_shift = grad.new_zeros(len(windows), filters).scatter_(0, winners, grad)
        return grad_vectors, grad_taps, grad_shift, None, None
