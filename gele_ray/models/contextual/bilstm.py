"""A bidirectional `nn.LSTM` over packed texts, with its backward pass written out for the CPU.

There, torch takes the weights' gradient in one small product for each step, and copies the whole
input's gradient as often. Here each is done once. Gates are in PyTorch's order: i, f, g, o.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from gele_ray.models.devices import in_float32
from gele_ray.models.products import linear


def run_bilstm(lstm: nn.Module, packed: PackedSequence) -> PackedSequence:
    if packed.data.device.type != "cpu" or torch.is_autocast_enabled("cpu"):
        out: PackedSequence = in_float32(lstm, packed)
        return out
    sizes = packed.batch_sizes.tolist()
    starts = np.cumsum([0, *sizes[:-1]]).tolist()
    steps = [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    halves = []
    for suffix, order in (("l0", steps), ("l0_reverse", steps[::-1])):
        by_name = {
            name.removesuffix(f"_{suffix}"): value for name, value in lstm.named_parameters()
        }
        inputs = linear(packed.data, by_name["weight_ih"], by_name["bias_ih"] + by_name["bias_hh"])
        halves.append(_Direction.apply(inputs, by_name["weight_hh"], order))
    return packed._replace(data=torch.cat(halves, dim=1))


class _Direction(torch.autograd.Function):
    """Projected inputs, (N, 4H), to states, (N, H). A step holds the batch's first texts."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, steps: list[slice]) -> Tensor:
        gates, size, texts = inputs.clone(), weight.shape[1], max(s.stop - s.start for s in steps)
        states, before, cells_before, squashed = (
            gates.new_empty(len(gates), size) for _ in range(4)
        )
        state, cell = gates.new_zeros(2, texts, size)
        transposed = weight.T.contiguous()  # faster for products with few rows
        for step in steps:
            h, c = state[: step.stop - step.start], cell[: step.stop - step.start]
            before[step], cells_before[step] = h, c
            i, f, g, o = gates[step].addmm_(h, transposed).chunk(4, dim=1)
            c.mul_(f.sigmoid_()).addcmul_(i.sigmoid_(), g.tanh_())
            states[step] = torch.mul(o.sigmoid_(), torch.tanh(c, out=squashed[step]), out=h)
        ctx.save_for_backward(gates, weight, before, cells_before, squashed)
        ctx.steps, ctx.texts = steps, texts
        return states

    @staticmethod
    def backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor | None, ...]:
        gates, weight, before, cells_before, squashed = ctx.saved_tensors
        i, f, g, o = gates.chunk(4, dim=1)
        # For all steps at once: how each gate's input moves the cell, or for o the state.
        slopes = [g * i * (1 - i), cells_before * f * (1 - f), i * (1 - g * g)]
        grad_gates = torch.stack([*slopes, squashed * o * (1 - o)], dim=1)  # (N, 4, H)
        state_to_cell = o * (1 - squashed * squashed)
        grad_state, grad_cell = gates.new_zeros(2, ctx.texts, weight.shape[1])
        for step in reversed(ctx.steps):
            h, c = grad_state[: step.stop - step.start], grad_cell[: step.stop - step.start]
            c.addcmul_(h.add_(grad_states[step]), state_to_cell[step])
            grad_gates[step, :3] *= c[:, None]
            grad_gates[step, 3] *= h
            c.mul_(f[step])
            torch.mm(grad_gates[step].flatten(1), weight, out=h)
        return grad_gates.flatten(1), grad_gates.flatten(1).T @ before, None
