"""A sentence encoder and its linear classifier as one torch module, for an ONNX export."""

from typing import Any

import torch
from torch import Tensor, nn

from gele_ray.models.classifier import Arrays


class EncoderWithHead(nn.Module):
    def __init__(self, encoder: Any, arrays: Arrays) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(*arrays["coefficients"].shape)
        self.centre = nn.Buffer(torch.tensor(arrays["centre"]))
        self.head.weight.data = torch.tensor(
            arrays["coefficients"].T / arrays["scale"]
        ).contiguous()
        self.head.bias.data = torch.tensor(arrays["intercepts"])

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        found = self.encoder({"input_ids": input_ids, "attention_mask": attention_mask})
        logits: Tensor = self.head(found["sentence_embedding"] - self.centre)
        return logits
