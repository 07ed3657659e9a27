"""`nn.GRU`'s recurrence over sequences of unequal length, with its backward pass written out.

Inputs arrive already projected: `table` is (U, 3H), one row per distinct word, and a sequence is
a list of rows of it. Gates are in PyTorch's order: reset, update, candidate.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gele_ray.encoders.products import add_linear, add_weight_gradient, linear

# Sequences stepped together: few enough for a CPU's cache, many enough to fill a GPU.
CHUNK = {"cpu": 768, "cuda": 16_384}
# Activations past this size are computed again in the backward pass instead of being kept.
TAPE_BYTES = 1 << 30
# Leaving out sequences without a gradient copies the tape. It pays below this share of them.
SKIP_BELOW = 0.8


class Gru(nn.GRU):
    """Holds the weights, each gate's matrix orthogonal at the start."""

    weight_ih_l0: Tensor
    weight_hh_l0: Tensor
    bias_ih_l0: Tensor
    bias_hh_l0: Tensor

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size)
        for gate in (*self.weight_ih_l0.chunk(3), *self.weight_hh_l0.chunk(3)):
            nn.init.orthogonal_(gate.data)


def project(gru: Gru, inputs: Tensor) -> Tensor:
    return linear(inputs, gru.weight_ih_l0, gru.bias_ih_l0)


def first_state(gru: Gru, inputs: Tensor) -> Tensor:
    """One step from the zero state, which needs no recurrent product."""
    reset, update, candidate = project(gru, inputs).chunk(3, dim=1)
    reset_bias, update_bias, candidate_bias = gru.bias_hh_l0.chunk(3)
    candidate = torch.tanh(candidate + torch.sigmoid(reset + reset_bias) * candidate_bias)
    return torch.sigmoid(-(update + update_bias)) * candidate


@dataclass(frozen=True)
class Sequences:
    slots: Tensor  # (steps, R), rows of the table; unused past a sequence's end
    lengths: NDArray[np.int64]  # (R,), longest first

    def active(self) -> list[int]:
        """How many sequences are still running at each step."""
        counts: list[int] = np.searchsorted(-self.lengths, -np.arange(self.lengths[0])).tolist()
        return counts


def all_states(gru: Gru, table: Tensor, sequences: Sequences, start: Tensor) -> Tensor:
    """Every state, step by step: the running sequences of step 0, then of step 1, and so on."""
    states: Tensor = AllStates.apply(table, start, gru.weight_hh_l0, gru.bias_hh_l0, sequences)
    return states


def last_states(gru: Gru, table: Tensor, sequences: Sequences, start: Tensor) -> Tensor:
    """Each sequence's final state, (R, H). Sequences without a gradient cost no backward pass."""
    budget = TAPE_BYTES if torch.is_grad_enabled() else 0
    states: Tensor = _LastStates.apply(
        table, start, gru.weight_hh_l0, gru.bias_hh_l0, sequences, budget
    )
    return states


class _Step(NamedTuple):
    slots: Tensor  # (r,)
    state: Tensor  # (r, H), before the step
    gates: Tensor  # (r, 4H): reset, update, the candidate's recurrent term, the candidate


