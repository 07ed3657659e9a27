"""A sentence encoder as a torch module over token ids, which ONNX can hold."""

from typing import Any

import torch
from torch import Tensor, nn

from gele_ray.models.classifier import Arrays


class TokenEncoder(nn.Module):
    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        found = self.encoder({"input_ids": input_ids, "attention_mask": attention_mask})
        vectors: Tensor = found["sentence_embedding"]
        return vectors


class EncoderWithHead(TokenEncoder):
    def __init__(self, encoder: Any, arrays: Arrays) -> None:
        super().__init__(encoder)
        self.head = nn.Linear(*arrays["coefficients"].shape)
        self.centre = nn.Buffer(torch.tensor(arrays["centre"]))
        self.head.weight.data = torch.tensor(
            arrays["coefficients"].T / arrays["scale"]
        ).contiguous()
        self.head.bias.data = torch.tensor(arrays["intercepts"])

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        logits: Tensor = self.head(super().forward(input_ids, attention_mask) - self.centre)
        return logits
