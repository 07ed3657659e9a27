"""A training step for GPUs: the texts stay on the device, every shape is known in advance, and the
host never waits. So a whole step can be replayed as one CUDA graph. It trains the same
`GeleNetwork` as the packed path, which still does the scoring."""

import math
import os
import shutil
import sysconfig
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.common.terminal import say
from gele_ray.encoders.devices import in_float32, tensor_cores
from gele_ray.features.vocabulary import PADDING, WordIds
from gele_ray.models.gele import gru
from gele_ray.models.gele.adadelta import Adadelta
from gele_ray.models.gele.network import (
    Attend,
    AttentionEncoder1,
    CnnEncoder1,
    CnnEncoder2,
    DrnnEncoder2,
    GeleNetwork,
    Guide,
)

RunWindows = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]

SIZES_PER_DOUBLING = 4  # more means less padding, and more graphs


class Shape(NamedTuple):
    texts: int  # B
    length: int  # n, at least the longest text's
    tokens: int  # N, at least the number of words in the batch, and at most B * n


class PaddedBatch:
    """A batch built on the device, in shapes that do not depend on its words."""

    def __init__(self, ids: Tensor, offsets: Tensor, rows: Tensor, shape: Shape) -> None:
        starts, position = offsets[rows], torch.arange(shape.length, device=ids.device)
        self.mask = position < (offsets[rows + 1] - starts)[:, None]  # (B, n)
        places = (starts[:, None] + position).clamp(max=len(ids) - 1)
        padded = torch.where(self.mask, ids[places], PADDING).flatten().long()

        # As torch.unique, whose result's size only the host could learn. Slot 0 is padding.
        ordered, order = F.pad(padded, (1, 0), value=PADDING).sort()
        slots = F.pad((ordered[1:] != ordered[:-1]).cumsum(0), (1, 0))
        self.slots = torch.empty_like(slots).scatter_(0, order, slots)[1:].view_as(self.mask)
        self.words = slots.new_full((shape.tokens + 1,), PADDING).scatter_(0, slots, ordered)

        # Places in (B * n,): every word's, then some of the padding's.
        self.packed = (~self.mask).flatten().byte().argsort(stable=True)[: shape.tokens]  # (N,)

    def max(self, values: Tensor) -> Tensor:
        """(B, n, k) -> (B, k)"""
        return values.masked_fill(~self.mask[..., None], -torch.inf).max(dim=1).values

    def pack(self, values: Tensor) -> Tensor:
        """(B, n, ...) -> (N, ...)"""
        return values.flatten(0, 1).index_select(0, self.packed)

    def unpack(self, values: Tensor) -> Tensor:
        """(N, k) -> (B, n, k)"""
        padded = values.new_zeros(self.mask.numel(), values.shape[1])
        return padded.index_copy(0, self.packed, values).view(*self.mask.shape, -1)


def stock_windows(
    table: Tensor, slots: Tensor, start: Tensor, weight: Tensor, bias: Tensor
) -> Tensor:
    """Returns each window's last state, (N, H). `slots` is (h, N)."""
    windows = gru.Sequences(slots, np.full(len(start), len(slots)))
    states: Tensor = gru.AllStates.apply(table, start, weight, bias, windows)
    return states[-len(start) :]


def _triton_windows(table: Tensor, *rest: Tensor) -> Tensor:
    from gele_ray.models.gele.window_kernel import Windows

    last: Tensor = (stock_windows if table.dtype == torch.float64 else Windows.apply)(table, *rest)
    return last


@cache
def fastest_windows() -> RunWindows:
    """The DRNN's Triton kernel where it can be built, which takes more than being installed: Triton
    compiles C at its first use."""
    needs = {
        "Triton": find_spec("triton"),
        "a C compiler": any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))),
        "Python's headers": Path(sysconfig.get_path("include"), "Python.h").is_file(),
    }
    if lacking := [name for name, found in needs.items() if not found]:
        say(f"This machine lacks {' and '.join(lacking)}, so the DRNN uses stock operations.")
        return stock_windows
    return _triton_windows