class _Cell:
    """Steps forward and back, and gathers the gradients of what all steps share."""

    def __init__(self, table: Tensor, weight: Tensor, bias: Tensor) -> None:
        self.table, self.weight, self.bias = table, weight, bias
        self.size = size = weight.shape[1]
        # With the recurrent bias in it, a word's row is what the recurrent product is added to.
        first_two, third = table[:, : 2 * size] + bias[: 2 * size], table[:, 2 * size :]
        self.fused = torch.cat([first_two, bias[2 * size :].expand_as(third), third], dim=1)

    def forward(self, sequences: Sequences, state: Tensor) -> tuple[list[Tensor], list[_Step]]:
        states, tape = [], []
        for step, running in enumerate(sequences.active()):
            slots, state = sequences.slots[step, :running], state[:running]
            gates = self.fused.index_select(0, slots)
            add_linear(gates[:, : 3 * self.size], state, self.weight)
            gates[:, : 2 * self.size].sigmoid_()
            reset, update, recurrent, candidate = gates.chunk(4, dim=1)
            candidate.addcmul_(reset, recurrent).tanh_()
            tape.append(_Step(slots, state, gates))
            state = torch.lerp(candidate, state, update)
            states.append(state)
        return states, tape

    def begin_backward(self) -> None:
        self.grad_table = torch.zeros_like(self.table)
        self.grad_weight = torch.zeros_like(self.weight)
        self.grad_bias = torch.zeros_like(self.bias)

    def backward(self, step: _Step, grad: Tensor) -> None:
        """Turns `grad`, in place, from the gradient after the step into the one before it."""
        reset, update, recurrent, candidate = step.gates.chunk(4, dim=1)
        grad_gates = grad.new_empty(len(grad), 3 * self.size)
        grad_reset, grad_update, grad_third = grad_gates.chunk(3, dim=1)
        through_sigmoid = torch.ops.aten.sigmoid_backward.grad_input
        through_sigmoid((step.state - candidate).mul_(grad), update, grad_input=grad_update)
        grad_candidate = torch.ops.aten.tanh_backward(
            torch.addcmul(grad, grad, update, value=-1), candidate
        )
        through_sigmoid(grad_candidate * recurrent, reset, grad_input=grad_reset)
        torch.mul(grad_candidate, reset, out=grad_third)
        add_weight_gradient(self.grad_weight, grad_gates, step.state)
        self.grad_bias += grad_gates.sum(dim=0)
        add_linear(grad.mul_(update), grad_gates, self.weight.T)
        grad_third.copy_(grad_candidate)  # the input's share is not scaled by the reset gate
        self.grad_table.index_add_(0, step.slots, grad_gates)


class AllStates(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, table: Tensor, start: Tensor, weight: Tensor, bias: Tensor, sequences: Sequences
    ) -> Tensor:
        ctx.cell = _Cell(table, weight, bias)
        states, ctx.tape = ctx.cell.forward(sequences, start)
        return torch.cat(states)

    @staticmethod
    def backward(ctx: Any, grad_states: Tensor) -> tuple[Tensor | None, ...]:
        cell, tape = ctx.cell, ctx.tape
        cell.begin_backward()
        grad = torch.zeros_like(tape[0].state)
        for grad_state in reversed(grad_states.split([len(step.slots) for step in tape])):
            cell.backward(tape.pop(), grad[: len(grad_state)].add_(grad_state))
        return cell.grad_table, grad, cell.grad_weight, cell.grad_bias, None


class _LastStates(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        table: Tensor,
        start: Tensor,
        weight: Tensor,
        bias: Tensor,
        sequences: Sequences,
        budget: int,
    ) -> Tensor:
        ctx.cell = cell = _Cell(table, weight, bias)
        ctx.chunks = []
        last, rows = torch.empty_like(start), CHUNK[start.device.type]
        for first in range(0, len(start), rows):
            span = slice(first, first + rows)
            chunk = Sequences(sequences.slots[:, span], sequences.lengths[span])
            states, tape = cell.forward(chunk, start[span])
            ended = 0  # sequences end from the back, so later steps hold the first rows
            for state in reversed(states):
                last[span][ended : len(state)] = state[ended:]
                ended = len(state)
            budget -= int(chunk.lengths.sum()) * 5 * cell.size * start.element_size()
            ctx.chunks.append((span, chunk, start[span], tape if budget >= 0 else None))
        return last

    @staticmethod
    def backward(ctx: Any, grad_last: Tensor) -> tuple[Tensor | None, ...]:
        cell = ctx.cell
        cell.begin_backward()
        grad_start = torch.zeros_like(grad_last)
        while ctx.chunks:
            span, chunk, start, tape = ctx.chunks.pop()
            rows = grad_last[span].abs().sum(dim=1).nonzero().flatten()
            if not len(rows):
                continue
            if tape is not None and len(rows) >= SKIP_BELOW * len(start):
                rows = torch.arange(len(start), device=rows.device)
            needed = Sequences(chunk.slots[:, rows], chunk.lengths[rows.cpu().numpy()])
            if tape is None:
                _, tape = cell.forward(needed, start[rows])
            grad = grad_last[span].index_select(0, rows)
            for number, running in reversed(list(enumerate(needed.active()))):
                step = tape[number]
                if len(step.slots) != running:
                    step = _Step(*(part.index_select(0, rows[:running]) for part in step))
                cell.backward(step, grad[:running])
            grad_start[span].index_copy_(0, rows, grad)
        return cell.grad_table, grad_start, cell.grad_weight, cell.grad_bias, None, None
