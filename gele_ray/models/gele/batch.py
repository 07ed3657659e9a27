"""A batch of texts without padding, and convolutions over it that are computed per distinct word
instead of per position."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.encoders.products import linear
from gele_ray.features.vocabulary import PADDING, WordIds

BLOCK = 16  # tokens in the first round of a maximum


class Batch:
    """Texts end to end, longest first. Slot 0 of `words` is always the padding word."""

    def __init__(self, texts: WordIds, rows: NDArray[np.int64], device: torch.device) -> None:
        self.device = device
        order = np.argsort(-texts.lengths(rows), kind="stable")
        self.lengths = texts.lengths(rows[order])  # (B,)
        self.starts = np.cumsum(self.lengths) - self.lengths  # (B,)
        self.text = np.repeat(np.arange(len(rows)), self.lengths)  # (N,)
        self.position = np.arange(len(self.text)) - self.starts[self.text]  # (N,)
        ids = texts.ids[texts.offsets[rows[order]][self.text] + self.position]
        words, slots = np.unique(np.append(ids, PADDING), return_inverse=True)
        self.slots = slots[:-1]  # (N,), each token's place in `words`
        self.words = self.tensor(words)  # (U,), vocabulary ids
        self.given_order = self.tensor(np.argsort(order))  # (B,)
        # For explaining one text: each maximum's winners, and their lead over the median token.
        self.trace: list[tuple[Tensor, Tensor]] | None = None
        self._windows: dict[int, Tensor] = {}

    def tensor(self, indices: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(indices, dtype=np.int64)).to(self.device)

    @cached_property
    def text_of_token(self) -> Tensor:
        return self.tensor(self.text)

    def slots_at(self, tokens: NDArray[Any], shifts: NDArray[Any]) -> NDArray[np.int64]:
        """The word `shifts` places from each token, or padding outside that token's text."""
        position = self.position[tokens] + shifts
        inside = (position >= 0) & (position < self.lengths[self.text[tokens]])
        slots: NDArray[np.int64] = self.slots.take(tokens + shifts, mode="clip") * inside
        return slots

    def windows(self, width: int) -> Tensor:
        """The centred window around each token, (N, h)."""
        if width not in self._windows:
            tokens = np.arange(len(self.slots))[:, None]
            self._windows[width] = self.tensor(self.slots_at(tokens, np.arange(width) - width // 2))
        return self._windows[width]

    @cached_property
    def _blocks(self) -> tuple[Tensor, Tensor]:
        """The tokens, with each text's last repeated to fill a block; each text's first block."""
        blocks = -(-self.lengths // BLOCK)
        repeats = np.ones(len(self.text), dtype=np.int64)
        repeats[self.starts + self.lengths - 1] += blocks * BLOCK - self.lengths
        tokens = np.repeat(np.arange(len(self.text)), repeats)
        return self.tensor(tokens), self.tensor(np.cumsum(blocks) - blocks)

    @torch.no_grad()
    def argmax(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Each text's maxima and the tokens that hold them: (N, k) -> (B, k), (B, k)."""
        tokens, first_blocks = self._blocks
        # Pooling is vectorised and the maximum over a bag is not, so pooling does most of the work.
        image = values.index_select(0, tokens)[None, :, None].permute(0, 3, 1, 2)
        pooled = F.max_pool2d(image, (BLOCK, 1), return_indices=True)
        maxima, places = (part[0, :, :, 0].T for part in pooled)  # (blocks, k)
        # Mode 2 is "max". F.embedding_bag wraps this call but drops the winners.
        blocks = torch.arange(len(maxima), device=self.device)
        best, _, _, best_blocks = torch.embedding_bag(maxima, blocks, first_blocks, False, 2)
        winners = tokens.take(places.gather(0, best_blocks))
        if self.trace is not None:
            self.trace.append((winners[0], best[0] - values.median(dim=0).values))
        return best, winners

    def max(self, values: Tensor) -> Tensor:
        return values.gather(0, self.argmax(values)[1])

    def sum(self, values: Tensor) -> Tensor:
        totals = values.new_zeros(len(self.lengths), values.shape[1])
        return totals.index_add(0, self.text_of_token, values)

    def spread(self, values: Tensor) -> Tensor:
        """Repeats each text's row for its tokens: (B, k) -> (N, k)."""
        return values.index_select(0, self.text_of_token)

    def softmax(self, scores: Tensor) -> Tensor:
        """Within each text, over (N, 1)."""
        weights = (scores - self.spread(self.argmax(scores)[0])).exp()
        return weights / self.spread(self.sum(weights))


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
