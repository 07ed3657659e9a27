"""The two classifiers on top of an encoder: the FFNN and the BiLSTM."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from gele_ray.encoders.devices import in_float32, upload
from gele_ray.encoders.products import linear
from gele_ray.encoders.state_network import mean_over_tokens
from gele_ray.encoders.states import Shape


class ScalarMix(nn.Module):
    """ELMo's learned weighting of its layers: (..., L, W) -> (..., W)."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(layers))
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, layers: Tensor) -> Tensor:
        return (layers * (self.scale * self.logits.softmax(dim=0))[:, None]).sum(dim=-2)


class Head(nn.Module):
    """States, (B, T, L, W), and lengths to logits.

    The FFNN's first step is a mean over tokens, which commutes with the mix. So a text's cached
    mean, given as its only token, yields the same logits as its states.
    """

    def __init__(
        self, shape: Shape, classes: int, recurrent: bool, size: int, dropout: float, relu: bool
    ) -> None:
        super().__init__()
        self.mix = ScalarMix(shape.layers) if shape.layers > 1 else nn.Flatten(-2)
        self.dropout = nn.Dropout(dropout)
        self.activation = nn.ReLU() if relu else nn.Identity()
        self.recurrent = recurrent
        if self.recurrent:
            # Two modules, not one of two layers: cuDNN's own dropout would ignore a reseed.
            self.lstms = nn.ModuleList(
                nn.LSTM(width, size, bidirectional=True) for width in (shape.width, 2 * size)
            )
        else:
            self.hidden = nn.Linear(shape.width, size)
        self.output = nn.Linear(2 * size if self.recurrent else size, classes)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        if self.recurrent:
            # Sorted here, as torch's own sorting copies the order to the GPU and back, and waits.
            ordered, order = lengths.sort(descending=True)
            to_sorted, back = upload(torch.stack([order, order.argsort()]), states.device)
            packed = pack_padded_sequence(
                self.mix(states).index_select(0, to_sorted), ordered, True
            )
            for lstm in self.lstms:
                packed = run_bilstm(lstm, packed._replace(data=self.dropout(packed.data)))
            padded = pad_packed_sequence(packed, batch_first=True)[0].index_select(0, back)
            features = mean_over_tokens(padded, lengths)
        else:
            features = self.hidden(self.dropout(self.mix(mean_over_tokens(states, lengths))))
        logits: Tensor = self.output(self.dropout(self.activation(features)))
        return logits


def run_bilstm(lstm: nn.Module, packed: PackedSequence) -> PackedSequence:
    """Runs a bidirectional `nn.LSTM`, with its backward pass written out for the CPU.

    There, torch takes the weights' gradient in one small product for each step, and copies the
    whole input's gradient as often. Here each is done once. Gates are in its order: i, f, g, o.
    """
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
