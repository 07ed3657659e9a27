"""Large matrix products in float32, by whichever library is faster on this CPU."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

ROWS = 32  # oneDNN compiles and keeps code for every shape that it sees, so there must be few
FEWEST_MULTIPLICATIONS = 1 << 23  # a smaller product gains less than the call costs


@functools.cache
def onednn_is_faster() -> bool:
    """On AMD's CPUs, the only ones with SSE4a, it gains from AVX-512 and `mm` does not."""
    cpu = torch.cpu.get_capabilities()
    return bool(
        cpu.get("sse4a") and cpu.get("avx512_f") and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    )


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`: (..., d) times (k, d) transposed, (..., k)."""
    if not _suits_onednn(inputs, len(weight)):
        return F.linear(inputs, weight, bias)
    out: Tensor = _Linear.apply(inputs.reshape(-1, inputs.shape[-1]), weight, bias)
    return out.view(*inputs.shape[:-1], -1)


def add_linear(total: Tensor, rows: Tensor, weight: Tensor) -> None:
    """Adds (N, d) times (k, d) transposed to `total`, (N, k)."""
    if _suits_onednn(rows, len(weight)):
        total += _onednn(_padded(rows), weight)[: len(rows)]
    else:
        total.addmm_(rows, weight.T)


def add_weight_gradient(total: Tensor, grad: Tensor, rows: Tensor) -> None:
    """Adds (N, k) transposed times (N, d) to `total`, (k, d)."""
    if _suits_onednn(rows, len(total)):
        total += _onednn(_padded(grad).T, _padded(rows).T)
    else:
        total.addmm_(grad.T, rows)


def speed_up_linear_layers(network: nn.Module) -> None:
    """Makes a network's linear layers multiply with `linear`, where that is faster."""
    if onednn_is_faster():
        for layer in network.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = _LinearLayer


def _suits_onednn(inputs: Tensor, outputs: int) -> bool:
    return (
        onednn_is_faster()
        and not torch.compiler.is_compiling()  # an ONNX graph holds only stock operations
        and not torch.onnx.is_in_onnx_export()
        and inputs.is_cpu
        and inputs.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and inputs.numel() * outputs >= FEWEST_MULTIPLICATIONS
    )


def _padded(rows: Tensor) -> Tensor:
    return F.pad(rows, (0, 0, 0, more)) if (more := -len(rows) % ROWS) else rows


def _onednn(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not weight.T.is_contiguous():  # it takes the weight's memory as it lies
        weight = weight.contiguous()
    out: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight)
        # Detached, as autograd forbids changing a view in place that a function returned.
        return _onednn(_padded(rows), weight, bias)[: len(rows)].detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), padded = ctx.saved_tensors, _padded(grad)
        for_rows, for_weight, for_bias = ctx.needs_input_grad
        return (
            _onednn(padded, weight.T)[: len(grad)] if for_rows else None,
            _onednn(padded.T, _padded(rows).T) if for_weight else None,
            grad.sum(dim=0) if for_bias else None,
        )


class _LinearLayer(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
