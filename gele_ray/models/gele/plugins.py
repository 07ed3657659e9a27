"""A user's Encoder1 or Encoder2. It works on padded batches, and these adapt the packed ones."""

import numpy as np
import torch
from torch import Tensor, nn

from gele_ray.common.errors import InputError
from gele_ray.models.gele.batch import Batch
from gele_ray.models.gele.encoder1 import Encoder1
from gele_ray.models.gele.encoder2 import Encoder2
from gele_ray.models.gele.interaction import Guide
from gele_ray.models.source.code import Code


class _Padded(nn.Module):
    def __init__(self, code: Code, word_dim: int) -> None:
        super().__init__()
        self.module, self.title = code.load()(word_dim), code.title
        if not isinstance(getattr(self.module, "width", None), int):
            raise InputError(f"{code.title} must set self.width to the size of its output.")

    def forward(self, vectors: Tensor, batch: Batch, *more: Tensor | None) -> Tensor:
        """Each of `more` is one row per token, or None. Returns one row per token."""
        real = np.arange(batch.lengths[0]) < batch.lengths[:, None]
        mask = torch.from_numpy(real).to(batch.device)

        def padded(values: Tensor) -> Tensor:
            return values.new_zeros(*real.shape, values.shape[1]).index_put((mask,), values)

        words = padded(vectors.index_select(0, batch.tensor(batch.slots)))
        out: Tensor = self.module(
            words, *(None if tensor is None else padded(tensor) for tensor in more), mask
        )
        if getattr(out, "shape", None) != (expected := (*real.shape, self.module.width)):
            raise InputError(
                f"{self.title}.forward must return (texts, length, width), here {expected}, not "
                f"{getattr(out, 'shape', type(out).__name__)}."
            )
        return out[mask]


class CustomEncoder1(Encoder1):
    def __init__(self, code: Code, word_dim: int) -> None:
        super().__init__()
        self.own = _Padded(code, word_dim)
        self.width = self.own.module.width

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        encoded: Tensor = self.own(vectors, batch)
        return encoded


class CustomEncoder2(Encoder2):
    def __init__(self, code: Code, word_dim: int) -> None:
        super().__init__()
        self.own = _Padded(code, word_dim)
        self.width = self.own.module.width
        left, right = getattr(self.own.module, "reach", (0, 0))
        self.reaches = [(left, right)]

    def forward(self, vectors: Tensor, guide: Guide | None, batch: Batch) -> Tensor:
        words = None
        if guide is not None:
            words = guide.words[0] if guide.per_token else batch.spread(guide.words[0])
        return batch.max(self.own(vectors, batch, words))
