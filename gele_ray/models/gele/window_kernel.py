"""The DRNN's recurrence in Triton. One launch takes all windows a step on: the recurrent product,
the look-up of the projected words and the gates, with no trip through memory in between.

The tape holds four numbers for each unit: reset, update, the candidate's recurrent term, candidate.
"""

# A kernel's arguments are pointers, and Triton reads any annotation on them.
# mypy: disable-error-code="no-untyped-def, untyped-decorator"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = {"ROWS": 64, "UNITS": 64}
DEPTH = 32


@triton.jit
def step_forward(
    table, slots, state, weight, bias, after, tape, windows,
    H: tl.constexpr, ROWS: tl.constexpr, UNITS: tl.constexpr, DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
):  # fmt: skip
    row = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    unit = (tl.program_id(1) * UNITS + tl.arange(0, UNITS))[None, :]
    inside = (row < windows) & (unit < H)
    reset = tl.zeros((ROWS, UNITS), tl.float32)
    update = tl.zeros((ROWS, UNITS), tl.float32)
    third = tl.zeros((ROWS, UNITS), tl.float32)
    for first in range(0, H, DEPTH):
        k = first + tl.arange(0, DEPTH)
        h = tl.load(state + row * H + k[None, :], (row < windows) & (k[None, :] < H), 0.0)
        w, in_w = weight + unit * H + k[:, None], (unit < H) & (k[:, None] < H)
        reset = tl.dot(h, tl.load(w, in_w, 0.0), reset, input_precision=PRECISION)
        update = tl.dot(h, tl.load(w + H * H, in_w, 0.0), update, input_precision=PRECISION)
        third = tl.dot(h, tl.load(w + 2 * H * H, in_w, 0.0), third, input_precision=PRECISION)

    word = table + tl.load(slots + row, row < windows, 0) * 3 * H + unit
    reset += tl.load(bias + unit, unit < H, 0.0).to(tl.float32)
    update += tl.load(bias + H + unit, unit < H, 0.0).to(tl.float32)
    third += tl.load(bias + 2 * H + unit, unit < H, 0.0).to(tl.float32)
    reset = tl.sigmoid(reset + tl.load(word, inside, 0.0).to(tl.float32))
    update = tl.sigmoid(update + tl.load(word + H, inside, 0.0).to(tl.float32))
    candidate = reset * third + tl.load(word + 2 * H, inside, 0.0).to(tl.float32)
    candidate = 2 * tl.sigmoid(2 * candidate) - 1  # tanh
    before = tl.load(state + row * H + unit, inside, 0.0).to(tl.float32)
    tl.store(after + row * H + unit, candidate + update * (before - candidate), inside)
    kept = tape + row * 4 * H + unit
    tl.store(kept, reset, inside)
    tl.store(kept + H, update, inside)
    tl.store(kept + 2 * H, third, inside)
    tl.store(kept + 3 * H, candidate, inside)


@triton.jit
def step_backward(
    grad_table, slots, state, tape, grad, grad_gates, windows,
    H: tl.constexpr, ROWS: tl.constexpr, UNITS: tl.constexpr,
):  # fmt: skip
    row = (tl.program_id(0) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    unit = (tl.program_id(1) * UNITS + tl.arange(0, UNITS))[None, :]
    inside = (row < windows) & (unit < H)
    kept = tape + row * 4 * H + unit
    reset = tl.load(kept, inside, 0.0).to(tl.float32)
    update = tl.load(kept + H, inside, 0.0).to(tl.float32)
    third = tl.load(kept + 2 * H, inside, 0.0).to(tl.float32)
    candidate = tl.load(kept + 3 * H, inside, 0.0).to(tl.float32)
    before = tl.load(state + row * H + unit, inside, 0.0).to(tl.float32)
    incoming = tl.load(grad + row * H + unit, inside, 0.0).to(tl.float32)

    to_candidate = incoming * (1 - update) * (1 - candidate * candidate)
    to_update = incoming * (before - candidate) * update * (1 - update)
    to_reset = to_candidate * third * reset * (1 - reset)
    tl.store(grad + row * H + unit, incoming * update, inside)
    gates = grad_gates + row * 3 * H + unit
    tl.store(gates, to_reset, inside)
    tl.store(gates + H, to_update, inside)
    tl.store(gates + 2 * H, to_candidate * reset, inside)

    word = grad_table + tl.load(slots + row, row < windows, 0) * 3 * H + unit
    moved = inside & (incoming != 0)  # not in a window that won no maximum
    tl.atomic_add(word, to_reset, moved, sem="relaxed")
    tl.atomic_add(word + H, to_update, moved, sem="relaxed")
    tl.atomic_add(word + 2 * H, to_candidate, moved, sem="relaxed")


def _grid(windows: int, size: int) -> tuple[int, int]:
    return triton.cdiv(windows, BLOCK["ROWS"]), triton.cdiv(size, BLOCK["UNITS"])


class Windows(torch.autograd.Function):
    """Computes what `resident.stock_windows` does. Every tensor is contiguous."""

    @staticmethod
    def forward(
        ctx: Any, table: Tensor, slots: Tensor, start: Tensor, weight: Tensor, bias: Tensor
    ) -> Tensor:
        (windows, size), steps = start.shape, len(slots)
        states = start.new_empty(steps + 1, windows, size)
        tape = start.new_empty(steps, windows, 4 * size)
        states[0] = start
        # As in cuDNN's GRU.
        cudnn: Any = torch.backends.cudnn  # its flags have no annotations
        precision = "tf32" if cudnn.rnn.fp32_precision == "tf32" else "ieee"
        for i in range(steps):
            step_forward[_grid(windows, size)](
                table, slots[i], states[i], weight, bias, states[i + 1], tape[i], windows,
                H=size, DEPTH=DEPTH, PRECISION=precision, **BLOCK,
            )  # fmt: skip
        ctx.save_for_backward(slots, states, tape, weight)
        ctx.words = len(table)
        return states[-1].clone()

    @staticmethod
    def backward(ctx: Any, grad_last: Tensor) -> tuple[Tensor | None, ...]:
        slots, states, tape, weight = ctx.saved_tensors
        windows, size = grad_last.shape
        grad = grad_last.clone(memory_format=torch.contiguous_format)
        grad_gates = grad.new_empty(windows, 3 * size)
        grad_table = grad.new_zeros(ctx.words, 3 * size, dtype=torch.float32)
        grad_weight = torch.zeros_like(weight, dtype=torch.float32)
        grad_bias = grad_weight.new_zeros(3 * size)
        for i in reversed(range(len(slots))):
            step_backward[_grid(windows, size)](
                grad_table, slots[i], states[i], tape[i], grad, grad_gates, windows,
                H=size, **BLOCK,
            )  # fmt: skip
            grad_weight += grad_gates.T @ states[i]
            grad_bias += grad_gates.sum(dim=0, dtype=torch.float32)
            grad.addmm_(grad_gates, weight)
        return grad_table, None, grad, grad_weight, grad_bias
