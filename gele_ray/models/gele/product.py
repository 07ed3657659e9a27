"""The convolutions' one large matrix product, by whichever library is faster on this CPU."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor

ROWS = 64  # oneDNN compiles and keeps code for every shape that it sees, so there must be few


@functools.cache
def onednn_is_faster() -> bool:
    """On AMD's CPUs, the only ones with SSE4a, it gains from AVX-512 and `mm` does not."""
    cpu = torch.cpu.get_capabilities()
    return bool(cpu.get("sse4a") and cpu.get("avx512_f") and torch.backends.mkldnn.is_available())


def product(rows: Tensor, weights: Tensor) -> Tensor:
    """(U, d) times (k, d) transposed, (U, k)."""
    suits = rows.is_cpu and rows.dtype == torch.float32 and not rows.requires_grad
    if not (suits and onednn_is_faster()):
        return rows @ weights.T
    image = F.pad(rows, (0, 0, 0, -len(rows) % ROWS))[None, :, None].permute(0, 3, 1, 2)
    filters, padding, stride, dilation = weights[:, :, None, None], (0, 0), (1, 1), (1, 1)
    responses = torch.mkldnn_convolution(image, filters, None, padding, stride, dilation, groups=1)
    return responses[0, :, : len(rows), 0].T.contiguous()
