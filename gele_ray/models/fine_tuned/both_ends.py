"""Keeps the head and the tail of long texts inside an ONNX graph, as tokenizer.json cannot."""

import torch
from torch import Tensor, nn


class BothEnds(nn.Module):
    """Takes whole texts' ids, padded on the right, and gives `module` at most `max_length`."""

    def __init__(self, module: nn.Module, max_length: int, tail: int) -> None:
        super().__init__()
        self.module, self.max_length, self.tail = module, max_length, tail

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        places = torch.arange(torch.sym_min(input_ids.shape[1], self.max_length))
        surplus = (attention_mask.sum(dim=1, keepdim=True) - self.max_length).clamp(min=0)  # (B, 1)
        kept = places + surplus * (places >= self.max_length - self.tail)
        logits: Tensor = self.module(input_ids.gather(1, kept), attention_mask.gather(1, kept))
        return logits
