"""Convolutions over text, computed per distinct word instead of per position."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gele_ray.models.gele.batch import Batch
from gele_ray.models.products import linear


def _taps(conv: nn.Conv1d) -> Tensor:
    return conv.weight.permute(2, 0, 1).flatten(0, 1)  # (F, d, h) -> (h * F, d)


def _window_sums(vectors: Tensor, taps: Tensor, windows: Tensor) -> Tensor:
    width = windows.shape[1]
    products = linear(vectors, taps).view(len(vectors) * width, -1)  # (U * h, F)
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


def _grouped(words: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The stable order of numbers below `count`, and where in it each one begins."""
    if words.device.type != "cpu" or count > 1 << 16:
        ascending, places = words.sort(stable=True)
        return places, _starts(ascending, count)
    # numpy sorts 16 bits by radix. Its vectorised sort is 3 times slower with AMD's AVX-512.
    small = words.numpy().astype(np.uint16)
    sizes = np.bincount(small, minlength=count)
    order, starts = small.argsort(kind="stable"), np.cumsum(sizes) - sizes
    return torch.from_numpy(order), torch.from_numpy(starts).int()


def _starts(ascending: Tensor, count: int) -> Tensor:
    """Where each number below `count` begins."""
    numbers = torch.arange(count, device=ascending.device, dtype=ascending.dtype)
    return torch.searchsorted(ascending, numbers, out_int32=True)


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
        (texts, filters), width = grad.shape, windows.shape[1]
        # The K winners whose gradient has passed dropout and the ReLU, filter by filter.
        flat = grad.T.flatten()
        live = flat.nonzero().flatten()
        owners = live.div(texts, rounding_mode="trunc").int()
        # Each gives h triples: the word under a tap, that tap's row of `taps`, and the gradient.
        words = windows.T.int().index_select(1, winners.T.flatten()[live]).flatten()  # (h * K,)
        first_rows = filters * torch.arange(width, dtype=owners.dtype, device=owners.device)
        rows, weights = (first_rows[:, None] + owners).flatten(), flat[live].repeat(width)
        grad_taps = F.embedding_bag(
            words, vectors, _starts(rows, len(taps)), mode="sum", per_sample_weights=weights
        )
        order, starts = _grouped(words, len(vectors))
        grad_vectors = F.embedding_bag(
            rows.index_select(0, order),
            taps,
            starts,
            mode="sum",
            per_sample_weights=weights.index_select(0, order),
        )
        grad_shift = None
        if ctx.needs_input_grad[2]:
            grad_shift = grad.new_zeros(len(windows), filters).scatter_(0, winners, grad)
        return grad_vectors, grad_taps, grad_shift, None, None
