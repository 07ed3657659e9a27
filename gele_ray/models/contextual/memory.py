"""How many tokens of a fine-tuned batch fit into a share of a GPU at once."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gele_ray.models.contextual.encoder import Encoder

COPIES_OF_WEIGHTS = 4  # with their gradient and Adam's two moments
HEADROOM = 1.5  # for the head, the backward pass's own tensors and the allocator's gaps
RECOMPUTING_GAIN = 3  # ELMo recomputes in five parts, and a transformer in one for each layer


class PieceLimits(NamedTuple):
    tokens: int  # padded, in one piece of a batch
    recompute_above: float = float("inf")


def limits_within(memory: float, network: nn.Module, encoder: Encoder) -> PieceLimits:
    free = memory - COPIES_OF_WEIGHTS * sum(p.nbytes for p in network.parameters())
    kept = max(int(free / (HEADROOM * bytes_per_token(encoder))), 0)
    return PieceLimits(RECOMPUTING_GAIN * kept, kept)


def bytes_per_token(encoder: Encoder) -> float:
    """Measures what the backward pass keeps, on a text of distinct words at the length limit."""
    (text,) = encoder.tokenize([" ".join(map(str, range(10_000)))])
    weights = {p.untyped_storage()._cdata for p in encoder.parameters()}
    kept: dict[int, Tensor] = {}  # by storage, which views share

    def note(saved: Tensor) -> Tensor:
        kept[saved.untyped_storage()._cdata] = saved
        return saved.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda saved: saved):
        encoder.train()([text])
    total = sum(
        tensor.untyped_storage().nbytes() for key, tensor in kept.items() if key not in weights
    )
    kept.clear()  # the graph holds `note`, so the two would keep each other
    return total / len(text)