def logits_of(
    network: GeleNetwork, vectors: Tensor, batch: PaddedBatch, run_windows: RunWindows
) -> Tensor:
    """The network's training pass. `vectors` are those of `batch.words`."""
    model, summary, guide = network.model, [], None
    vectors = F.dropout(vectors, model.dropout)
    x = F.embedding(batch.slots, vectors, padding_idx=0)  # (B, n, d)
    if model.encoder1 is not None:
        encoded = _encode(network.encoder1, x, batch)  # (B, n, m)
        summed = model.encoder1 == "attention" and model.attention_pooling == "sum"
        pooled = encoded.sum(dim=1) if summed else batch.max(encoded)
        if not model.guided:
            summary = [pooled]
        elif isinstance(network.interaction, Attend):
            guide = _attend(network.interaction, x, encoded, pooled, batch)
        else:
            guide = Guide([network.interaction.mlp(pooled)] * network.interaction.copies, False)
    if isinstance(network.encoder2, DrnnEncoder2):
        z = _drnn(network.encoder2, vectors, guide, batch, run_windows)
    else:
        assert isinstance(network.encoder2, CnnEncoder2)
        z = _cnn(network.encoder2, x, guide, batch)
    logits: Tensor = network.head(torch.cat([*summary, z], dim=1))
    return logits


