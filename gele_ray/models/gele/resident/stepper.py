"""Takes training steps with the texts on the device, and as CUDA graphs if those are asked for."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gele_ray.features.vocabulary import PADDING, WordIds
from gele_ray.models.gele.adadelta import Adadelta
from gele_ray.models.gele.network import GeleNetwork
from gele_ray.models.gele.resident.batch import PaddedBatch, Shape
from gele_ray.models.gele.resident.forward import logits_of
from gele_ray.models.gele.resident.windows import fastest_windows, stock_windows

SIZES_PER_DOUBLING = 4  # more means less padding, and more graphs


def rounded_up(size: int) -> int:
    unit = max(2 ** int(math.log2(size)) // SIZES_PER_DOUBLING, 1)
    return -(-size // unit) * unit


class Stepper:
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
        with _tensor_cores():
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


@contextmanager
def _tensor_cores() -> Iterator[None]:
    """cuDNN's convolutions and GRUs multiply in TF32 by default. Our products take their place."""
    matmul = torch.backends.cuda.matmul
    cudnn: Any = torch.backends.cudnn  # its flags have no annotations
    before, matmul.fp32_precision = matmul.fp32_precision, cudnn.conv.fp32_precision
    try:
        yield
    finally:
        matmul.fp32_precision = before
