"""What this machine can multiply, and what a piece of work does."""

import time

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gele_ray.encoders.products import linear

PRODUCTS = {"mm", "addmm", "addmm_", "bmm", "baddbmm"}


def matmul_rate(size=1536):
    """Flops a second, at best."""
    a, seconds = torch.randn(size, size), []
    for multiply in [torch.mm, linear] * 6:
        began = time.perf_counter()
        multiply(a, a)
        seconds.append(time.perf_counter() - began)
    return 2 * size**3 / min(seconds)


class MatmulFlops(TorchDispatchMode):
    flops = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.overloadpacket.__name__ in PRODUCTS:
            self.flops += 2 * arguments[-2].numel() * arguments[-1].shape[-1]
        elif operation.overloadpacket.__name__ == "_linear_pointwise":
            self.flops += 2 * arguments[0].numel() * len(arguments[1])
        return operation(*arguments, **(options or {}))