def _convolve(conv: nn.Conv1d, x: Tensor) -> Tensor:
    return F.conv1d(x.mT, conv.weight, conv.bias, padding=conv.kernel_size[0] // 2).mT


def _encode(encoder1: Any, x: Tensor, batch: PaddedBatch) -> Tensor:
    if isinstance(encoder1, CnnEncoder1):
        return torch.cat([_convolve(conv, x) for conv in encoder1.layers], dim=2).relu()
    states: Tensor = in_float32(encoder1.gru, x.transpose(0, 1)).transpose(0, 1)
    if not isinstance(encoder1, AttentionEncoder1):
        return states
    scores = (torch.tanh(states) @ encoder1.query).masked_fill(~batch.mask, -torch.inf)
    return scores.softmax(dim=1)[..., None] * states


def _attend(
    attend: Attend, x: Tensor, encoded: Tensor, pooled: Tensor, batch: PaddedBatch
) -> Guide:
    scores = x @ torch.tanh(attend.key(encoded)).mT  # (B, n, n), word by word
    real, per_text = batch.pack(batch.mask), batch.pack(pooled[:, None].expand_as(encoded))
    words = []
    for mlp, average in zip(attend.layers, attend.window_averages(x.shape[1], scores), strict=True):
        weights = (average @ scores).masked_fill(~batch.mask[:, None], -torch.inf).softmax(dim=2)
        pairs = torch.cat([per_text, batch.pack(weights @ encoded)], dim=1)
        words.append(mlp.linear(_normalise(mlp.norm, pairs, real)).relu())
    return Guide(words, per_token=True)


def _normalise(norm: Any, values: Tensor, real: Tensor) -> Tensor:
    """Batch norm over the real rows. Its running statistics are measured before each check."""
    values = values.to(norm.weight.dtype)
    share = (real.to(values.dtype) / real.sum())[:, None]
    centred = values - (share * values).sum(dim=0)
    scale = norm.weight * torch.rsqrt((share * centred.square()).sum(dim=0) + norm.eps)
    return torch.addcmul(norm.bias, centred, scale)


def _cnn(cnn: CnnEncoder2, x: Tensor, guide: Guide | None, batch: PaddedBatch) -> Tensor:
    maxima = []
    for i, conv in enumerate(cnn.layers):
        if guide is None:
            best = batch.max(_convolve(conv, x))
        elif guide.per_token:
            best = batch.max(_convolve(conv, x) + batch.unpack(cnn.shifts[i](guide.words[i])))
        else:
            best = batch.max(_convolve(conv, x)) + cnn.shifts[i](guide.words[i])
        maxima.append(best)
    return torch.cat(maxima, dim=1).relu()


def _drnn(
    drnn: DrnnEncoder2, vectors: Tensor, guide: Guide | None, batch: PaddedBatch, run: RunWindows
) -> Tensor:
    table = gru.project(drnn.gru, vectors)  # (N + 1, 3H)
    windows = batch.pack(F.pad(batch.slots, (drnn.window - 1, 0)).unfold(1, drnn.window, 1))
    start = table.new_zeros(len(windows), drnn.width)
    if guide is not None:
        start = gru.first_state(drnn.gru, guide.words[0])
        if not guide.per_token:
            start = start.index_select(0, batch.packed // batch.mask.shape[1])
    parts = [part.to(table.dtype) for part in (start, drnn.gru.weight_hh_l0, drnn.gru.bias_hh_l0)]
    with torch.autocast("cuda" if table.is_cuda else "cpu", enabled=False):
        last = run(table, windows.T.contiguous(), *parts)
    if isinstance(drnn.mix, nn.Sequential):
        last = drnn.mix[1](_normalise(drnn.mix[0], last, batch.pack(batch.mask)))
    return batch.max(batch.unpack(last))


def rounded_up(size: int) -> int:
    unit = max(2 ** int(math.log2(size)) // SIZES_PER_DOUBLING, 1)
    return -(-size // unit) * unit


class Stepper:
    """Takes training steps with the texts on the device, as CUDA graphs if those are asked for."""

    def __init__(
        self,
        network: GeleNetwork,
        optimiser: Adadelta,
        texts: WordIds,
        labels: NDArray[np.int64],
        cuda_graphs: bool = False,
    ) -> None:
        self.network, self.optimiser, self.texts = network, optimiser, texts
        self.device = network.embedding.weight.device
        self.ids, self.offsets, self.labels = (
            torch.tensor(array, device=self.device) for array in (texts.ids, texts.offsets, labels)
        )
        # A graph reads and writes fixed addresses. These lie outside the graphs' shared memory.
        self.rows = torch.zeros(len(labels), dtype=torch.int64, device=self.device)
        self.loss = network.embedding.weight.new_zeros(())
        self.graphs: dict[Shape, torch.cuda.CUDAGraph | None] = {}
        self.use_graphs = cuda_graphs and self.device.type == "cuda"
        has_windows = network.model.encoder2 == "drnn"
        self.run_windows = fastest_windows() if self.use_graphs and has_windows else stock_windows
        if self.use_graphs:
            self.stream, self.memory = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def step(self, rows: NDArray[np.int64]) -> Tensor:
        """Returns the summed loss, still on the device."""
        lengths, numbers = self.texts.lengths(rows), torch.from_numpy(rows)
        length = rounded_up(int(lengths.max()))
        shape = Shape(len(rows), length, min(rounded_up(int(lengths.sum())), len(rows) * length))
        numbers = numbers.pin_memory() if self.device.type == "cuda" else numbers
        self.rows[: len(rows)].copy_(numbers, non_blocking=True)
        if not self.use_graphs:
            self._step(shape)
        elif shape not in self.graphs:  # the first of a shape lets cuDNN and Triton set up
            self.graphs[shape] = None
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self._step(shape)
            torch.cuda.current_stream().wait_stream(self.stream)
        else:
            (self.graphs[shape] or self._capture(shape)).replay()
        return self.loss.clone()

    def _capture(self, shape: Shape) -> torch.cuda.CUDAGraph:
        graph = self.graphs[shape] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self.memory, self.stream, capture_error_mode="thread_local"):
            self._step(shape)
        return graph

    def _step(self, shape: Shape) -> None:
        network, rows = self.network.train(), self.rows[: shape.texts]
        batch = PaddedBatch(self.ids, self.offsets, rows, shape)
        vectors = network.embedding.weight.detach().index_select(0, batch.words).requires_grad_()
        in_bf16 = network.model.precision == "bf16"
        with tensor_cores():
            with (
                torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)
                if in_bf16
                else nullcontext()
            ):
                logits = logits_of(network, vectors, batch, self.run_windows)
            loss = network.task.loss(logits.to(vectors.dtype), self.labels[rows])
            torch.autograd.backward(loss)
        assert vectors.grad is not None
        grad = vectors.grad * (batch.words != PADDING)[:, None]
        self.optimiser.step_together({"embedding.weight": (batch.words, grad)})
        self.loss.copy_(loss.detach())
